// How an allocator divides its span heap into classes: by zone, and by who may reuse the memory.

#ifndef BERTH_MEMORY_ZONE_H_
#define BERTH_MEMORY_ZONE_H_

#include <cstdint>
#include <utility>

#include "berth/memory/internal/stream/vector_clock.h"
#include "berth/memory/span_heap.h"

namespace berth::internal {

// Each region belongs to one zone, so that different kinds of block do not pin each other's memory.
enum class Zone : uint8_t {
  kSmall,  // Carved from huge pages.
  kLarge,
  kLong,   // Large and long-lived.
  kWhole,  // One block a driver allocation.
};
inline constexpr Zone kZones[] = {Zone::kSmall, Zone::kLarge, Zone::kLong, Zone::kWhole};

inline constexpr uint64_t kLargestRegionBytes = uint64_t{1} << 40;
inline constexpr uint64_t kHugePageBytes = 2 << 20;
inline constexpr uint64_t kLargestSmallBytes = 1 << 20;

constexpr HeapClass ClassAt(uint32_t slot, Zone zone) {
  return static_cast<HeapClass>(4 * slot + std::to_underlying(zone));
}
constexpr uint32_t SlotOf(HeapClass heap_class) { return std::to_underlying(heap_class) / 4; }
constexpr Zone ZoneOf(HeapClass heap_class) {
  return static_cast<Zone>(std::to_underlying(heap_class) % 4);
}

// Idle memory that no unfinished work uses.
inline constexpr uint32_t kCleanSlot = 0;
constexpr HeapClass CleanClass(Zone zone) { return ClassAt(kCleanSlot, zone); }

// Reserved addresses with no page behind them.
inline constexpr HeapClass kUnmappedClass = ClassAt(1, Zone::kLarge);

// Idle memory that one stream used last. A span's tag is the epoch of that use.
inline HeapClass LaneClass(const StreamState& stream, Zone zone) {
  return ClassAt(stream.slot, zone);
}
static_assert(StreamState::kFirstSlot > SlotOf(kUnmappedClass) &&
              4 * StreamState::kSlotLimit <= Span::kTaken);

}  // namespace berth::internal

#endif  // BERTH_MEMORY_ZONE_H_
