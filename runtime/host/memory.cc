#include "berth/runtime/host/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/common/checks.h"
#include "berth/runtime/common/pages.h"

namespace berth::host {
namespace {

// Only a hint: the kernel may have no transparent huge pages.
void RequestHugePages(AddressRange range) {
  madvise(PointerTo(range.address), range.bytes, MADV_HUGEPAGE);
}

}  // namespace

Memory::~Memory() {
  for (const auto& [address, region] : ledger_.regions()) {
    if (region.physical == PhysicalHandle{}) UnmapPages(region.range).IgnoreError();
  }
  for (const auto& [address, range] : ledger_.reservations()) UnmapPages(range).IgnoreError();
}

MemoryInfo Memory::GetMemoryInfo(MemoryType type) {
  std::lock_guard lock(mutex_);
  return ledger_.info(type);
}

absl::StatusOr<DeviceAddress> Memory::Allocate(MemoryType type, uint64_t bytes) {
  std::lock_guard lock(mutex_);
  BERTH_ASSIGN_OR_RETURN(bytes, ledger_.SizePlain(type, bytes));
  const bool huge = bytes >= device_.page_bytes;
  BERTH_ASSIGN_OR_RETURN(
      const DeviceAddress address,
      MapPages(bytes, huge ? device_.page_bytes : device_.alignment, PROT_READ | PROT_WRITE));
  if (huge) RequestHugePages({address, bytes});
  ledger_.AddPlain(type, {address, bytes});
  return address;
}

absl::Status Memory::Free(MemoryType type, DeviceAddress address) {
  std::lock_guard lock(mutex_);
  BERTH_ASSIGN_OR_RETURN(const MemoryLedger::Run run, ledger_.FindPlain(type, address));
  BERTH_RETURN_IF_ERROR(UnmapPages(run.begin()->second.range));
  ledger_.Remove(run);
  return absl::OkStatus();
}

// A reservation counts toward RLIMIT_AS even while it is empty. Leave half of that limit to the
// rest of the process, which could otherwise neither call malloc nor start a thread.
absl::Status Memory::CheckAddressSpaceLimit(uint64_t bytes) const {
  rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return absl::OkStatus();
  uint64_t available_bytes = limit.rlim_cur / 2;
  for (const auto& [address, range] : ledger_.reservations()) {
    available_bytes -= std::min(available_bytes, range.bytes);
  }
  if (bytes <= available_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "cannot reserve ", FormatBytes(bytes), " of address space: reservations may take ",
      "half of RLIMIT_AS, which is ", FormatBytes(limit.rlim_cur)));
}

absl::StatusOr<DeviceAddress> Memory::ReserveAddresses(uint64_t bytes) {
  std::lock_guard lock(mutex_);
  BERTH_RETURN_IF_ERROR(CheckPages(device_, bytes));
  BERTH_RETURN_IF_ERROR(CheckAddressSpaceLimit(bytes));
  BERTH_ASSIGN_OR_RETURN(const DeviceAddress address,
                         MapPages(bytes, device_.page_bytes, PROT_NONE));
  ledger_.AddReservation({address, bytes});
  return address;
}

absl::Status Memory::FreeAddresses(AddressRange range) {
  std::lock_guard lock(mutex_);
  BERTH_RETURN_IF_ERROR(ledger_.CheckEmptyReservation(range));
  BERTH_RETURN_IF_ERROR(UnmapPages(range));
  ledger_.RemoveReservation(range);
  return absl::OkStatus();
}

absl::StatusOr<PhysicalHandle> Memory::CreatePhysical(uint64_t bytes) {
  std::lock_guard lock(mutex_);
  return ledger_.AddPhysical(bytes);
}

absl::Status Memory::ReleasePhysical(PhysicalHandle handle) {
  std::lock_guard lock(mutex_);
  BERTH_RETURN_IF_ERROR(ledger_.FindUnmappedPhysical(handle).status());
  ledger_.RemovePhysical(handle);
  return absl::OkStatus();
}

absl::Status Memory::Map(AddressRange range, PhysicalHandle handle) {
  std::lock_guard lock(mutex_);
  BERTH_RETURN_IF_ERROR(ledger_.CheckMapping(range, handle).status());
  ledger_.AddMapping(range, handle);
  return absl::OkStatus();
}

absl::Status Memory::EnableAccess(AddressRange range) {
  std::lock_guard lock(mutex_);
  BERTH_RETURN_IF_ERROR(ledger_.FindMappings(range).status());
  if (mprotect(PointerTo(range.address), range.bytes, PROT_READ | PROT_WRITE) != 0) {
    return SystemError("mprotect");
  }
  RequestHugePages(range);
  return absl::OkStatus();
}

absl::Status Memory::Unmap(AddressRange range) {
  std::lock_guard lock(mutex_);
  BERTH_ASSIGN_OR_RETURN(const MemoryLedger::Run run, ledger_.FindMappings(range));
  // Replacing the mapping frees its pages and keeps the addresses reserved.
  constexpr int kFlags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  if (mmap(PointerTo(range.address), range.bytes, PROT_NONE, kFlags, -1, 0) == MAP_FAILED) {
    return SystemError("mmap");
  }
  ledger_.Remove(run);
  return absl::OkStatus();
}

}  // namespace berth::host
