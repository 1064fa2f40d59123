#include "berth/integrations/c/peer_stream_uses.h"

#include "berth/base/status_macros.h"
#include "berth/memory/process.h"

namespace berth::c_api {

PeerStreamUses& PeerStreamUses::Get() {
  static PeerStreamUses& uses = *new PeerStreamUses;
  return uses;
}

absl::Status PeerStreamUses::Add(CachingAllocator& owner, DeviceAddress address, Device& peer,
                                 StreamHandle stream) {
  const std::scoped_lock lock(mutex_);
  Relay& relay = relays_[&owner];
  if (relay.stream == StreamHandle{}) {
    BERTH_ASSIGN_OR_RETURN(relay.stream, owner.device().CreateStream());
  }
  BERTH_RETURN_IF_ERROR(owner.RecordStream(address, StreamRef::Foreign(relay.stream)));
  Allocation& allocation = live_[address];
  allocation.owner = &owner;
  allocation.uses.emplace(&peer, stream);
  if (!IsActive()) fork_generation_ = internal::ForkGeneration();
  active_.store(true, std::memory_order_release);
  return absl::OkStatus();
}

absl::StatusOr<EventHandle> PeerStreamUses::RecordEvent(Relay& relay, Device& device,
                                                        StreamHandle stream) {
  EventHandle& event = relay.events[&device];
  if (event == EventHandle{}) {
    BERTH_ASSIGN_OR_RETURN(event, device.CreateEvent());
  }
  BERTH_RETURN_IF_ERROR(device.RecordEvent(event, stream));
  return event;
}

absl::StatusOr<bool> PeerStreamUses::MakeRelayWait(CachingAllocator& owner, Device& peer,
                                                   StreamHandle stream) {
  BERTH_ASSIGN_OR_RETURN(const StreamInfo info, peer.DescribeStream(stream));
  if (info.capture != 0) return false;
  Relay& relay = relays_.at(&owner);
  const absl::StatusOr<EventHandle> event = RecordEvent(relay, peer, stream);
  // The default stream is unusable while a blocking stream is being captured.
  if (absl::IsFailedPrecondition(event.status())) return false;
  BERTH_RETURN_IF_ERROR(event.status());
  BERTH_RETURN_IF_ERROR(owner.device().WaitEvent(relay.stream, *event));
  // A wait delays only later work, so queue some for a device synchronisation to wait for.
  BERTH_RETURN_IF_ERROR(RecordEvent(relay, owner.device(), relay.stream).status());
  return true;
}

absl::Status PeerStreamUses::FreeDeferred() {
  absl::Status status;
  for (auto entry = deferred_.begin(); entry != deferred_.end();) {
    auto& [owner, uses] = entry->second;
    std::erase_if(uses, [&](const auto& use) {
      const absl::StatusOr<bool> waited = MakeRelayWait(*owner, *use.first, use.second);
      status.Update(waited.status());
      return waited.ok() ? *waited : use.first->SynchronizeDevice().ok();
    });
    if (!uses.empty()) {
      ++entry;
      continue;
    }
    status.Update(owner->FreeRaw(entry->first, StreamRef::Foreign(relays_.at(owner).stream)));
    entry = deferred_.erase(entry);
  }
  return status;
}

std::optional<absl::Status> PeerStreamUses::Free(DeviceAddress address,
                                                 std::optional<StreamRef> own_stream) {
  // In these two states no memory is reused, and the driver must not be called.
  if (internal::ForkGeneration() != fork_generation_ || internal::ProcessIsExiting()) {
    return std::nullopt;
  }
  const std::scoped_lock lock(mutex_);
  const auto allocation = live_.find(address);
  if (allocation == live_.end()) return std::nullopt;
  if (own_stream.has_value()) {
    BERTH_RETURN_IF_ERROR(allocation->second.owner->RecordStream(address, *own_stream));
  }
  deferred_.insert(live_.extract(allocation));
  return FreeDeferred();
}

absl::Status PeerStreamUses::RetryDeferredFrees() {
  if (internal::ProcessIsExiting()) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  return FreeDeferred();
}

}  // namespace berth::c_api
