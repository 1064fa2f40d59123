#ifndef BERTH_MEMORY_PAGE_BACKING_H_
#define BERTH_MEMORY_PAGE_BACKING_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/internal/device/memory_budget.h"
#include "berth/memory/ledger.h"
#include "berth/memory/span_heap.h"
#include "berth/runtime/device.h"

namespace berth::internal {

// One physical allocation, at its address in the heap.
struct Page {
  AddressRange range;
  PhysicalHandle physical;
  int aliases = 0;  // Further mappings. It cannot be released while there are any.
};

// Feeds the large zone of a span heap by mapping pages into reserved address ranges. A range is one
// region, whose unmapped parts are idle spans of kUnmappedClass, called gaps here.
class PageBacking {
 public:
  PageBacking(Device& device, SpanHeap& heap, Ledger& ledger, MemoryBudget& budget);

  // Reserves another range, and returns it as a gap.
  absl::StatusOr<SpanId> AddRange(uint64_t bytes);
  // Maps pages of these sizes at the start of a gap, as clean memory: all of them, or none.
  absl::Status Grow(SpanId gap, std::span<const uint64_t> page_sizes);
  // Releases pages that lie wholly in a clean span, from the top, until `bytes` have gone.
  absl::Status Release(SpanId clean, uint64_t bytes);
  // Frees the ranges that have no page, and whatever the driver refused to take back earlier.
  absl::Status Tidy();

  // Valid until pages are added or released.
  std::span<Page> PagesWithin(AddressRange range);
  std::span<Page> PagesTouching(AddressRange range);
  // The longest run of mapped pages around `address`.
  std::optional<AddressRange> MappedRunAt(DeviceAddress address);

 private:
  absl::Status MapNewPage(AddressRange range, std::vector<Page>& mapped);
  absl::Status ReleasePhysical(const Page& page);
  absl::Status ReleaseRun(SpanId& near, std::span<Page> run);

  Device& device_;
  SpanHeap& heap_;
  Ledger& ledger_;
  MemoryBudget& budget_;
  std::vector<Page> pages_;       // By address.
  std::vector<Page> unreleased_;  // Unmapped, and still charged to the budget.
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_PAGE_BACKING_H_
