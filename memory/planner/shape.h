#ifndef BERTH_MEMORY_PLANNER_SHAPE_H_
#define BERTH_MEMORY_PLANNER_SHAPE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "berth/memory/planner/problem.h"

namespace berth::planner {

// Bytes [begin, end) of a buffer are in use during time steps [lower, upper).
struct Rectangle {
  int32_t lower = 0;
  int32_t upper = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
};

// A buffer with its constraints applied. Unlike an Item, it has no padding.
struct Shape {
  std::vector<Rectangle> rectangles;  // Disjoint in time.
  uint64_t size = 0;
  uint64_t alignment = 1;
  std::optional<uint64_t> fixed_offset;
  std::optional<uint64_t> hint;
};

// The shapes of some buffers. Their times are renumbered as consecutive steps from 0.
struct ShapeSet {
  std::vector<Shape> shapes;
  int32_t step_count = 0;
  bool has_gaps = false;
};

// One shape for each of `buffer_indices`, in order. `problem.constraints` must not be empty.
ShapeSet MakeShapes(const Problem& problem, std::span<const uint32_t> buffer_indices);

// The most bytes in use at one time.
uint64_t ComputePeakLoad(const ShapeSet& set);

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_SHAPE_H_
