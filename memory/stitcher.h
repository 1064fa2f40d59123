#ifndef BERTH_MEMORY_STITCHER_H_
#define BERTH_MEMORY_STITCHER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/borrow_allocator.h"
#include "berth/memory/internal/stream/vector_clock.h"
#include "berth/memory/page_backing.h"
#include "berth/runtime/device.h"

namespace berth::internal {

// A second mapping of some of the heap's pages, in which scattered pieces of the heap are adjacent.
struct Alias {
  AddressRange reserved;
  uint64_t mapped_bytes = 0;         // From the start of `reserved`.
  DeviceAddress address{};           // Of the first piece.
  std::vector<AddressRange> pieces;  // Heap addresses. They meet at page boundaries.
  uint64_t bytes = 0;                // Of all the pieces.
  VectorClock uses;                  // Work that may still use its addresses.

  std::vector<AddressRange> held;  // What a live block has taken; empty if there is none.
  absl::InlinedVector<SpanId, 2> spans;
};

// Serves a request that fits no hole from several holes, by mapping their pages side by side.
//
//   heap:   |####....|........|..######|#####...|........|........|....####|      # live  . idle
//                 aaa aaaaaaaa                   bbbbbbbb bbbbbbbb bb
//   alias:  |####aaaa|aaaaaaaa|bbbbbbbb|bbbbbbbb|bb..####|
//
// A stitched block takes its pieces out of the heap and gives them back when it is freed, so who
// owns memory, and which streams may have it, is decided there alone. The mapping is kept, and
// serves any later request that is no larger while enough of its pieces are idle.
class Stitcher {
 public:
  struct Plan {
    std::vector<AddressRange> pieces;
    uint64_t shortfall = 0;
  };

  Stitcher(Device& device, PageBacking& pages, BorrowAllocator& borrower)
      : device_(device), pages_(pages), borrower_(borrower) {}

  // Takes the pieces of the oldest alias that will do. Null if there is none.
  Alias* Reuse(const Need& need, std::span<Run> runs);

  // `last`, if not null, is used last: growing it by the shortfall would complete the plan.
  Plan MakePlan(uint64_t bytes, std::span<const Run> runs, const Run* last) const;
  // Whether the cache has room for one more alias. It may drop one that no work uses.
  absl::StatusOr<bool> MakeRoom();
  // Maps a plan that has no shortfall, and takes its pieces.
  absl::StatusOr<Alias*> Create(const Need& need, std::span<Run> runs, Plan plan);

  // The alias's block is being freed, after these uses. The caller frees the returned spans.
  static absl::InlinedVector<SpanId, 2> Vacate(Alias& alias, const VectorClock& uses);

  // The work that keeps Shed from unmapping everything.
  VectorClock Uses() const;
  // Unmaps whatever no live block holds and no unfinished work uses.
  absl::Status Shed();
  std::optional<AddressRange> MappingAt(DeviceAddress address) const;

 private:
  void TakePieces(Alias& alias, const Need& need, std::span<Run> runs);
  absl::Status MapPieces(Alias& alias, const std::vector<AddressRange>& pieces);
  absl::Status ShrinkToHeld(Alias& alias);

  Device& device_;
  PageBacking& pages_;
  BorrowAllocator& borrower_;
  std::vector<std::unique_ptr<Alias>> aliases_;  // Oldest first.
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_STITCHER_H_
