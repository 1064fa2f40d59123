// A problem in the form that the packers work on.

#ifndef BERTH_MEMORY_PLANNER_INSTANCE_H_
#define BERTH_MEMORY_PLANNER_INSTANCE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "berth/base/bytes.h"
#include "berth/memory/planner/problem.h"
#include "berth/memory/planner/shape.h"

namespace berth::planner {

// A buffer that has bytes.
struct Item {
  uint64_t Align(uint64_t offset) const {
    return alignment == 1 ? offset : RoundUp(offset, alignment);
  }
  uint64_t End(uint64_t offset) const { return offset + size - padding; }

  uint32_t buffer = 0;  // Its index in the problem.
  // It is live in sections [lower, upper) when the steps run in the order of issue.
  int32_t lower = 0;
  int32_t upper = 0;
  bool is_fixed = false;  // Its shape has a fixed offset.
  // Rounded up to the instance's granule by `padding` bytes, which the highest item does not need.
  uint64_t size = 0;
  uint64_t padding = 0;
  uint64_t alignment = 1;  // 1 if the granule already ensures it.
};

// A use that no other use of the same item is ordered before. Most items have one.
struct Birth {
  uint32_t stream = 0;
  int32_t section = 0;
};

// Time is cut into sections. On one stream, each section is a maximal set of items that are live
// together, and two items conflict exactly when their sections overlap.
//
// On several, a section is a step, and an item dies at a different time as seen from each stream.
// X born on stream a and Y born on b conflict when [birth of X, Release(X, b)) overlaps
// [birth of Y, Release(Y, a)), so every pair of streams is an interval problem of its own.
struct Instance {
  // The first section in which `stream` is ordered after every use of the item.
  int32_t Release(size_t item, uint32_t stream) const { return releases[item * streams + stream]; }

  // For an item that `is_fixed`.
  uint64_t GetFixedOffset(size_t item) const {
    return shape_set->shapes[item].fixed_offset.value_or(0);
  }
  bool HasGaps() const { return shape_set != nullptr && shape_set->has_gaps; }

  std::vector<Item> items;  // By lower, then upper, then size.
  uint64_t granule = 1;     // Divides every size, and every offset worth trying.
  int32_t sections = 0;
  uint32_t streams = 1;
  std::vector<absl::InlinedVector<Birth, 1>> births;  // For each item, earliest first.
  std::vector<int32_t> releases;
  // One shape for each item, or null if no item has a constraint. The members above describe the
  // items without their gaps, so a packing that is valid for them is valid for the shapes too.
  std::unique_ptr<const ShapeSet> shape_set;
};

// Cuts a problem, which must have passed CheckProblem, into parts with no conflict between them.
// Calls `visit` with each.
void ForEachPart(const Problem& problem, absl::FunctionRef<void(Instance)> visit);

// The bytes live in each section, in the order of issue.
std::vector<uint64_t> SectionLoads(const Instance& instance);

// The end of the highest item.
uint64_t Height(const Instance& instance, const std::vector<uint64_t>& offsets);

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_INSTANCE_H_
