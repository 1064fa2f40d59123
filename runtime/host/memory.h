#ifndef BERTH_RUNTIME_HOST_MEMORY_H_
#define BERTH_RUNTIME_HOST_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/runtime/common/memory_ledger.h"
#include "berth/runtime/device.h"

namespace berth::host {

// Reads and writes where an address is a pointer.
struct DirectAccess {
  static absl::Status Copy(const MemoryCopy& copy) {
    if (copy.bytes != 0) std::memmove(PointerTo(copy.to), PointerTo(copy.from), copy.bytes);
    return absl::OkStatus();
  }
  static absl::Status Write(DeviceAddress to, std::span<const std::byte> from) {
    return Copy({to, AddressOf(from.data()), from.size()});
  }
  static absl::Status Read(std::span<std::byte> to, DeviceAddress from) {
    return Copy({AddressOf(to.data()), from, to.size()});
  }
};

// The host device's memory, with the contracts of Device's methods.
//
// All of it is private anonymous memory, like malloc's: fork gives the child a copy, transparent
// huge pages apply, and adjacent mappings merge, so they count once toward vm.max_map_count. Only a
// shared mapping can alias pages, and it has none of those properties. A physical allocation is
// therefore only a charge against the capacity; its pages are those of the reservation where it is
// mapped.
class Memory {
 public:
  Memory(const DeviceProperties& device, uint64_t capacity)
      : device_(device), ledger_(device, capacity) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  MemoryInfo GetMemoryInfo(MemoryType type);
  absl::StatusOr<DeviceAddress> Allocate(MemoryType type, uint64_t bytes);
  absl::Status Free(MemoryType type, DeviceAddress address);
  absl::StatusOr<DeviceAddress> ReserveAddresses(uint64_t bytes);
  absl::Status FreeAddresses(AddressRange range);
  absl::StatusOr<PhysicalHandle> CreatePhysical(uint64_t bytes);
  absl::Status ReleasePhysical(PhysicalHandle handle);
  absl::Status Map(AddressRange range, PhysicalHandle handle);
  absl::Status EnableAccess(AddressRange range);
  absl::Status Unmap(AddressRange range);

 private:
  absl::Status CheckAddressSpaceLimit(uint64_t bytes) const;

  const DeviceProperties& device_;
  std::mutex mutex_;
  MemoryLedger ledger_;
};

}  // namespace berth::host

#endif  // BERTH_RUNTIME_HOST_MEMORY_H_
