// Checks a plan. Shares no logic with the code that makes one.

#ifndef BERTH_MEMORY_PLANNER_VALIDATOR_H_
#define BERTH_MEMORY_PLANNER_VALIDATOR_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "berth/memory/planner/problem.h"

namespace berth::planner {

// OK if every buffer is aligned, is at its fixed offset if it has one, ends at or below `height`,
// and uses no byte while another buffer may. Otherwise InvalidArgument, naming the buffers.
absl::Status Validate(const Problem& problem, std::span<const uint64_t> offsets, uint64_t height);

// Two buffers, by index, that may use the byte at `offset` at the same time.
struct Overlap {
  size_t first_buffer;
  size_t second_buffer;
  uint64_t offset;
};

// An overlap between buffers with fixed offsets, which leaves the problem with no valid plan. The
// problem must have passed CheckProblem.
std::optional<Overlap> FindFixedOverlap(const Problem& problem);

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_VALIDATOR_H_
