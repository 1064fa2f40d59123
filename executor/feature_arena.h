#ifndef BERTH_EXECUTOR_FEATURE_ARENA_H_
#define BERTH_EXECUTOR_FEATURE_ARENA_H_

#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "berth/executor/buffer.h"
#include "berth/executor/run_order.h"
#include "berth/memory/device_memory.h"
#include "berth/model_args/plan.h"

namespace berth {

// HBM of the caller's that contexts, of any models, use in turn as their movable feature memory.
// Their runs queue behind each other. Thread-safe.
class FeatureArena {
 public:
  // If `buffer` is a block, waits for the work queued on it, and keeps it alive.
  static absl::StatusOr<std::shared_ptr<FeatureArena>> Create(std::shared_ptr<DeviceMemory> memory,
                                                              const Buffer& buffer);

  // Whether an arena takes this allocation. Each starts at the next multiple of the alignment.
  static bool Holds(const Plan::Allocation& allocation) {
    return allocation.kind == AllocationKind::kFeature &&
           allocation.memory_type == MemoryType::kHbm;
  }
  static uint64_t BytesNeeded(const Plan& plan, const Device& device);

  AddressRange range() const { return range_; }

 private:
  friend class Context;

  FeatureArena(std::shared_ptr<DeviceMemory> memory, AddressRange range, Block block, Event event);

  const std::shared_ptr<DeviceMemory> memory_;
  const AddressRange range_;
  const Block block_;
  std::mutex mutex_;  // Guards order_. Held while a run is queued.
  RunOrder order_;
};

}  // namespace berth

#endif  // BERTH_EXECUTOR_FEATURE_ARENA_H_
