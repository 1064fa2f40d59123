#ifndef BERTH_MEMORY_POOL_H_
#define BERTH_MEMORY_POOL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/address_table.h"
#include "berth/memory/borrow_allocator.h"
#include "berth/memory/caching_allocator.h"
#include "berth/memory/device_memory.h"
#include "berth/memory/internal/stream/stream_resolver.h"
#include "berth/memory/internal/stream/stream_tracker.h"
#include "berth/memory/ledger.h"
#include "berth/memory/lifetime_predictor.h"
#include "berth/memory/pool_lock.h"
#include "berth/memory/process.h"
#include "berth/memory/span_heap.h"
#include "berth/memory/supply.h"

namespace berth::internal {

struct Request {
  uint64_t bytes;
  StreamRef stream;
  Lifetime hint = Lifetime::kUnknown;
  bool raw = false;
  bool plain = false;
  // For a pool over this one, which holds its own lock: do not turn to peers or callbacks.
  bool for_child = false;
  bool insistent = true;  // Otherwise fail rather than wait.
};

struct Grant {
  DeviceAddress address{};
  SpanId span = kNoSpan;
};

// A block, by handle or by raw address.
struct BlockName {
  SpanId span = kNoSpan;
  DeviceAddress address{};
};

struct FreeResult {
  absl::Status status;
  bool reference_kept = false;  // Nothing changed, so the caller may try again.
};

// The state behind a CachingAllocator and its blocks: the lock, and the parts that it guards.
// Every public call takes the lock. pool.cc has the life of a block, pool_streams.cc the streams
// that callers pass, pool_pressure.cc what happens on a miss, pool_segments.cc the thrift that
// segments need, and pool_inspection.cc the reports.
class Pool {
 public:
  enum class UseChange : uint8_t { kBegin, kEnd, kForget, kPromote };

  // The pool keeps itself alive until it has been orphaned and its last block is gone.
  static std::shared_ptr<Pool> Create(std::shared_ptr<StreamTracker> tracker,
                                      const std::shared_ptr<PoolGroup>& group,
                                      const PoolOptions& options, std::shared_ptr<Pool> parent);
  void Orphan();
  void CountChild(int change);  // Children keep it alive too.

  // The fast paths: one driven stream, one reference. TryAllocate returns no span
  // for anything else.
  template <bool kRaw>
  ABSL_ATTRIBUTE_ALWAYS_INLINE Grant TryAllocate(uint64_t bytes, StreamRef stream);
  ABSL_ATTRIBUTE_ALWAYS_INLINE void Release(SpanId id);
  ABSL_ATTRIBUTE_ALWAYS_INLINE bool TryFreeRaw(DeviceAddress address);
  // The same for raw blocks on the foreign stream that called last.
  Grant TryAllocateForeign(uint64_t bytes, StreamRef stream);
  bool TryFreeForeign(DeviceAddress address, StreamRef stream);

  absl::StatusOr<Grant> Allocate(const Request& request);
  absl::StatusOr<SpanId> Wrap(AddressRange range, StreamRef stream, std::function<void()> release);
  // Drops a reference. `stream`, if not null, used the block too.
  FreeResult Free(BlockName name, const StreamRef* stream);
  // Frees a child's segment, which no unfinished work uses.
  void TakeBack(DeviceAddress address);
  absl::Status ChangeUse(BlockName name, StreamRef stream, UseChange change);
  void Retain(SpanId id);
  bool RetainIfSame(SpanId id, uint32_t serial, AddressRange range);
  // The pool, the block's serial, and whether the block is wrapped.
  std::tuple<std::weak_ptr<Pool>, uint32_t, bool> Identify(SpanId id);
  // Advances `uses` to the work queued so far on each stream that uses the block.
  absl::Status CollectUses(SpanId id, VectorClock& uses);
  absl::Status SynchronizeUses(const VectorClock& uses);
  void Mark(Phase phase);

  void SetCaptureFamily(uint64_t family);
  // Returns the `announcement` for EndCaptureScope. The process must not have forked.
  uint64_t BeginCaptureScope(uint64_t family);
  void EndCaptureScope(uint64_t family, uint64_t announcement);
  void AssumeCapturesAnnounced();
  // Whether a graph that has not been destroyed holds freed memory.
  bool IsHeldByGraph();

  absl::StatusOr<uint64_t> Trim(uint64_t keep_bytes);
  // First waits for the device, since a destroyed graph holds memory until its last launch ends.
  absl::Status DrainAndTrim();
  absl::Status Finalize();
  AllocatorConfig config();
  absl::Status Configure(absl::FunctionRef<void(AllocatorConfig&)> change);
  void SetOutOfMemoryCallback(CachingAllocator::OutOfMemoryCallback callback);
  void SetObserving(AllocatorObserver& observer, bool observing);

  AllocatorStats Stats(bool quick);
  void ResetStats(bool peaks);
  CacheInfo GetCacheInfo();
  AllocatorSnapshot Snapshot(const std::function<void()>& in_step);
  absl::StatusOr<AddressRange> BaseAllocation(DeviceAddress address);
  std::string LeakReport();
  absl::Status CheckInvariants();
  bool IsEmpty();

  Device& device() const { return tracker_->device(); }
  const StreamTracker& tracker() const { return *tracker_; }
  MemoryType type() const { return type_; }
  const std::string& name() const { return name_; }
  int depth() const { return depth_; }  // How many pools lie between this one and the driver.
  bool DrawsOn(const Pool& other) const {
    return parent_ != nullptr && (parent_ == &other || parent_->DrawsOn(other));
  }

 private:
  using Guard = PoolLock::Guard;
  using FastGuard = PoolLock::FastGuard;

  // The state of a span that is a caller's block.
  static constexpr uint16_t kLive = Span::kTaken | 1;
  static constexpr uint16_t kRawBit = 2;
  static constexpr uint16_t kForeignBit = 4;   // Allocated where ResolvedStream::foreign.
  static constexpr uint16_t kExtraBit = 8;     // Has an entry in extras_.
  static constexpr uint16_t kWatchedBit = 16;  // The predictor learns from its free.
  static constexpr uint16_t kLentBit = 32;     // A segment of a child pool.

  // What a block needs beyond its descriptor. Most need nothing.
  struct Extra {
    VectorClock uses;  // All of them. The epoch is kOngoing until the last use has been queued.
    Alias* alias = nullptr;
    ResolvedStream captured;        // Its stream, if it was allocated during a capture.
    std::function<void()> release;  // For a wrapped block, whose span has no size.
  };
  static constexpr Epoch kOngoing = ~Epoch{0};
  // The same, but there has been no use yet if the block is freed in the capture that allocated it.
  static constexpr Epoch kOngoingAfterCapture = kOngoing - 1;

  Pool(std::shared_ptr<StreamTracker> tracker, const std::shared_ptr<PoolGroup>& group,
       const PoolOptions& options, std::shared_ptr<Pool> parent);

  bool forked() const { return lock_.forked(); }
  // Fails in a forked child, and in an observer's callback.
  absl::Status CheckCallable() const {
    absl::Status status = lock_.CheckCallable();
    return status.ok() ? tracker_->CheckCallable() : status;
  }
  Units UnitsFor(uint64_t bytes) const { return ToUnits((bytes + round_up_) & round_mask_); }
  static Zone ZoneFor(Units units) {
    return units <= ToUnits(kLargestSmallBytes) ? Zone::kSmall : Zone::kLarge;
  }
  static bool IsLive(const Span& span) { return (span.state & kLive) == kLive; }
  static Tally TallyOf(const Span& span) {
    return {1, span.bytes(), span.bytes() - span.taken.slack};
  }

  // Runs `change` under the lock. The pool may be gone on return.
  void ChangeThenShutIfFinished(absl::FunctionRef<void()> change);

  // All of these need the lock.
  ABSL_ATTRIBUTE_ALWAYS_INLINE Grant MakeBlock(SpanId id, HeapClass home, uint64_t bytes,
                                               uint16_t state);
  // Returns no span unless the request is a simple one that the stream's own idle spans can serve.
  ABSL_ATTRIBUTE_ALWAYS_INLINE Grant TakeFromLane(uint64_t bytes, const StreamState& stream,
                                                  uint32_t slot, uint16_t state);
  // Returns the idle span, or kNoSpan if the block is not that simple.
  ABSL_ATTRIBUTE_ALWAYS_INLINE SpanId TryFree(SpanId id, uint16_t state);
  // Null unless the foreign stream called last, is not being captured, and is not due an event.
  ABSL_ATTRIBUTE_ALWAYS_INLINE const ResolvedStream* FindCachedStream(StreamRef stream);
  void UpdateFastPaths();
  bool Compacts() const;
  bool Predicts() const {
    return config_.lifetime_prediction && predictor_.has_marks() && Compacts();
  }
  bool ShouldCompact(const Need& need) const;
  Zone ChooseZone(const Request& request, Units units);
  Extra& ExtraOf(SpanId id);
  SpanId FindSpan(BlockName name) {
    return name.span != kNoSpan ? name.span : raw_blocks_.Find(name.address);
  }
  absl::StatusOr<SpanId> Find(BlockName name);
  void BeginUse(SpanId id, const ResolvedStream& caller);
  void EndUse(SpanId id, StreamState& stream);
  // In these two, `caller` is empty if the call passed no stream.
  VectorClock LastUses(SpanId id, const Extra& extra, const ResolvedStream& caller);
  // Returns the function that releases a wrapped block. `finished`: no work uses the block.
  std::function<void()> FreeBlock(SpanId id, const ResolvedStream& caller, bool finished);
  ABSL_ATTRIBUTE_ALWAYS_INLINE void EmitForBlock(AllocatorEvent::Kind kind, const Span& span,
                                                 const StreamState& stream,
                                                 const Alias* alias = nullptr) const;
  std::shared_ptr<Pool> SelfIfFinished();
  static void Shut(std::shared_ptr<Pool> pool);

  // The block's allocating stream, if the block belongs to a capture and that stream is in one now.
  ResolvedStream FindCapturingHome(SpanId id);
  // Makes each open capture's graph hold the block, which it may read unannounced, if the block is
  // older than the first free here during that capture. That bounds what a graph can hold.
  void HoldForOpenCaptures(SpanId id, const ResolvedStream& caller);
  // Covers the caller's frees so far with an event; the second only if enough have accumulated.
  absl::Status CloseBatch(const ResolvedStream& caller);
  absl::Status CloseBatchIfDue(const ResolvedStream& caller) {
    const bool due = caller.foreign && batcher_.IsBatchDue(*caller.stream);
    return due ? CloseBatch(caller) : absl::OkStatus();
  }
  // Updates what the caller is ordered after, and records the events that later misses need.
  absl::Status PrepareForMiss(const ResolvedStream& caller);

  // These may release the lock for a while.
  absl::Status Resolve(Guard& guard, StreamRef stream, ResolvedStream& caller);
  absl::StatusOr<ResolvedStream> ResolveUncached(Guard& guard, StreamRef stream, StreamInfo info);
  // Resolves `stream` under the reuse policy that applies to its use of the block.
  absl::Status ResolveForBlock(Guard& guard, BlockName name, StreamRef stream,
                               ResolvedStream& caller);
  // The same, but after an error `caller` is the unknown stream, or is empty if `stream` is being
  // captured.
  absl::Status ResolveForFree(Guard& guard, BlockName name, StreamRef stream,
                              ResolvedStream& caller);
  absl::Status SweepForeignStreams(Guard& guard, bool may_block);
  // Synchronises the device if most of the heap was freed on foreign streams that have not called
  // since, and may never. Returns whether it did.
  absl::StatusOr<bool> ReclaimStrandedMemory(Guard& guard, const ResolvedStream& caller);
  absl::StatusOr<Placement> Miss(Guard& guard, const Request& request, const ResolvedStream& caller,
                                 Need& need);
  absl::StatusOr<Placement> Relieve(Guard& guard, const Request& request,
                                    const ResolvedStream& caller, Need& need);
  absl::StatusOr<Placement> TryRecoverySteps(Guard& guard, const Request& request,
                                             const ResolvedStream& caller, Need& need);
  absl::StatusOr<Placement> Retry(const Request& request, Need& need);
  absl::StatusOr<Placement> WaitForHolders(const Request& request, Need& need, bool may_grow);
  absl::Status ReleaseIdle(Guard& guard, uint64_t keep_bytes, const ResolvedStream* caller);
  absl::Status FinishIdleWork(Guard& guard, const ResolvedStream* caller);
  absl::Status Finish(Guard& guard, const VectorClock& work, const ResolvedStream* caller);
  absl::Status Compact(Guard& guard, const ResolvedStream& caller, const Need& need,
                       uint64_t below_bytes);
  // Nothing if the ordinary choice will do.
  absl::StatusOr<Placement> PlaceByForecast(Guard& guard, const Request& request,
                                            const ResolvedStream& caller, const Need& need);
  template <class Function>
  auto Unlocked(Guard& guard, Function function);

  AllocatorStats ReadStats(bool quick = false);
  CacheInfo ReadCacheInfo() const;
  std::vector<SpanId> LiveBlocks() const;
  absl::flat_hash_map<SpanId, BlockSnapshot> DescribeTakenSpans() const;
  std::vector<SegmentSnapshot> ReadSegments();
  std::string DescribeLargestBlocks() const;
  // What `requester` has freed itself does not count as pending. It may be null.
  absl::Status OutOfMemory(uint64_t bytes, const StreamState* requester);
  absl::Status ReportOutOfMemory(uint64_t bytes, const StreamState* requester);  // Also counts it.

  // What the fast paths read comes first.
  PoolLock lock_;
  bool orphaned_ = false;
  uint64_t simple_up_to_bytes_ = 0;
  uint64_t round_up_, round_mask_;
  uint32_t serial_ = -100u;  // Wraps early, so that every test meets that.
  SpanHeap heap_;
  AddressTable raw_blocks_{heap_};
  Ledger ledger_{lock_};
  const std::shared_ptr<StreamTracker> tracker_;
  BorrowAllocator borrower_;

  const std::string name_;
  const MemoryType type_;
  const Pool* const parent_;  // The supply keeps it alive.
  const int depth_;
  const bool has_arena_;
  const std::weak_ptr<PoolGroup> group_;
  AllocatorConfig config_;
  Supply supply_;
  EventBatcher batcher_{/*every_free=*/IsHostMemory(type_)};
  StreamResolver resolver_{*tracker_, batcher_};
  // For each open capture, by sequence number: `serial_` at the first free during it.
  absl::flat_hash_map<uint64_t, uint32_t> serials_at_capture_;
  bool has_pytorch_blocks_ = false;  // Some block has had ReusePolicy::kPyTorch.
  uint64_t freed_bytes_at_device_event_ = 0;
  uint64_t next_stranded_check_bytes_ = 0;  // Of reserved memory.
  absl::flat_hash_map<SpanId, Extra> extras_;
  // It may own blocks, so it is never copied or destroyed under the lock.
  std::shared_ptr<CachingAllocator::OutOfMemoryCallback> on_out_of_memory_;
  LifetimePredictor predictor_;
  bool pinned_phase_ = false;
  int calls_in_progress_ = 0;  // Those that have released the lock and still refer to a stream.
  uint64_t wrapped_blocks_ = 0;
  int children_ = 0;
  std::shared_ptr<Pool> self_;
};

inline void Pool::EmitForBlock(AllocatorEvent::Kind kind, const Span& span,
                               const StreamState& stream, const Alias* alias) const {
  // A span of no size is wrapped memory, which is not the allocator's.
  if (ABSL_PREDICT_TRUE(!ledger_.observed()) || span.units == 0) return;
  ledger_.Emit({.kind = kind,
                .address = span.address,
                .bytes = TallyOf(span).requested,
                .stream = stream.id.load(std::memory_order_relaxed),
                .pieces = alias != nullptr ? alias->held : std::span<const AddressRange>()});
}

inline Grant Pool::MakeBlock(SpanId id, HeapClass home, uint64_t bytes, uint16_t state) {
  Span& span = heap_[id];
  span.state = state;
  span.home = home;
  span.taken.references = 1;
  span.taken.serial = ++serial_;
  span.taken.slack = static_cast<uint32_t>(span.bytes() - bytes);
  const Grant grant{span.address, id};
  ledger_.Allocated(ZoneOf(home), {1, span.bytes(), bytes});
  if (state & kRawBit) raw_blocks_.Insert(id);
  return grant;
}

inline Grant Pool::TakeFromLane(uint64_t bytes, const StreamState& stream, uint32_t slot,
                                uint16_t state) {
  if (ABSL_PREDICT_FALSE(bytes - 1 >= simple_up_to_bytes_)) return {};
  const Units units = UnitsFor(bytes);
  const HeapClass home = ClassAt(slot, ZoneFor(units));
  const SpanId id = heap_.Allocate(home, units);
  if (ABSL_PREDICT_FALSE(id == kNoSpan)) return {};
  const Grant grant = MakeBlock(id, home, bytes, state);
  EmitForBlock(AllocatorEvent::Kind::kAllocate, heap_[id], stream);
  return grant;
}

template <bool kRaw>
inline Grant Pool::TryAllocate(uint64_t bytes, StreamRef stream) {
  if (ABSL_PREDICT_FALSE(stream.is_foreign() || !lock_.AllowsFastPath())) return {};
  const FastGuard guard(lock_);
  const StreamState* const state = borrower_.FindDrivenStream(stream);
  if (ABSL_PREDICT_FALSE(state == nullptr || tracker_->may_be_capturing())) return {};
  return TakeFromLane(bytes, *state, StreamState::GetSlot(stream.key()),
                      kRaw ? kLive | kRawBit : kLive);
}

inline SpanId Pool::TryFree(SpanId id, uint16_t state) {
  const Span& span = heap_[id];
  if (ABSL_PREDICT_FALSE(span.state != state || span.taken.references != 1 || orphaned_ ||
                         tracker_->may_be_capturing())) {
    return kNoSpan;
  }
  const HeapClass home = span.home;
  const StreamTimestamp last_use = StreamTimestamp::Now(borrower_.GetStream(home));
  if (ABSL_PREDICT_FALSE(last_use.complete())) return kNoSpan;  // Its stream is gone.
  ledger_.Freed(ZoneOf(home), TallyOf(span));
  if (state & kRawBit) raw_blocks_.Remove(span.address);
  EmitForBlock(AllocatorEvent::Kind::kFree, span, *last_use.stream);
  EmitForBlock(AllocatorEvent::Kind::kReusable, span, *last_use.stream);
  return heap_.Free(id, home, last_use.epoch);
}

inline void Pool::Release(SpanId id) {
  if (ABSL_PREDICT_TRUE(lock_.AllowsFastPath())) {
    const FastGuard guard(lock_);
    if (ABSL_PREDICT_TRUE(TryFree(id, kLive) != kNoSpan)) return;
  }
  Free({id}, nullptr).status.IgnoreError();  // With no stream to ask, nothing can fail.
}

inline bool Pool::TryFreeRaw(DeviceAddress address) {
  if (ABSL_PREDICT_FALSE(!lock_.AllowsFastPath())) return false;
  const FastGuard guard(lock_);
  return TryFree(raw_blocks_.Find(address), kLive | kRawBit) != kNoSpan;
}

}  // namespace berth::internal

#endif  // BERTH_MEMORY_POOL_H_
