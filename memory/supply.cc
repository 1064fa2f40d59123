#include "berth/memory/supply.h"

#include <algorithm>
#include <utility>

#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth::internal {
namespace {

// Smaller pages waste less and cost more driver calls. A page is one part in this many of:
constexpr uint64_t kPagesPerHeap = 224;        // the heap;
constexpr uint64_t kPagesPerLoadingHeap = 16;  // the heap, while it only grows, as weights load;
constexpr uint64_t kPagesPerBlock = 32;        // the growth, if that is more;
constexpr uint64_t kPagesPerHeadroom = 256;    // the room left, if that is less.

// A segment wastes no more than one part in this many on rounding, where it can; and is bought for
// several blocks only while it is no more than that share of the heap and of the room left.
constexpr uint64_t kSegmentShare = 16;

// Rounding a few MiB up to huge pages can waste nearly half. Blocks tend to come in numbers of one
// size, so this is the least segment that holds some number of them snugly.
uint64_t SnugSegmentBytes(uint64_t block_bytes, uint64_t most_bytes) {
  for (uint64_t bytes = block_bytes; bytes <= most_bytes; bytes += block_bytes) {
    const uint64_t segment = RoundUp(bytes, kHugePageBytes);
    if (segment - bytes <= segment / kSegmentShare) return segment;
  }
  return RoundUp(block_bytes, kHugePageBytes);
}

}  // namespace

Supply::Supply(StreamTracker& tracker, MemoryType type, const AllocatorConfig& config,
               std::unique_ptr<SegmentSource> source, SpanHeap& heap, BorrowAllocator& borrower,
               Ledger& ledger, std::shared_ptr<MemoryBudget> budget)
    : tracker_(tracker),
      device_(tracker.device()),
      type_(type),
      config_(config),
      heap_(heap),
      borrower_(borrower),
      ledger_(ledger),
      budget_(std::move(budget)),
      segments_(std::move(source), heap, ledger, *budget_),
      pages_(device_, heap, ledger, *budget_),
      stitcher_(device_, pages_, borrower),
      can_map_(type == MemoryType::kHbm && segments_.from_driver() &&
               device_.properties().capabilities.virtual_memory) {}

void Supply::AddArena(AddressRange range) {
  heap_.AddClass(CleanClass(Zone::kLarge));
  heap_.Free(segments_.AddArena(range), CleanClass(Zone::kLarge), 0);
}

absl::StatusOr<uint64_t> Supply::LimitUnder(const AllocatorConfig& config) {
  if (!device_bytes_) {
    BERTH_ASSIGN_OR_RETURN(const MemoryInfo info, device_.GetMemoryInfo(type_));
    device_bytes_ = info.total_bytes;
  }
  return ComputeLimit(config, *device_bytes_);
}

absl::StatusOr<uint64_t> Supply::Limit() {
  BERTH_RETURN_IF_ERROR(LimitUnder(config_).status());
  return known_limit();
}

uint64_t Supply::known_limit() const {
  const uint64_t pool_limit =
      device_bytes_ ? ComputeLimit(config_, *device_bytes_).value_or(0) : config_.limit_bytes;
  const uint64_t device_limit = budget_->GetUsage().value_or(MemoryBudget::Usage{}).limit_bytes;
  if (pool_limit <= device_limit) return pool_limit;
  return std::min(pool_limit, device_limit + segments_.arena().bytes);
}

absl::StatusOr<uint64_t> Supply::GetDeviceHeadroom() {
  BERTH_ASSIGN_OR_RETURN(const MemoryInfo info, device_.GetMemoryInfo(type_));
  device_bytes_ = info.total_bytes;
  BERTH_ASSIGN_OR_RETURN(const MemoryBudget::Usage usage, budget_->GetUsage());
  return std::min(info.free_bytes, usage.available_bytes());
}

absl::StatusOr<uint64_t> Supply::Headroom() {
  BERTH_ASSIGN_OR_RETURN(const uint64_t device_headroom, GetDeviceHeadroom());
  BERTH_ASSIGN_OR_RETURN(const uint64_t limit, LimitUnder(config_));
  const uint64_t room = limit - std::min(limit, ledger_.reserved_bytes());
  return segments_.from_driver() ? std::min(room, device_headroom) : room;
}

Shortage Supply::GetShortage(uint64_t bytes) {
  const uint64_t reserved_bytes = ledger_.reserved_bytes();
  Shortage shortage{.request_bytes = bytes,
                    .arena_bytes = segments_.arena().bytes,
                    .pool = {reserved_bytes, LimitUnder(config_).value_or(config_.limit_bytes)},
                    .device = budget_->GetUsage().value_or(MemoryBudget::Usage{}),
                    .refusal = refusal_};
  if (segments_.from_driver()) {
    const absl::StatusOr<MemoryInfo> info = device_.GetMemoryInfo(type_);
    if (info.ok()) shortage.device_free_bytes = info->free_bytes;
  }
  const DeviceProperties& device = device_.properties();
  const uint64_t padded_bytes =
      std::clamp<uint64_t>(bytes, 1, kLargestRegionBytes) + device.tail_padding;
  // A request that live blocks alone rule out fails before idle memory is released. Any other has
  // released all that it can.
  const bool released_idle = ledger_.live().bytes + padded_bytes <= known_limit();
  shortage.required_bytes =
      reserved_bytes - (released_idle ? 0 : ReleasableBytes(nullptr)) +
      RoundUp(padded_bytes, uses_pages() ? device.page_bytes : kHugePageBytes);
  return shortage;
}

Placement Supply::Reuse(const Need& need) {
  if (need.zone == Zone::kWhole) {
    // A span's slack has 32 bits.
    const uint64_t spare =
        std::clamp(config_.max_non_split_rounding_bytes, kHugePageBytes, 2 * kGiB);
    return {borrower_.TakeRegion(need, spare)};
  }
  const SpanId id = borrower_.Take(need, /*follow=*/need.zone == Zone::kLarge && uses_pages());
  return id != kNoSpan ? Placement{id} : Reuse(need, borrower_.FindRuns(need));
}

Placement Supply::Reuse(const Need& need, std::span<Run> runs) {
  Run* best = nullptr;
  for (Run& run : runs) {
    if (run.range.bytes < need.bytes()) continue;
    if (best == nullptr || run.range.bytes < best->range.bytes) best = &run;
  }
  if (best != nullptr)
    return {borrower_.TakeFromRun(need, *best, {best->range.address, need.bytes()})};
  return {.alias = need.zone == Zone::kLarge ? stitcher_.Reuse(need, runs) : nullptr};
}

absl::StatusOr<Placement> Supply::Grow(const Need& need, StreamRef stream) {
  refusal_ = absl::OkStatus();
  BERTH_ASSIGN_OR_RETURN(const uint64_t headroom, Headroom());
  if (need.zone == Zone::kLarge && uses_pages()) {
    absl::StatusOr<Placement> placement = GrowPages(need, stream, headroom);
    // Some drivers have the calls and refuse them.
    if (!absl::IsUnimplemented(placement.status())) return placement;
    can_map_ = false;
  }
  return GrowSegments(need, stream, headroom);
}

absl::StatusOr<Placement> Supply::HandleGrowthError(absl::Status status) {
  if (!absl::IsResourceExhausted(status)) return status;
  refusal_ = std::move(status);
  return Placement{};
}

absl::StatusOr<Placement> Supply::GrowSegments(const Need& need, StreamRef stream,
                                               uint64_t headroom) {
  // A thorough search means that memory is short, here or in a parent.
  const bool shared = (need.zone == Zone::kLarge || need.zone == Zone::kLong) && !need.thorough;
  const uint64_t most = shared ? std::min(ledger_.reserved_bytes(), headroom) / kSegmentShare : 0;
  // Only the last of the room is bought in less than huge pages.
  const uint64_t bytes =
      std::min(SnugSegmentBytes(need.bytes(), most), RoundDown(headroom, kUnitBytes));
  if (bytes < need.bytes()) return Placement{};
  absl::StatusOr<SpanId> region = segments_.Buy({need.zone, bytes, stream, need.insistent});
  if (!region.ok()) return HandleGrowthError(region.status());
  if (need.zone == Zone::kWhole) return Placement{*region};

  const bool clean = segments_.from_driver() && need.zone == Zone::kSmall;
  const HeapClass to = clean ? CleanClass(need.zone) : need.own_class();
  heap_.AddClass(to);
  const SpanId idle = heap_.Free(*region, to, clean ? 0 : StreamTimestamp::Now(need.stream).epoch);
  return Placement{heap_.Take(idle, need.units)};
}

absl::StatusOr<bool> Supply::CanStitch(const Need& need) {
  BERTH_ASSIGN_OR_RETURN(const bool room, stitcher_.MakeRoom());
  // Nothing could be unmapped. An event now lets a later miss see that old work has finished.
  if (!room) BERTH_RETURN_IF_ERROR(tracker_.Fence(need.stream));
  return room;
}

std::vector<uint64_t> Supply::PageSizes(uint64_t bytes, uint64_t headroom,
                                        uint64_t gap_bytes) const {
  const uint64_t granule = device_.properties().page_bytes;
  const uint64_t most = RoundDown(std::min(headroom, gap_bytes), granule);
  std::vector<uint64_t> sizes;
  if (bytes > most) return sizes;
  const uint64_t heap_bytes = ledger_.reserved_bytes() + bytes;
  const bool loading = ledger_.large_bytes_ever_freed() <= heap_bytes / 64;
  const uint64_t usual = std::max(heap_bytes / (loading ? kPagesPerLoadingHeap : kPagesPerHeap),
                                  bytes / kPagesPerBlock);
  for (uint64_t total = 0; total < bytes; total += sizes.back()) {
    // Whatever the size of the others, the last page overshoots by no more than a small one.
    const uint64_t enough = RoundUp(std::max(bytes - total, heap_bytes / kPagesPerHeap), granule);
    const uint64_t wanted = std::min({usual, enough, (headroom - total) / kPagesPerHeadroom});
    const uint64_t size =
        std::clamp(RoundDown(wanted + granule / 2, granule), granule, most - total);
    sizes.push_back(size);
  }
  return sizes;
}

absl::StatusOr<SpanId> Supply::ReserveRange(uint64_t min_bytes, uint64_t headroom) {
  const uint64_t granule = device_.properties().page_bytes;
  const uint64_t max_bytes = std::min(ledger_.reserved_bytes() + headroom, kLargestRegionBytes);
  uint64_t bytes = RoundUp(std::max(max_bytes, min_bytes), granule);
  absl::StatusOr<SpanId> range = pages_.AddRange(bytes);
  // Address space is scarce if that was refused. A range in proportion to the heap leaves the rest
  // to the process, and keeps the number of ranges logarithmic.
  for (const uint64_t spare_bytes : {ledger_.reserved_bytes() / 4, uint64_t{0}}) {
    const uint64_t smaller_bytes = RoundUp(min_bytes + spare_bytes, granule);
    if (!absl::IsResourceExhausted(range.status()) || smaller_bytes >= bytes) continue;
    bytes = smaller_bytes;
    range = pages_.AddRange(bytes);
  }
  return range;
}

absl::StatusOr<Placement> Supply::GrowPages(const Need& need, StreamRef stream, uint64_t headroom) {
  const std::span<Run> runs = borrower_.FindRuns(need);
  // Work may have finished since the caller looked.
  if (const Placement placement = Reuse(need, runs)) return placement;
  const auto run_ending_at = [&](DeviceAddress end) -> const Run* {
    const auto at =
        std::ranges::lower_bound(runs, end, {}, [](auto& run) { return run.range.end(); });
    return at != runs.end() && at->range.end() == end ? &*at : nullptr;
  };

  // Grow where the most idle memory leads up to a gap.
  SpanId gap = kNoSpan;
  const Run* lead = nullptr;
  uint64_t missing = need.bytes();
  heap_.ForEachIdle(kUnmappedClass, [&](SpanId id) {
    const Run* const run = heap_[id].below == kNoSpan ? nullptr : run_ending_at(heap_[id].address);
    const uint64_t rest = need.bytes() - (run == nullptr ? 0 : run->range.bytes);
    if (rest <= heap_[id].bytes() && rest <= missing)
      std::tie(gap, lead, missing) = std::tuple(id, run, rest);
    return true;
  });

  const uint64_t granule = device_.properties().page_bytes;
  Stitcher::Plan plan = device_.properties().capabilities.page_aliasing
                            ? stitcher_.MakePlan(need.bytes(), runs, lead)
                            : Stitcher::Plan{.shortfall = need.bytes()};
  // A stitch costs driver calls, so it must save a page's worth unless room is short.
  const uint64_t least_saving =
      RoundUp(missing, granule) > headroom / 2 ? 0 : ledger_.reserved_bytes() / kPagesPerHeap;
  bool stitch = plan.shortfall == 0 || plan.shortfall + least_saving < missing;
  if (stitch) {
    BERTH_ASSIGN_OR_RETURN(stitch, CanStitch(need));
  }

  const uint64_t bytes = stitch && plan.shortfall != 0 ? plan.shortfall : missing;
  if (stitch && plan.shortfall == 0) {
    absl::StatusOr<Alias*> alias = stitcher_.Create(need, runs, std::move(plan));
    if (alias.ok()) return Placement{.alias = *alias};
    // An alias needs addresses of its own, which growth into a gap does not.
    BERTH_RETURN_IF_ERROR(HandleGrowthError(alias.status()).status());
  }
  if (RoundUp(bytes, granule) > headroom) return Placement{};
  if (gap == kNoSpan) {
    const absl::StatusOr<SpanId> range = ReserveRange(missing, headroom);
    if (!range.ok()) {
      BERTH_RETURN_IF_ERROR(HandleGrowthError(range.status()).status());
      return GrowSegments(need, stream, headroom);
    }
    gap = *range;
  }
  const uint64_t before = ledger_.reserved_bytes();
  const absl::Status grown = pages_.Grow(gap, PageSizes(bytes, headroom, heap_[gap].bytes()));
  if (!grown.ok()) return HandleGrowthError(grown);
  if (const Placement placement = Reuse(need)) return placement;
  return GrowPages(need, stream, headroom - (ledger_.reserved_bytes() - before));
}

uint64_t Supply::ReleasableBytes(const StreamState* stream) {
  uint64_t bytes = 0;
  borrower_.ForEachIdle([&](const Span& span) {
    const uint32_t slot = SlotOf(span.idle_class());
    if (stream != nullptr && slot != kCleanSlot && slot != stream->slot) return;
    if (segments_.IsReleasable(span)) bytes += span.bytes();
    for (const Page& page : pages_.PagesWithin(span.range())) bytes += page.range.bytes;
  });
  return bytes;
}

absl::StatusOr<std::optional<uint64_t>> Supply::ReleaseTarget(const Need& need) {
  if (config_.garbage_collection_threshold == 0) return std::nullopt;
  BERTH_ASSIGN_OR_RETURN(const uint64_t limit, Limit());
  const auto threshold =
      static_cast<uint64_t>(static_cast<double>(limit) * config_.garbage_collection_threshold);
  if (ledger_.reserved_bytes() + need.bytes() <= threshold || ReleasableBytes(nullptr) == 0) {
    return std::nullopt;
  }
  return threshold - std::min(threshold, need.bytes());
}

VectorClock Supply::Obstacles() const {
  VectorClock obstacles = stitcher_.Uses();
  for (const BorrowAllocator::Holder& holder : borrower_.Holders()) obstacles.Advance(holder.until);
  return obstacles;
}

absl::Status Supply::Release(uint64_t keep_bytes) {
  if (keep_bytes > 0 && ledger_.reserved_bytes() <= keep_bytes) return absl::OkStatus();
  BERTH_RETURN_IF_ERROR(stitcher_.Shed());
  std::vector<SpanId> clean;
  for (const Zone zone : {Zone::kWhole, Zone::kLong, Zone::kLarge, Zone::kSmall}) {
    heap_.ForEachIdle(CleanClass(zone), [&](SpanId id) {
      clean.push_back(id);
      return true;
    });
  }
  for (const SpanId id : clean) {
    if (ledger_.reserved_bytes() <= keep_bytes) break;
    BERTH_RETURN_IF_ERROR(segments_.IsReleasable(heap_[id])
                              ? segments_.Release(id)
                              : pages_.Release(id, ledger_.reserved_bytes() - keep_bytes));
  }
  return pages_.Tidy();
}

std::vector<SpanId> Supply::IdleSegments(const StreamState& stream, uint64_t below_bytes) const {
  std::vector<SpanId> ids;
  for (const Zone zone : {Zone::kLarge, Zone::kLong}) {
    for (const HeapClass heap_class : {CleanClass(zone), LaneClass(stream, zone)}) {
      heap_.ForEachIdle(heap_class, [&](SpanId id) {
        if (heap_[id].bytes() < below_bytes && segments_.IsReleasable(heap_[id])) ids.push_back(id);
        return heap_[id].bytes() >= kHugePageBytes;
      });
    }
  }
  return ids;
}

absl::Status Supply::ReleaseIdleSegments(StreamState& stream, uint64_t below_bytes) {
  for (const SpanId id : IdleSegments(stream, below_bytes)) {
    if (StreamTimestamp{&stream, heap_[id].idle.tag}.complete())
      BERTH_RETURN_IF_ERROR(segments_.Release(id));
  }
  return absl::OkStatus();
}

std::optional<AddressRange> Supply::BaseAllocation(DeviceAddress address) {
  if (const auto segment = segments_.SegmentAt(address)) return segment;
  if (const auto run = pages_.MappedRunAt(address)) return run;
  return stitcher_.MappingAt(address);
}

}  // namespace berth::internal
