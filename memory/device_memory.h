#ifndef BERTH_MEMORY_DEVICE_MEMORY_H_
#define BERTH_MEMORY_DEVICE_MEMORY_H_

#include <array>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/caching_allocator.h"
#include "berth/memory/config.h"
#include "berth/memory/timeline.h"
#include "berth/runtime/device.h"

namespace berth {

namespace internal {
class PoolGroup;
}

struct PoolOptions {
  std::string name;
  MemoryType type = MemoryType::kHbm;
  AllocatorConfig config;  // Its limits apply in addition to the device's.
  // Draws on this allocator, of the same device and type, instead of the driver.
  const CachingAllocator* parent = nullptr;
  // Idle memory that the caller owns, used first and never released. It must outlive the pool and
  // its blocks. Set config.limit_bytes to its size to use nothing else.
  AddressRange arena;
};

// All the allocators of one device, and the timeline that they share. Under pressure each takes
// back the others' idle memory. Thread-safe; it shares no lock with another device.
class DeviceMemory {
 public:
  // Reserves nothing yet. The limits in `config` are the device's: they cover all allocators and
  // pools together, except those of host memory. If `config` is invalid, allocations fail with
  // InvalidArgument. allocator().Configure replaces both it and the device's limit.
  static std::shared_ptr<DeviceMemory> Create(std::shared_ptr<Device> device,
                                              const AllocatorConfig& config = {});

  Device& device() const { return *device_; }
  Timeline& timeline() { return timeline_; }
  CachingAllocator& allocator(MemoryType type = MemoryType::kHbm) {
    return *allocators_[std::to_underlying(type)];
  }

  absl::StatusOr<std::shared_ptr<CachingAllocator>> CreatePool(const PoolOptions& options);

  // Trims every allocator and pool, and returns the bytes that went back to the device.
  absl::StatusOr<uint64_t> EmptyCache();
  // Lists the live blocks of every allocator and pool. Empty if there are none.
  std::string LeakReport() const;

 private:
  DeviceMemory(std::shared_ptr<Device> device, const AllocatorConfig& config);

  const std::shared_ptr<Device> device_;
  const std::shared_ptr<internal::StreamTracker> tracker_;
  const std::shared_ptr<internal::PoolGroup> group_;
  Timeline timeline_;
  std::array<std::unique_ptr<CachingAllocator>, kMemoryTypeCount> allocators_;
};

}  // namespace berth

#endif  // BERTH_MEMORY_DEVICE_MEMORY_H_
