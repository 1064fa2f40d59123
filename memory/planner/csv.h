// Buffers as CSV, in the columns that MiniMalloc uses.

#ifndef BERTH_MEMORY_PLANNER_CSV_H_
#define BERTH_MEMORY_PLANNER_CSV_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/memory/planner/csv_rows.h"  // kMaxCsvColumns.
#include "berth/memory/planner/problem.h"

namespace berth::planner {

inline constexpr uint64_t kMaxCsvBytes = uint64_t{256} << 20;

struct BufferTable {
  Problem problem;
  std::vector<std::string> ids;  // One for each buffer.
  // The input's other columns, as a message would name them. Report them to the user.
  std::vector<std::string> ignored_columns;
};

// Reads the columns id, lower, upper, size and, if present, alignment, offset, hint and gaps, under
// any of MiniMalloc's names. They may come in any order and letter case, among others, below a
// title, and separated by commas, semicolons or tabs. An error names its line.
absl::StatusOr<BufferTable> ParseCsv(std::string_view text);
absl::StatusOr<BufferTable> ReadCsv(const std::filesystem::path& path);

// Writes id, lower, upper and size; alignment, hint and gaps if any buffer has them; and offset.
std::string FormatCsv(const BufferTable& table, std::span<const uint64_t> offsets);

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_CSV_H_
