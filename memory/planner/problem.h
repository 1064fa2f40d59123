// What the static planner is asked: buffers, and the order in which they are used.

#ifndef BERTH_MEMORY_PLANNER_PROBLEM_H_
#define BERTH_MEMORY_PLANNER_PROBLEM_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"

namespace berth::planner {

inline constexpr uint64_t kMaxBuffers = uint64_t{1} << 22;
inline constexpr uint64_t kMaxGaps = uint64_t{1} << 22;        // Of all buffers together.
inline constexpr uint64_t kMaxTotalBytes = uint64_t{1} << 60;  // All sizes and alignments.
inline constexpr uint32_t kMaxStreams = 256;
// The most that (steps + buffers) * streams may come to.
inline constexpr uint64_t kMaxScheduleCells = uint64_t{1} << 26;

struct Buffer {
  // Live during [lower, upper). With a schedule, steps `lower` and `upper - 1` use it.
  int64_t lower = 0;
  int64_t upper = 0;
  uint64_t size = 0;
  uint64_t alignment = 1;  // The offset is a multiple of this.
  // With a schedule, the other steps that use it, in any order and within [lower, upper).
  std::vector<int64_t> uses;
};

// Bytes [begin, end) of a buffer, counted from its start.
struct Window {
  uint64_t begin = 0;
  uint64_t end = 0;
};

// During [lower, upper) a buffer uses only `window`, and other buffers may use its other bytes.
struct Gap {
  int64_t lower = 0;
  int64_t upper = 0;
  Window window;  // Empty by default.
};

struct Constraints {
  std::optional<uint64_t> fixed_offset;
  // A preferred offset. It gives way to the capacity, or without one to a lower plan.
  std::optional<uint64_t> hint;
  std::vector<Gap> gaps;  // Disjoint, in order of time, and within the buffer's lifetime.
};

// One task of a multi-stream program. It starts after the earlier steps of its own stream and the
// steps in `after` have finished.
struct Step {
  uint32_t stream = 0;
  std::vector<int64_t> after;  // Indices of earlier steps.
};

// Two buffers conflict, and so get disjoint bytes, unless every use of one is ordered before every
// use of the other. Conflicts are derived from the schedule because a list of them would grow with
// the square of the buffers.
struct Problem {
  std::vector<Buffer> buffers;
  // In the order of issue. When empty, time is one sequence and its unit is arbitrary.
  std::vector<Step> schedule;
  // Empty, or one for each buffer. A problem cannot have both constraints and a schedule.
  std::vector<Constraints> constraints;
};

size_t CountHints(const Problem& problem);

// InvalidArgument, naming the value, if `constraints` do not suit `buffer`, whose alignment must
// not be 0.
absl::Status CheckConstraints(const Buffer& buffer, const Constraints& constraints);

// InvalidArgument, naming the buffer or step, if the problem is malformed or past a limit.
absl::Status CheckProblem(const Problem& problem);

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_PROBLEM_H_
