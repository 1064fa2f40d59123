#ifndef BERTH_MEMORY_SUPPLY_H_
#define BERTH_MEMORY_SUPPLY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/borrow_allocator.h"
#include "berth/memory/config.h"
#include "berth/memory/internal/device/memory_budget.h"
#include "berth/memory/ledger.h"
#include "berth/memory/page_backing.h"
#include "berth/memory/segment_backing.h"
#include "berth/memory/shortage.h"
#include "berth/memory/stitcher.h"
#include "berth/memory/stream_ref.h"

namespace berth::internal {

// Memory for one block: a taken span of the heap, or a stitched alias, or nothing.
struct Placement {
  SpanId span = kNoSpan;
  Alias* alias = nullptr;

  explicit operator bool() const { return span != kNoSpan || alias != nullptr; }
};

// Finds memory for a request that missed the cache, and gives idle memory back. It decides how much
// to grow by and when to stitch, and keeps to the limit. It never waits, and has no lock.
class Supply {
 public:
  Supply(StreamTracker& tracker, MemoryType type, const AllocatorConfig& config,
         std::unique_ptr<SegmentSource> source, SpanHeap& heap, BorrowAllocator& borrower,
         Ledger& ledger, std::shared_ptr<MemoryBudget> budget);

  bool uses_pages() const { return can_map_ && config_.expandable_segments; }
  void AddArena(AddressRange range);

  // From memory already reserved, with no device call.
  Placement Reuse(const Need& need);
  // After Reuse has failed. Nothing if that would pass the limit, or the device is full.
  absl::StatusOr<Placement> Grow(const Need& need, StreamRef stream);

  // Whether idle memory should be released before growing for `need`, and down to how many bytes.
  absl::StatusOr<std::optional<uint64_t>> ReleaseTarget(const Need& need);
  // The unfinished work that keeps idle memory from being released.
  VectorClock Obstacles() const;
  // Releases clean memory until at most `keep_bytes` are reserved, or none is left.
  absl::Status Release(uint64_t keep_bytes);

  // The whole segments under `below_bytes` that are clean or in the stream's lane, but not small.
  std::vector<SpanId> IdleSegments(const StreamState& stream, uint64_t below_bytes) const;
  // Releases those of them that no unfinished work uses.
  absl::Status ReleaseIdleSegments(StreamState& stream, uint64_t below_bytes);

  // The least of the pool's configured limits, the device's limit and the device's size.
  absl::StatusOr<uint64_t> Limit();
  // The same with no device call, so without the device's size before the first growth.
  uint64_t known_limit() const;
  // The pool's own limit under `config`, without the device's limit.
  absl::StatusOr<uint64_t> LimitUnder(const AllocatorConfig& config);
  // The bytes that both the device and its limit have left, for all pools together.
  absl::StatusOr<uint64_t> GetDeviceHeadroom();
  // Why a request of `bytes` has just failed.
  Shortage GetShortage(uint64_t bytes);
  // Idle whole segments and pages: those that are clean or in the lane of `stream`, or all for
  // null.
  uint64_t ReleasableBytes(const StreamState* stream);
  bool IsPaged(const Span& span) { return !pages_.PagesTouching(span.range()).empty(); }
  bool is_empty() const { return ledger_.reserved_bytes() == segments_.arena().bytes; }
  std::optional<AddressRange> BaseAllocation(DeviceAddress address);

 private:
  absl::StatusOr<uint64_t> Headroom();
  Placement Reuse(const Need& need, std::span<Run> runs);
  absl::StatusOr<Placement> GrowSegments(const Need& need, StreamRef stream, uint64_t headroom);
  absl::StatusOr<Placement> GrowPages(const Need& need, StreamRef stream, uint64_t headroom);
  // Reserves at least `min_bytes` of addresses, and returns them as a gap.
  absl::StatusOr<SpanId> ReserveRange(uint64_t min_bytes, uint64_t headroom);
  // Records ResourceExhausted and returns no placement, since the caller has more to try. Returns
  // any other error.
  absl::StatusOr<Placement> HandleGrowthError(absl::Status status);
  absl::StatusOr<bool> CanStitch(const Need& need);
  std::vector<uint64_t> PageSizes(uint64_t bytes, uint64_t headroom, uint64_t gap_bytes) const;

  StreamTracker& tracker_;
  Device& device_;
  const MemoryType type_;
  const AllocatorConfig& config_;
  SpanHeap& heap_;
  BorrowAllocator& borrower_;
  Ledger& ledger_;
  const std::shared_ptr<MemoryBudget> budget_;
  SegmentBacking segments_;
  PageBacking pages_;
  Stitcher stitcher_;
  bool can_map_;
  std::optional<uint64_t> device_bytes_;
  absl::Status refusal_;  // What the latest Grow was refused with, if anything.
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_SUPPLY_H_
