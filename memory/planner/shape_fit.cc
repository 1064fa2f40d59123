#include "berth/memory/planner/shape_fit.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <optional>
#include <ranges>
#include <utility>

#include "berth/base/bytes.h"
#include "berth/memory/planner/occupancy.h"
#include "berth/memory/planner/skyline.h"

namespace berth::planner {
namespace {

// A packing in progress. It starts with the shapes that have fixed offsets.
class ShapePacking {
 public:
  explicit ShapePacking(const ShapeSet& set)
      : set_(set), occupancy_(set.step_count), offsets_(set.shapes.size(), kUnplaced) {
    for (const auto& [offset, index] : SortByOffset(&Shape::fixed_offset)) PlaceAt(index, offset);
  }

  void PlaceAtHints(uint64_t max_height) {
    for (const auto& [hint, index] : SortByOffset(&Shape::hint)) {
      const Shape& shape = set_.shapes[index];
      if (offsets_[index] == kUnplaced && hint % shape.alignment == 0 &&
          hint + shape.size <= max_height && IsFree(shape, hint)) {
        PlaceAt(index, hint);
      }
    }
  }

  // Gives each unplaced shape in `order` its lowest free offset, and returns all offsets.
  std::vector<uint64_t> PlaceRemaining(std::span<const uint32_t> order, uint64_t& work) && {
    for (const uint32_t index : order) {
      if (offsets_[index] == kUnplaced) PlaceAt(index, FindLowestOffset(set_.shapes[index]));
    }
    work += kWorkPerScanStep * scan_steps_ +
            kWorkPerOccupancyLevel * tree_walks_ * std::bit_width<uint32_t>(set_.step_count);
    return std::move(offsets_);
  }

 private:
  static constexpr uint64_t kUnplaced = UINT64_MAX;

  // Ranges that one rectangle of a shape must not overlap.
  struct Conflict {
    std::span<const Range> ranges;
    const Rectangle* rectangle;
  };

  // (offset, index) pairs. Occupancy adds ranges in ascending order in constant time a node.
  std::vector<std::pair<uint64_t, uint32_t>> SortByOffset(
      std::optional<uint64_t> Shape::* member) const {
    std::vector<std::pair<uint64_t, uint32_t>> entries;
    for (uint32_t index = 0; index < set_.shapes.size(); ++index) {
      if (const auto& offset = set_.shapes[index].*member) entries.emplace_back(*offset, index);
    }
    std::ranges::sort(entries);
    return entries;
  }

  void PlaceAt(uint32_t index, uint64_t offset) {
    offsets_[index] = offset;
    const Shape& shape = set_.shapes[index];
    for (const auto& [lower, upper, begin, end] : shape.rectangles) {
      occupancy_.Take(lower, upper, {offset + begin, offset + end});
    }
    tree_walks_ += 1 + shape.rectangles.size();
  }

  // Valid until the next call, or until a shape is placed.
  std::span<Conflict> CollectConflicts(const Shape& shape) {
    conflicts_.clear();
    for (const Rectangle& rectangle : shape.rectangles) {
      lists_.clear();
      occupancy_.Collect(rectangle.lower, rectangle.upper, lists_);
      for (const std::span<const Range> ranges : lists_) conflicts_.push_back({ranges, &rectangle});
    }
    return conflicts_;
  }

  bool IsFree(const Shape& shape, uint64_t offset) {
    return std::ranges::all_of(CollectConflicts(shape), [&](const Conflict& conflict) {
      const auto& [ranges, rectangle] = conflict;
      const auto next =
          std::ranges::upper_bound(ranges, offset + rectangle->begin, {}, &Range::end);
      return next == ranges.end() || next->begin >= offset + rectangle->end;
    });
  }

  // After kMaxScanSteps, the offset is above every conflicting range instead.
  uint64_t FindLowestOffset(const Shape& shape) {
    const std::span<Conflict> conflicts = CollectConflicts(shape);
    uint64_t offset = 0;
    const auto raise_above = [&](const Range& range, const Rectangle& rectangle) {
      if (range.end <= offset + rectangle.begin) return;
      offset = RoundUp(range.end - rectangle.begin, shape.alignment);
    };
    while (scan_steps_ < kMaxScanSteps) {
      const uint64_t previous_offset = offset;
      for (auto& [ranges, rectangle] : conflicts) {
        while (!ranges.empty() && ranges.front().begin < offset + rectangle->end) {
          raise_above(ranges.front(), *rectangle);
          ranges = ranges.subspan(1);
          ++scan_steps_;
        }
      }
      scan_steps_ += conflicts.size();
      if (offset == previous_offset) return offset;
    }
    for (const auto& [ranges, rectangle] : conflicts) {
      if (!ranges.empty()) raise_above(ranges.back(), *rectangle);
    }
    return offset;
  }

  const ShapeSet& set_;
  Occupancy occupancy_;
  std::vector<uint64_t> offsets_;
  uint64_t scan_steps_ = 0;
  uint64_t tree_walks_ = 0;

  // Scratch space for CollectConflicts.
  std::vector<std::span<const Range>> lists_;
  std::vector<Conflict> conflicts_;
};

}  // namespace

std::vector<uint64_t> FitShapes(const Instance& instance, std::span<const uint32_t> order,
                                uint64_t& work) {
  return ShapePacking(*instance.shape_set).PlaceRemaining(order, work);
}

std::vector<uint64_t> FitShapesAfterSkyline(const Instance& instance,
                                            std::span<const uint32_t> order, uint64_t& work) {
  const std::vector<uint64_t> offsets = PackSkyline(instance, order, work);
  std::vector<uint32_t> by_offset(std::from_range, order);
  std::ranges::stable_sort(by_offset, {}, [&](uint32_t index) { return offsets[index]; });
  return FitShapes(instance, by_offset, work);
}

std::vector<uint64_t> FitShapesAroundHints(const Instance& instance, uint64_t max_height,
                                           uint64_t& work) {
  ShapePacking packing(*instance.shape_set);
  packing.PlaceAtHints(max_height);
  std::vector<uint32_t> by_size(std::from_range, std::views::iota(0UZ, instance.items.size()));
  std::ranges::stable_sort(by_size, std::greater(),
                           [&](uint32_t index) { return instance.items[index].size; });
  return std::move(packing).PlaceRemaining(by_size, work);
}

}  // namespace berth::planner
