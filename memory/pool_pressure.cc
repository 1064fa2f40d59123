// What a pool does when its cache misses, and how it gives memory back.

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/memory/pool.h"
#include "berth/memory/pool_group.h"

// Returns from the enclosing function unless the attempt came up empty.
#define BERTH_RETURN_IF_DECIDED(...)                                                    \
  do {                                                                                  \
    if (absl::StatusOr<Placement> attempt = (__VA_ARGS__); !attempt.ok() || *attempt) { \
      return attempt;                                                                   \
    }                                                                                   \
  } while (false)

namespace berth::internal {

template <class Function>
auto Pool::Unlocked(Guard& guard, Function function) {
  ++calls_in_progress_;
  const absl::Cleanup done = [this] { --calls_in_progress_; };
  return guard.Unlocked(function);
}

absl::StatusOr<Placement> Pool::Miss(Guard& guard, const Request& request,
                                     const ResolvedStream& caller, Need& need) {
  if (ProcessIsExiting()) return ExitingError();
  BERTH_RETURN_IF_ERROR(borrower_.Retire(caller.stream, need.thorough));
  BERTH_RETURN_IF_ERROR(PrepareForMiss(caller));
  if (const Placement placement = supply_.Reuse(need)) return placement;

  if (ledger_.reserved_bytes() - ledger_.live().bytes > config_.max_pending_bytes &&
      borrower_.BytesWithheldFrom(caller.stream) > config_.max_pending_bytes) {
    BERTH_RETURN_IF_DECIDED(WaitForHolders(request, need, /*may_grow=*/false));
  }
  BERTH_ASSIGN_OR_RETURN(const std::optional<uint64_t> keep_bytes, supply_.ReleaseTarget(need));
  if (keep_bytes) {
    BERTH_RETURN_IF_ERROR(ReleaseIdle(guard, *keep_bytes, &caller));
    if (const Placement placement = supply_.Reuse(need)) return placement;
  }
  BERTH_ASSIGN_OR_RETURN(const bool reclaimed, ReclaimStrandedMemory(guard, caller));
  if (reclaimed) BERTH_RETURN_IF_DECIDED(supply_.Reuse(need));
  if (need.zone != Zone::kSmall && Compacts() && ShouldCompact(need)) {
    BERTH_RETURN_IF_ERROR(Compact(guard, caller, need, need.bytes()));
  }
  BERTH_RETURN_IF_DECIDED(supply_.Grow(need, request.stream));

  if (request.insistent) {
    ++ledger_.counts().num_alloc_retries;
    need.thorough = true;
    BERTH_RETURN_IF_DECIDED(Relieve(guard, request, caller, need));
  }
  if (request.for_child) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the parent, ", name_, ", cannot allocate ", FormatBytes(request.bytes),
                     DescribeShortage(supply_.GetShortage(request.bytes))));
  }
  if (auto callback = on_out_of_memory_) {
    const absl::Status error = OutOfMemory(request.bytes, caller.stream);
    if (Unlocked(guard,
                 [&] { return (*std::exchange(callback, nullptr))(request.bytes, error); })) {
      BERTH_RETURN_IF_DECIDED(Relieve(guard, request, caller, need));
    }
  }
  return ReportOutOfMemory(request.bytes, caller.stream);
}

// Other threads run while this one blocks. They can take the memory that it waited for and free it
// again, which makes it unavailable once more, so recovery repeats for as long as that happens.
absl::StatusOr<Placement> Pool::Relieve(Guard& guard, const Request& request,
                                        const ResolvedStream& caller, Need& need) {
  constexpr int kMaxAttempts = 64;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    const uint64_t freed_bytes_before = ledger_.bytes_ever_freed();
    BERTH_RETURN_IF_DECIDED(TryRecoverySteps(guard, request, caller, need));
    if (ledger_.bytes_ever_freed() == freed_bytes_before) break;
    BERTH_ASSIGN_OR_RETURN(const uint64_t headroom, supply_.GetDeviceHeadroom());
    if (ledger_.reserved_bytes() - ledger_.live().bytes + headroom < need.bytes()) break;
  }
  return Placement{};
}

// The cheapest remedy first: look harder, wait on the device, block the host, turn to the peers.
absl::StatusOr<Placement> Pool::TryRecoverySteps(Guard& guard, const Request& request,
                                                 const ResolvedStream& caller, Need& need) {
  BERTH_ASSIGN_OR_RETURN(const uint64_t limit, supply_.Limit());
  // A child's idle segments count as live here, and may yet come back.
  if ((children_ > 0 ? 0 : ledger_.live().bytes) + need.bytes() > limit) return Placement{};

  BERTH_RETURN_IF_DECIDED(WaitForHolders(request, need, /*may_grow=*/true));
  need.insistent = true;
  if (parent_ != nullptr) BERTH_RETURN_IF_DECIDED(Retry(request, need));
  BERTH_RETURN_IF_ERROR(FinishIdleWork(guard, &caller));
  BERTH_RETURN_IF_DECIDED(Retry(request, need));
  BERTH_RETURN_IF_ERROR(supply_.Release(0));
  BERTH_RETURN_IF_DECIDED(WaitForHolders(request, need, /*may_grow=*/true));

  const std::shared_ptr<PoolGroup> group = group_.lock();
  if (request.for_child || group == nullptr) return Placement{};
  // When only its own limit is in the way, only the pools that draw on it can help.
  BERTH_ASSIGN_OR_RETURN(const uint64_t device_headroom, supply_.GetDeviceHeadroom());
  const bool own_limit = ledger_.reserved_bytes() + need.bytes() > limit &&
                         device_headroom >= need.bytes() + kHugePageBytes;
  BERTH_RETURN_IF_ERROR(
      Unlocked(guard, [&] { return group->Trim(own_limit ? this : nullptr).status(); }));
  BERTH_RETURN_IF_ERROR(supply_.Release(0));  // What its children gave back.
  return WaitForHolders(request, need, /*may_grow=*/true);
}

absl::StatusOr<Placement> Pool::Retry(const Request& request, Need& need) {
  BERTH_RETURN_IF_ERROR(borrower_.Retire(&need.stream, need.thorough));
  if (const Placement placement = supply_.Reuse(need)) return placement;
  BERTH_RETURN_IF_DECIDED(supply_.Grow(need, request.stream));
  if (need.zone == Zone::kWhole) return Placement{};
  // Keeping kinds of block apart is a luxury by now.
  for (const Zone zone : {Zone::kLarge, Zone::kLong, Zone::kSmall}) {
    if (zone == need.zone) continue;
    if (const Placement placement = supply_.Reuse({need.stream, zone, need.units, true})) {
      need.zone = zone;
      return placement;
    }
  }
  return Placement{};
}

absl::StatusOr<Placement> Pool::WaitForHolders(const Request& request, Need& need, bool may_grow) {
  if (may_grow) BERTH_RETURN_IF_DECIDED(Retry(request, need));
  if (IsHostMemory(type_)) return Placement{};  // A wait on the device does not delay the host.
  for (const BorrowAllocator::Holder& holder : borrower_.Holders()) {
    if (holder.until.stream == &need.stream) continue;
    BERTH_ASSIGN_OR_RETURN(const bool waited, tracker_->InsertWait(need.stream, holder.until));
    if (!waited) continue;
    ++ledger_.counts().inserted_waits;
    BERTH_RETURN_IF_DECIDED(may_grow ? Retry(request, need) : supply_.Reuse(need));
  }
  return Placement{};
}

absl::Status Pool::Finish(Guard& guard, const VectorClock& work, const ResolvedStream* caller) {
  if (std::ranges::all_of(work, &StreamTimestamp::complete)) return absl::OkStatus();
  // An event on the caller's own stream can save a synchronisation of the whole device.
  if (caller != nullptr && caller->foreign) BERTH_RETURN_IF_ERROR(CloseBatch(*caller));
  BERTH_ASSIGN_OR_RETURN(const int blocking_calls,
                         Unlocked(guard, [&] { return tracker_->Finish(work); }));
  ledger_.counts().host_syncs += blocking_calls;
  ledger_.counts().num_sync_all_streams += blocking_calls > 0;
  return absl::OkStatus();
}

absl::Status Pool::FinishIdleWork(Guard& guard, const ResolvedStream* caller) {
  BERTH_RETURN_IF_ERROR(borrower_.Retire(nullptr, /*thorough=*/true));
  BERTH_RETURN_IF_ERROR(Finish(guard, supply_.Obstacles(), caller));
  return borrower_.Retire(nullptr, /*thorough=*/true);
}

absl::Status Pool::ReleaseIdle(Guard& guard, uint64_t keep_bytes, const ResolvedStream* caller) {
  // Clean memory may be enough, and needs no waiting.
  BERTH_RETURN_IF_ERROR(borrower_.Retire(nullptr, /*thorough=*/true));
  BERTH_RETURN_IF_ERROR(supply_.Release(keep_bytes));
  if (ledger_.reserved_bytes() <= keep_bytes) return absl::OkStatus();
  BERTH_RETURN_IF_ERROR(FinishIdleWork(guard, caller));
  return supply_.Release(keep_bytes);
}

absl::StatusOr<uint64_t> Pool::Trim(uint64_t keep_bytes) {
  BERTH_RETURN_IF_ERROR(CheckCallable());
  if (ProcessIsExiting()) return 0;
  Guard guard(lock_);
  ledger_.Emit({.kind = AllocatorEvent::Kind::kTrim, .bytes = keep_bytes});
  const uint64_t before = ledger_.released_bytes();
  BERTH_RETURN_IF_ERROR(ReleaseIdle(guard, keep_bytes, nullptr));
  return ledger_.released_bytes() - before;
}

absl::Status Pool::DrainAndTrim() {
  if (tracker_->IsDriverUnavailable()) return absl::OkStatus();
  const VectorClock any_stream(StreamTimestamp::Now(tracker_->unknown_stream()));
  const absl::Status drained = tracker_->Finish(any_stream).status();
  BERTH_RETURN_IF_ERROR(Trim(0).status());
  return drained;
}

absl::Status Pool::Finalize() {
  BERTH_RETURN_IF_ERROR(CheckCallable());
  if (std::string leaks = LeakReport(); !leaks.empty()) return absl::FailedPreconditionError(leaks);
  return Trim(0).status();
}

bool Pool::IsEmpty() {
  const Guard guard(lock_);
  return supply_.is_empty();
}

AllocatorConfig Pool::config() {
  if (forked()) return {};
  const Guard guard(lock_);
  return config_;
}

absl::Status Pool::Configure(absl::FunctionRef<void(AllocatorConfig&)> change) {
  BERTH_RETURN_IF_ERROR(CheckCallable());
  if (ProcessIsExiting()) return ExitingError();
  const std::shared_ptr<PoolGroup> group = group_.lock();
  const bool sets_device_limit = group != nullptr && group->primary_pool() == this;
  Guard guard(lock_);
  AllocatorConfig config = config_;
  change(config);
  BERTH_RETURN_IF_ERROR(Validate(config));
  BERTH_ASSIGN_OR_RETURN(const uint64_t limit, supply_.LimitUnder(config));
  if (ledger_.reserved_bytes() > limit && ledger_.live().bytes <= limit) {
    BERTH_RETURN_IF_ERROR(ReleaseIdle(guard, limit, nullptr));
  }
  if (sets_device_limit) {
    BERTH_ASSIGN_OR_RETURN(const uint64_t device_limit, ComputeDeviceLimit(config, device()));
    BERTH_RETURN_IF_ERROR(Unlocked(guard, [&] { return group->TrimToFit(device_limit); }));
  }
  if (ledger_.reserved_bytes() > limit) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot limit ", name_, " to ", FormatBytes(limit), ": ",
                     FormatBytes(ledger_.reserved_bytes()), " stay reserved, of which ",
                     FormatBytes(ledger_.live().requested), " are live"));
  }
  config = config_;  // Afresh, since another thread may have changed it meanwhile.
  change(config);
  if (sets_device_limit) {
    BERTH_ASSIGN_OR_RETURN(const uint64_t device_limit, ComputeDeviceLimit(config, device()));
    BERTH_RETURN_IF_ERROR(group->device_budget().SetLimit(device_limit));
  }
  config_ = config;
  UpdateFastPaths();
  return absl::OkStatus();
}

void Pool::SetOutOfMemoryCallback(CachingAllocator::OutOfMemoryCallback callback) {
  if (forked()) return;
  auto shared = callback ? std::make_shared<decltype(callback)>(std::move(callback)) : nullptr;
  const Guard guard(lock_);
  std::swap(on_out_of_memory_, shared);
}

}  // namespace berth::internal
