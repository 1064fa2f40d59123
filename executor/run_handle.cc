#include "berth/executor/run_handle.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "berth/executor/run_tracker.h"

namespace berth {
namespace {

absl::Status MakeEmptyHandleError() {
  return absl::FailedPreconditionError("the RunHandle is default-constructed or moved from");
}

}  // namespace

RunHandle::~RunHandle() {
  if (state_ != nullptr) tracker_->ReleaseHandle(*state_);
}

void RunHandle::Swap(RunHandle& other) {
  std::swap(tracker_, other.tracker_);
  std::swap(state_, other.state_);
  std::swap(report_, other.report_);
}

absl::Status RunHandle::Wait() const {
  if (state_ == nullptr) return MakeEmptyHandleError();
  return tracker_->WaitForRun(*state_, std::nullopt).status();
}

absl::StatusOr<bool> RunHandle::WaitFor(std::chrono::nanoseconds timeout) const {
  if (state_ == nullptr) return MakeEmptyHandleError();
  // Keeps the deadline from overflowing.
  constexpr std::chrono::nanoseconds kMaxTimeout = std::chrono::years(100);
  return tracker_->WaitForRun(
      *state_, std::chrono::steady_clock::now() + std::clamp(timeout, {}, kMaxTimeout));
}

void RunHandle::Cancel() const {
  if (state_ != nullptr) tracker_->CancelRun(*state_);
}

}  // namespace berth
