#include "berth/executor/owned_memory.h"

#include <utility>

#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth {

OwnedMemory::~OwnedMemory() {
  kept_.clear();
  // The stream is idle. This tells the allocator, so that any stream may have the memory.
  memory_.timeline().Synchronize(stream_).IgnoreError();
}

absl::StatusOr<Block> OwnedMemory::AllocateIdle(MemoryType type, uint64_t bytes) {
  BERTH_ASSIGN_OR_RETURN(Block block,
                         memory_.allocator(type).Allocate(bytes, stream_, Lifetime::kLong));
  BERTH_RETURN_IF_ERROR(memory_.timeline().Synchronize(stream_));
  return block;
}

absl::StatusOr<DeviceAddress> OwnedMemory::Keep(MemoryType type, uint64_t bytes) {
  BERTH_ASSIGN_OR_RETURN(Block block, AllocateIdle(type, bytes));
  return kept_.emplace_back(std::move(block)).address();
}

absl::Status OwnedMemory::KeepPacked(const Plan& plan,
                                     absl::FunctionRef<bool(AllocationKind)> chosen, Bases& bases) {
  const uint64_t alignment = memory_.device().properties().alignment;
  std::vector<AllocationId> members[kMemoryTypeCount];
  for (uint32_t i = 0; i < plan.allocations.size(); ++i) {
    const Plan::Allocation& allocation = plan.allocations[i];
    if (!chosen(allocation.kind)) continue;
    members[std::to_underlying(allocation.memory_type)].push_back(AllocationId{i});
  }
  for (const std::vector<AllocationId>& group : members) {
    if (group.empty()) continue;
    uint64_t bytes = 0;
    for (const AllocationId id : group) {
      bases[id] = RoundUp(bytes, alignment);
      bytes = bases[id] + plan[id].bytes;
    }
    BERTH_ASSIGN_OR_RETURN(const DeviceAddress start, Keep(plan[group[0]].memory_type, bytes));
    for (const AllocationId id : group) bases[id] += Bits(start);
  }
  return absl::OkStatus();
}

}  // namespace berth
