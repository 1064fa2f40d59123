#ifndef BERTH_MEMORY_PLANNER_FIRST_FIT_H_
#define BERTH_MEMORY_PLANNER_FIRST_FIT_H_

#include <cstdint>
#include <span>
#include <vector>

#include "berth/memory/planner/instance.h"

namespace berth::planner {

// Takes the items in `order` and gives each the lowest offset that is clear of the conflicting
// items before it. Works on any number of streams. Adds its effort to `work`.
//
// The scan for free ranges can take quadratic time, so after a few seconds' work the remaining
// items simply go on top of those they conflict with.
std::vector<uint64_t> FirstFit(const Instance& instance, std::span<const uint32_t> order,
                               uint64_t& work);

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_FIRST_FIT_H_
