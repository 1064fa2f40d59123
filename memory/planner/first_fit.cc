#include "berth/memory/planner/first_fit.h"

#include <algorithm>
#include <bit>

#include "berth/memory/planner/occupancy.h"

namespace berth::planner {
namespace {

// Each list in turn pushes the offset past its ranges, until none does.
uint64_t FindLowestOffset(const Item& item, std::span<std::span<const Range>> lists,
                          uint64_t& steps) {
  uint64_t offset = 0;
  for (bool moved = true; moved;) {
    moved = false;
    for (std::span<const Range>& list : lists) {
      for (; !list.empty() && list.front().begin < offset + item.size; list = list.subspan(1)) {
        ++steps;
        if (list.front().end <= offset) continue;
        offset = item.Align(list.front().end);
        moved = true;
      }
    }
    steps += lists.size();
  }
  return offset;
}

uint64_t FindOffsetAboveAll(const Item& item, std::span<const std::span<const Range>> lists) {
  uint64_t top = 0;
  for (std::span<const Range> list : lists) top = std::max(top, list.back().end);
  return item.Align(top);
}

}  // namespace

std::vector<uint64_t> FirstFit(const Instance& instance, std::span<const uint32_t> order,
                               uint64_t& work) {
  uint64_t scan_steps = 0;
  const uint32_t streams = instance.streams;
  // Element [a * streams + b] holds the items born on stream a, for as long as b must avoid them.
  std::vector<Occupancy> taken(streams * streams, Occupancy(instance.sections));
  std::vector<uint64_t> offsets(instance.items.size());
  std::vector<std::span<const Range>> lists;
  for (uint32_t index : order) {
    const Item& item = instance.items[index];
    lists.clear();
    for (const Birth& birth : instance.births[index]) {
      for (uint32_t other = 0; other < streams; ++other) {
        taken[other * streams + birth.stream].Collect(birth.section, instance.Release(index, other),
                                                      lists);
      }
    }
    offsets[index] = scan_steps < kMaxScanSteps ? FindLowestOffset(item, lists, scan_steps)
                                                : FindOffsetAboveAll(item, lists);
    for (const Birth& birth : instance.births[index]) {
      for (uint32_t other = 0; other < streams; ++other) {
        taken[birth.stream * streams + other].Take(birth.section, instance.Release(index, other),
                                                   {offsets[index], offsets[index] + item.size});
      }
      work += kWorkPerOccupancyLevel * streams * std::bit_width<uint32_t>(instance.sections);
    }
  }
  work += kWorkPerScanStep * scan_steps;
  return offsets;
}

}  // namespace berth::planner
