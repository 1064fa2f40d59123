#include "berth/cli/progress.h"

#include <unistd.h>

#include <cstdio>
#include <format>
#include <utility>

#include "berth/cli/summary.h"

namespace berth::cli {
namespace {

using Milliseconds = std::chrono::milliseconds;

constexpr char kEraseLine[] = "\r\033[K";

}  // namespace

Progress::Progress(std::string activity)
    : activity_(std::move(activity)),
      on_terminal_(isatty(STDERR_FILENO) != 0),
      next_report_(Clock::now() + Milliseconds(1000)) {}

Progress::~Progress() {
  if (drawn_) std::fputs(kEraseLine, stderr);
}

void Progress::Update(uint64_t done, uint64_t total) {
  if (Clock::now() >= next_report_) Update(std::format("{} of {}", done, total));
}

void Progress::Update(std::string_view detail) {
  const Clock::time_point now = Clock::now();
  if (now < next_report_) return;
  const std::string line = std::format("{}{}: {}{}", on_terminal_ ? kEraseLine : "", activity_,
                                       Printable(detail), on_terminal_ ? "" : "\n");
  std::fputs(line.c_str(), stderr);  // std::print would throw if stderr is closed or full.
  drawn_ = on_terminal_;
  next_report_ = now + (on_terminal_ ? Milliseconds(100) : Milliseconds(5000));
}

}  // namespace berth::cli
