// An exact search for a packing of one stream's items within a capacity.
//
// If there is a packing, there is one in which no item can drop, so every item rests on the bottom
// or on another. The search builds only those, from the bottom up. A valley is a level stretch of
// the skyline between higher walls:
//
//     ####|               |######     Pick one section of one valley. Either one of the items that
//     ####|     section   |######     fit between the walls rests on it, or none does and the
//     ####|________v______|######     section is closed. A valley that can take no item rises to
//     ###########################     its lower wall.
//
// Every dead end names the sections that caused it, and the search backs up past all moves made
// elsewhere. It restarts often, in other orders, and turns first to the sections that failed most.
//
// A fixed offset acts like an alignment: the item goes there from any floor at or below it. Gaps
// are ignored, so for an instance with gaps `impossible` applies only to this search.

#ifndef BERTH_MEMORY_PLANNER_SEARCH_H_
#define BERTH_MEMORY_PLANNER_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "berth/memory/planner/instance.h"

namespace berth::planner {

class Search {
 public:
  // A move takes time in proportion to the items, so past this many the greedy passes do better.
  static constexpr size_t kMaxItems = 4096;

  struct Result {
    std::vector<uint64_t> offsets;  // Empty unless a packing was found.
    bool impossible = false;
  };

  // The instance must outlive this.
  explicit Search(const Instance& instance) : instance_(instance), failures_(instance.sections) {}

  // Searches from the start for a while, or until `work` reaches `work_limit`. Some attempts are
  // longer than all before them, so repeated calls settle any capacity from the lower bound up.
  Result Attempt(uint64_t capacity, uint64_t work_limit, uint64_t& work);

 private:
  const Instance& instance_;
  std::vector<double> failures_;  // For each section; old ones fade.
  uint64_t attempts_ = 0;
  std::minstd_rand random_;
};

}  // namespace berth::planner

#endif  // BERTH_MEMORY_PLANNER_SEARCH_H_
