#ifndef BERTH_MEMORY_PLANNER_OCCUPANCY_H_
#define BERTH_MEMORY_PLANNER_OCCUPANCY_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "berth/memory/planner/segment_tree.h"

namespace berth::planner {

// The costs of a first-fit pass over an Occupancy, in the units of kWorkPerSecond.
inline constexpr uint64_t kWorkPerOccupancyLevel = 90;
inline constexpr uint64_t kWorkPerScanStep = 3;
// The scan for free ranges can take quadratic time, so a pass stops scanning after this many steps.
inline constexpr uint64_t kMaxScanSteps = 300'000'000;

// Bytes [begin, end).
struct Range {
  uint64_t begin;
  uint64_t end;
};

// The bytes taken over time: a sparse segment tree whose nodes hold merged ranges, so that a query
// steps over a whole stack of items at once. The lifetimes that overlap [lower, upper) are those
// that contain `lower` and those that start after it.
class Occupancy {
 public:
  explicit Occupancy(int32_t sections) : leaves_(std::bit_ceil<uint32_t>(sections)) {}

  void Take(int32_t lower, int32_t upper, Range range) {
    ForEachCover(leaves_, lower, upper, [&](uint32_t node) { AddRange(range, spanning_[node]); });
    ForEachAncestor(leaves_, lower, [&](uint32_t node) { AddRange(range, starting_[node]); });
  }

  // Appends sorted, non-empty lists whose union is what is taken at some time in [lower, upper).
  void Collect(int32_t lower, int32_t upper, std::vector<std::span<const Range>>& lists) const {
    const auto collect = [&](const Nodes& nodes, uint32_t node) {
      if (const auto found = nodes.find(node); found != nodes.end()) lists.push_back(found->second);
    };
    ForEachAncestor(leaves_, lower, [&](uint32_t node) { collect(spanning_, node); });
    ForEachCover(leaves_, lower + 1, upper, [&](uint32_t node) { collect(starting_, node); });
  }

 private:
  using Ranges = std::vector<Range>;  // Sorted, with neighbours merged.
  using Nodes = absl::flat_hash_map<uint32_t, Ranges>;

  static void AddRange(Range range, Ranges& ranges) {
    const auto first = std::ranges::lower_bound(ranges, range.begin, {}, &Range::end);
    auto last = first;
    for (; last != ranges.end() && last->begin <= range.end; ++last) {
      range = {std::min(range.begin, last->begin), std::max(range.end, last->end)};
    }
    if (first == last) {
      ranges.insert(first, range);
    } else {
      *first = range;
      ranges.erase(first + 1, last);
    }
  }

  uint32_t leaves_;
  Nodes spanning_;
  Nodes starting_;
};

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_OCCUPANCY_H_
