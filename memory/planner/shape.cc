#include "berth/memory/planner/shape.h"

#include <algorithm>

namespace berth::planner {
namespace {

// Sorted, without duplicates.
std::vector<int64_t> CollectTimes(const Problem& problem,
                                  std::span<const uint32_t> buffer_indices) {
  std::vector<int64_t> times;
  for (const uint32_t index : buffer_indices) {
    times.insert(times.end(), {problem.buffers[index].lower, problem.buffers[index].upper});
    for (const Gap& gap : problem.constraints[index].gaps) {
      times.insert(times.end(), {gap.lower, gap.upper});
    }
  }
  std::ranges::sort(times);
  times.erase(std::ranges::unique(times).begin(), times.end());
  return times;
}

}  // namespace

ShapeSet MakeShapes(const Problem& problem, std::span<const uint32_t> buffer_indices) {
  const std::vector<int64_t> times = CollectTimes(problem, buffer_indices);
  const auto find_step = [&](int64_t time) {
    return static_cast<int32_t>(std::ranges::lower_bound(times, time) - times.begin());
  };
  ShapeSet set = {.step_count = static_cast<int32_t>(times.size())};
  for (const uint32_t index : buffer_indices) {
    const Buffer& buffer = problem.buffers[index];
    const Constraints& constraints = problem.constraints[index];
    Shape& shape = set.shapes.emplace_back(Shape{.size = buffer.size,
                                                 .alignment = buffer.alignment,
                                                 .fixed_offset = constraints.fixed_offset,
                                                 .hint = constraints.hint});
    int64_t time = buffer.lower;
    const auto extend_until = [&](int64_t upper, Window window) {
      if (time < upper && window.begin < window.end) {
        shape.rectangles.push_back({find_step(time), find_step(upper), window.begin, window.end});
      }
      time = upper;
    };
    for (const Gap& gap : constraints.gaps) {
      extend_until(gap.lower, {0, buffer.size});
      extend_until(gap.upper, gap.window);
      set.has_gaps = true;
    }
    extend_until(buffer.upper, {0, buffer.size});
  }
  return set;
}

uint64_t ComputePeakLoad(const ShapeSet& set) {
  std::vector<uint64_t> load_changes(set.step_count);
  for (const Shape& shape : set.shapes) {
    for (const Rectangle& rectangle : shape.rectangles) {
      load_changes[rectangle.lower] += rectangle.end - rectangle.begin;
      load_changes[rectangle.upper] -= rectangle.end - rectangle.begin;
    }
  }
  uint64_t peak = 0;
  for (uint64_t load = 0; const uint64_t change : load_changes) {
    load += change;
    peak = std::max(peak, load);
  }
  return peak;
}

}  // namespace berth::planner
