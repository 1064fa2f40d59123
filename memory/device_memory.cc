#include "berth/memory/device_memory.h"

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/memory/internal/device/memory_budget.h"
#include "berth/memory/internal/stream/stream_tracker.h"
#include "berth/memory/pool.h"
#include "berth/memory/pool_group.h"

namespace berth {

using internal::Pool;

DeviceMemory::DeviceMemory(std::shared_ptr<Device> device, const AllocatorConfig& config)
    : device_(std::move(device)),
      tracker_(internal::StreamTracker::Create(device_)),
      group_(std::make_shared<internal::PoolGroup>(internal::ComputeDeviceLimit(config, *device_))),
      timeline_(tracker_) {
  for (int index = 0; index < kMemoryTypeCount; ++index) {
    PoolOptions options{.type = static_cast<MemoryType>(index), .config = config};
    options.name = absl::StrCat(Name(options.type), " of device ", device_->properties().ordinal);
    if (options.type != MemoryType::kHbm) {
      options.config.limit_bytes = kUnlimited;
      options.config.memory_fraction = 1;
    }
    allocators_[index] =
        std::make_unique<CachingAllocator>(Pool::Create(tracker_, group_, options, nullptr));
  }
  group_->set_primary_pool(allocator().pool_.get());
}

std::shared_ptr<DeviceMemory> DeviceMemory::Create(std::shared_ptr<Device> device,
                                                   const AllocatorConfig& config) {
  return std::shared_ptr<DeviceMemory>(new DeviceMemory(std::move(device), config));
}

absl::StatusOr<std::shared_ptr<CachingAllocator>> DeviceMemory::CreatePool(
    const PoolOptions& options) {
  if (tracker_->forked()) return internal::ForkedError();
  BERTH_RETURN_IF_ERROR(Validate(options.config));
  std::shared_ptr<Pool> parent = options.parent != nullptr ? options.parent->pool_ : nullptr;
  if (parent != nullptr &&
      (&parent->tracker() != tracker_.get() || parent->type() != options.type)) {
    return absl::InvalidArgumentError("a pool's parent must have the same device and memory type");
  }
  if (const AddressRange arena = options.arena; arena != AddressRange{}) {
    const uint64_t alignment = device_->properties().alignment;
    const uint64_t least = std::max(alignment, internal::kUnitBytes);
    const uint64_t most = std::min(options.config.limit_bytes, internal::kLargestRegionBytes);
    if (arena.address == DeviceAddress{} || Bits(arena.address) % alignment != 0 ||
        arena.bytes < least || arena.bytes > most) {
      return absl::InvalidArgumentError(absl::StrCat("an arena must be aligned to ", alignment,
                                                     " bytes, and hold ", least, " to ", most));
    }
  }
  PoolOptions named = options;
  named.name =
      absl::StrCat("pool \"", options.name, "\" of device ", device_->properties().ordinal);
  return std::make_shared<CachingAllocator>(
      Pool::Create(tracker_, group_, named, std::move(parent)));
}

absl::StatusOr<uint64_t> DeviceMemory::EmptyCache() {
  if (tracker_->forked()) return internal::ForkedError();
  return group_->Trim();
}

std::string DeviceMemory::LeakReport() const {
  return tracker_->forked() ? "" : group_->LeakReport();
}

}  // namespace berth
