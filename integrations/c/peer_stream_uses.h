#ifndef BERTH_INTEGRATIONS_C_PEER_STREAM_USES_H_
#define BERTH_INTEGRATIONS_C_PEER_STREAM_USES_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/caching_allocator.h"
#include "berth/runtime/device.h"

namespace berth::c_api {

// The uses of one GPU's blocks on another GPU's streams, which PyTorch's record_stream allows.
//
// An allocator tracks only its own device's streams. So each allocator gets a relay stream, which
// stands for all such uses: when a block is freed, the relay waits for an event on each of them.
// As in PyTorch, those streams must exist until then. Thread-safe.
class PeerStreamUses {
 public:
  static PeerStreamUses& Get();
  // False until the first Add, so that a process with one GPU pays nothing.
  static bool IsActive() { return active_.load(std::memory_order_acquire); }

  // `stream` of `peer` uses the allocation of `owner` at `address` until it is freed.
  absl::Status Add(CachingAllocator& owner, DeviceAddress address, Device& peer,
                   StreamHandle stream);
  // Frees the allocation, or returns nullopt if Add was never called for it. While one of its
  // streams is being captured no event can be recorded, so the free is deferred.
  // `own_stream`, of the owner's device, used the allocation too.
  std::optional<absl::Status> Free(DeviceAddress address, std::optional<StreamRef> own_stream);
  absl::Status RetryDeferredFrees();

 private:
  struct Relay {
    StreamHandle stream{};
    std::map<Device*, EventHandle> events;  // One of each device, the relay's own included.
  };
  struct Allocation {
    CachingAllocator* owner = nullptr;
    std::set<std::pair<Device*, StreamHandle>> uses;
  };

  // These need mutex_.
  static absl::StatusOr<EventHandle> RecordEvent(Relay& relay, Device& device, StreamHandle stream);
  // Returns false if the stream is being captured.
  absl::StatusOr<bool> MakeRelayWait(CachingAllocator& owner, Device& peer, StreamHandle stream);
  absl::Status FreeDeferred();

  static inline std::atomic<bool> active_ = false;

  uint32_t fork_generation_ = 0;  // Set before `active_`.
  std::mutex mutex_;
  std::map<CachingAllocator*, Relay> relays_;
  std::map<DeviceAddress, Allocation> live_;
  std::map<DeviceAddress, Allocation> deferred_;
};

}  // namespace berth::c_api

#endif  // BERTH_INTEGRATIONS_C_PEER_STREAM_USES_H_
