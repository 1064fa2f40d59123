#ifndef BERTH_RUNTIME_COMMON_MEMORY_LEDGER_H_
#define BERTH_RUNTIME_COMMON_MEMORY_LEDGER_H_

#include <array>
#include <cstdint>
#include <map>
#include <ranges>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/runtime/common/handle_table.h"
#include "berth/runtime/device.h"

namespace berth {

// The books of a device that is its own driver: what is allocated, reserved and mapped, and the
// rules for changing that. It owns no memory and has no lock. A method that can fail only checks
// and finds, so the caller can do the real work before it records the change.
class MemoryLedger {
 public:
  struct Physical {
    uint64_t offset = 0;  // In a physical address space that is never reused.
    uint64_t bytes = 0;
    uint32_t mappings = 0;
    bool ever_mapped = false;
  };

  // Addresses with memory behind them: a plain allocation, or one mapping of physical memory.
  struct Region {
    AddressRange range;
    uint64_t offset = 0;        // Physical.
    PhysicalHandle physical{};  // Zero for a plain allocation.
    MemoryType type = MemoryType::kHbm;
    bool accessible = false;
  };
  using Regions = std::map<DeviceAddress, Region>;
  using Run = std::ranges::subrange<Regions::iterator>;

  MemoryLedger(const DeviceProperties& device, uint64_t capacity);

  void SetCapacity(MemoryType type, uint64_t bytes) { capacity_[Index(type)] = bytes; }
  MemoryInfo info(MemoryType type) const;

  // The size of a plain allocation with its padding, if there is room for it.
  absl::StatusOr<uint64_t> SizePlain(MemoryType type, uint64_t bytes) const;
  const Region& AddPlain(MemoryType type, AddressRange range);
  absl::StatusOr<Run> FindPlain(MemoryType type, DeviceAddress address);

  void AddReservation(AddressRange range) { reservations_[range.address] = range; }
  absl::Status CheckEmptyReservation(AddressRange range) const;
  void RemoveReservation(AddressRange range) { reservations_.erase(range.address); }

  absl::StatusOr<PhysicalHandle> AddPhysical(uint64_t bytes);
  absl::StatusOr<Physical> FindUnmappedPhysical(PhysicalHandle handle) const;
  void RemovePhysical(PhysicalHandle handle);

  // The physical memory, if it may be mapped there.
  absl::StatusOr<Physical> CheckMapping(AddressRange range, PhysicalHandle handle) const;
  void AddMapping(AddressRange range, PhysicalHandle handle);
  // The whole mappings that make up `range`.
  absl::StatusOr<Run> FindMappings(AddressRange range);

  // The regions that hold `range`, if all of it is accessible.
  absl::StatusOr<Run> FindAccessible(AddressRange range);
  void Remove(Run run);

  // Whether `range` meets no region and no reservation.
  bool IsVacant(AddressRange range) const;

  const Regions& regions() const { return regions_; }
  const std::map<DeviceAddress, AddressRange>& reservations() const { return reservations_; }
  uint64_t physical_count() const { return physicals_.size(); }
  uint64_t used_bytes() const;

 private:
  static int Index(MemoryType type) { return std::to_underlying(type); }
  absl::Status CheckRoom(MemoryType type, uint64_t bytes) const;
  uint64_t TakePhysical(MemoryType type, uint64_t bytes);

  const DeviceProperties& device_;
  std::array<uint64_t, kMemoryTypeCount> capacity_;
  std::array<uint64_t, kMemoryTypeCount> used_ = {};
  Regions regions_;
  std::map<DeviceAddress, AddressRange> reservations_;
  HandleTable<PhysicalHandle, Physical> physicals_{"physical allocation"};
  uint64_t next_offset_ = 0;
};

}  // namespace berth

#endif  // BERTH_RUNTIME_COMMON_MEMORY_LEDGER_H_
