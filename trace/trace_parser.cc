#include "berth/trace/trace_parser.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "berth/trace/trace_builder.h"

namespace berth {
namespace {

constexpr size_t kSniffedBytes = 512;

constexpr std::string_view kForms[] = {
    "a ID BYTES STREAM", "f ID",           "u ID STREAM", "d ID STREAM",       "s STREAM",
    "r EVENT STREAM",    "w EVENT STREAM", "m PHASE",     "o ID BYTES STREAM", "t BYTES"};

// Removes and returns the text before the first character that satisfies `ends`.
template <class Predicate>
std::string_view TakeUntil(std::string_view& text, Predicate ends) {
  const std::string_view taken(text.begin(), std::ranges::find_if(text, ends));
  text.remove_prefix(taken.size());
  return taken;
}

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = TakeUntil(text, [](char c) { return c == '\n' || c == '\r'; });
  absl::ConsumePrefix(&text, "\r");
  absl::ConsumePrefix(&text, "\n");
  return line;
}

bool HasTooManyLines(std::string_view text) {
  for (uint32_t lines_left = kMaxTraceLines; text.size() > lines_left; --lines_left) {
    if (lines_left == 0) return true;
    TakeLine(text);
  }
  return false;
}

std::string_view TakeWord(std::string_view& text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return TakeUntil(text, [](char c) { return absl::ascii_isspace(c); });
}

absl::Status Expected(std::string_view expected, std::string_view found) {
  constexpr size_t kShown = 60;
  return absl::InvalidArgumentError(absl::StrCat("expected ", expected, ", found '",
                                                 absl::CHexEscape(found.substr(0, kShown)),
                                                 found.size() > kShown ? "...'" : "'"));
}

absl::Status ParseLine(std::string_view line, TraceBuilder& builder) {
  const std::string_view event =
      absl::StripAsciiWhitespace(TakeUntil(line, [](char c) { return c == '#'; }));
  if (event.empty()) return absl::OkStatus();

  std::string_view rest = event;
  const std::string_view letter = TakeWord(rest);
  const auto* form =
      std::ranges::find(kForms, letter, [](std::string_view text) { return text.substr(0, 1); });
  if (form == std::end(kForms)) return Expected("an event (a, f, u, d, r, w, s, m, o or t)", event);
  if (letter == "m") return builder.Mark(absl::StripLeadingAsciiWhitespace(rest));

  std::array<uint64_t, 3> numbers = {};
  const auto count = std::ranges::count(*form, ' ');
  const auto take_number = [&](uint64_t& number) {
    return absl::SimpleAtoi(TakeWord(rest), &number);
  };
  if (!std::ranges::all_of(std::span(numbers).first(count), take_number) || !rest.empty()) {
    return Expected(absl::StrCat("'", *form, "' with unsigned 64-bit integers"), event);
  }
  const auto intern_label = [&] {
    return builder.Label(absl::StripAsciiWhitespace(absl::StripPrefix(line, "#")));
  };
  switch (letter[0]) {
    case 'a':
      return builder.Allocate(numbers[0], numbers[1], numbers[2], intern_label());
    case 'o':
      return builder.AddRefusedRequest(numbers[0], numbers[1], numbers[2], intern_label());
    case 't':
      builder.Trim(numbers[0]);
      return absl::OkStatus();
    case 'f':
      return builder.Free(numbers[0]);
    case 'u':
      return builder.Use(numbers[0], numbers[1]);
    case 'd':
      return builder.Done(numbers[0], numbers[1]);
    case 'r':
      return builder.Record(numbers[0], numbers[1]);
    case 'w':
      return builder.Wait(numbers[0], numbers[1]);
    default:
      return builder.Synchronize(numbers[0]);
  }
}

}  // namespace

absl::StatusOr<Trace> ParseTrace(std::string_view text, const TraceReadOptions& options) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return absl::InvalidArgumentError("the text is UTF-16; save it as UTF-8");
  }
  if (text.substr(0, kSniffedBytes).contains('\0')) {
    return absl::InvalidArgumentError(
        "this is not UTF-8 text; if it is an archive, unpack it, since only gzip is read directly");
  }
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  if (HasTooManyLines(text)) {
    return absl::InvalidArgumentError(
        absl::StrCat("more than the limit of ", kMaxTraceLines, " lines"));
  }
  TraceBuilder builder(options);
  for (uint32_t line = 1; !text.empty(); ++line) {
    if (const absl::Status status = ParseLine(TakeLine(text), builder); !status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("line ", line, ": ", status.message()));
    }
  }
  return std::move(builder).Finish();
}

}  // namespace berth
