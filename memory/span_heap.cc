#include "berth/memory/span_heap.h"

#include <algorithm>
#include <format>
#include <utility>

#include "berth/base/status_macros.h"

namespace berth::internal {
namespace {

absl::Status Broken(const char* what, const Span& span) {
  return absl::InternalError(std::format("span at {:#x} {}", Bits(span.address), what));
}

}  // namespace

SpanHeap::SpanHeap() : spans_(1) { spans_[0].state = Span::kSpare; }

void SpanHeap::AddSpares() {
  // A quarter at a time keeps a descriptor's true cost within 50 bytes.
  const size_t old_size = spans_.size();
  const size_t new_size = old_size + std::max<size_t>(64, old_size / 4);
  spans_.reserve(new_size);
  spans_.resize(new_size);
  for (size_t index = new_size; index-- > old_size;) Recycle(static_cast<SpanId>(index));
}

void SpanHeap::AddClass(HeapClass heap_class) {
  if (HasClass(heap_class)) return;
  const auto index = std::to_underlying(heap_class);
  if (index >= classes_.size()) classes_.resize(index + 1);
  classes_[index] = std::make_unique<Class>();
}

void SpanHeap::SetFrontier(HeapClass heap_class, SpanId last) {
  Class& in = Get(heap_class);
  Span& span = (*this)[last];
  if (in.frontier == span.end()) return;
  in.frontier = span.end();
  if (const SpanId old_tail = std::exchange(in.tail, kNoSpan); old_tail != kNoSpan) {
    Link(in, old_tail, (*this)[old_tail]);
  }
  if (span.idle_class() == heap_class) {
    Unlink(in, span);
    Link(in, last, span);
  }
}

SpanId SpanHeap::AddRegion(DeviceAddress address, Units units) {
  const SpanId id = NewSpan();
  (*this)[id] = {.address = address, .units = units, .state = Span::kTaken};
  return id;
}

SpanId SpanHeap::TakeRange(SpanId near, AddressRange range) {
  SpanId id = near;
  while (range.address < (*this)[id].address) id = (*this)[id].below;
  while (range.address >= (*this)[id].end()) id = (*this)[id].above;

  const Span first = (*this)[id];
  const Units lead_units = ToUnits(range.address - first.address);
  const SpanId lead = lead_units == 0 ? kNoSpan : Take(id, lead_units);
  const Units units = ToUnits(range.bytes);
  const SpanId taken = Take(id, std::min(units, (*this)[id].units));
  while ((*this)[taken].units < units) {
    const SpanId next = (*this)[taken].above;
    const SpanId part = Take(next, std::min(units - (*this)[taken].units, (*this)[next].units));
    (*this)[taken].units += (*this)[part].units;
    (*this)[taken].above = (*this)[part].above;
    (*this)[(*this)[part].above].below = taken;
    Recycle(part);
  }
  if (lead != kNoSpan) Free(lead, first.idle_class(), first.idle.tag);
  return taken;
}

absl::Status SpanHeap::Check() const {
  std::vector<uint64_t> idle_spans(classes_.size());
  for (uint32_t index = 1; index < spans_.size(); ++index) {
    const Span& span = spans_[index];
    if (span.state == Span::kSpare) continue;
    if (span.below != kNoSpan && (*this)[span.below].above != SpanId{index}) {
      return Broken("is not linked from below", span);
    }
    if (span.above != kNoSpan) {
      const Span& above = (*this)[span.above];
      if (above.below != SpanId{index}) return Broken("is not linked from above", span);
      if (above.address != span.end()) return Broken("does not touch its neighbour", span);
      if (span.is_idle() && span.state == above.state) return Broken("was not merged", span);
    }
    if (!span.is_idle()) continue;
    if (span.units == 0 || !HasClass(span.idle_class())) return Broken("is malformed", span);
    ++idle_spans[span.state];
  }
  for (size_t index = 0; index < classes_.size(); ++index) {
    if (classes_[index] == nullptr) continue;
    BERTH_RETURN_IF_ERROR(CheckClass(static_cast<HeapClass>(index), idle_spans[index]));
  }
  return absl::OkStatus();
}

absl::Status SpanHeap::CheckClass(HeapClass heap_class, uint64_t idle_spans) const {
  const Class& in = Get(heap_class);
  absl::Status status;
  uint64_t count = 0, units = 0;
  ForEachIdle(heap_class, [&](SpanId id) {
    const Span& span = (*this)[id];
    ++count;
    units += span.units;
    if (span.idle_class() != heap_class) {
      status = Broken("is listed in another class", span);
    } else if ((id == in.tail) != (span.end() == in.frontier)) {
      status = Broken("disagrees with the frontier", span);
    } else if (span.bin != (id == in.tail ? SizeBins::kNone : SizeBins::BinOf(span.units))) {
      status = Broken("is in the wrong bin", span);
    }
    return status.ok() && count <= idle_spans;
  });
  BERTH_RETURN_IF_ERROR(status);
  if (count != idle_spans || units != in.units) {
    return absl::InternalError("a class's lists do not add up to its idle spans");
  }
  for (Bin bin = 0; (bin = in.bins.Above(bin)) != SizeBins::kNone;) {
    if (in.heads[bin] == kNoSpan) return absl::InternalError("an empty bin is marked as in use");
  }
  return absl::OkStatus();
}

}  // namespace berth::internal
