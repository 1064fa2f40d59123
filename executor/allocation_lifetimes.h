#ifndef BERTH_EXECUTOR_ALLOCATION_LIFETIMES_H_
#define BERTH_EXECUTOR_ALLOCATION_LIFETIMES_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "berth/model_args/plan.h"

namespace berth::internal {

// The part of a run during which each allocation that the caller can bind holds data.
class AllocationLifetimes {
 public:
  explicit AllocationLifetimes(const Plan& plan);

  // Whether it holds data before the first task: an input.
  bool IsLiveIn(AllocationId id) const { return lifetimes_.at(id).live_in; }
  // Whether it holds data after the last task: an output, or a reference input that is written.
  bool IsLiveOut(AllocationId id) const { return lifetimes_.at(id).live_out; }
  // Whether every task that uses `earlier` happens before every task that uses `later`.
  bool AreUsesOrdered(AllocationId earlier, AllocationId later) const;

 private:
  struct Lifetime {
    bool live_in = false;
    bool live_out = false;
    // Task indexes, by stream. The tasks below `begin` have finished before any use starts, and no
    // task from `end` on uses the allocation.
    std::vector<uint32_t> begin;
    std::vector<uint32_t> end;
  };

  absl::flat_hash_map<AllocationId, Lifetime> lifetimes_;
};

}  // namespace berth::internal

#endif  // BERTH_EXECUTOR_ALLOCATION_LIFETIMES_H_
