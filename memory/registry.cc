#include "berth/memory/registry.h"

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/memory/process.h"

namespace berth {

Registry::Registry(DeviceFactory open_device, const AllocatorConfig& config)
    : open_device_(std::move(open_device)), config_(config), born_(internal::ForkGeneration()) {}

absl::Status Registry::CheckUsable(int ordinal) const {
  if (internal::ForkGeneration() != born_) return internal::ForkedError();
  if (ordinal >= 0 && ordinal < kMaxDevices) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("device ", ordinal, " is not between 0 and ", kMaxDevices - 1));
}

absl::StatusOr<std::shared_ptr<DeviceMemory>> Registry::GetDevice(int ordinal) {
  BERTH_RETURN_IF_ERROR(CheckUsable(ordinal));
  Entry& entry = entries_[ordinal];
  const std::scoped_lock lock(entry.mutex);
  if (entry.kept == nullptr) entry.kept = entry.memory.lock();
  if (entry.kept == nullptr) {
    BERTH_RETURN_IF_ERROR(Validate(config_));
    BERTH_ASSIGN_OR_RETURN(std::shared_ptr<Device> device, open_device_(ordinal));
    entry.memory = entry.kept = DeviceMemory::Create(std::move(device), config_);
  }
  return entry.kept;
}

absl::StatusOr<std::shared_ptr<CachingAllocator>> Registry::Get(int ordinal, MemoryType type) {
  BERTH_ASSIGN_OR_RETURN(const std::shared_ptr<DeviceMemory> memory, GetDevice(ordinal));
  return std::shared_ptr<CachingAllocator>(memory, &memory->allocator(type));
}

std::shared_ptr<DeviceMemory> Registry::FindOpen(int ordinal) {
  const std::scoped_lock lock(entries_[ordinal].mutex);
  return entries_[ordinal].memory.lock();
}

absl::StatusOr<uint64_t> Registry::Release(int ordinal) {
  BERTH_RETURN_IF_ERROR(CheckUsable(ordinal));
  const std::shared_ptr<DeviceMemory> memory = FindOpen(ordinal);
  return memory != nullptr ? memory->EmptyCache() : 0;
}

absl::StatusOr<uint64_t> Registry::EmptyCache() {
  uint64_t released = 0;
  for (int ordinal = 0; ordinal < kMaxDevices; ++ordinal) {
    BERTH_ASSIGN_OR_RETURN(const uint64_t bytes, Release(ordinal));
    released += bytes;
  }
  return released;
}

void Registry::Finalize() {
  if (!CheckUsable(0).ok()) return;
  for (Entry& entry : entries_) {
    std::shared_ptr<DeviceMemory> last;  // Shuts down after the lock is released.
    const std::scoped_lock lock(entry.mutex);
    last = std::move(entry.kept);
  }
}

std::string Registry::LeakReport() {
  std::string report;
  for (int ordinal = 0; ordinal < kMaxDevices && CheckUsable(ordinal).ok(); ++ordinal) {
    if (const std::shared_ptr<DeviceMemory> memory = FindOpen(ordinal))
      report += memory->LeakReport();
  }
  return report;
}

}  // namespace berth
