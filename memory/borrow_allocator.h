#ifndef BERTH_MEMORY_BORROW_ALLOCATOR_H_
#define BERTH_MEMORY_BORROW_ALLOCATOR_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "berth/memory/internal/stream/stream_tracker.h"
#include "berth/memory/internal/stream/vector_clock.h"
#include "berth/memory/ledger.h"
#include "berth/memory/span_heap.h"
#include "berth/memory/zone.h"

namespace berth::internal {

// A stream's wish for memory.
struct Need {
  StreamState& stream;
  Zone zone;
  Units units;
  bool thorough = false;   // Look everywhere, not just at the likeliest spans.
  bool insistent = false;  // A parent pool may wait or block for it.

  uint64_t bytes() const { return ToBytes(units); }
  HeapClass own_class() const { return LaneClass(stream, zone); }
};

// Adjacent idle spans, all of which one stream may take.
struct Run {
  AddressRange range;
  SpanId near;  // Any span of the same region.
};

struct FreedBlock {
  DeviceAddress address;
  Zone zone;
  Tally tally;
  absl::InlinedVector<SpanId, 2> spans;  // Several if it was stitched.
  VectorClock uses;                      // The last use on each stream.
};

// Decides which stream may have which idle memory. Idle memory is in one of three places:
//
//   pending queue  ->  a stream's lane  ->  clean
//   several last       one last use,        no unfinished use;
//   uses               at (stream, epoch)   anyone may take it
//
// It moves right as uses finish. A stream may take from its own lane, and from anywhere else once
// its clock has passed the uses. The host is ordered after no stream, so memory that it writes
// stays in the pending queue until it is clean. This class adds no event, wait or synchronisation,
// has no lock, and does not get memory from the device.
class BorrowAllocator {
 public:
  BorrowAllocator(SpanHeap& heap, StreamTracker& tracker, Ledger& ledger, MemoryType type);

  // A stream needs a lane before any other call names it. Adding it again does nothing.
  void AddLane(StreamState& stream);
  // Null unless `stream` is driven, has not been destroyed, and has a lane.
  StreamState* FindDrivenStream(StreamRef stream) const {
    const uint32_t slot = StreamState::GetSlot(stream.key());
    StreamState* const state = slot < streams_.size() ? streams_[slot] : nullptr;
    return state != nullptr && state->key.load(std::memory_order_relaxed) == stream.key() ? state
                                                                                          : nullptr;
  }
  StreamState& GetStream(HeapClass lane_class) const { return *streams_[SlotOf(lane_class)]; }
  StreamState& HomeOf(const FreedBlock& block) const {
    return GetStream(heap_[block.spans.front()].home);
  }

  // Returns the size of the idle span that the block became part of, or its own if it must wait.
  uint64_t Free(FreedBlock&& block);
  // Lets a pending block's own stream, as it stands now, answer for the use on `stream`. Returns
  // that stream, or null if there is no such block.
  StreamState* ForgetUse(DeviceAddress address, const StreamState& stream);

  // Moves memory along after finished work. It leaves the lane of `keep`, which may be null.
  absl::Status Retire(const StreamState* keep, bool thorough);
  // One span's worth, or kNoSpan. With `follow`, the lane's frontier goes where clean memory is
  // cut.
  SpanId Take(const Need& need, bool follow);
  // A whole region with less than `spare` bytes to spare, or kNoSpan.
  SpanId TakeRegion(const Need& need, uint64_t spare);
  // The runs that the stream may take, by address; valid until the next call. Unless the need is
  // thorough, only those around the largest spans.
  std::span<Run> FindRuns(const Need& need);
  SpanId TakeFromRun(const Need& need, Run& run, AddressRange range);

  struct Holder {
    StreamTimestamp until;
    uint64_t bytes;
  };
  // The streams whose unfinished work holds freed memory, largest holder first. A block that waits
  // for several counts for each.
  std::vector<Holder> Holders() const;
  // The freed bytes that `taker` may not take. For null, all that unfinished work may be using.
  uint64_t BytesWithheldFrom(const StreamState* taker);
  uint64_t CountIdleBytes(uint32_t slot) const;
  // Visits the clean spans and those of every lane.
  void ForEachIdle(absl::FunctionRef<void(const Span&)> visit) const;
  const std::deque<FreedBlock>& pending() const { return pending_; }

 private:
  struct Lane {
    VectorClock clock;  // A copy of the tracker's.
    uint64_t clock_version = 0;
    Epoch promoted = 0;  // No span in the lane has a tag up to this.
  };

  template <class Visit>
  void ForEachInSlot(uint32_t slot, Visit visit) const;
  const VectorClock& ClockOf(const StreamState& stream);
  bool HasPassed(const StreamState& stream, StreamTimestamp timestamp);
  bool HasPassed(const StreamState& stream, const VectorClock& uses);
  // The timestamp to place a block under, with no stream if `uses` is empty. Nullopt if the block
  // must stay in the pending queue.
  std::optional<StreamTimestamp> FindOnlyUse(const VectorClock& uses) const;
  bool MayTake(const Need& need, const Span& span);
  Run RunAround(const Need& need, SpanId id);
  SpanId Borrow(const Need& need);
  SpanId TakeClean(const Need& need, bool follow);
  void Promote(StreamState& stream);
  void EmitReusable(const FreedBlock& block) const;
  uint64_t Place(const FreedBlock& block, StreamTimestamp last_use);
  void ScanPending(const Need* claimant, bool thorough);

  SpanHeap& heap_;
  StreamTracker& tracker_;
  Ledger& ledger_;
  const bool host_writes_;
  std::vector<StreamState*> streams_;  // By slot; null where there is no lane.
  std::vector<Lane> lanes_;
  std::deque<FreedBlock> pending_;
  uint64_t completion_count_seen_ = 0;
  StreamState* kept_ = nullptr;            // The lane that the last Retire left.
  std::vector<uint32_t> completed_slots_;  // Reused, so that a miss allocates nothing.
  std::vector<SpanId> scratch_;
  std::vector<Run> runs_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_BORROW_ALLOCATOR_H_
