#ifndef BERTH_MEMORY_PLANNER_PARTIAL_PACKING_H_
#define BERTH_MEMORY_PLANNER_PARTIAL_PACKING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "berth/memory/planner/instance.h"

namespace berth::planner {

// Sections [begin, end).
struct Stretch {
  int32_t begin = 0;
  int32_t end = 0;
};

// How far a section is filled. It is open if an item may rest on it at that height, and closed if
// the next item must be held up by something higher. Closed sorts just above open.
using Floor = uint64_t;
constexpr Floor OpenAt(uint64_t height) { return 2 * height; }
constexpr Floor ClosedAt(uint64_t height) { return 2 * height + 1; }
constexpr bool IsOpen(Floor floor) { return floor % 2 == 0; }
constexpr uint64_t HeightOf(Floor floor) { return floor / 2; }

// One step of the search: it raises a level stretch, by placing an item there or by leaving a gap.
struct Move {
  static constexpr uint32_t kGap = UINT32_MAX;

  uint32_t item = kGap;
  Stretch stretch;
  Floor to = 0;
};

// Proof that a packing cannot be completed.
struct DeadEnd {
  int32_t section;  // Where the rest does not fit.
  Stretch cause;    // The proof holds whatever happens outside these sections.
};

// A packing of one stream's items, filled from the bottom up, whose moves can be taken back.
class PartialPacking {
 public:
  static constexpr Floor kNoWall = UINT64_MAX;

  // Adds its effort to `work`. The capacity must be at least the lower bound.
  PartialPacking(const Instance& instance, uint64_t capacity, uint64_t& work);

  // The move stands, to be undone, even if it proves to be a dead end.
  std::optional<DeadEnd> Apply(const Move& move);
  // Takes back the latest move and returns it.
  Move Undo();

  bool complete() const { return unplaced_ == 0; }
  bool placed(uint32_t item) const { return offsets_[item] != kUnplaced; }
  const std::vector<uint64_t>& offsets() const { return offsets_; }

  // Whether an item without a fixed offset would, at `offset`, overlap one that has.
  bool OverlapsFixedItem(const Item& item, uint64_t offset) const;
  bool has_fixed_items() const { return !fixed_items_.empty(); }

  Floor floor(int32_t section) const { return floors_[section]; }
  bool finished(int32_t section) const { return remaining_[section] == 0; }
  // The bytes that a section can still afford to leave empty.
  uint64_t slack(int32_t section) const {
    return ceiling_ - HeightOf(floors_[section]) - remaining_[section];
  }
  // Whether an unplaced item is live both in this section and in the one before.
  bool joined(int32_t section) const { return crossing_[section] > 0; }
  // The first item that starts in this section or later.
  uint32_t first_item(int32_t section) const { return first_item_[section]; }
  // The item placed last among those that start in this section.
  std::optional<uint32_t> latest_from(int32_t section) const {
    if (latest_from_[section] == kUnplaced) return std::nullopt;
    return latest_from_[section];
  }

 private:
  static constexpr uint64_t kUnplaced = UINT64_MAX;

  struct Applied {
    Move move;
    Floor from;
    size_t trail_size;
  };

  struct FixedItem {
    uint32_t index;
    uint64_t offset;
  };

  // Checks the unplaced fixed items after `move`, which lifted items that are live in `lifted`.
  std::optional<DeadEnd> CheckFixedItems(const Move& move, Stretch lifted);
  // The items that no longer fit below a fixed one must fit above it.
  std::optional<DeadEnd> CheckRoomAbove(const FixedItem& fixed);
  void Assign(uint64_t& cell, uint64_t value);
  void Tally(const Item& item, int sign);
  // Lifts the unplaced items over the move, and returns the sections in which they are live.
  Stretch Lift(const Move& move);
  std::optional<DeadEnd> CheckRoom(Stretch stretch, Floor highest);
  Stretch Explain(int32_t section, Floor level, size_t lifted_count) const;

  const Instance& instance_;
  const std::vector<Item>& items_;
  const uint64_t capacity_;
  const uint64_t ceiling_;  // The capacity for items with their padding.
  uint64_t& work_;
  std::vector<uint32_t> first_item_;
  std::vector<FixedItem> fixed_items_;

  size_t unplaced_;
  std::vector<uint64_t> offsets_;
  std::vector<Floor> lowest_;  // For each unplaced item, the highest floor under it.
  std::vector<Floor> floors_;
  std::vector<uint64_t> remaining_;  // For each section, the bytes of its unplaced items.
  std::vector<int32_t> crossing_;
  std::vector<uint64_t> latest_from_;

  std::vector<Applied> applied_;
  std::vector<std::pair<uint64_t*, uint64_t>> trail_;  // Cells and their earlier values.

  // Scratch space for CheckRoom.
  std::vector<std::pair<Floor, uint32_t>> lifted_;
  std::vector<uint64_t> load_changes_;
};

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_PARTIAL_PACKING_H_
