#include "berth/memory/planner/csv_gaps.h"

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "berth/memory/planner/csv_rows.h"

namespace berth::planner {
namespace {

// The search for `separator` skips the first character, which may be a minus sign.
template <class Integer>
bool ParsePair(std::string_view text, char separator, Integer& first, Integer& second) {
  const size_t index = text.find(separator, 1);
  return index != std::string_view::npos && absl::SimpleAtoi(text.substr(0, index), &first) &&
         absl::SimpleAtoi(text.substr(index + 1), &second);
}

}  // namespace

absl::StatusOr<std::vector<Gap>> ParseGaps(std::string_view cell, bool inclusive_end) {
  std::vector<Gap> gaps;
  for (const std::string_view entry : absl::StrSplit(cell, ' ', absl::SkipEmpty())) {
    if (gaps.size() == kMaxGaps) {
      return absl::InvalidArgumentError(absl::StrCat("more than ", kMaxGaps, " gaps"));
    }
    Gap& gap = gaps.emplace_back();
    const size_t at_sign = entry.find('@');
    if (!ParsePair(entry.substr(0, at_sign), '-', gap.lower, gap.upper) ||
        (inclusive_end && gap.upper == INT64_MAX) ||
        (at_sign != std::string_view::npos &&
         !ParsePair(entry.substr(at_sign + 1), ':', gap.window.begin, gap.window.end))) {
      return absl::InvalidArgumentError(
          absl::StrCat("gaps has the entry ", QuoteCell(entry),
                       "; expected LOWER-UPPER or LOWER-UPPER@BEGIN:END, separated by spaces"));
    }
    if (inclusive_end) ++gap.upper;
  }
  std::ranges::sort(gaps, {}, &Gap::lower);
  return gaps;
}

std::string FormatGaps(std::span<const Gap> gaps) {
  std::string text;
  for (const auto& [lower, upper, window] : gaps) {
    absl::StrAppend(&text, text.empty() ? "" : " ", lower, "-", upper);
    if (window.begin < window.end) absl::StrAppend(&text, "@", window.begin, ":", window.end);
  }
  return text;
}

}  // namespace berth::planner
