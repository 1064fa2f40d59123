#include "berth/memory/caching_allocator.h"

#include "berth/base/status_macros.h"
#include "berth/memory/pool.h"

namespace berth {

using internal::Grant;
using internal::Pool;

CachingAllocator::CachingAllocator(std::shared_ptr<Pool> pool) : pool_(std::move(pool)) {}

CachingAllocator::~CachingAllocator() { pool_->Orphan(); }

CachingAllocator::Hit CachingAllocator::TryCache(uint64_t bytes, StreamRef stream) {
  const Grant grant = pool_->TryAllocate</*kRaw=*/false>(bytes, stream);
  return {grant.address, grant.span};
}

absl::StatusOr<Block> CachingAllocator::AllocateSlowly(uint64_t bytes, StreamRef stream,
                                                       Lifetime hint) {
  BERTH_ASSIGN_OR_RETURN(const Grant grant, pool_->Allocate({bytes, stream, hint}));
  return Block(pool_.get(), grant.span, {grant.address, bytes});
}

absl::StatusOr<Block> CachingAllocator::AllocatePlain(uint64_t bytes, StreamRef stream) {
  BERTH_ASSIGN_OR_RETURN(const Grant grant,
                         pool_->Allocate({.bytes = bytes, .stream = stream, .plain = true}));
  return Block(pool_.get(), grant.span, {grant.address, bytes});
}

absl::StatusOr<Block> CachingAllocator::Wrap(AddressRange range, StreamRef stream,
                                             std::function<void()> release) {
  BERTH_ASSIGN_OR_RETURN(const internal::SpanId span,
                         pool_->Wrap(range, stream, std::move(release)));
  return Block(pool_.get(), span, range);
}

absl::StatusOr<DeviceAddress> CachingAllocator::AllocateRaw(uint64_t bytes, StreamRef stream,
                                                            Lifetime hint) {
  if (hint != Lifetime::kLong) {
    const Grant hit = stream.is_foreign() ? pool_->TryAllocateForeign(bytes, stream)
                                          : pool_->TryAllocate</*kRaw=*/true>(bytes, stream);
    if (hit.span != internal::kNoSpan) [[likely]] {
      return hit.address;
    }
  }
  BERTH_ASSIGN_OR_RETURN(const Grant grant, pool_->Allocate({bytes, stream, hint, /*raw=*/true}));
  return grant.address;
}

absl::Status CachingAllocator::FreeRaw(DeviceAddress address) {
  if (pool_->TryFreeRaw(address) || address == DeviceAddress{}) return absl::OkStatus();
  return pool_->Free({.address = address}, nullptr).status;
}

absl::Status CachingAllocator::FreeRaw(DeviceAddress address, StreamRef stream) {
  if (address == DeviceAddress{}) return absl::OkStatus();
  if (stream.is_foreign() && pool_->TryFreeForeign(address, stream)) {
    return absl::OkStatus();
  }
  return pool_->Free({.address = address}, &stream).status;
}

absl::Status CachingAllocator::RecordStream(DeviceAddress address, StreamRef stream) {
  return pool_->ChangeUse({.address = address}, stream, Pool::UseChange::kBegin);
}

absl::Status CachingAllocator::DoneOnStream(DeviceAddress address, StreamRef stream) {
  return pool_->ChangeUse({.address = address}, stream, Pool::UseChange::kEnd);
}

absl::Status CachingAllocator::EraseStream(DeviceAddress address, StreamRef stream) {
  return pool_->ChangeUse({.address = address}, stream, Pool::UseChange::kForget);
}

void CachingAllocator::Mark(Phase phase) { pool_->Mark(phase); }

void CachingAllocator::SetCaptureFamily(uint64_t family) { pool_->SetCaptureFamily(family); }

CaptureScope CachingAllocator::AnnounceCapture(uint64_t family) {
  if (pool_->tracker().IsDriverUnavailable()) return {};
  return CaptureScope([pool = pool_, family, announcement = pool_->BeginCaptureScope(family)] {
    pool->EndCaptureScope(family, announcement);
  });
}

void CachingAllocator::AssumeCapturesAnnounced() { pool_->AssumeCapturesAnnounced(); }

absl::StatusOr<uint64_t> CachingAllocator::Trim(uint64_t keep_bytes) {
  return pool_->Trim(keep_bytes);
}

absl::Status CachingAllocator::Finalize() { return pool_->Finalize(); }

AllocatorConfig CachingAllocator::config() const { return pool_->config(); }

absl::Status CachingAllocator::Configure(const AllocatorConfig& config) {
  return pool_->Configure([&](AllocatorConfig& current) { current = config; });
}

absl::Status CachingAllocator::SetLimit(uint64_t bytes) {
  return pool_->Configure([bytes](AllocatorConfig& current) { current.limit_bytes = bytes; });
}

void CachingAllocator::SetOutOfMemoryCallback(OutOfMemoryCallback callback) {
  pool_->SetOutOfMemoryCallback(std::move(callback));
}

void CachingAllocator::AddObserver(AllocatorObserver& observer) {
  pool_->SetObserving(observer, true);
}

void CachingAllocator::RemoveObserver(AllocatorObserver& observer) {
  pool_->SetObserving(observer, false);
}

AllocatorStats CachingAllocator::stats() const { return pool_->Stats(/*quick=*/false); }

AllocatorStats CachingAllocator::quick_stats() const { return pool_->Stats(/*quick=*/true); }

void CachingAllocator::ResetPeakStats() { pool_->ResetStats(/*peaks=*/true); }

void CachingAllocator::ResetAccumulatedStats() { pool_->ResetStats(/*peaks=*/false); }

CacheInfo CachingAllocator::cache_info() const { return pool_->GetCacheInfo(); }

AllocatorSnapshot CachingAllocator::Snapshot(const std::function<void()>& in_step) const {
  return pool_->Snapshot(in_step);
}

absl::StatusOr<AddressRange> CachingAllocator::BaseAllocation(DeviceAddress address) const {
  return pool_->BaseAllocation(address);
}

Device& CachingAllocator::device() const { return pool_->device(); }

MemoryType CachingAllocator::type() const { return pool_->type(); }

const std::string& CachingAllocator::name() const { return pool_->name(); }

absl::Status CachingAllocator::CheckInvariants() const { return pool_->CheckInvariants(); }

}  // namespace berth
