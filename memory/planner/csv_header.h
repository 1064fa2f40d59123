#ifndef BERTH_MEMORY_PLANNER_CSV_HEADER_H_
#define BERTH_MEMORY_PLANNER_CSV_HEADER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "berth/memory/planner/csv_rows.h"

namespace berth::planner {

// The columns before kAlignment are required.
enum class Column : uint8_t { kId, kLower, kUpper, kSize, kAlignment, kOffset, kHint, kGaps };
inline constexpr size_t kColumnCount = std::to_underlying(Column::kGaps) + 1;

struct CsvHeader {
  // The index of the column's cell in each row.
  std::optional<size_t> FindCell(Column column) const {
    return cell_indices[std::to_underlying(column)];
  }

  RowReader reader;  // Its current row is the header.
  std::array<std::optional<size_t>, kColumnCount> cell_indices;
  // Column::kUpper is named `end`, so lifetimes and gaps include their last time.
  bool inclusive_end = false;
};

// The header is the first row that names the most required columns, under any separator.
absl::StatusOr<CsvHeader> FindHeader(std::string_view text);

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_CSV_HEADER_H_
