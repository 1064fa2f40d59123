#include "berth/memory/planner/search.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#include "berth/memory/planner/partial_packing.h"
#include "berth/memory/planner/priority.h"

namespace berth::planner {
namespace {

constexpr uint64_t kLeastMovesPerAttempt = 1000;
constexpr double kFailureMemory = 0.8;
constexpr uint32_t kNoisePercent = 35;
constexpr double kSnugBonus = 3;
constexpr uint64_t kWorkPerValleySection = 3;
constexpr uint64_t kWorkPerMove = 50;

// Which section to decide next, when none is down to one choice.
enum class Focus { kLowest, kTightest };

struct Valley {
  Floor wall() const { return std::min(left_wall, right_wall); }
  Stretch WithWalls() const {
    return {begin - (left_wall == PartialPacking::kNoWall ? 0 : 1),
            end + (right_wall == PartialPacking::kNoWall ? 0 : 1)};
  }

  int32_t begin;
  int32_t end;
  Floor floor;
  Floor left_wall;
  Floor right_wall;
};

// One depth-first search from an empty packing.
class Descent {
 public:
  Descent(const Instance& instance, uint64_t capacity, std::vector<double> priorities, Focus focus,
          std::span<double> failures, uint64_t& work)
      : instance_(instance),
        items_(instance.items),
        capacity_(capacity),
        priorities_(std::move(priorities)),
        focus_(focus),
        stacks_commute_(std::ranges::all_of(items_,
                                            [&](const Item& item) {
                                              return item.alignment == 1 && !item.is_fixed &&
                                                     item.padding + capacity % instance.granule <
                                                         instance.granule;
                                            })),
        failures_(failures),
        work_(work),
        packing_(instance, capacity, work),
        count_changes_(instance.sections + 1) {}

  Search::Result Run(uint64_t move_limit, uint64_t work_limit) {
    Branch();
    for (uint64_t moves = 0; moves < move_limit && work_ < work_limit;) {
      Stretch cause = choices_.back().cause;
      if (moves_.size() == choices_.back().first_move) {
        choices_.pop_back();
      } else {
        ++moves;
        work_ += kWorkPerMove;
        const std::optional<DeadEnd> dead_end = packing_.Apply(moves_.back());
        moves_.pop_back();
        if (!dead_end) {
          if (packing_.complete()) return {.offsets = packing_.offsets()};
          Branch();
          continue;
        }
        ++failures_[dead_end->section];
        cause = dead_end->cause;
      }
      if (!BackUp(cause)) return {.impossible = true};
    }
    return {};
  }

 private:
  // A set of moves of which one must be made. Those not yet tried are at the end of moves_.
  struct Choice {
    size_t first_move;
    Stretch cause;  // What the list of moves, and the failure of those tried, depend on.
  };

  struct Candidate {
    double score = std::numeric_limits<double>::infinity();
    Valley valley = {};
    int32_t section = 0;
    bool may_close = false;
  };

  // Undoes moves up to the latest that touched `cause`. False if none did.
  bool BackUp(Stretch cause) {
    for (; !choices_.empty(); choices_.pop_back()) {
      Choice& choice = choices_.back();
      const Stretch undone = packing_.Undo().stretch;
      if (undone.begin < cause.end && cause.begin < undone.end) {
        choice.cause = {std::min(choice.cause.begin, cause.begin),
                        std::max(choice.cause.end, cause.end)};
        return true;
      }
      moves_.resize(choice.first_move);
    }
    return false;
  }

  // Adds the next choice.
  void Branch() {
    Candidate best;
    work_ += instance_.sections;
    for (int32_t begin = 0, end = 0; begin < instance_.sections; begin = end) {
      end = begin + 1;
      if (packing_.finished(begin)) continue;
      const Floor floor = packing_.floor(begin);
      while (packing_.joined(end) && packing_.floor(end) == floor) ++end;
      const Valley valley = {
          begin, end, floor,
          packing_.joined(begin) ? packing_.floor(begin - 1) : PartialPacking::kNoWall,
          packing_.joined(end) ? packing_.floor(end) : PartialPacking::kNoWall};
      if (valley.wall() > floor && (PlaceFoundation(valley) || Survey(valley, best))) return;
    }
    ListMoves(best);
  }

  // An item that spans all the items still connected to it may as well go under them.
  bool PlaceFoundation(const Valley& valley) {
    if (!stacks_commute_ || valley.wall() != PartialPacking::kNoWall || !IsOpen(valley.floor)) {
      return false;
    }
    // The largest goes first, as MayRest expects.
    std::optional<uint32_t> foundation;
    const uint32_t last = packing_.first_item(valley.begin + 1);
    for (uint32_t index = packing_.first_item(valley.begin); index < last; ++index) {
      if (packing_.placed(index) || items_[index].upper != valley.end) continue;
      if (!foundation || items_[index].size > items_[*foundation].size) foundation = index;
    }
    if (!foundation) return false;
    OpenChoice(valley);
    moves_.push_back(Place(*foundation, valley));
    return true;
  }

  // Rates the valley's sections into `best`. If the valley leaves no choice, adds its one move, or
  // none for a dead end, and returns true.
  bool Survey(const Valley& valley, Candidate& best) {
    const uint64_t height = HeightOf(valley.floor);
    uint64_t lowest_top = std::numeric_limits<uint64_t>::max();
    bool any_may_rest = false;
    std::fill(count_changes_.begin() + valley.begin, count_changes_.begin() + valley.end + 1, 0);
    const uint32_t first = packing_.first_item(valley.begin);
    const uint32_t last = packing_.first_item(valley.end);
    work_ += 2 * (last - first) + kWorkPerValleySection * (valley.end - valley.begin);
    for (uint32_t index = first; index < last; ++index) {
      const Item& item = items_[index];
      if (packing_.placed(index) || item.upper > valley.end) continue;
      lowest_top = std::min(lowest_top, GetOffsetAbove(index, height) + item.size);
      if (!MayRest(index, valley)) continue;
      any_may_rest = true;
      ++count_changes_[item.lower];
      --count_changes_[item.upper];
    }

    if (!any_may_rest) {
      OpenChoice(valley);
      // A gap that an unplaced item could drop into is never needed.
      if (lowest_top > HeightOf(valley.wall())) {
        moves_.push_back({.stretch = {valley.begin, valley.end}, .to = valley.wall()});
      }
      return true;
    }

    const uint64_t least_gap =
        std::max<uint64_t>(1, std::min(lowest_top, HeightOf(valley.wall())) - height);
    int32_t count = 0;
    for (int32_t section = valley.begin; section < valley.end; ++section) {
      count += count_changes_[section];
      const bool may_close = packing_.slack(section) >= least_gap;
      if (count == 0 && !may_close) {
        ++failures_[section];
        OpenChoice(valley);
        return true;
      }
      if (count == 0) continue;
      const double score = Score(section, count + (may_close ? 1 : 0));
      if (score < best.score) best = {score, valley, section, may_close};
    }
    return false;
  }

  // The lowest is decided first.
  double Score(int32_t section, int32_t moves) const {
    if (moves == 1) return 0;
    const double breadth = moves / (1 + failures_[section]);
    if (focus_ == Focus::kLowest) return static_cast<double>(packing_.floor(section)) + breadth;
    const uint64_t softening = capacity_ / 10 + 1;  // Lets breadth count where there is no slack.
    return static_cast<double>(packing_.slack(section) + softening) * breadth;
  }

  // For an unplaced item within the valley. Items of one lifetime can be stacked in any order, so
  // only one is tried: by falling size, and equal ones by index.
  bool MayRest(uint32_t index, const Valley& valley) const {
    if (!IsOpen(valley.floor)) return false;
    const Item& item = items_[index];
    if (index > 0 && !packing_.placed(index - 1)) {
      const Item& twin = items_[index - 1];
      if (twin.lower == item.lower && twin.upper == item.upper && twin.size == item.size &&
          twin.padding == item.padding && twin.alignment == item.alignment && !twin.is_fixed &&
          !item.is_fixed) {
        return false;
      }
    }
    if (packing_.has_fixed_items() && !item.is_fixed) [[unlikely]] {
      return !packing_.OverlapsFixedItem(item, item.Align(HeightOf(valley.floor)));
    }
    const std::optional<uint32_t> below = packing_.latest_from(item.lower);
    if (!stacks_commute_ || !below) return true;
    const Item& support = items_[*below];
    return support.upper != item.upper || support.size >= item.size ||
           OpenAt(packing_.offsets()[*below] + support.size) != valley.floor;
  }

  void ListMoves(const Candidate& candidate) {
    const auto& [score, valley, section, may_close] = candidate;
    OpenChoice(valley);
    if (may_close) {
      moves_.push_back({.stretch = {section, section + 1}, .to = ClosedAt(HeightOf(valley.floor))});
    }
    ranked_.clear();
    const uint32_t last = packing_.first_item(section + 1);
    for (uint32_t index = packing_.first_item(valley.begin); index < last; ++index) {
      const int32_t upper = items_[index].upper;
      if (upper > section && upper <= valley.end && !packing_.placed(index) &&
          MayRest(index, valley)) {
        ranked_.emplace_back(Appeal(Place(index, valley), valley), index);
      }
    }
    std::ranges::sort(ranked_);
    work_ += kWorkPerMove * ranked_.size() / 4;
    for (const auto& [appeal, index] : ranked_) moves_.push_back(Place(index, valley));
  }

  // Favours moves that leave a simple skyline: against a wall, and better still level with it.
  double Appeal(const Move& move, const Valley& valley) const {
    // A fixed item goes first if it wastes no bytes, and otherwise last.
    if (items_[move.item].is_fixed) [[unlikely]] {
      const bool is_on_floor = instance_.GetFixedOffset(move.item) == HeightOf(valley.floor);
      return is_on_floor ? std::numeric_limits<double>::infinity() : 0;
    }
    double appeal = priorities_[move.item];
    const auto beside = [&](Floor wall) {
      appeal *= move.to == wall ? kSnugBonus * kSnugBonus : kSnugBonus;
    };
    if (move.stretch.begin == valley.begin) beside(valley.left_wall);
    if (move.stretch.end == valley.end) beside(valley.right_wall);
    return appeal;
  }

  Move Place(uint32_t index, const Valley& valley) const {
    const Item& item = items_[index];
    return {index,
            {item.lower, item.upper},
            OpenAt(GetOffsetAbove(index, HeightOf(valley.floor)) + item.size)};
  }

  // The item's lowest offset on a floor of `height`. A floor above an unplaced item's fixed offset
  // is a dead end, so `height` never exceeds that offset.
  uint64_t GetOffsetAbove(uint32_t index, uint64_t height) const {
    const Item& item = items_[index];
    if (item.is_fixed) [[unlikely]] {
      return instance_.GetFixedOffset(index);
    }
    return item.Align(height);
  }

  void OpenChoice(const Valley& valley) { choices_.push_back({moves_.size(), valley.WithWalls()}); }

  const Instance& instance_;
  const std::vector<Item>& items_;
  const uint64_t capacity_;
  const std::vector<double> priorities_;
  const Focus focus_;
  // Whether items may swap places: no alignment or fixed offset binds, and none fits only on top.
  const bool stacks_commute_;
  const std::span<double> failures_;
  uint64_t& work_;

  PartialPacking packing_;
  std::vector<Choice> choices_;
  std::vector<Move> moves_;

  // Scratch space.
  std::vector<int32_t> count_changes_;
  std::vector<std::pair<double, uint32_t>> ranked_;
};

// 1, 1, 2, 1, 1, 2, 4, 1, ...: the restart lengths of Luby, Sinclair and Zuckerman.
uint64_t Luby(uint64_t term) {
  while (!std::has_single_bit(term + 1)) term -= std::bit_floor(term) - 1;
  return (term + 1) / 2;
}

}  // namespace

Search::Result Search::Attempt(uint64_t capacity, uint64_t work_limit, uint64_t& work) {
  constexpr Rule kRules[] = {Rule::kArea, Rule::kLifetime, Rule::kSize};
  std::vector<double> priorities = Priorities(instance_, kRules[attempts_ % std::size(kRules)]);
  for (double& priority : priorities) priority *= RandomFactor(random_, kNoisePercent);
  for (double& failures : failures_) failures *= kFailureMemory;
  const Focus focus = attempts_ % 2 == 0 ? Focus::kLowest : Focus::kTightest;
  const uint64_t moves =
      Luby(++attempts_) * std::max<uint64_t>(kLeastMovesPerAttempt, 3 * instance_.items.size());
  return Descent(instance_, capacity, std::move(priorities), focus, failures_, work)
      .Run(moves, work_limit);
}

}  // namespace berth::planner
