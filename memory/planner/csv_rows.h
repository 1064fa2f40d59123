#ifndef BERTH_MEMORY_PLANNER_CSV_ROWS_H_
#define BERTH_MEMORY_PLANNER_CSV_ROWS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace berth::planner {

inline constexpr uint64_t kMaxCsvColumns = 16'384;  // As many as a spreadsheet has.

// A cell as messages show it: in quotation marks, escaped, and cut to 40 bytes.
std::string QuoteCell(std::string_view cell);

template <class... Parts>
absl::Status MakeLineError(int64_t line, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("line ", line, ": ", parts...));
}

// Splits text into rows of trimmed cells, with the quoting of RFC 4180.
class RowReader {
 public:
  RowReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  bool done() const { return rest_.empty(); }
  char separator() const { return separator_; }
  int64_t line() const { return line_; }
  // Without any empty cells at the end, so a blank row has none.
  const std::vector<std::string>& cells() const { return cells_; }

  absl::Status ReadRow();

  // InvalidArgument, with the line number of the current row.
  template <class... Parts>
  absl::Status MakeError(const Parts&... parts) const {
    return MakeLineError(line_, parts...);
  }

 private:
  bool ConsumeCharacter(char expected);
  absl::StatusOr<std::string> ReadCell();

  std::string_view rest_;
  char separator_;
  int64_t line_ = 0;
  int64_t next_line_ = 1;
  std::vector<std::string> cells_;
};

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_CSV_ROWS_H_
