#ifndef BERTH_MEMORY_CACHING_ALLOCATOR_H_
#define BERTH_MEMORY_CACHING_ALLOCATOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/block.h"
#include "berth/memory/capture_scope.h"
#include "berth/memory/config.h"
#include "berth/memory/lifetime.h"
#include "berth/memory/observer.h"
#include "berth/memory/stats.h"
#include "berth/memory/stream_ref.h"
#include "berth/runtime/device.h"

namespace berth {

// Caches one type of memory of one device, for all of its streams. DeviceMemory makes these.
//
// Memory given to a stream is safe for whatever is queued on that stream next: every earlier use of
// those bytes is ordered before it. Pinned and host-SVM memory is safe for the host too: it is
// reused only when those uses have finished. For the other types, a cache hit makes no host
// allocation and, foreign streams aside, no device call.
//
// Thread-safe. A thread that has the allocator to itself takes no lock. In a forked child, frees
// do nothing and every other call fails or reports nothing.
class CachingAllocator {
 public:
  // Gets the error that is about to be returned, with no lock held, and perhaps on several threads
  // at once. It may free blocks, and returns whether the request should be tried once more.
  using OutOfMemoryCallback = std::function<bool(uint64_t bytes, const absl::Status& error)>;

  explicit CachingAllocator(std::shared_ptr<internal::Pool> pool);
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  // The memory goes back to the device when the last block does.
  ~CachingAllocator();

  // Zero bytes gets a distinct address too. Out of memory is ResourceExhausted.
  absl::StatusOr<Block> Allocate(uint64_t bytes, StreamRef stream,
                                 Lifetime hint = Lifetime::kUnknown) {
    if (hint != Lifetime::kLong) {
      const Hit hit = TryCache(bytes, stream);
      if (hit.span != internal::SpanId{}) [[likely]] {
        return Block(pool_.get(), hit.span, {hit.address, bytes});
      }
    }
    return AllocateSlowly(bytes, stream, hint);
  }
  // A block that starts one whole driver allocation and is never remapped, as IPC and RDMA need.
  absl::StatusOr<Block> AllocatePlain(uint64_t bytes, StreamRef stream);
  // Tracks memory that somebody else owns; it is never lent out or counted. `release` runs when the
  // last reference goes, with no lock held. A Context's run holds a reference until it has
  // finished; work that the caller launched itself may still be queued then.
  absl::StatusOr<Block> Wrap(AddressRange range, StreamRef stream, std::function<void()> release);

  // The same blocks, named by address. An address that is not a live raw allocation is NotFound,
  // and changes nothing. Freeing null does nothing.
  absl::StatusOr<DeviceAddress> AllocateRaw(uint64_t bytes, StreamRef stream,
                                            Lifetime hint = Lifetime::kUnknown);
  absl::Status FreeRaw(DeviceAddress address);
  absl::Status FreeRaw(DeviceAddress address, StreamRef stream);       // As Block::Reset.
  absl::Status RecordStream(DeviceAddress address, StreamRef stream);  // As Block::UseOn.
  absl::Status DoneOnStream(DeviceAddress address, StreamRef stream);  // As Block::DoneOn.
  // As Block::ForgetStream. It also takes a freed block that still waits for `stream`.
  absl::Status EraseStream(DeviceAddress address, StreamRef stream);

  void Mark(Phase phase);

  // Call it before beginning a graph capture, and keep the result until the capture has ended.
  // Meanwhile no allocator of this device synchronises the device or trusts a driven stream not to
  // be capturing, and the graph holds the older blocks that are freed.
  //
  // Graphs that never run at the same time can share a `family`, which applies to every capture in
  // the scope. A capture may reuse what earlier ones of its family freed, and that memory is held
  // until their graphs are destroyed. Zero is no family. While scopes of two different families
  // are open, captures get neither.
  CaptureScope AnnounceCapture(uint64_t family = 0);
  // Sets the family of one capture: the next whose stream this thread passes to this allocator.
  void SetCaptureFamily(uint64_t family);
  // Promises that every capture on this device will be announced. Allocators may then record
  // device-wide events, which would invalidate one. Under ReusePolicy::kPyTorch, those let memory
  // pass between streams before the device is full.
  void AssumeCapturesAnnounced();

  // Waits for the streams that hold freed memory, gives idle memory back until at most
  // `keep_bytes` are reserved or none is left, and returns the number of bytes released.
  absl::StatusOr<uint64_t> Trim(uint64_t keep_bytes = 0);
  // Gives back everything, or fails with a list of the live blocks and changes nothing.
  // The allocator stays usable.
  absl::Status Finalize();

  AllocatorConfig config() const;
  // Trims to a lowered limit. Fails, keeping the old settings, if the memory in use exceeds it.
  absl::Status Configure(const AllocatorConfig& config);
  absl::Status SetLimit(uint64_t bytes);
  void SetOutOfMemoryCallback(OutOfMemoryCallback callback);
  void AddObserver(AllocatorObserver& observer);
  void RemoveObserver(AllocatorObserver& observer);  // No call reaches it after this returns.

  AllocatorStats stats() const;  // Walks the idle spans.
  // O(1). The inactive_split figures and pending_bytes are as stats() last read them.
  AllocatorStats quick_stats() const;
  void ResetPeakStats();
  void ResetAccumulatedStats();
  CacheInfo cache_info() const;
  // `in_step`, if given, runs under the same lock, so an observer can pair its log with the result.
  AllocatorSnapshot Snapshot(const std::function<void()>& in_step = nullptr) const;
  // The driver allocation, or run of mapped pages, that holds `address`.
  absl::StatusOr<AddressRange> BaseAllocation(DeviceAddress address) const;

  Device& device() const;
  MemoryType type() const;
  const std::string& name() const;

  // Expensive; for tests.
  absl::Status CheckInvariants() const;

 private:
  friend class DeviceMemory;
  struct Hit {
    DeviceAddress address;
    internal::SpanId span;  // Zero for a miss.
  };

  Hit TryCache(uint64_t bytes, StreamRef stream);
  absl::StatusOr<Block> AllocateSlowly(uint64_t bytes, StreamRef stream, Lifetime hint);

  const std::shared_ptr<internal::Pool> pool_;
};

}  // namespace berth

#endif  // BERTH_MEMORY_CACHING_ALLOCATOR_H_
