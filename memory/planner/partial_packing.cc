#include "berth/memory/planner/partial_packing.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>

namespace berth::planner {
namespace {

constexpr uint64_t kWorkPerLiftedItem = 16;

// The lowest offset that an item over this floor can have.
constexpr uint64_t LeastOffset(Floor floor) { return HeightOf(floor + 1); }

uint64_t Ceiling(const Instance& instance, uint64_t capacity) {
  const uint64_t padding = std::ranges::max(instance.items, {}, &Item::padding).padding;
  return RoundDown(capacity + padding, instance.granule);
}

}  // namespace

PartialPacking::PartialPacking(const Instance& instance, uint64_t capacity, uint64_t& work)
    : instance_(instance),
      items_(instance.items),
      capacity_(capacity),
      ceiling_(Ceiling(instance, capacity)),
      work_(work),
      first_item_(instance.sections + 1),
      unplaced_(items_.size()),
      offsets_(items_.size(), kUnplaced),
      lowest_(items_.size()),
      floors_(instance.sections),
      remaining_(SectionLoads(instance)),
      crossing_(instance.sections + 1),
      latest_from_(instance.sections, kUnplaced),
      load_changes_(instance.sections + 1) {
  for (const Item& item : items_) {
    ++first_item_[item.lower + 1];
    ++crossing_[item.lower + 1];
    --crossing_[item.upper];
  }
  for (uint32_t index = 0; instance.shape_set != nullptr && index < items_.size(); ++index) {
    if (items_[index].is_fixed) fixed_items_.push_back({index, instance.GetFixedOffset(index)});
  }
  std::partial_sum(first_item_.begin(), first_item_.end(), first_item_.begin());
  std::partial_sum(crossing_.begin(), crossing_.end(), crossing_.begin());
}

std::optional<DeadEnd> PartialPacking::Apply(const Move& move) {
  const auto [begin, end] = move.stretch;
  applied_.push_back({move, floors_[begin], trail_.size()});
  std::fill(floors_.begin() + begin, floors_.begin() + end, move.to);
  work_ += 2 * (end - begin);
  if (move.item != Move::kGap) {
    const Item& item = items_[move.item];
    Tally(item, -1);
    Assign(offsets_[move.item], HeightOf(move.to) - item.size);
    Assign(latest_from_[begin], move.item);
    if (item.End(offsets_[move.item]) > capacity_) return DeadEnd{begin, move.stretch};
  }
  for (int32_t section = begin; section < end; ++section) {
    if (LeastOffset(move.to) + remaining_[section] > ceiling_) {
      return DeadEnd{section, {section, section + 1}};
    }
  }
  const Stretch lifted = Lift(move);
  if (has_fixed_items()) [[unlikely]] {
    if (const std::optional<DeadEnd> dead_end = CheckFixedItems(move, lifted)) return dead_end;
  }
  return CheckRoom(lifted, move.to);
}

bool PartialPacking::OverlapsFixedItem(const Item& item, uint64_t offset) const {
  work_ += fixed_items_.size();
  return std::ranges::any_of(fixed_items_, [&](const FixedItem& fixed) {
    const Item& other = items_[fixed.index];
    return fixed.offset < offset + item.size && offset < fixed.offset + other.size &&
           other.lower < item.upper && item.lower < other.upper;
  });
}

std::optional<DeadEnd> PartialPacking::CheckFixedItems(const Move& move, Stretch lifted) {
  work_ += fixed_items_.size();
  for (const FixedItem& fixed : fixed_items_) {
    const Item& item = items_[fixed.index];
    if (placed(fixed.index) || item.upper <= lifted.begin || item.lower >= lifted.end) continue;
    if (LeastOffset(lowest_[fixed.index]) > fixed.offset) {
      const int32_t section = std::max(item.lower, move.stretch.begin);
      return DeadEnd{section, {section, section + 1}};
    }
    if (const std::optional<DeadEnd> dead_end = CheckRoomAbove(fixed)) return dead_end;
  }
  return std::nullopt;
}

std::optional<DeadEnd> PartialPacking::CheckRoomAbove(const FixedItem& fixed) {
  const int32_t begin = items_[fixed.index].lower;
  const int32_t end = items_[fixed.index].upper;
  const auto for_each_item_above = [&](auto visit) {
    work_ += first_item_[end];
    for (uint32_t index = 0; index < first_item_[end]; ++index) {
      const Item& item = items_[index];
      if (item.upper <= begin || placed(index)) continue;
      const uint64_t least_offset =
          item.is_fixed ? instance_.GetFixedOffset(index) : LeastOffset(lowest_[index]);
      if (least_offset + item.size > fixed.offset) visit(item);
    }
  };
  std::fill(load_changes_.begin() + begin, load_changes_.begin() + end + 1, 0);
  for_each_item_above([&](const Item& item) {
    load_changes_[std::max(item.lower, begin)] += item.size;
    load_changes_[std::min(item.upper, end)] -= item.size;
  });
  uint64_t top = fixed.offset;
  for (int32_t section = begin; section < end; ++section) {
    top += load_changes_[section];
    if (top <= ceiling_) continue;
    Stretch cause = {section, section + 1};
    for_each_item_above([&](const Item& item) {
      if (item.is_fixed || item.lower > section || item.upper <= section) return;
      cause = {std::min(cause.begin, item.lower), std::max(cause.end, item.upper)};
    });
    return DeadEnd{section, cause};
  }
  return std::nullopt;
}

Move PartialPacking::Undo() {
  const auto [move, from, trail_size] = applied_.back();
  applied_.pop_back();
  for (; trail_.size() > trail_size; trail_.pop_back()) *trail_.back().first = trail_.back().second;
  std::fill(floors_.begin() + move.stretch.begin, floors_.begin() + move.stretch.end, from);
  if (move.item != Move::kGap) Tally(items_[move.item], +1);
  return move;
}

void PartialPacking::Assign(uint64_t& cell, uint64_t value) {
  trail_.emplace_back(&cell, std::exchange(cell, value));
}

void PartialPacking::Tally(const Item& item, int sign) {
  unplaced_ += sign;
  for (int32_t s = item.lower; s < item.upper; ++s) remaining_[s] += sign * item.size;
  for (int32_t s = item.lower + 1; s < item.upper; ++s) crossing_[s] += sign;
}

Stretch PartialPacking::Lift(const Move& move) {
  Stretch touched = {move.stretch.end, move.stretch.begin};
  const uint32_t last = first_item_[move.stretch.end];
  work_ += last;
  for (uint32_t index = 0; index < last; ++index) {
    const Item& item = items_[index];
    if (item.upper <= move.stretch.begin || placed(index) || lowest_[index] >= move.to) continue;
    Assign(lowest_[index], move.to);
    touched = {std::min(touched.begin, item.lower), std::max(touched.end, item.upper)};
  }
  return touched;
}

// In every section and for every level, the items that cannot start below the level must fit above
// it. Only levels up to `highest` can have changed.
std::optional<DeadEnd> PartialPacking::CheckRoom(Stretch stretch, Floor highest) {
  const auto [begin, end] = stretch;
  if (begin >= end) return std::nullopt;
  const uint64_t heaviest = *std::max_element(&remaining_[begin], remaining_.data() + end);
  work_ += end - begin;
  if (LeastOffset(highest) + heaviest <= ceiling_) return std::nullopt;

  lifted_.clear();
  for (uint32_t index = 0; index < first_item_[end]; ++index) {
    if (items_[index].upper > begin && !placed(index) &&
        LeastOffset(lowest_[index]) + heaviest > ceiling_) {
      lifted_.emplace_back(std::min(lowest_[index], highest), index);
    }
  }
  std::ranges::sort(lifted_, std::greater());
  work_ += first_item_[end] + kWorkPerLiftedItem * lifted_.size();

  std::fill(load_changes_.begin() + begin, load_changes_.begin() + end + 1, 0);
  for (size_t count = 0; count < lifted_.size();) {
    const Floor level = lifted_[count].first;
    int32_t reach = begin;
    for (; count < lifted_.size() && lifted_[count].first == level; ++count) {
      const Item& item = items_[lifted_[count].second];
      load_changes_[std::max(item.lower, begin)] += item.size;
      load_changes_[std::min(item.upper, end)] -= item.size;
      reach = std::max(reach, std::min(item.upper, end));
    }
    work_ += (reach - begin) / 2;
    uint64_t top = LeastOffset(level);
    for (int32_t section = begin; section < reach; ++section) {
      top += load_changes_[section];
      if (top > ceiling_) return DeadEnd{section, Explain(section, level, count)};
    }
  }
  return std::nullopt;
}

// The first `lifted_count` lifted items overfill `section`. Each is held at `level` by the nearest
// high floor on the left or on the right, and often those on one side are enough.
Stretch PartialPacking::Explain(int32_t section, Floor level, size_t lifted_count) const {
  int32_t left = section;
  int32_t right = section;
  while (left >= 0 && floors_[left] < level) --left;
  while (right < std::ssize(floors_) && floors_[right] < level) ++right;
  uint64_t top_from_left = LeastOffset(level);
  uint64_t top_from_right = LeastOffset(level);
  for (size_t position = 0; position < lifted_count; ++position) {
    const Item& item = items_[lifted_[position].second];
    if (item.lower <= left && item.upper > section) top_from_left += item.size;
    if (item.lower <= section && item.upper > right) top_from_right += item.size;
  }
  const bool left_is_enough = top_from_left > ceiling_;
  const bool right_is_enough = top_from_right > ceiling_;
  if (left_is_enough && (!right_is_enough || section - left < right - section)) {
    return {left, section + 1};
  }
  return {right_is_enough ? section : left, right + 1};
}

}  // namespace berth::planner
