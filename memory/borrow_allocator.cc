#include "berth/memory/borrow_allocator.h"

#include <algorithm>
#include <optional>

#include "absl/container/btree_map.h"
#include "berth/base/status_macros.h"

namespace berth::internal {
namespace {

// How much an ordinary miss looks at, so that its cost does not grow with the heap.
constexpr int kProbesPerLane = 16;
constexpr int kRunSeedsPerClass = 128;
constexpr size_t kPendingProbes = 32;

// A stream takes this much clean small memory at once, so that its next requests are hits.
constexpr Units kSmallHelping = ToUnits(256 << 10);

}  // namespace

BorrowAllocator::BorrowAllocator(SpanHeap& heap, StreamTracker& tracker, Ledger& ledger,
                                 MemoryType type)
    : heap_(heap), tracker_(tracker), ledger_(ledger), host_writes_(IsHostMemory(type)) {}

void BorrowAllocator::AddLane(StreamState& stream) {
  if (stream.slot >= streams_.size()) {
    streams_.resize(stream.slot + 1);
    lanes_.resize(stream.slot + 1);
  }
  streams_[stream.slot] = &stream;
  heap_.AddClass(LaneClass(stream, Zone::kSmall));
  heap_.AddClass(LaneClass(stream, Zone::kLarge));
}

template <class Visit>
void BorrowAllocator::ForEachInSlot(uint32_t slot, Visit visit) const {
  for (const Zone zone : kZones) {
    if (heap_.IdleBytes(ClassAt(slot, zone)) == 0) continue;
    heap_.ForEachIdle(ClassAt(slot, zone), [&](SpanId id) {
      visit(id, heap_[id]);
      return true;
    });
  }
}

uint64_t BorrowAllocator::CountIdleBytes(uint32_t slot) const {
  uint64_t bytes = 0;
  for (const Zone zone : kZones) bytes += heap_.IdleBytes(ClassAt(slot, zone));
  return bytes;
}

void BorrowAllocator::ForEachIdle(absl::FunctionRef<void(const Span&)> visit) const {
  const auto visit_span = [visit](SpanId, const Span& span) { visit(span); };
  ForEachInSlot(kCleanSlot, visit_span);
  for (const StreamState* const stream : streams_) {
    if (stream != nullptr) ForEachInSlot(stream->slot, visit_span);
  }
}

const VectorClock& BorrowAllocator::ClockOf(const StreamState& stream) {
  Lane& lane = lanes_[stream.slot];
  if (const uint64_t version = stream.clock_version; version != lane.clock_version) {
    lane.clock_version = version;
    tracker_.CopyClock(stream, lane.clock);
  }
  return lane.clock;
}

bool BorrowAllocator::HasPassed(const StreamState& stream, StreamTimestamp timestamp) {
  return timestamp.stream == &stream || timestamp.complete() || ClockOf(stream).Covers(timestamp);
}

bool BorrowAllocator::HasPassed(const StreamState& stream, const VectorClock& uses) {
  return std::ranges::all_of(uses, [&](StreamTimestamp use) {
    return host_writes_ ? use.complete() : HasPassed(stream, use);
  });
}

std::optional<StreamTimestamp> BorrowAllocator::FindOnlyUse(const VectorClock& uses) const {
  if (uses.empty()) return StreamTimestamp{};
  if (uses.size() > 1 || host_writes_ || !uses.begin()->stream->has_slot()) return std::nullopt;
  return *uses.begin();
}

bool BorrowAllocator::MayTake(const Need& need, const Span& span) {
  if (!span.is_idle() || span.idle_class() == kUnmappedClass) return false;
  return SlotOf(span.idle_class()) == kCleanSlot ||
         HasPassed(need.stream, StreamTimestamp{&GetStream(span.idle_class()), span.idle.tag});
}

void BorrowAllocator::EmitReusable(const FreedBlock& block) const {
  const Span& first = heap_[block.spans.front()];
  absl::InlinedVector<AddressRange, 8> pieces;
  if (first.address != block.address) {
    for (const SpanId id : block.spans) pieces.push_back(heap_[id].range());
  }
  ledger_.Emit({.kind = AllocatorEvent::Kind::kReusable,
                .address = block.address,
                .bytes = block.tally.requested,
                .stream = HomeOf(block).id,
                .pieces = pieces});
}

// `last_use` has no stream if there is none.
uint64_t BorrowAllocator::Place(const FreedBlock& block, StreamTimestamp last_use) {
  const bool clean = last_use.stream == nullptr || last_use.complete();
  const HeapClass to = clean ? CleanClass(block.zone) : LaneClass(*last_use.stream, block.zone);
  heap_.AddClass(to);
  if (ledger_.observed()) EmitReusable(block);
  uint64_t merged_bytes = 0;
  for (const SpanId id : block.spans) {
    merged_bytes += heap_[heap_.Free(id, to, clean ? 0 : last_use.epoch)].bytes();
  }
  return merged_bytes;
}

uint64_t BorrowAllocator::Free(FreedBlock&& block) {
  block.uses.ForgetComplete();
  if (const auto only_use = FindOnlyUse(block.uses)) return Place(block, *only_use);
  // Whoever passes this timestamp of a stream that has passed all the uses has passed them too.
  for (const StreamTimestamp use : block.uses) {
    if (use.stream->has_slot() && HasPassed(*use.stream, block.uses)) {
      return Place(block, StreamTimestamp::Now(*use.stream));
    }
  }
  ledger_.Deferred(block.zone, block.tally);
  return pending_.emplace_back(std::move(block)).tally.bytes;
}

StreamState* BorrowAllocator::ForgetUse(DeviceAddress address, const StreamState& stream) {
  // From both ends, since programs erase either the oldest or the newest.
  const size_t count = pending_.size();
  for (size_t step = 0; step < count; ++step) {
    const auto at = step % 2 == 0 ? pending_.begin() + step / 2 : pending_.end() - 1 - step / 2;
    if (at->address != address) continue;
    FreedBlock block = std::move(*at);
    pending_.erase(at);
    StreamState& home = HomeOf(block);
    block.uses.Forget(stream);
    block.uses.Advance(StreamTimestamp::Now(home));
    ledger_.Settled(block.zone, block.tally);
    Free(std::move(block));
    return &home;
  }
  return nullptr;
}

// The queue rotates, so a stalled stream's blocks do not hide those behind them.
void BorrowAllocator::ScanPending(const Need* claimant, bool thorough) {
  size_t misses = 0;
  for (size_t left = pending_.size(); left > 0 && (thorough || misses < kPendingProbes); --left) {
    FreedBlock& block = pending_.front();
    block.uses.ForgetComplete();
    std::optional<StreamTimestamp> last_use = FindOnlyUse(block.uses);
    if (!last_use && claimant != nullptr && block.zone == claimant->zone &&
        HasPassed(claimant->stream, block.uses)) {
      last_use = StreamTimestamp::Now(claimant->stream);
      ++ledger_.counts().borrows;
    }
    if (last_use) {
      ledger_.Settled(block.zone, block.tally);
      Place(block, *last_use);
    } else {
      ++misses;
      pending_.push_back(std::move(block));
    }
    pending_.pop_front();
    if (claimant != nullptr && heap_.Find(claimant->own_class(), claimant->units) != kNoSpan)
      return;
  }
}

void BorrowAllocator::Promote(StreamState& stream) {
  const Epoch completed = stream.completed.load(std::memory_order_acquire);
  if (std::exchange(lanes_[stream.slot].promoted, completed) == completed) return;
  scratch_.clear();
  ForEachInSlot(stream.slot, [&](SpanId id, const Span& span) {
    if (span.idle.tag <= completed) scratch_.push_back(id);
  });
  for (const SpanId id : scratch_) {
    const HeapClass clean = CleanClass(ZoneOf(heap_[id].idle_class()));
    heap_.AddClass(clean);
    heap_.Free(heap_.Take(id, heap_[id].units), clean, 0);
  }
}

absl::Status BorrowAllocator::Retire(const StreamState* keep, bool thorough) {
  BERTH_RETURN_IF_ERROR(tracker_.Poll(thorough ? PollScope::kExhaustive : PollScope::kBounded));
  if (kept_ != nullptr && kept_ != keep) Promote(*std::exchange(kept_, nullptr));
  if (const uint64_t count = tracker_.completion_count(); count != completion_count_seen_) {
    const auto promote_slot = [&](uint32_t slot) {
      if (slot >= streams_.size() || streams_[slot] == nullptr) return;
      if (streams_[slot] == keep) {
        kept_ = streams_[slot];
      } else {
        Promote(*streams_[slot]);
      }
    };
    if (tracker_.ListCompletedSlots(completion_count_seen_, completed_slots_)) {
      std::ranges::for_each(completed_slots_, promote_slot);
    } else {
      for (uint32_t slot = 0; slot < streams_.size(); ++slot) promote_slot(slot);
    }
    completion_count_seen_ = count;
  }
  if (!pending_.empty()) ScanPending(nullptr, thorough);
  return absl::OkStatus();
}

SpanId BorrowAllocator::Borrow(const Need& need) {
  SpanId best = kNoSpan;
  for (const StreamTimestamp passed : ClockOf(need.stream)) {
    int probes = 0;
    heap_.ForEachFit(LaneClass(*passed.stream, need.zone), need.units, [&](SpanId id) {
      if (heap_[id].idle.tag > passed.epoch) return ++probes < kProbesPerLane;
      if (best == kNoSpan || heap_[id].units < heap_[best].units) best = id;
      return false;
    });
  }
  if (best == kNoSpan) return best;
  ++ledger_.counts().borrows;
  return heap_.Take(best, need.units);
}

SpanId BorrowAllocator::TakeClean(const Need& need, bool follow) {
  // Running on from the lane's tail soils the least clean memory.
  if (const SpanId tail = heap_.tail(need.own_class()); tail != kNoSpan) {
    const Span& above = heap_[heap_[tail].above];
    if (above.idle_class() == CleanClass(need.zone) &&
        uint64_t{heap_[tail].units} + above.units >= need.units) {
      const SpanId id = heap_.TakeRange(tail, {heap_[tail].address, need.bytes()});
      heap_.SetFrontier(need.own_class(), id);
      return id;
    }
  }
  if (!heap_.HasClass(CleanClass(need.zone))) return kNoSpan;
  const SpanId clean = heap_.Find(CleanClass(need.zone), need.units);
  if (clean == kNoSpan) return clean;
  if (need.zone == Zone::kSmall && need.units < kSmallHelping) {
    const SpanId helping = heap_.Take(clean, std::min(heap_[clean].units, kSmallHelping));
    return heap_.Take(
        heap_.Free(helping, need.own_class(), StreamTimestamp::Now(need.stream).epoch), need.units);
  }
  const SpanId id = heap_.Take(clean, need.units);
  if (follow) heap_.SetFrontier(need.own_class(), id);
  return id;
}

SpanId BorrowAllocator::Take(const Need& need, bool follow) {
  heap_.AddClass(need.own_class());
  if (!pending_.empty()) ScanPending(&need, need.thorough);
  SpanId id = heap_.Allocate(need.own_class(), need.units);
  if (id == kNoSpan) id = Borrow(need);
  return id != kNoSpan ? id : TakeClean(need, follow);
}

SpanId BorrowAllocator::TakeRegion(const Need& need, uint64_t spare) {
  heap_.AddClass(need.own_class());
  if (!pending_.empty()) ScanPending(&need, need.thorough);
  SpanId best = kNoSpan;
  const auto search = [&](HeapClass heap_class) {
    heap_.ForEachFit(heap_class, need.units, [&](SpanId id) {
      const bool snug = heap_[id].bytes() - need.bytes() < spare;
      if (snug && MayTake(need, heap_[id])) best = id;
      // Bins are only roughly in order of size.
      return best == kNoSpan && heap_[id].bytes() / 2 < need.bytes() + spare;
    });
  };
  search(need.own_class());
  if (best == kNoSpan) search(CleanClass(need.zone));
  for (const StreamTimestamp passed : VectorClock(ClockOf(need.stream))) {
    if (best == kNoSpan) search(LaneClass(*passed.stream, need.zone));
  }
  return best == kNoSpan ? best : heap_.Take(best, heap_[best].units);
}

Run BorrowAllocator::RunAround(const Need& need, SpanId id) {
  SpanId first = id, last = id;
  while (MayTake(need, heap_[heap_[first].below])) first = heap_[first].below;
  while (MayTake(need, heap_[heap_[last].above])) last = heap_[last].above;
  return {{heap_[first].address, heap_[last].end() - heap_[first].address}, first};
}

std::span<Run> BorrowAllocator::FindRuns(const Need& need) {
  runs_.clear();
  const auto add_seeds = [&](HeapClass heap_class, Epoch up_to) {
    int seen = 0;
    heap_.ForEachIdle(heap_class, [&](SpanId id) {
      if (heap_[id].idle.tag <= up_to) runs_.push_back({heap_[id].range(), id});
      return need.thorough || ++seen < kRunSeedsPerClass;
    });
  };
  add_seeds(need.own_class(), ~Epoch{0});
  add_seeds(CleanClass(need.zone), 0);
  for (const StreamTimestamp passed : ClockOf(need.stream)) {
    add_seeds(LaneClass(*passed.stream, need.zone), passed.epoch);
  }
  std::ranges::sort(runs_, {}, [](const Run& run) { return run.range.address; });
  size_t count = 0;
  for (const Run& seed : runs_) {
    if (count > 0 && runs_[count - 1].range.Contains(seed.range.address)) continue;
    const Run run = RunAround(need, seed.near);
    // Work can finish during this loop, and join a run to those before it.
    while (count > 0 && run.range.Contains(runs_[count - 1].range.address)) --count;
    runs_[count++] = run;
  }
  return {runs_.data(), count};
}

SpanId BorrowAllocator::TakeFromRun(const Need& need, Run& run, AddressRange range) {
  run.near = heap_.TakeRange(run.near, range);
  const DeviceAddress frontier = heap_.frontier(need.own_class());
  if (run.range.Contains(frontier) && frontier < range.end()) {
    heap_.SetFrontier(need.own_class(), run.near);
  }
  return run.near;
}

std::vector<BorrowAllocator::Holder> BorrowAllocator::Holders() const {
  absl::btree_map<uint32_t, Holder> by_slot;
  const auto add = [&](StreamTimestamp use, uint64_t bytes) {
    if (use.complete()) return;
    Holder& holder = by_slot[use.stream->slot];
    holder = {{use.stream, std::max(holder.until.epoch, use.epoch)}, holder.bytes + bytes};
  };
  for (StreamState* const stream : streams_) {
    if (stream == nullptr) continue;
    ForEachInSlot(stream->slot,
                  [&](SpanId, const Span& span) { add({stream, span.idle.tag}, span.bytes()); });
  }
  for (const FreedBlock& block : pending_) {
    for (const StreamTimestamp use : block.uses) add(use, block.tally.bytes);
  }
  std::vector<Holder> holders;
  for (const auto& [slot, holder] : by_slot) holders.push_back(holder);
  std::ranges::stable_sort(holders, std::greater(), &Holder::bytes);
  return holders;
}

uint64_t BorrowAllocator::BytesWithheldFrom(const StreamState* taker) {
  const auto withheld = [&](StreamTimestamp use) {
    return taker == nullptr ? !use.complete() : !HasPassed(*taker, use);
  };
  uint64_t bytes = 0;
  for (StreamState* const stream : streams_) {
    if (stream == nullptr || stream == taker) continue;
    ForEachInSlot(stream->slot, [&](SpanId, const Span& span) {
      if (withheld({stream, span.idle.tag})) bytes += span.bytes();
    });
  }
  for (const FreedBlock& block : pending_) {
    if (taker == nullptr ? std::ranges::any_of(block.uses, withheld)
                         : !HasPassed(*taker, block.uses)) {
      bytes += block.tally.bytes;
    }
  }
  return bytes;
}

}  // namespace berth::internal
