#include "berth/model_args/staging_ring.h"

#include <algorithm>

namespace berth {

StagingRing::StagingRing(Device& device, const MemorySource& memory, uint64_t buffer_bytes,
                         uint32_t max_buffers)
    : device_(device), memory_(memory), buffer_bytes_(buffer_bytes), max_buffers_(max_buffers) {}

StagingRing::~StagingRing() {
  for (const Entry& entry : entries_) device_.DestroyEvent(entry.read).IgnoreError();
}

absl::Status StagingRing::Grow() {
  BERTH_ASSIGN_OR_RETURN(const EventHandle event, device_.CreateEvent());
  const absl::StatusOr<DeviceAddress> address = memory_(MemoryType::kPinnedHost, buffer_bytes_);
  if (!address.ok()) {
    device_.DestroyEvent(event).IgnoreError();
    return address.status();
  }
  entries_.push_back(
      {{PointerTo<std::byte>(*address), static_cast<uint32_t>(entries_.size())}, event});
  return absl::OkStatus();
}

absl::StatusOr<StagingRing::Buffer> StagingRing::AcquireAnother() {
  if (unguarded_) {
    BERTH_RETURN_IF_ERROR(device_.SynchronizeDevice());
    unguarded_ = false;
  }
  bool oldest_is_read = false;
  if (!entries_.empty()) {
    BERTH_ASSIGN_OR_RETURN(oldest_is_read, device_.IsEventComplete(entries_.front().read));
  }
  if (!oldest_is_read && entries_.size() < max_buffers_) {
    const absl::Status grown = Grow();
    if (grown.ok()) return entries_.back().buffer;
    if (entries_.empty() || !absl::IsResourceExhausted(grown)) return grown;
  }
  if (!oldest_is_read) BERTH_RETURN_IF_ERROR(device_.SynchronizeEvent(entries_.front().read));
  std::ranges::rotate(entries_, entries_.begin() + 1);
  return entries_.back().buffer;
}

}  // namespace berth
