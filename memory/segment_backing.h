#ifndef BERTH_MEMORY_SEGMENT_BACKING_H_
#define BERTH_MEMORY_SEGMENT_BACKING_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/internal/device/memory_budget.h"
#include "berth/memory/ledger.h"
#include "berth/memory/span_heap.h"
#include "berth/memory/stream_ref.h"
#include "berth/memory/zone.h"
#include "berth/runtime/device.h"

namespace berth::internal {

// Where segments come from: the driver, or another pool.
class SegmentSource {
 public:
  virtual ~SegmentSource() = default;

  struct Order {
    Zone zone;  // Zone::kWhole asks for one whole driver allocation.
    uint64_t bytes;
    StreamRef stream;
    bool insistent;  // The source may wait or block for it.
  };
  virtual absl::StatusOr<DeviceAddress> Buy(const Order& order) = 0;
  // No unfinished work may use the segment.
  virtual absl::Status Return(DeviceAddress address) = 0;
  // Otherwise a new segment is safe only on the stream that bought it.
  virtual bool is_driver() const = 0;
};

std::unique_ptr<SegmentSource> DriverSource(Device& device, MemoryType type);

// Feeds a span heap with segments, one region each.
class SegmentBacking {
 public:
  SegmentBacking(std::unique_ptr<SegmentSource> source, SpanHeap& heap, Ledger& ledger,
                 MemoryBudget& budget)
      : source_(std::move(source)), heap_(heap), ledger_(ledger), budget_(budget) {}

  bool from_driver() const { return source_->is_driver(); }

  // Each returns the region as one taken span.
  absl::StatusOr<SpanId> Buy(const SegmentSource::Order& order);
  SpanId AddArena(AddressRange range);

  // Whether the span is a whole segment that Release can give back.
  bool IsReleasable(const Span& span) const;
  // The span is idle and clean.
  absl::Status Release(SpanId id);

  std::optional<AddressRange> SegmentAt(DeviceAddress address) const;
  AddressRange arena() const { return arena_; }

 private:
  SpanId Add(Zone zone, AddressRange range, uint64_t driver_allocations);

  const std::unique_ptr<SegmentSource> source_;
  SpanHeap& heap_;
  Ledger& ledger_;
  MemoryBudget& budget_;  // Charged for every segment except the arena.
  absl::btree_map<DeviceAddress, uint64_t> segments_;
  AddressRange arena_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_SEGMENT_BACKING_H_
