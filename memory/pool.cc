// The life of a block, beyond the fast paths in pool.h.

#include "berth/memory/pool.h"

#include <algorithm>
#include <format>

#include "berth/base/status_macros.h"
#include "berth/memory/deferred_release.h"
#include "berth/memory/pool_group.h"

namespace berth::internal {
namespace {

using Kind = AllocatorEvent::Kind;

class ParentSource final : public SegmentSource {
 public:
  explicit ParentSource(std::shared_ptr<Pool> parent) : parent_(std::move(parent)) {
    parent_->CountChild(1);
  }
  ~ParentSource() override { parent_->CountChild(-1); }

  absl::StatusOr<DeviceAddress> Buy(const Order& order) override {
    // The child has padded its blocks already, and the parent pads again.
    const uint64_t padding = parent_->device().properties().tail_padding;
    BERTH_ASSIGN_OR_RETURN(const Grant grant,
                           parent_->Allocate({.bytes = order.bytes - padding,
                                              .stream = order.stream,
                                              .raw = true,
                                              .plain = order.zone == Zone::kWhole,
                                              .for_child = true,
                                              .insistent = order.insistent}));
    return grant.address;
  }
  absl::Status Return(DeviceAddress address) override {
    parent_->TakeBack(address);
    return absl::OkStatus();
  }
  bool is_driver() const override { return false; }

 private:
  const std::shared_ptr<Pool> parent_;
};

}  // namespace

Pool::Pool(std::shared_ptr<StreamTracker> tracker, const std::shared_ptr<PoolGroup>& group,
           const PoolOptions& options, std::shared_ptr<Pool> parent)
    : lock_(tracker->fork_generation()),
      tracker_(std::move(tracker)),
      borrower_(heap_, *tracker_, ledger_, options.type),
      name_(options.name),
      type_(options.type),
      parent_(parent.get()),
      depth_(parent ? parent->depth() + 1 : 0),
      has_arena_(options.arena.bytes != 0),
      group_(group),
      config_(options.config),
      supply_(*tracker_, type_, config_,
              parent ? std::make_unique<ParentSource>(parent) : DriverSource(device(), type_),
              heap_, borrower_, ledger_, group->SelectBudget(type_, parent != nullptr)) {
  const uint64_t alignment = std::max(kUnitBytes, device().properties().alignment);
  round_up_ = device().properties().tail_padding + alignment - 1;
  round_mask_ = ~(alignment - 1);
  if (has_arena_) supply_.AddArena({options.arena.address, options.arena.bytes & round_mask_});
  UpdateFastPaths();
}

std::shared_ptr<Pool> Pool::Create(std::shared_ptr<StreamTracker> tracker,
                                   const std::shared_ptr<PoolGroup>& group,
                                   const PoolOptions& options, std::shared_ptr<Pool> parent) {
  std::shared_ptr<Pool> pool(new Pool(std::move(tracker), group, options, std::move(parent)));
  pool->self_ = pool;
  group->Add(pool);
  return pool;
}

void Pool::UpdateFastPaths() {
  simple_up_to_bytes_ = IsHostMemory(type_) ? 0 : kLargestRegionBytes;
  if (supply_.uses_pages()) return;
  simple_up_to_bytes_ = std::min(simple_up_to_bytes_, config_.max_split_bytes - 1);
  if (pinned_phase_ || Predicts()) {
    simple_up_to_bytes_ = std::min(simple_up_to_bytes_, kLargestSmallBytes / 2);
  }
}

std::shared_ptr<Pool> Pool::SelfIfFinished() {
  if (!orphaned_ || ledger_.live().count + wrapped_blocks_ + children_ != 0) return nullptr;
  return std::move(self_);
}

void Pool::ChangeThenShutIfFinished(absl::FunctionRef<void()> change) {
  std::shared_ptr<Pool> self;
  {
    const Guard guard(lock_);
    change();
    self = SelfIfFinished();
  }
  if (self != nullptr) Shut(std::move(self));
}

void Pool::Orphan() {
  if (forked()) return;
  SetOutOfMemoryCallback(nullptr);
  ChangeThenShutIfFinished([&] {
    orphaned_ = true;
    ledger_.observers().clear();
  });
}

void Pool::CountChild(int change) {
  if (forked()) return;
  ChangeThenShutIfFinished([&] { children_ += change; });
}

void Pool::Shut(std::shared_ptr<Pool> pool) {
  if (ProcessIsExiting()) return;
  // Nobody is left to hear of an error, so try once more.
  if (!pool->Trim(0).ok()) pool->Trim(0).IgnoreError();
  if (pool->IsEmpty()) return;
  // What a graph still holds is released later.
  if (const auto group = pool->group_.lock()) {
    group->Linger(std::move(pool));
  } else {
    ReleaseWhenUnused(std::move(pool));
  }
}

Zone Pool::ChooseZone(const Request& request, Units units) {
  if (request.plain) return Zone::kWhole;
  if (has_arena_) return Zone::kLarge;
  if (ZoneFor(units) == Zone::kSmall) return Zone::kSmall;
  // Pages can be stitched, so keeping large blocks apart would only strand idle memory.
  if (supply_.uses_pages()) return Zone::kLarge;
  if (request.bytes >= config_.max_split_bytes) return Zone::kWhole;
  const bool long_lived =
      request.hint == Lifetime::kUnknown ? pinned_phase_ : request.hint == Lifetime::kLong;
  return long_lived && request.bytes > config_.short_lived_up_to_bytes ? Zone::kLong : Zone::kLarge;
}

Pool::Extra& Pool::ExtraOf(SpanId id) {
  Extra& extra = extras_[id];
  if (Span& span = heap_[id]; (span.state & kExtraBit) == 0) {
    span.state |= kExtraBit;
    extra.uses.Advance({&borrower_.GetStream(span.home), kOngoing});
  }
  return extra;
}

inline const ResolvedStream* Pool::FindCachedStream(StreamRef stream) {
  if (!resolver_.MayBeCached(stream) || ProcessIsExiting()) return nullptr;
  const absl::StatusOr<StreamInfo> info = device().DescribeStream(stream.handle());
  if (!info.ok() || info->capture != 0) return nullptr;
  const ResolvedStream* const cached = resolver_.FindCached(stream, {info->id, 0});
  if (cached == nullptr) return nullptr;
  return cached->foreign && batcher_.IsBatchDue(*cached->stream) ? nullptr : cached;
}

Grant Pool::TryAllocateForeign(uint64_t bytes, StreamRef stream) {
  if (!lock_.AllowsFastPath()) return {};
  const FastGuard guard(lock_);
  const ResolvedStream* const caller = FindCachedStream(stream);
  if (caller == nullptr) return {};
  return TakeFromLane(bytes, *caller->stream, caller->stream->slot,
                      kLive | kRawBit | (caller->foreign ? kForeignBit : 0));
}

bool Pool::TryFreeForeign(DeviceAddress address, StreamRef stream) {
  if (!lock_.AllowsFastPath()) return false;
  const FastGuard guard(lock_);
  // While events are being recorded, any free may be the one that is due one.
  if (batcher_.has_event_budget()) return false;
  const SpanId id = raw_blocks_.Find(address);
  const ResolvedStream* const caller = FindCachedStream(stream);
  if (id == kNoSpan || caller == nullptr || SlotOf(heap_[id].home) != caller->stream->slot) {
    return false;
  }
  const SpanId idle = TryFree(id, kLive | kRawBit | kForeignBit);
  if (idle == kNoSpan) return false;
  batcher_.AddFreedBytes(*caller->stream, heap_[idle].bytes());
  // After an error the batch stays due, so the stream's next call retries and reports it.
  CloseBatchIfDue(*caller).IgnoreError();
  return true;
}

absl::StatusOr<Grant> Pool::Allocate(const Request& request) {
  BERTH_RETURN_IF_ERROR(CheckCallable());
  Guard guard(lock_);
  if (request.bytes > kLargestRegionBytes) return ReportOutOfMemory(request.bytes, nullptr);
  ResolvedStream caller;
  BERTH_RETURN_IF_ERROR(Resolve(guard, request.stream, caller));
  if (!request.stream.is_foreign()) {
    BERTH_RETURN_IF_ERROR(tracker_->CheckNotCapturing(request.stream));
  }
  has_pytorch_blocks_ |= request.stream.reuse_policy() == ReusePolicy::kPyTorch;
  BERTH_RETURN_IF_ERROR(CloseBatchIfDue(caller));
  if (request.for_child && caller.capture != 0) {
    // The child follows this graph only, so it must get nothing that the rest of a family uses.
    BERTH_ASSIGN_OR_RETURN(caller.stream, resolver_.ResolveCachedWithoutFamily());
    borrower_.AddLane(*caller.stream);
  }

  const Units units = UnitsFor(std::max<uint64_t>(request.bytes, 1));
  Need need{*caller.stream, ChooseZone(request, units), units};
  Placement placement;
  const bool watched = need.zone == Zone::kLarge && Predicts();
  if (watched) {
    BERTH_ASSIGN_OR_RETURN(placement, PlaceByForecast(guard, request, caller, need));
  }
  if (!placement && need.zone != Zone::kWhole && heap_.HasClass(need.own_class())) {
    placement.span = heap_.Allocate(need.own_class(), units);
  }
  if (!placement) {
    BERTH_ASSIGN_OR_RETURN(placement, Miss(guard, request, caller, need));
    batcher_.SetLimit(supply_.known_limit(), ledger_.reserved_bytes());
  }

  Alias* const alias = placement.alias;
  const SpanId id = alias != nullptr ? heap_.AddRegion(alias->address, units) : placement.span;
  const Grant grant =
      MakeBlock(id, need.own_class(), request.bytes,
                kLive | (request.raw ? kRawBit : 0) | (caller.foreign ? kForeignBit : 0) |
                    (watched ? kWatchedBit : 0) | (request.for_child ? kLentBit : 0));
  if (alias != nullptr) {
    ExtraOf(id).alias = alias;
    ++ledger_.counts().stitches;
  }
  if (caller.capture != 0) ExtraOf(id).captured = caller;
  if (need.zone == Zone::kWhole) ledger_.CountWholeBlock(1);
  // Keeps the block off the fast path, which would neither count the first nor defer the second.
  if (need.zone == Zone::kWhole || IsHostMemory(type_)) ExtraOf(id);
  EmitForBlock(Kind::kAllocate, heap_[id], *caller.stream, alias);
  return grant;
}

absl::StatusOr<SpanId> Pool::Wrap(AddressRange range, StreamRef stream,
                                  std::function<void()> release) {
  BERTH_RETURN_IF_ERROR(CheckCallable());
  Guard guard(lock_);
  ResolvedStream caller;
  BERTH_RETURN_IF_ERROR(Resolve(guard, stream, caller));
  const SpanId id = heap_.AddRegion(range.address, 0);
  Span& span = heap_[id];
  span.state = kLive;
  span.home = LaneClass(*caller.stream, Zone::kLarge);
  span.taken = {.references = 1, .serial = ++serial_};
  ExtraOf(id).release = std::move(release);
  ++wrapped_blocks_;
  return id;
}

VectorClock Pool::LastUses(SpanId id, const Extra& extra, const ResolvedStream& caller) {
  VectorClock uses;
  const auto add_now = [&](StreamState& stream) { uses.Advance(StreamTimestamp::Now(stream)); };
  if (extra.uses.empty()) add_now(borrower_.GetStream(heap_[id].home));
  const bool outlived_capture = extra.captured.capture != caller.capture;
  for (const StreamTimestamp use : extra.uses) {
    if (use.epoch == kOngoingAfterCapture && !outlived_capture) continue;
    if (use.epoch >= kOngoingAfterCapture) {
      add_now(*use.stream);
    } else {
      uses.Advance(use);
    }
  }
  if (caller.stream != nullptr) add_now(*caller.stream);
  // A block that outlives its capture is an ordinary block of that stream as well.
  if (extra.captured.capture != 0 && outlived_capture) {
    add_now(*extra.captured.outside_capture);
  }
  return uses;
}

std::function<void()> Pool::FreeBlock(SpanId id, const ResolvedStream& caller, bool finished) {
  const Span span = heap_[id];
  Extra extra;
  if (span.state & kExtraBit) extra = std::move(extras_.extract(id).mapped());
  if (span.units == 0) {
    heap_.RemoveRegion(id);
    --wrapped_blocks_;
    return std::move(extra.release);
  }

  FreedBlock block{span.address, ZoneOf(span.home), TallyOf(span), {id}};
  if (!finished) block.uses = LastUses(id, extra, caller);
  if (span.state & kRawBit) raw_blocks_.Remove(span.address);
  if (block.zone == Zone::kWhole) ledger_.CountWholeBlock(-1);
  ledger_.Freed(block.zone, block.tally);
  if (ledger_.observed()) {
    const StreamState& home = borrower_.GetStream(span.home);
    if (caller.stream != nullptr && caller.stream != &home)
      EmitForBlock(Kind::kUse, span, *caller.stream);
    EmitForBlock(Kind::kFree, span, home, extra.alias);
  }
  if (extra.alias != nullptr) {
    block.spans = Stitcher::Vacate(*extra.alias, block.uses);
    heap_.RemoveRegion(id);
  }
  for (const SpanId part : block.spans) {
    heap_[part].state = Span::kTaken;
    heap_[part].home = span.home;
  }
  const VectorClock uses = block.uses;
  const uint64_t idle_bytes = borrower_.Free(std::move(block));
  for (const StreamTimestamp use : uses) {
    batcher_.AddFreedBytes(*use.stream, idle_bytes);
    // After an error the block stays pending until an allocation needs it.
    if (IsHostMemory(type_) && !use.complete()) tracker_->FenceDriven(*use.stream).IgnoreError();
  }
  return nullptr;
}

absl::StatusOr<SpanId> Pool::Find(BlockName name) {
  const SpanId id = FindSpan(name);
  if (id != kNoSpan && (heap_[id].state & kLentBit) == 0) return id;
  return absl::NotFoundError(std::format(
      "{:#x} is not a live allocation of {}: it was freed already, or never came from there",
      Bits(name.address), name_));
}

FreeResult Pool::Free(BlockName name, const StreamRef* stream) {
  if (forked()) return {};
  if (const bool returns_status = stream != nullptr || name.span == kNoSpan; returns_status) {
    if (absl::Status status = CheckCallable(); !status.ok()) return {std::move(status), true};
  }
  absl::Status status;
  std::function<void()> release;
  std::shared_ptr<Pool> self;
  {
    Guard guard(lock_);
    ResolvedStream caller;
    if (stream != nullptr) status = ResolveForFree(guard, name, *stream, caller);
    const absl::StatusOr<SpanId> found = Find(name);
    if (!found.ok()) return {found.status()};
    const SpanId id = *found;
    // A graph that cannot be followed may use the block for ever, so it stays allocated.
    if (stream != nullptr && caller.stream == nullptr) return {std::move(status), true};
    if (heap_[id].state & kForeignBit) tracker_->DetectCaptures();
    if (tracker_->may_be_capturing()) {
      if (stream == nullptr && heap_[id].taken.references == 1) caller = FindCapturingHome(id);
      HoldForOpenCaptures(id, caller);
    }
    if (Span& span = heap_[id]; (span.state & kWatchedBit) && span.taken.references == 1) {
      predictor_.OnFree(span.taken.serial, span.units);
    }
    const bool only_user =
        caller.stream == &borrower_.GetStream(heap_[id].home) && caller.capture == 0;
    if (const SpanId idle = only_user ? TryFree(id, heap_[id].state & ~kExtraBit) : kNoSpan;
        idle != kNoSpan) {
      batcher_.AddFreedBytes(*caller.stream, heap_[idle].bytes());
    } else if (--heap_[id].taken.references == 0) {
      release = FreeBlock(id, caller, /*finished=*/false);
      self = SelfIfFinished();
    } else if (caller.stream != nullptr) {
      BeginUse(id, caller);
    }
    status.Update(CloseBatchIfDue(caller));
  }
  if (release) release();
  if (self != nullptr) Shut(std::move(self));
  return {std::move(status)};
}

void Pool::TakeBack(DeviceAddress address) {
  ChangeThenShutIfFinished([&] { FreeBlock(raw_blocks_.Find(address), {}, /*finished=*/true); });
}

void Pool::BeginUse(SpanId id, const ResolvedStream& caller) {
  const Span& span = heap_[id];
  if ((span.state & kExtraBit) == 0 && caller.stream == &borrower_.GetStream(span.home)) return;
  Extra& extra = ExtraOf(id);
  extra.uses.Advance({caller.stream, kOngoing});
  // The use continues on the stream itself once the capture has ended.
  if (StreamState* const outside = caller.outside_capture;
      outside != nullptr && !extra.uses.Covers({outside, kOngoingAfterCapture})) {
    const bool unused_so_far =
        extra.captured.capture == caller.capture && !extra.uses.Covers({outside, 0});
    extra.uses.Advance({outside, unused_so_far ? kOngoingAfterCapture : kOngoing});
  }
  EmitForBlock(Kind::kUse, span, *caller.stream);
}

void Pool::EndUse(SpanId id, StreamState& stream) {
  VectorClock& uses = ExtraOf(id).uses;
  uses.Forget(stream);
  uses.Advance(StreamTimestamp::Now(stream));
  EmitForBlock(Kind::kDone, heap_[id], stream);
}

absl::Status Pool::ChangeUse(BlockName name, StreamRef stream, UseChange change) {
  BERTH_RETURN_IF_ERROR(CheckCallable());
  Guard guard(lock_);
  ResolvedStream caller;
  BERTH_RETURN_IF_ERROR(ResolveForBlock(guard, name, stream, caller));
  const absl::StatusOr<SpanId> found = Find(name);
  if (!found.ok()) {
    const StreamState* const home =
        change == UseChange::kForget ? borrower_.ForgetUse(name.address, *caller.stream) : nullptr;
    if (home == nullptr) return found.status();
    batcher_.AddFreedBytes(*home, kLargestSmallBytes);
    return absl::OkStatus();
  }
  const SpanId id = *found;
  switch (change) {
    case UseChange::kBegin:
      BeginUse(id, caller);
      break;
    case UseChange::kEnd:
      EndUse(id, *caller.stream);
      batcher_.AddFreedBytes(*caller.stream, heap_[id].bytes());
      break;
    case UseChange::kForget:
      // The allocating stream answers for that use from now on, and for the memory's earlier
      // holders.
      if (StreamState& home = borrower_.GetStream(heap_[id].home); caller.stream != &home) {
        ExtraOf(id).uses.Forget(*caller.stream);
        ExtraOf(id).uses.Advance(StreamTimestamp::Now(home));
      }
      break;
    case UseChange::kPromote:
      for (const StreamTimestamp use : VectorClock(ExtraOf(id).uses)) {
        if (use.epoch >= kOngoingAfterCapture && use.stream != caller.stream)
          EndUse(id, *use.stream);
      }
      BeginUse(id, caller);
      break;
  }
  return CloseBatchIfDue(caller);
}

void Pool::Retain(SpanId id) {
  if (forked()) return;
  const Guard guard(lock_);
  ++heap_[id].taken.references;
}

bool Pool::RetainIfSame(SpanId id, uint32_t serial, AddressRange range) {
  if (forked()) return false;
  const Guard guard(lock_);
  Span& span = heap_[id];
  if (!IsLive(span) || span.taken.serial != serial) return false;
  // Serials wrap, and even then a handle must not misdescribe its block.
  if (span.address != range.address ||
      (span.units != 0 && TallyOf(span).requested != range.bytes)) {
    return false;
  }
  ++span.taken.references;
  return true;
}

std::tuple<std::weak_ptr<Pool>, uint32_t, bool> Pool::Identify(SpanId id) {
  if (forked()) return {};
  const Guard guard(lock_);
  return {self_, heap_[id].taken.serial, heap_[id].units == 0};
}

absl::Status Pool::CollectUses(SpanId id, VectorClock& uses) {
  BERTH_RETURN_IF_ERROR(CheckCallable());
  const Guard guard(lock_);
  const bool has_extra = (heap_[id].state & kExtraBit) != 0;
  uses.Advance(has_extra ? LastUses(id, extras_.at(id), {}) : LastUses(id, {}, {}));
  return absl::OkStatus();
}

absl::Status Pool::SynchronizeUses(const VectorClock& uses) {
  BERTH_RETURN_IF_ERROR(tracker_->Finish(uses).status());
  // Finish skips the launches of a graph, and foreign streams during a capture.
  if (std::ranges::all_of(uses, &StreamTimestamp::complete)) return absl::OkStatus();
  return tracker_->SynchronizeDevice();
}

void Pool::Mark(Phase phase) {
  if (forked()) return;
  const Guard guard(lock_);
  predictor_.Mark(phase, serial_);
  pinned_phase_ = phase == Phase::kPinned && config_.lifetime_prediction;
  UpdateFastPaths();
  ledger_.Emit({.kind = Kind::kPhase, .phase = phase});
}

void Pool::SetObserving(AllocatorObserver& observer, bool observing) {
  if (forked()) return;
  const Guard guard(lock_);
  std::erase(ledger_.observers(), &observer);
  if (observing) ledger_.observers().push_back(&observer);
}

}  // namespace berth::internal
