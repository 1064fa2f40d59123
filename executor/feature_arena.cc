#include "berth/executor/feature_arena.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth {

absl::StatusOr<std::shared_ptr<FeatureArena>> FeatureArena::Create(
    std::shared_ptr<DeviceMemory> memory, const Buffer& buffer) {
  Block block = buffer.block().Lock();
  if (buffer.kind() != Buffer::Kind::kDevice && block.device() != &memory->device()) {
    return absl::InvalidArgumentError("a feature arena needs live memory of its own device");
  }
  const uint64_t alignment = memory->device().properties().alignment;
  const DeviceAddress start = buffer.range().address;
  if (start == DeviceAddress{} || Bits(start) % alignment != 0) {
    return absl::InvalidArgumentError(absl::StrCat("a feature arena must start at a multiple of ",
                                                   alignment, ", and not at null"));
  }
  // Runs on any stream will use the block, which the memory's previous user may not have left.
  if (block) BERTH_RETURN_IF_ERROR(Block::SynchronizeUses({&block, 1}));
  BERTH_ASSIGN_OR_RETURN(Event event, memory->timeline().CreateEvent());
  return std::shared_ptr<FeatureArena>(
      new FeatureArena(std::move(memory), buffer.range(), std::move(block), std::move(event)));
}

FeatureArena::FeatureArena(std::shared_ptr<DeviceMemory> memory, AddressRange range, Block block,
                           Event event)
    : memory_(std::move(memory)),
      range_(range),
      block_(std::move(block)),
      order_(memory_->timeline(), std::move(event)) {}

uint64_t FeatureArena::BytesNeeded(const Plan& plan, const Device& device) {
  uint64_t bytes = 0;
  for (const Plan::Allocation& allocation : plan.allocations) {
    if (Holds(allocation)) bytes = RoundUp(bytes, device.properties().alignment) + allocation.bytes;
  }
  return bytes;
}

}  // namespace berth
