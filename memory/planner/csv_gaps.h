// The cell of the `gaps` column: entries LOWER-UPPER or LOWER-UPPER@BEGIN:END, separated by spaces.

#ifndef BERTH_MEMORY_PLANNER_CSV_GAPS_H_
#define BERTH_MEMORY_PLANNER_CSV_GAPS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/memory/planner/problem.h"

namespace berth::planner {

// Returns the gaps in order of time. With `inclusive_end`, a gap includes the time UPPER.
absl::StatusOr<std::vector<Gap>> ParseGaps(std::string_view cell, bool inclusive_end);

std::string FormatGaps(std::span<const Gap> gaps);

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_CSV_GAPS_H_
