#include "berth/memory/planner/csv_rows.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "berth/base/status_macros.h"

namespace berth::planner {

std::string QuoteCell(std::string_view cell) {
  constexpr size_t kShownBytes = 40;
  return absl::StrCat("'", absl::Utf8SafeCHexEscape(std::string(cell.substr(0, kShownBytes))),
                      cell.size() > kShownBytes ? "...'" : "'");
}

absl::Status RowReader::ReadRow() {
  line_ = next_line_;
  cells_.clear();
  for (size_t column = 0;; ++column) {
    if (column == kMaxCsvColumns) return MakeError("more than ", kMaxCsvColumns, " columns");
    BERTH_ASSIGN_OR_RETURN(std::string cell, ReadCell());
    if (!cell.empty()) {
      cells_.resize(column);
      cells_.push_back(std::move(cell));
    }
    if (!ConsumeCharacter(separator_)) break;
  }
  ConsumeCharacter('\r');
  ConsumeCharacter('\n');
  ++next_line_;
  return absl::OkStatus();
}

bool RowReader::ConsumeCharacter(char expected) {
  if (!rest_.starts_with(expected)) return false;
  rest_.remove_prefix(1);
  return true;
}

absl::StatusOr<std::string> RowReader::ReadCell() {
  std::string cell;
  while (ConsumeCharacter(' ')) continue;
  while (ConsumeCharacter('"')) {
    const size_t length = rest_.find('"');
    if (length == std::string_view::npos) return MakeError("a quotation mark is never closed");
    next_line_ += std::ranges::count(rest_.substr(0, length), '\n');
    cell += rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    if (rest_.starts_with('"')) cell += '"';
  }
  const auto end = std::ranges::find_if(
      rest_, [&](char next) { return next == separator_ || next == '\n' || next == '\r'; });
  cell.append(rest_.begin(), end);
  rest_.remove_prefix(end - rest_.begin());
  absl::StripAsciiWhitespace(&cell);
  return cell;
}

}  // namespace berth::planner
