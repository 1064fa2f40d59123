// Hooks for profilers and recorders. Unset, they cost nothing.

#ifndef BERTH_MEMORY_OBSERVER_H_
#define BERTH_MEMORY_OBSERVER_H_

#include <cstdint>
#include <span>

#include "berth/memory/lifetime.h"
#include "berth/memory/stats.h"
#include "berth/runtime/types.h"

namespace berth {

struct AllocatorEvent {
  enum class Kind : uint8_t {
    kAllocate,
    kUse,       // `stream` uses the block too.
    kDone,      // Its last use on `stream` has been queued.
    kFree,      // The last reference went.
    kReusable,  // Follows kFree: at once, unless the block waits for several streams.
    kReserve,   // Memory came from the device.
    kUnreserve,
    kOutOfMemory,
    kPhase,
    kTrim,  // Trim was called to keep at most `bytes`. Its kUnreserve events follow.
  };

  Kind kind{};
  Phase phase{};            // kPhase.
  bool expandable = false;  // kReserve and kUnreserve: pages, not a whole segment.
  DeviceAddress address{};
  uint64_t bytes = 0;  // For a block, as requested.
  StreamId stream{};   // On kFree and kReusable, the one that allocated it.
  // For a stitched block: where its bytes lie in the snapshot's segments.
  std::span<const AddressRange> pieces;
  // The totals after the event.
  uint64_t allocated_bytes = 0;
  uint64_t reserved_bytes = 0;
};

// Called under the allocator's lock, so one call at a time. It may read stats(), which then equals
// quick_stats(). Any other call to that allocator or its blocks fails with FailedPrecondition or,
// if it returns no status, aborts the process with a message.
class AllocatorObserver {
 public:
  virtual ~AllocatorObserver() = default;
  virtual void OnEvent(const AllocatorEvent& event) = 0;
};

// Sees the program's own ordering, not the waits that the allocator adds. Called from any thread,
// under the timeline's lock, so calls to the timeline and its allocators fail in the same way.
class TimelineObserver {
 public:
  virtual ~TimelineObserver() = default;
  virtual void OnRecord(EventHandle event, StreamId stream) = 0;
  virtual void OnWait(EventHandle event, StreamId stream) = 0;
  virtual void OnSynchronize(StreamId stream) = 0;  // For each stream, after a device-wide one.
  virtual void OnEventComplete(EventHandle event) = 0;
  // An allocator records events of its own, and polls them to learn which work has finished.
  virtual void OnProgressEventRecord(EventHandle /*event*/, StreamId /*stream*/) {}
  virtual void OnProgressEventComplete(EventHandle /*event*/) {}  // Its latest record has finished.
};

}  // namespace berth

#endif  // BERTH_MEMORY_OBSERVER_H_
