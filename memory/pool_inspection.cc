// What a pool says about itself.

#include <algorithm>
#include <format>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/memory/pool.h"

namespace berth::internal {
namespace {

constexpr size_t kListed = 5;  // How many blocks or streams a message names.

bool IsIdleMemory(const Span& span) {
  return span.is_idle() && span.idle_class() != kUnmappedClass;
}

std::vector<StreamId> UnfinishedStreams(const VectorClock& uses) {
  std::vector<StreamId> streams;
  for (const StreamTimestamp use : uses) {
    if (!use.complete()) streams.push_back(use.stream->id);
  }
  return streams;
}

}  // namespace

std::vector<SpanId> Pool::LiveBlocks() const {
  std::vector<SpanId> blocks;
  heap_.ForEachSpan([&](SpanId id) {
    if (IsLive(heap_[id])) blocks.push_back(id);
    return true;
  });
  return blocks;
}

AllocatorStats Pool::ReadStats(bool quick) {
  AllocatorStats& kept = ledger_.counts();
  kept.max_split_size = config_.max_split_bytes;
  kept.limit_bytes = supply_.known_limit();
  if (quick) return ledger_.Read();
  Tally split[2];
  borrower_.ForEachIdle([&](const Span& span) {
    if (span.is_whole_region() || supply_.IsPaged(span)) return;
    Tally& tally = split[ZoneOf(span.idle_class()) != Zone::kSmall];
    tally = tally + Tally{1, span.bytes()};
  });
  ledger_.SampleSplit(split[0], split[1]);
  kept.pending_bytes = borrower_.BytesWithheldFrom(nullptr);
  return ledger_.Read();
}

AllocatorStats Pool::Stats(bool quick) {
  if (forked()) return {};
  if (lock_.IsInCallback()) return ReadStats(/*quick=*/true);
  const Guard guard(lock_);
  return ReadStats(quick);
}

void Pool::ResetStats(bool peaks) {
  if (forked()) return;
  const Guard guard(lock_);
  peaks ? ledger_.ResetPeaks() : ledger_.ResetAccumulated();
}

CacheInfo Pool::ReadCacheInfo() const {
  CacheInfo info;
  borrower_.ForEachIdle([&](const Span& span) {
    info.idle_bytes += span.bytes();
    info.largest_idle_bytes = std::max(info.largest_idle_bytes, span.bytes());
  });
  return info;
}

CacheInfo Pool::GetCacheInfo() {
  if (forked()) return {};
  const Guard guard(lock_);
  return ReadCacheInfo();
}

// Describes every span that is not idle, keyed by span.
absl::flat_hash_map<SpanId, BlockSnapshot> Pool::DescribeTakenSpans() const {
  absl::flat_hash_map<SpanId, BlockSnapshot> blocks;
  const auto add = [&](std::span<const SpanId> parts, BlockSnapshot block) {
    uint64_t requested = block.requested_bytes;
    for (const SpanId part : parts) {
      block.range = heap_[part].range();
      block.requested_bytes = std::min(requested, block.range.bytes);
      requested -= block.requested_bytes;
      blocks[part] = block;
    }
  };
  for (const SpanId id : LiveBlocks()) {
    const Span& span = heap_[id];
    if (span.units == 0) continue;
    const Extra* const extra = span.state & kExtraBit ? &extras_.at(id) : nullptr;
    const StreamId home = borrower_.GetStream(span.home).id;
    BlockSnapshot block{{}, BlockState::kAllocated, TallyOf(span).requested, span.address, {home}};
    if (extra != nullptr) {
      for (const StreamId stream : UnfinishedStreams(extra->uses)) {
        if (stream != home) block.streams.push_back(stream);
      }
    }
    add(extra && extra->alias ? std::span<const SpanId>(extra->alias->spans) : std::span(&id, 1),
        block);
  }
  for (const FreedBlock& block : borrower_.pending()) {
    add(block.spans, {{},
                      BlockState::kPendingFree,
                      block.tally.requested,
                      block.address,
                      UnfinishedStreams(block.uses)});
  }
  return blocks;
}

std::vector<SegmentSnapshot> Pool::ReadSegments() {
  absl::flat_hash_map<SpanId, BlockSnapshot> taken = DescribeTakenSpans();
  const auto is_memory = [&](SpanId id) { return IsIdleMemory(heap_[id]) || taken.contains(id); };
  std::vector<SegmentSnapshot> segments;
  heap_.ForEachSpan([&](SpanId first) {
    if (!is_memory(first) || is_memory(heap_[first].below)) return true;
    const Span& start = heap_[first];
    SegmentSnapshot& segment = segments.emplace_back();
    segment.range.address = start.address;
    segment.expandable = supply_.IsPaged(start);
    segment.small = !segment.expandable &&
                    ZoneOf(start.is_idle() ? start.idle_class() : start.home) == Zone::kSmall;
    for (SpanId id = first; is_memory(id); id = heap_[id].above) {
      const Span& span = heap_[id];
      segment.range.bytes += span.bytes();
      if (!span.is_idle()) {
        segment.blocks.push_back(std::move(taken[id]));
        continue;
      }
      BlockSnapshot& block = segment.blocks.emplace_back(BlockSnapshot{span.range()});
      if (SlotOf(span.idle_class()) == kCleanSlot) continue;
      const StreamTimestamp use{&borrower_.GetStream(span.idle_class()), span.idle.tag};
      if (!use.complete()) block.streams = {use.stream->id};
    }
    return true;
  });
  std::ranges::sort(segments, {}, [](const auto& segment) { return segment.range.address; });
  return segments;
}

AllocatorSnapshot Pool::Snapshot(const std::function<void()>& in_step) {
  AllocatorSnapshot snapshot{name_, device().properties().ordinal, type_};
  if (forked()) return snapshot;
  const Guard guard(lock_);
  snapshot.stats = ReadStats();
  snapshot.segments = ReadSegments();
  const PoolLock::CallbackScope scope(lock_);
  if (in_step) in_step();
  return snapshot;
}

absl::StatusOr<AddressRange> Pool::BaseAllocation(DeviceAddress address) {
  BERTH_RETURN_IF_ERROR(CheckCallable());
  const Guard guard(lock_);
  if (const std::optional<AddressRange> base = supply_.BaseAllocation(address)) return *base;
  return absl::NotFoundError(std::format("{:#x} is not memory of {}", Bits(address), name_));
}

std::string Pool::DescribeLargestBlocks() const {
  std::vector<SpanId> blocks = LiveBlocks();
  std::erase_if(blocks, [&](SpanId id) { return heap_[id].units == 0; });
  const size_t listed = std::min(kListed, blocks.size());
  std::ranges::partial_sort(blocks, blocks.begin() + static_cast<ptrdiff_t>(listed), std::greater(),
                            [&](SpanId id) { return heap_[id].units; });
  std::string text;
  for (const SpanId id : std::span(blocks).first(listed)) {
    const Span& span = heap_[id];
    text += std::format("\n    {} at {:#x} on stream {}", FormatBytes(TallyOf(span).requested),
                        Bits(span.address),
                        std::to_underlying(borrower_.GetStream(span.home).id.load()));
    if (span.state & kLentBit) text += ", lent to a child pool";
  }
  if (blocks.size() > listed) absl::StrAppend(&text, "\n    and ", blocks.size() - listed, " more");
  return text;
}

std::string Pool::LeakReport() {
  if (forked()) return {};
  const Guard guard(lock_);
  const Tally live = ledger_.live();
  if (live.count == 0) return {};
  return absl::StrCat(name_, " has ", FormatBytes(live.requested), " live in ", live.count,
                      live.count == 1 ? " block:" : " blocks:", DescribeLargestBlocks(), "\n");
}

absl::Status Pool::OutOfMemory(uint64_t bytes, const StreamState* requester) {
  Tally lent;
  for (const SpanId id : children_ > 0 ? LiveBlocks() : std::vector<SpanId>()) {
    if (heap_[id].state & kLentBit) lent += TallyOf(heap_[id]);
  }
  const Tally live = ledger_.live() - lent;
  const uint64_t reserved = ledger_.reserved_bytes();
  const uint64_t waiting = borrower_.BytesWithheldFrom(requester);
  const uint64_t unused = reserved - live.bytes - lent.bytes - waiting;
  const uint64_t idle = std::min(unused, supply_.ReleasableBytes(requester));
  const MemoryInfo device_memory = device().GetMemoryInfo(type_).value_or(MemoryInfo{});
  const uint64_t limit = supply_.Limit().value_or(config_.limit_bytes);

  std::string streams;
  std::vector<BorrowAllocator::Holder> holders = borrower_.Holders();
  std::erase_if(holders, [&](const auto& holder) { return holder.until.stream == requester; });
  holders.resize(std::min(holders.size(), kListed));
  for (const BorrowAllocator::Holder& holder : holders) {
    streams +=
        std::format("{} stream {}: {}", streams.empty() ? " (on" : ",",
                    std::to_underlying(holder.until.stream->id.load()), FormatBytes(holder.bytes));
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "out of memory: ", name_, " cannot allocate ", FormatBytes(bytes),  //
      "\n  limit    ", FormatBytes(limit), "; the device has ",
      FormatBytes(device_memory.free_bytes), " free of ",
      FormatBytes(device_memory.total_bytes),                                       //
      "\n  reserved ", FormatBytes(reserved), ", of which",                         //
      "\n  live     ", FormatBytes(live.requested), " in ", live.count, " blocks",  //
      "\n  rounding ", FormatBytes(live.bytes - live.requested),                    //
      lent.count == 0 ? ""
                      : absl::StrCat("\n  lent     ", FormatBytes(lent.bytes), " to child pools"),
      "\n  pending  ", FormatBytes(waiting), streams, streams.empty() ? "" : ")",  //
      "\n  holes    ", FormatBytes(unused - idle), " between live blocks",         //
      "\n  idle     ", FormatBytes(idle), "; the largest free span is ",
      FormatBytes(ReadCacheInfo().largest_idle_bytes),  //
      DescribeShortage(supply_.GetShortage(bytes)),     //
      ledger_.live().count == 0 ? "" : "\n  the largest blocks are", DescribeLargestBlocks()));
}

absl::Status Pool::ReportOutOfMemory(uint64_t bytes, const StreamState* requester) {
  ++ledger_.counts().num_ooms;
  ledger_.Emit({.kind = AllocatorEvent::Kind::kOutOfMemory,
                .bytes = bytes,
                .stream = requester != nullptr ? requester->id.load() : StreamId{}});
  return OutOfMemory(bytes, requester);
}

absl::Status Pool::CheckInvariants() {
  BERTH_RETURN_IF_ERROR(CheckCallable());
  const Guard guard(lock_);
  BERTH_RETURN_IF_ERROR(heap_.Check());
  uint64_t reserved = 0, allocated = 0, extras = 0;
  DeviceAddress previous_end{};
  for (const SegmentSnapshot& segment : ReadSegments()) {
    if (segment.range.address < previous_end) return absl::InternalError("segments overlap");
    previous_end = segment.range.end();
    reserved += segment.range.bytes;
    for (const BlockSnapshot& block : segment.blocks) {
      if (block.state == BlockState::kAllocated) allocated += block.range.bytes;
    }
  }
  for (const SpanId id : LiveBlocks()) {
    const Span& span = heap_[id];
    extras += (span.state & kExtraBit) != 0;
    if ((span.state & kRawBit) && raw_blocks_.Find(span.address) != id) {
      return absl::InternalError("a raw block is missing from the address table");
    }
  }
  if (reserved != ledger_.reserved_bytes())
    return absl::InternalError("reserved bytes are miscounted");
  if (allocated != ledger_.live().bytes) return absl::InternalError("live bytes are miscounted");
  if (extras != extras_.size()) return absl::InternalError("a freed block's record remains");
  if (reserved > config_.limit_bytes) return absl::InternalError("the limit is exceeded");
  return absl::OkStatus();
}

}  // namespace berth::internal
