// The static planner: gives every buffer an offset in one range, as short as it can find.

#ifndef BERTH_MEMORY_PLANNER_PLANNER_H_
#define BERTH_MEMORY_PLANNER_PLANNER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/memory/planner/problem.h"

namespace berth::planner {

// Work is counted, never timed, so that a plan does not depend on the machine or its load. This
// much takes about a second on one core.
inline constexpr uint64_t kWorkPerSecond = 500'000'000;

struct Options {
  // If set, the planner stops at the first plan that fits. Otherwise it aims for the lower bound.
  std::optional<uint64_t> capacity;
  // The work that the search may do after the heuristic. It stops as soon as it has its goal.
  uint64_t budget = kWorkPerSecond;
  // If set, called between rounds of the search with the work done and the best height so far.
  std::function<void(uint64_t work, uint64_t height)> progress;
};

struct Plan {
  std::vector<uint64_t> offsets;  // One for each buffer.
  uint64_t height = 0;            // The bytes that the range needs.
  uint64_t lower_bound = 0;       // As LowerBound gives it.
  bool optimal = false;           // The height is the lower bound, or is proved to be the least.
};

// The most bytes that can be live together, or the highest end that one buffer's fixed offset and
// size require, if that is more.
absl::StatusOr<uint64_t> LowerBound(const Problem& problem);

// The same problem and options always give the same plan. With a capacity, the error is
// ResourceExhausted if no plan can fit, and DeadlineExceeded if the budget ran out first.
absl::StatusOr<Plan> Solve(const Problem& problem, const Options& options = {});

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_PLANNER_H_
