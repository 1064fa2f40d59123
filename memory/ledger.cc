#include "berth/memory/ledger.h"

#include <algorithm>

namespace berth::internal {
namespace {

Tally Max(const Tally& a, const Tally& b) {
  return {std::max(a.count, b.count), std::max(a.bytes, b.bytes),
          std::max(a.requested, b.requested)};
}

Tally Min(const Tally& a, const Tally& b) { return a + b - Max(a, b); }

// In the order of Ledger's pool indexes.
constexpr Stat PoolStats::* kPools[] = {&PoolStats::small_pool, &PoolStats::large_pool,
                                        &PoolStats::all};

template <class Visit>
void ForEachKeptStat(AllocatorStats& stats, Visit visit) {
  for (PoolStats* pools : {&stats.segment, &stats.reserved_bytes, &stats.inactive_split,
                           &stats.inactive_split_bytes}) {
    for (const auto pool : kPools) visit(pools->*pool);
  }
  visit(stats.oversize_allocations);
  visit(stats.oversize_segments);
}

}  // namespace

void Ledger::Emit(AllocatorEvent&& event) const {
  if (!observed()) return;
  event.allocated_bytes = live_[0].bytes + live_[1].bytes;
  event.reserved_bytes = reserved_bytes();
  const PoolLock::CallbackScope scope(lock_);
  for (AllocatorObserver* const observer : observers_) observer->OnEvent(event);
}

void Ledger::UpdatePeaks() {
  for (int pool = 0; pool <= kAll; ++pool) {
    const Tally live = Of(live_, pool), pending = Of(pending_, pool);
    peak_live_[pool] = Max(peak_live_[pool], live);
    peak_active_[pool] = Max(peak_active_[pool], live + pending);
    ceiling_[pool] = Min(peak_live_[pool], peak_active_[pool] - pending);
  }
}

void Ledger::Deferred(Zone zone, const Tally& block) {
  pending_[PoolOf(zone)] = pending_[PoolOf(zone)] + block;
  UpdatePeaks();
}

void Ledger::Settled(Zone zone, const Tally& block) {
  pending_[PoolOf(zone)] = pending_[PoolOf(zone)] - block;
}

void Ledger::Change(Stat& stat, int64_t change) {
  stat.current += change;
  stat.peak = std::max(stat.peak, stat.current);
  if (change > 0) {
    stat.allocated += change;
  } else {
    stat.freed -= change;
  }
}

void Ledger::ChangeReserved(Zone zone, AddressRange range, bool expandable, int64_t sign) {
  for (const int pool : {PoolOf(zone), kAll}) {
    Change(stats_.reserved_bytes.*kPools[pool], sign * static_cast<int64_t>(range.bytes));
    if (!expandable) Change(stats_.segment.*kPools[pool], sign);
  }
  if (zone == Zone::kWhole) Change(stats_.oversize_segments, sign);
  Emit({.kind = sign > 0 ? AllocatorEvent::Kind::kReserve : AllocatorEvent::Kind::kUnreserve,
        .expandable = expandable,
        .address = range.address,
        .bytes = range.bytes});
}

void Ledger::Reserved(Zone zone, AddressRange range, bool expandable, uint64_t driver_allocations) {
  stats_.num_device_alloc += driver_allocations;
  ChangeReserved(zone, range, expandable, 1);
}

void Ledger::Unreserved(Zone zone, AddressRange range, bool expandable,
                        uint64_t driver_allocations) {
  stats_.num_device_free += driver_allocations;
  released_bytes_ += range.bytes;
  ChangeReserved(zone, range, expandable, -1);
}

void Ledger::SampleSplit(const Tally& small, const Tally& large) {
  for (int pool = 0; pool <= kAll; ++pool) {
    const Tally now = Of({small, large}, pool);
    Stat& count = stats_.inactive_split.*kPools[pool];
    Stat& bytes = stats_.inactive_split_bytes.*kPools[pool];
    Change(count, static_cast<int64_t>(now.count - count.current));
    Change(bytes, static_cast<int64_t>(now.bytes - bytes.current));
  }
}

AllocatorStats Ledger::Read() const {
  AllocatorStats stats = stats_;
  for (int pool = 0; pool <= kAll; ++pool) {
    const Tally total = Of(total_, pool) - total_at_reset_[pool];
    const auto derive = [&](uint64_t Tally::* field, const Tally& now, const Tallies& peak,
                            const Tallies& at_reset) {
      return Stat{now.*field, peak[pool].*field, total.*field,
                  (total + at_reset[pool] - now).*field};
    };
    const Tally live = Of(live_, pool), active = live + Of(pending_, pool);
    const auto member = kPools[pool];
    stats.allocation.*member = derive(&Tally::count, live, peak_live_, live_at_reset_);
    stats.allocated_bytes.*member = derive(&Tally::bytes, live, peak_live_, live_at_reset_);
    stats.active.*member = derive(&Tally::count, active, peak_active_, active_at_reset_);
    stats.active_bytes.*member = derive(&Tally::bytes, active, peak_active_, active_at_reset_);
    stats.requested_bytes.*member =
        derive(&Tally::requested, active, peak_active_, active_at_reset_);
  }
  return stats;
}

void Ledger::ResetPeaks() {
  peak_live_ = peak_active_ = {};
  UpdatePeaks();
  ForEachKeptStat(stats_, [](Stat& stat) { stat.peak = stat.current; });
}

void Ledger::ResetAccumulated() {
  for (int pool = 0; pool <= kAll; ++pool) {
    total_at_reset_[pool] = Of(total_, pool);
    live_at_reset_[pool] = Of(live_, pool);
    active_at_reset_[pool] = Of(live_, pool) + Of(pending_, pool);
  }
  ForEachKeptStat(stats_, [](Stat& stat) { stat.allocated = stat.freed = 0; });
  stats_.num_alloc_retries = stats_.num_ooms = stats_.num_sync_all_streams = 0;
  stats_.num_device_alloc = stats_.num_device_free = 0;
  stats_.borrows = stats_.stitches = stats_.inserted_waits = stats_.host_syncs = 0;
}

}  // namespace berth::internal
