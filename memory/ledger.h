#ifndef BERTH_MEMORY_LEDGER_H_
#define BERTH_MEMORY_LEDGER_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/base/optimization.h"
#include "berth/memory/observer.h"
#include "berth/memory/pool_lock.h"
#include "berth/memory/stats.h"
#include "berth/memory/zone.h"

namespace berth::internal {

struct Tally {
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t requested = 0;

  Tally operator+(const Tally& other) const {
    return {count + other.count, bytes + other.bytes, requested + other.requested};
  }
  // In place, since copying a fresh sum stalls on its stores.
  Tally& operator+=(const Tally& other) {
    count += other.count;
    bytes += other.bytes;
    requested += other.requested;
    return *this;
  }
  Tally operator-(const Tally& other) const {
    return {count - other.count, bytes - other.bytes, requested - other.requested};
  }
  bool Exceeds(const Tally& other) const {
    return count > other.count || bytes > other.bytes || requested > other.requested;
  }
};

// An allocator's statistics, and the way to its observer. An allocation updates two tallies and
// compares two; PyTorch's sixty figures about blocks are derived from those when they are read.
// Sums wrap modulo 2^64 without disturbing current values or peaks.
class Ledger {
 public:
  // Observers are called under `lock`.
  explicit Ledger(PoolLock& lock) : lock_(lock) {}

  void Allocated(Zone zone, const Tally& block) {
    const int pool = PoolOf(zone);
    const Tally& live = live_[pool] += block;
    total_[pool] += block;
    if (ABSL_PREDICT_FALSE(live.Exceeds(ceiling_[pool]) ||
                           (live + live_[1 - pool]).Exceeds(ceiling_[kAll]))) {
      UpdatePeaks();
    }
  }
  void Freed(Zone zone, const Tally& block) { live_[PoolOf(zone)] = live_[PoolOf(zone)] - block; }

  // A freed block waits for several streams, and then no longer does.
  void Deferred(Zone zone, const Tally& block);
  void Settled(Zone zone, const Tally& block);

  // `driver_allocations` is one for a segment, and the number of pages if `expandable`.
  void Reserved(Zone zone, AddressRange range, bool expandable, uint64_t driver_allocations);
  void Unreserved(Zone zone, AddressRange range, bool expandable, uint64_t driver_allocations);
  void CountWholeBlock(int64_t change) { Change(stats_.oversize_allocations, change); }
  // What is idle in split segments now: of the small zone, and of the others.
  void SampleSplit(const Tally& small, const Tally& large);

  Tally live() const { return live_[0] + live_[1]; }
  uint64_t large_bytes_ever_freed() const { return total_[1].bytes - live_[1].bytes; }
  uint64_t bytes_ever_freed() const { return Of(total_, kAll).bytes - live().bytes; }
  uint64_t pending_bytes() const { return Of(pending_, kAll).bytes; }
  uint64_t reserved_bytes() const { return stats_.reserved_bytes.all.current; }
  uint64_t peak_reserved_bytes() const { return stats_.reserved_bytes.all.peak; }
  uint64_t peak_live_bytes() const { return peak_live_[kAll].bytes; }
  uint64_t released_bytes() const { return released_bytes_; }  // Ever; no reset touches it.
  // For the plain event counts, such as num_ooms.
  AllocatorStats& counts() { return stats_; }

  AllocatorStats Read() const;
  void ResetPeaks();
  void ResetAccumulated();

  bool observed() const { return !observers_.empty(); }
  std::vector<AllocatorObserver*>& observers() { return observers_; }
  void Emit(AllocatorEvent&& event) const;

 private:
  static constexpr int kAll = 2;
  using Tallies = std::array<Tally, 3>;  // Small, large, all.

  static int PoolOf(Zone zone) { return zone != Zone::kSmall; }
  static Tally Of(const std::array<Tally, 2>& pools, int pool) {
    return pool == kAll ? pools[0] + pools[1] : pools[pool];
  }
  static void Change(Stat& stat, int64_t change);
  void ChangeReserved(Zone zone, AddressRange range, bool expandable, int64_t sign);
  void UpdatePeaks();

  std::array<Tally, 2> live_, total_;
  Tallies ceiling_;  // No peak changes while the live tally stays within this.
  std::vector<AllocatorObserver*> observers_;
  PoolLock& lock_;

  std::array<Tally, 2> pending_;
  Tallies peak_live_, peak_active_;
  Tallies total_at_reset_, live_at_reset_, active_at_reset_;
  uint64_t released_bytes_ = 0;
  AllocatorStats stats_;  // The figures that are kept as they are reported.
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_LEDGER_H_
