// Greedy packers for an instance with constraints. Each returns one offset for each item, keeps
// every fixed offset, reuses the bytes that gaps leave free, and adds its effort to `work`.

#ifndef BERTH_MEMORY_PLANNER_SHAPE_FIT_H_
#define BERTH_MEMORY_PLANNER_SHAPE_FIT_H_

#include <cstdint>
#include <span>
#include <vector>

#include "berth/memory/planner/instance.h"

namespace berth::planner {

// Gives each item in `order` the lowest offset at which its shape is free.
std::vector<uint64_t> FitShapes(const Instance& instance, std::span<const uint32_t> order,
                                uint64_t& work);

// FitShapes, in the order of the offsets that PackSkyline gives when it ignores the constraints.
// Without fixed offsets, the result is no higher than PackSkyline's.
std::vector<uint64_t> FitShapesAfterSkyline(const Instance& instance,
                                            std::span<const uint32_t> order, uint64_t& work);

// Keeps each hint that is aligned, free and ends at or below `max_height`, lowest hint first. The
// other items then go at their lowest free offsets, largest first.
std::vector<uint64_t> FitShapesAroundHints(const Instance& instance, uint64_t max_height,
                                           uint64_t& work);

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_SHAPE_FIT_H_
