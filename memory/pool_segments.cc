// How a pool stays small when pages cannot be remapped. A hole in a segment cannot be moved, so it
// trades idle segments for ones that fit, and lends large segments only to blocks that will be gone
// before a larger request arrives.

#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/memory/pool.h"

namespace berth::internal {
namespace {

// Releasing costs a synchronisation, so it must recover this much, and this share of the heap.
constexpr uint64_t kLeastReleaseBytes = 16 * kMiB;
constexpr uint64_t kLeastReleaseShare = 64;
// A segment is roomy for a size that it holds this many times.
constexpr uint64_t kRoomy = 3;
constexpr int kProbes = 16;

// Improves on best fit for one request. Each answer is an idle span of its stream, or kNoSpan.
class SpanChooser {
 public:
  SpanChooser(const SpanHeap& heap, Supply& supply, const Need& need)
      : heap_(heap), supply_(supply), need_(need), fit_(Find(need.units)) {}

  // A brief block goes in a roomy segment, which leaves the snug ones to blocks that stay.
  SpanId ForBriefBlock() const {
    if (fit_ == kNoSpan || SegmentUnits(fit_) >= kRoomy * need_.units) return kNoSpan;
    return Find(kRoomy * need_.units);
  }

  // Whether best fit would leave too little room for a request of `rival`.
  bool WouldDisplace(Units rival) const {
    if (fit_ == kNoSpan || Spares(fit_, rival)) return false;
    uint64_t room = 0;
    heap_.ForEachFit(need_.own_class(), rival, [&](SpanId id) {
      room += heap_[id].units / rival;
      return room <= kRoomy;
    });
    return room <= kRoomy;
  }

  SpanId OutOfTheWayOf(Units rival) const {
    SpanId found = kNoSpan;
    int probes = 0;
    heap_.ForEachFit(need_.own_class(), need_.units, [&](SpanId id) {
      if (Spares(id, rival)) found = id;
      return found == kNoSpan && ++probes < kProbes;
    });
    return found != kNoSpan ? found : Find(uint64_t{need_.units} + rival);
  }

 private:
  SpanId Find(uint64_t units) const {
    if (units > ToUnits(kLargestRegionBytes)) return kNoSpan;
    return heap_.Find(need_.own_class(), static_cast<Units>(units));
  }

  uint64_t SegmentUnits(SpanId id) const {
    return supply_.BaseAllocation(heap_[id].address).value_or(heap_[id].range()).bytes / kUnitBytes;
  }

  // It is the segment that counts, since the span's neighbours may be gone before the rival comes.
  bool Spares(SpanId id, Units rival) const {
    if (heap_[id].units - need_.units >= rival) return true;
    const uint64_t segment = SegmentUnits(id);
    return segment < rival || (heap_[id].units < rival && segment >= kRoomy * rival);
  }

  const SpanHeap& heap_;
  Supply& supply_;
  const Need& need_;
  const SpanId fit_;
};

}  // namespace

bool Pool::Compacts() const {
  return type_ == MemoryType::kHbm && depth_ == 0 && !supply_.uses_pages();
}

bool Pool::ShouldCompact(const Need& need) const {
  if (ledger_.reserved_bytes() + need.bytes() <= ledger_.peak_reserved_bytes()) return false;
  // Trading in steps no larger than an earlier one would keep a repeating program from settling.
  return !Predicts() || predictor_.in_record_step() ||
         ledger_.live().bytes + need.bytes() > ledger_.peak_live_bytes();
}

absl::Status Pool::Compact(Guard& guard, const ResolvedStream& caller, const Need& need,
                           uint64_t below_bytes) {
  if (caller.capture != 0) return absl::OkStatus();
  uint64_t bytes = 0;
  VectorClock work;
  for (const SpanId id : supply_.IdleSegments(need.stream, below_bytes)) {
    bytes += heap_[id].bytes();
    work.Advance({&need.stream, heap_[id].idle.tag});
  }
  if (bytes < std::max(kLeastReleaseBytes, ledger_.reserved_bytes() / kLeastReleaseShare)) {
    return absl::OkStatus();
  }
  BERTH_RETURN_IF_ERROR(Finish(guard, work, &caller));
  return supply_.ReleaseIdleSegments(need.stream, below_bytes);
}

absl::StatusOr<Placement> Pool::PlaceByForecast(Guard& guard, const Request& request,
                                                const ResolvedStream& caller, const Need& need) {
  if (ProcessIsExiting()) return Placement{};
  const LifetimePredictor::Forecast forecast = predictor_.Predict(serial_ + 1, need.units);
  // Every idle segment was sized for a smaller step, and the first blocks would pin them.
  if (forecast.record_begins) BERTH_RETURN_IF_ERROR(Compact(guard, caller, need, kUnlimited));

  const SpanChooser chooser(heap_, supply_, need);
  const bool displaces = forecast.rival != 0 && chooser.WouldDisplace(forecast.rival);
  SpanId span = kNoSpan;
  if (forecast.brief) span = chooser.ForBriefBlock();
  if (displaces) span = chooser.OutOfTheWayOf(forecast.rival);
  if (span != kNoSpan) return Placement{heap_.Take(span, need.units)};
  if (!displaces || !predictor_.in_record_step()) return Placement{};
  // A segment for this block costs less than another for its rival, unless much is idle already.
  const uint64_t idle_bytes = ledger_.reserved_bytes() - ledger_.live().bytes;
  if (idle_bytes > kRoomy * ToBytes(forecast.rival)) return Placement{};
  if (ShouldCompact(need)) BERTH_RETURN_IF_ERROR(Compact(guard, caller, need, need.bytes()));
  return supply_.Grow(need, request.stream);
}

}  // namespace berth::internal
