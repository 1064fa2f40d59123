#include "berth/runtime/common/memory_ledger.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/common/checks.h"

namespace berth {
namespace {

AddressRange RangeOf(AddressRange range) { return range; }
AddressRange RangeOf(const MemoryLedger::Region& region) { return region.range; }

// The first entry that ends after `address`.
template <class Map>
auto FirstAfter(Map& map, DeviceAddress address) {
  const auto next = map.upper_bound(address);
  if (next == map.begin()) return next;
  const auto previous = std::prev(next);
  return RangeOf(previous->second).Contains(address) ? previous : next;
}

template <class Map>
bool Meets(const Map& map, AddressRange range) {
  const auto entry = FirstAfter(map, range.address);
  return entry != map.end() && entry->first < range.end();
}

absl::Status Refuse(AddressRange range, std::string_view reason) {
  return absl::InvalidArgumentError(absl::StrCat(Describe(range), " ", reason));
}

}  // namespace

MemoryLedger::MemoryLedger(const DeviceProperties& device, uint64_t capacity) : device_(device) {
  capacity_.fill(capacity);
}

MemoryInfo MemoryLedger::info(MemoryType type) const {
  const uint64_t total = capacity_[Index(type)];
  return {.free_bytes = total - std::min(total, used_[Index(type)]), .total_bytes = total};
}

uint64_t MemoryLedger::used_bytes() const {
  return std::ranges::fold_left(used_, uint64_t{0}, std::plus());
}

absl::Status MemoryLedger::CheckRoom(MemoryType type, uint64_t bytes) const {
  const MemoryInfo room = info(type);
  if (bytes <= room.free_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the ", device_.name, " device cannot supply ", FormatBytes(bytes), " of ", Name(type),
      " memory: ", FormatBytes(room.free_bytes), " of ", FormatBytes(room.total_bytes), " free"));
}

uint64_t MemoryLedger::TakePhysical(MemoryType type, uint64_t bytes) {
  used_[Index(type)] += bytes;
  return std::exchange(next_offset_, next_offset_ + RoundUp(bytes, device_.page_bytes));
}

absl::StatusOr<uint64_t> MemoryLedger::SizePlain(MemoryType type, uint64_t bytes) const {
  BERTH_RETURN_IF_ERROR(CheckAllocation(device_, type, bytes));
  BERTH_RETURN_IF_ERROR(CheckRoom(type, bytes));  // First, so that padding cannot overflow.
  const uint64_t padded = RoundUp(bytes + device_.tail_padding, device_.alignment);
  BERTH_RETURN_IF_ERROR(CheckRoom(type, padded));
  return padded;
}

const MemoryLedger::Region& MemoryLedger::AddPlain(MemoryType type, AddressRange range) {
  return regions_[range.address] = {.range = range,
                                    .offset = TakePhysical(type, range.bytes),
                                    .type = type,
                                    .accessible = true};
}

absl::StatusOr<MemoryLedger::Run> MemoryLedger::FindPlain(MemoryType type, DeviceAddress address) {
  const auto entry = regions_.find(address);
  if (entry == regions_.end() || entry->second.physical != PhysicalHandle{} ||
      entry->second.type != type) {
    return absl::InvalidArgumentError(
        absl::StrCat("0x", absl::Hex(Bits(address)), " is not a live ", Name(type), " allocation"));
  }
  return Run(entry, std::next(entry));
}

absl::Status MemoryLedger::CheckEmptyReservation(AddressRange range) const {
  BERTH_RETURN_IF_ERROR(CheckPages(device_, range.bytes));
  const auto entry = reservations_.find(range.address);
  if (entry == reservations_.end() || entry->second != range) {
    return Refuse(range, "is not a reservation");
  }
  return Meets(regions_, range) ? Refuse(range, "still holds mappings") : absl::OkStatus();
}

absl::StatusOr<PhysicalHandle> MemoryLedger::AddPhysical(uint64_t bytes) {
  BERTH_RETURN_IF_ERROR(CheckPages(device_, bytes));
  BERTH_RETURN_IF_ERROR(CheckRoom(MemoryType::kHbm, bytes));
  auto [handle, physical] = physicals_.Add();
  physical = {.offset = TakePhysical(MemoryType::kHbm, bytes), .bytes = bytes};
  return handle;
}

absl::StatusOr<MemoryLedger::Physical> MemoryLedger::FindUnmappedPhysical(
    PhysicalHandle handle) const {
  BERTH_ASSIGN_OR_RETURN(const Physical* physical, physicals_.Get(handle));
  if (physical->mappings == 0) return *physical;
  return absl::FailedPreconditionError(
      absl::StrCat("physical allocation ", std::to_underlying(handle), " is still mapped"));
}

void MemoryLedger::RemovePhysical(PhysicalHandle handle) {
  used_[Index(MemoryType::kHbm)] -= physicals_.Find(handle)->bytes;
  physicals_.Remove(handle).IgnoreError();
}

absl::StatusOr<MemoryLedger::Physical> MemoryLedger::CheckMapping(AddressRange range,
                                                                  PhysicalHandle handle) const {
  BERTH_RETURN_IF_ERROR(CheckPages(device_, range.bytes));
  BERTH_ASSIGN_OR_RETURN(const Physical* physical, physicals_.Get(handle));
  if (range.bytes != physical->bytes) return Refuse(range, "is not the physical memory's size");
  if (Bits(range.address) % device_.page_bytes != 0) return Refuse(range, "is not page-aligned");
  const auto home = FirstAfter(reservations_, range.address);
  if (home == reservations_.end() || range.address < home->first ||
      range.end() > home->second.end()) {
    return Refuse(range, "is not inside one reservation");
  }
  if (Meets(regions_, range)) return Refuse(range, "is already mapped");
  if (physical->ever_mapped && !device_.capabilities.page_aliasing) {
    return Lacks(device_, "page aliasing, so a physical allocation can be mapped only once");
  }
  return *physical;
}

void MemoryLedger::AddMapping(AddressRange range, PhysicalHandle handle) {
  Physical& physical = *physicals_.Find(handle);
  ++physical.mappings;
  physical.ever_mapped = true;
  regions_[range.address] = {.range = range, .offset = physical.offset, .physical = handle};
}

absl::StatusOr<MemoryLedger::Run> MemoryLedger::FindMappings(AddressRange range) {
  BERTH_RETURN_IF_ERROR(CheckPages(device_, range.bytes));
  const auto first = regions_.find(range.address);
  auto last = first;
  uint64_t covered = 0;
  while (covered < range.bytes && last != regions_.end() &&
         last->first == range.address + covered && last->second.physical != PhysicalHandle{}) {
    covered += (last++)->second.range.bytes;
  }
  if (covered != range.bytes) return Refuse(range, "is not a run of whole mappings");
  return Run(first, last);
}

absl::StatusOr<MemoryLedger::Run> MemoryLedger::FindAccessible(AddressRange range) {
  const auto first = FirstAfter(regions_, range.address);
  auto last = first;
  for (DeviceAddress at = range.address; at - range.address < range.bytes; ++last) {
    if (last == regions_.end() || last->first > at || !last->second.accessible) {
      return Refuse(range, "is not all accessible device memory");
    }
    at = last->second.range.end();
  }
  return Run(first, last);
}

void MemoryLedger::Remove(Run run) {
  for (const auto& [address, region] : run) {
    if (region.physical == PhysicalHandle{}) {
      used_[Index(region.type)] -= region.range.bytes;
    } else {
      --physicals_.Find(region.physical)->mappings;
    }
  }
  regions_.erase(run.begin(), run.end());
}

bool MemoryLedger::IsVacant(AddressRange range) const {
  return !Meets(regions_, range) && !Meets(reservations_, range);
}

}  // namespace berth
