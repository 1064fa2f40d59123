#ifndef BERTH_MEMORY_SPAN_HEAP_H_
#define BERTH_MEMORY_SPAN_HEAP_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "berth/memory/huge_page_vector.h"
#include "berth/memory/size_bins.h"
#include "berth/runtime/types.h"

namespace berth::internal {

enum class SpanId : uint32_t {};
inline constexpr SpanId kNoSpan{};

// Idle spans are sorted into classes, which the heap's user defines. Below Span::kTaken.
enum class HeapClass : uint16_t {};

struct Span {
  static constexpr uint16_t kTaken = 0x8000;  // The taker may set lower bits as it likes.
  static constexpr uint16_t kSpare = 0x7fff;  // A descriptor that is not in use.

  struct Idle {
    SpanId previous, next;  // In its bin.
    uint64_t tag;
  };
  // The heap neither reads nor sets these.
  struct Taken {
    uint32_t references;
    SpanId next_in_bucket;
    uint32_t serial;
    uint32_t slack;  // Bytes beyond those requested.
  };

  bool is_idle() const { return state < kSpare; }
  HeapClass idle_class() const { return HeapClass{state}; }
  uint64_t bytes() const { return ToBytes(units); }
  DeviceAddress end() const { return address + bytes(); }
  AddressRange range() const { return {address, bytes()}; }
  bool is_whole_region() const { return below == kNoSpan && above == kNoSpan; }

  DeviceAddress address;
  Units units;
  SpanId below, above;  // Its neighbours in its region.
  uint16_t state;       // An idle span's class, or kTaken or kSpare.
  union {
    uint16_t bin;    // While idle; SizeBins::kNone for a tail.
    HeapClass home;  // While taken; for the taker.
  };
  union {
    Idle idle;
    Taken taken;
  };
};
static_assert(sizeof(Span) == 40);

// Cuts address ranges into spans, with O(1) allocate and free. It is bookkeeping only: it has no
// lock and knows no device.
//
//   region:   | taken |  idle A  | taken | idle B |    idle A    |
//                         ^                  ^           ^        ^ A's frontier
//   class A:  bins -------+                  |          tail
//   class B:  bins --------------------------+
//
// A freed span merges with idle neighbours of its class and takes the larger tag. Regions never
// merge. Allocation tries the head of the request's own bin, then the next bin that is not empty,
// then the tail, and cuts from the low end; this packs as well as exact best fit. The tail is the
// span that ends at the class's frontier. Taking it last keeps free the one span that can grow.
//
// A call that cuts a span invalidates references to descriptors, but not ids.
class SpanHeap {
 public:
  SpanHeap();

  Span& operator[](SpanId id) { return spans_[std::to_underlying(id)]; }
  const Span& operator[](SpanId id) const { return spans_[std::to_underlying(id)]; }

  // A class must be added before a span enters it. Adding it again does nothing.
  void AddClass(HeapClass heap_class);
  bool HasClass(HeapClass heap_class) const {
    const auto index = std::to_underlying(heap_class);
    return index < classes_.size() && classes_[index] != nullptr;
  }
  uint64_t IdleBytes(HeapClass heap_class) const {
    return HasClass(heap_class) ? ToBytes(Get(heap_class).units) : 0;
  }
  SpanId tail(HeapClass heap_class) const { return Get(heap_class).tail; }
  DeviceAddress frontier(HeapClass heap_class) const { return Get(heap_class).frontier; }
  // `last` is any span, taken or not. Its end becomes the frontier.
  void SetFrontier(HeapClass heap_class, SpanId last);

  // A new region is one taken span. Only such a span can be removed.
  SpanId AddRegion(DeviceAddress address, Units units);
  void RemoveRegion(SpanId id) { Recycle(id); }

  // An idle span of at least `units`, or kNoSpan.
  SpanId Find(HeapClass heap_class, Units units) const { return Find(Get(heap_class), units); }
  // Finds and takes `units`, which is not zero, or returns kNoSpan.
  ABSL_ATTRIBUTE_ALWAYS_INLINE SpanId Allocate(HeapClass heap_class, Units units) {
    Class& from = Get(heap_class);
    const SpanId id = Find(from, units);
    return id == kNoSpan ? id : Take(from, id, units);
  }
  // Takes the low end of an idle span.
  SpanId Take(SpanId id, Units units) { return Take(Get((*this)[id].idle_class()), id, units); }
  // Takes `range` as one span. Idle spans of any classes must cover it; `near` is a span of the
  // same region, from which they are found by walking.
  SpanId TakeRange(SpanId near, AddressRange range);
  // Makes a taken span idle, and returns the span that it became part of.
  ABSL_ATTRIBUTE_ALWAYS_INLINE SpanId Free(SpanId id, HeapClass heap_class, uint64_t tag);

  // These call `visit(SpanId)` until it returns false. It must not change the heap.
  // Visits the idle spans of at least `units`, roughly smallest first, and the tail last.
  template <class Visit>
  void ForEachFit(HeapClass heap_class, Units units, Visit visit) const;
  // Visits the tail, then the other idle spans, roughly largest first.
  template <class Visit>
  void ForEachIdle(HeapClass heap_class, Visit visit) const;
  // Visits every span, in no order.
  template <class Visit>
  void ForEachSpan(Visit visit) const;

  // Expensive.
  absl::Status Check() const;

 private:
  using Bin = SizeBins::Bin;

  struct Class {
    SpanId tail = kNoSpan;
    DeviceAddress frontier{};
    uint64_t units = 0;
    SizeBins bins;
    std::array<SpanId, SizeBins::kCount> heads{};
  };

  Class& Get(HeapClass heap_class) const { return *classes_[std::to_underlying(heap_class)]; }

  ABSL_ATTRIBUTE_ALWAYS_INLINE SpanId Find(const Class& in, Units units) const {
    const Bin bin = SizeBins::BinOf(units);
    if ((*this)[in.heads[bin]].units >= units) return in.heads[bin];
    if (const Bin above = in.bins.Above(bin); above != SizeBins::kNone) return in.heads[above];
    return (*this)[in.tail].units >= units ? in.tail : kNoSpan;
  }
  ABSL_ATTRIBUTE_ALWAYS_INLINE SpanId Take(Class& from, SpanId id, Units units);

  ABSL_ATTRIBUTE_ALWAYS_INLINE void Link(Class& in, SpanId id, Span& span);
  ABSL_ATTRIBUTE_ALWAYS_INLINE void Unlink(Class& in, const Span& span);

  SpanId NewSpan() {
    if (ABSL_PREDICT_FALSE(spare_ == kNoSpan)) AddSpares();
    const SpanId id = spare_;
    spare_ = (*this)[id].above;
    return id;
  }
  void Recycle(SpanId id) {
    (*this)[id].state = Span::kSpare;
    (*this)[id].above = spare_;
    spare_ = id;
  }
  void AddSpares();
  absl::Status CheckClass(HeapClass heap_class, uint64_t idle_spans) const;

  // Descriptor zero stands for "none". It has no size and no class, and absorbs writes to the links
  // of absent neighbours, which saves the branches.
  HugePageVector<Span> spans_;
  SpanId spare_ = kNoSpan;
  std::vector<std::unique_ptr<Class>> classes_;
};

inline void SpanHeap::Link(Class& in, SpanId id, Span& span) {
  if (span.end() == in.frontier) {
    span.bin = SizeBins::kNone;
    in.tail = id;
    return;
  }
  const Bin bin = SizeBins::BinOf(span.units);
  const SpanId next = in.heads[bin];
  span.bin = bin;
  span.idle.previous = kNoSpan;
  span.idle.next = next;
  (*this)[next].idle.previous = id;
  in.heads[bin] = id;
  in.bins.Insert(bin);
}

inline void SpanHeap::Unlink(Class& in, const Span& span) {
  const Bin bin = span.bin;
  if (bin == SizeBins::kNone) {
    in.tail = kNoSpan;
    return;
  }
  const SpanId previous = span.idle.previous, next = span.idle.next;
  (*this)[next].idle.previous = previous;
  if (previous != kNoSpan) {
    (*this)[previous].idle.next = next;
  } else {
    in.heads[bin] = next;
    if (next == kNoSpan) in.bins.Erase(bin);
  }
}

inline SpanId SpanHeap::Take(Class& from, SpanId id, Units units) {
  from.units -= units;
  if (Span& whole = (*this)[id]; whole.units == units) {
    Unlink(from, whole);
    whole.state = Span::kTaken;
    return id;
  }
  const SpanId low_id = NewSpan();
  Span& low = (*this)[low_id];
  Span& rest = (*this)[id];
  low.address = rest.address;
  low.units = units;
  low.below = rest.below;
  low.above = id;
  low.state = Span::kTaken;
  (*this)[rest.below].above = low_id;
  rest.below = low_id;
  rest.address = rest.address + ToBytes(units);
  rest.units -= units;
  if (rest.bin != SizeBins::kNone && rest.bin != SizeBins::BinOf(rest.units)) {
    Unlink(from, rest);
    Link(from, id, rest);
  }
  return low_id;
}

inline SpanId SpanHeap::Free(SpanId id, HeapClass heap_class, uint64_t tag) {
  Class& to = Get(heap_class);
  const auto state = std::to_underlying(heap_class);
  Span& span = (*this)[id];
  to.units += span.units;
  if (const SpanId below_id = span.below; (*this)[below_id].state == state) {
    const Span& below = (*this)[below_id];
    Unlink(to, below);
    tag = std::max(tag, below.idle.tag);
    span.address = below.address;
    span.units += below.units;
    span.below = below.below;
    (*this)[below.below].above = id;
    Recycle(below_id);
  }
  if (const SpanId above_id = span.above; (*this)[above_id].state == state) {
    const Span& above = (*this)[above_id];
    Unlink(to, above);
    tag = std::max(tag, above.idle.tag);
    span.units += above.units;
    span.above = above.above;
    (*this)[above.above].below = id;
    Recycle(above_id);
  }
  span.state = state;
  span.idle.tag = tag;
  Link(to, id, span);
  return id;
}

template <class Visit>
void SpanHeap::ForEachFit(HeapClass heap_class, Units units, Visit visit) const {
  if (!HasClass(heap_class)) return;
  const Class& in = Get(heap_class);
  for (Bin bin = SizeBins::BinOf(units); bin != SizeBins::kNone; bin = in.bins.Above(bin)) {
    // Only the request's own bin holds spans that are too small. Do not walk a long list of them.
    int misfits = 0;
    for (SpanId id = in.heads[bin]; id != kNoSpan && misfits < 16; id = (*this)[id].idle.next) {
      if ((*this)[id].units < units) {
        ++misfits;
      } else if (!visit(id)) {
        return;
      }
    }
  }
  if ((*this)[in.tail].units >= units) visit(in.tail);
}

template <class Visit>
void SpanHeap::ForEachIdle(HeapClass heap_class, Visit visit) const {
  if (!HasClass(heap_class)) return;
  const Class& in = Get(heap_class);
  if (in.tail != kNoSpan && !visit(in.tail)) return;
  for (Bin bin = SizeBins::kCount; (bin = in.bins.Below(bin)) != SizeBins::kNone;) {
    for (SpanId id = in.heads[bin]; id != kNoSpan; id = (*this)[id].idle.next) {
      if (!visit(id)) return;
    }
  }
}

template <class Visit>
void SpanHeap::ForEachSpan(Visit visit) const {
  for (uint32_t index = 1; index < spans_.size(); ++index) {
    if (spans_[index].state != Span::kSpare && !visit(SpanId{index})) return;
  }
}

}  // namespace berth::internal

#endif  // BERTH_MEMORY_SPAN_HEAP_H_
