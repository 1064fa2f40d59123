#ifndef BERTH_MEMORY_REGISTRY_H_
#define BERTH_MEMORY_REGISTRY_H_

#include <array>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/caching_allocator.h"
#include "berth/memory/config.h"
#include "berth/memory/device_memory.h"
#include "berth/runtime/device.h"

namespace berth {

// Hands out one allocator for each (device, memory type), opening devices on first use.
// Thread-safe, with no lock shared between devices. It may be a static: once the process is
// exiting, and in a forked child, nothing in Berth's allocators calls the driver.
class Registry {
 public:
  static constexpr int kMaxDevices = 64;
  using DeviceFactory = std::function<absl::StatusOr<std::shared_ptr<Device>>(int ordinal)>;

  explicit Registry(DeviceFactory open_device, const AllocatorConfig& config = {});

  absl::StatusOr<std::shared_ptr<DeviceMemory>> GetDevice(int ordinal);
  absl::StatusOr<std::shared_ptr<CachingAllocator>> Get(int ordinal,
                                                        MemoryType type = MemoryType::kHbm);

  // Give back the idle memory of one device, or of all, and return the number of bytes.
  absl::StatusOr<uint64_t> Release(int ordinal);
  absl::StatusOr<uint64_t> EmptyCache();

  // Lets go of every device. One that is still in use shuts down when its last user and its last
  // block are gone.
  void Finalize();
  // Lists every live block. Empty if there are none.
  std::string LeakReport();

 private:
  struct Entry {
    std::mutex mutex;                    // Guards `kept` and `memory`.
    std::shared_ptr<DeviceMemory> kept;  // Until Finalize.
    std::weak_ptr<DeviceMemory> memory;
  };

  absl::Status CheckUsable(int ordinal) const;
  std::shared_ptr<DeviceMemory> FindOpen(int ordinal);

  const DeviceFactory open_device_;
  const AllocatorConfig config_;
  const uint32_t born_;
  std::array<Entry, kMaxDevices> entries_;
};

}  // namespace berth

#endif  // BERTH_MEMORY_REGISTRY_H_
