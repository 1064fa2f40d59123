#include "berth/trace/snapshot_history.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/trace/trace_builder.h"

namespace berth {
namespace {

using enum SnapshotEvent::Kind;

// Sums of bytes are doubles, which no input can overflow and which are exact up to 8 PiB.
uint64_t ClampBytes(double bytes) {
  return static_cast<uint64_t>(std::clamp(bytes, 0.0, static_cast<double>(kMaxTraceLiveBytes)));
}

// The change in reserved bytes.
double GetGrowth(const SnapshotEvent& event) {
  const auto bytes = static_cast<double>(event.bytes);
  if (event.kind == kReserveSegment || event.kind == kReservePages) return bytes;
  return event.kind == kRelease ? -bytes : 0;
}

// Gives each event that has no pool that of the final segment at its address, if that segment
// existed at the time.
void InferPools(SnapshotHistory& history) {
  auto segments = history.final_segments;
  for (SnapshotEvent& event : std::views::reverse(history.events)) {
    if (const auto next = segments.upper_bound(event.address);
        !event.pool && event.kind != kRefusal && next != segments.begin()) {
      const auto& [address, segment] = *std::prev(next);
      if (event.address - address < segment.bytes) event.pool = segment.pool;
    }
    if (event.kind == kReserveSegment) segments.erase(event.address);
  }
}

// PyTorch logs no empty_cache call, only the releases that it causes. The releases with which a
// request makes room for itself differ in sharing their list of frames with that request alone.
void MarkAutomaticReleases(std::span<SnapshotEvent> events) {
  const Pickle::Ref* previous_frames = nullptr;
  size_t first_unchecked = 0;
  for (size_t index = 0; index < events.size(); ++index) {
    if (events[index].kind != kAllocate && events[index].kind != kRefusal) continue;
    const Pickle::Ref* const frames = events[index].frames.data();
    const bool is_unique = !events[index].frames.empty() && frames != previous_frames;
    for (SnapshotEvent& event : events.subspan(first_unchecked, index - first_unchecked)) {
      event.is_automatic |= is_unique && event.kind == kRelease && event.frames.data() == frames;
    }
    previous_frames = frames;
    first_unchecked = index + 1;
  }
}

// The blocks that the history frees or leaves live without having allocated them.
std::vector<SnapshotEvent> FindEarlierBlocks(const SnapshotHistory& history) {
  std::vector<SnapshotEvent> earlier;
  absl::flat_hash_set<uint64_t> seen;
  for (const SnapshotEvent& event : history.events) {
    if (event.kind != kAllocate && event.kind != kFree) continue;
    if (seen.insert(event.address).second && event.kind == kFree) earlier.push_back(event);
  }
  for (const SnapshotEvent& block : history.final_blocks) {
    if (seen.insert(block.address).second) earlier.push_back(block);
  }
  std::ranges::sort(earlier, {}, &SnapshotEvent::address);
  return earlier;
}

RecordedAllocator DescribeAllocator(const SnapshotHistory& history) {
  double final_bytes = 0;
  for (const auto& [address, segment] : history.final_segments) {
    final_bytes += static_cast<double>(segment.bytes);
  }
  double growth = 0;
  double peak_growth = 0;
  for (const SnapshotEvent& event : history.events) {
    growth += GetGrowth(event);
    peak_growth = std::max(peak_growth, growth);
  }
  return {.device = history.device,
          .peak_reserved_bytes = ClampBytes(final_bytes - growth + peak_growth),
          .initial_reserved_bytes = ClampBytes(final_bytes - growth),
          .history_overflowed = history.overflowed};
}

class HistoryConverter {
 public:
  HistoryConverter(const TraceReadOptions& options,
                   absl::FunctionRef<std::string(StackFrames)> make_label)
      : builder_(options), make_label_(make_label) {}

  absl::StatusOr<Trace> Convert(const SnapshotHistory& history) && {
    const std::vector<SnapshotEvent> earlier_blocks = FindEarlierBlocks(history);
    for (const SnapshotEvent& block : earlier_blocks) {
      BERTH_RETURN_IF_ERROR(
          AddAllocation(block, history.events.empty() ? "" : "(older than the history)"));
    }
    BERTH_RETURN_IF_ERROR(AddIdlePrivateMemory(history, earlier_blocks));
    for (const SnapshotEvent& event : history.events) BERTH_RETURN_IF_ERROR(AddEvent(event));
    return std::move(builder_).Finish();
  }

 private:
  // A graph that was captured before the history began still holds its scratch memory.
  absl::Status AddIdlePrivateMemory(const SnapshotHistory& history,
                                    std::span<const SnapshotEvent> earlier_blocks) {
    struct IdleMemory {
      double bytes = 0;
      uint64_t stream = 0;
    };
    std::map<uint16_t, IdleMemory> pools;
    const auto add_bytes = [&](uint16_t pool, double bytes, uint64_t stream) {
      if (pool != 0) pools[pool] = {pools[pool].bytes + bytes, stream};
    };
    for (const SnapshotEvent& block : earlier_blocks) {
      add_bytes(block.pool.value_or(0), -static_cast<double>(block.bytes), block.stream);
    }
    for (const auto& [address, segment] : history.final_segments) {
      add_bytes(segment.pool, static_cast<double>(segment.bytes), segment.stream);
    }
    // In reverse, so that the memory goes to the stream of the pool's first event.
    for (const SnapshotEvent& event : std::views::reverse(history.events)) {
      add_bytes(event.pool.value_or(0), -GetGrowth(event), event.stream);
    }
    for (const auto& [pool, idle] : pools) {
      if (idle.bytes <= 0) continue;
      builder_.SelectPool(pool);
      BERTH_RETURN_IF_ERROR(builder_.Reserve(ClampBytes(idle.bytes), idle.stream));
    }
    return absl::OkStatus();
  }

  absl::Status AddEvent(const SnapshotEvent& event) {
    const uint16_t pool = event.pool.value_or(0);
    switch (event.kind) {
      case kAllocate:
        return AddAllocation(event, "");
      case kFree: {
        const auto id = live_ids_.extract(event.address);
        return id.empty() ? MakeRepeatError(event, "freed") : builder_.Free(id.mapped());
      }
      case kRefusal:
        builder_.SelectPool(pool);
        return builder_.AddRefusedRequest(next_id_++, event.bytes, event.stream,
                                          InternLabel(event.frames));
      case kRelease:
        // A private pool releases memory only after the program has let go of the pool.
        if (event.is_automatic && pool == 0) break;
        builder_.SelectPool(pool);
        builder_.Trim(0);
        break;
      case kReserveSegment:
      case kReservePages:
        break;
    }
    return absl::OkStatus();
  }

  absl::Status AddAllocation(const SnapshotEvent& block, std::string_view default_label) {
    if (!live_ids_.emplace(block.address, next_id_).second) {
      return MakeRepeatError(block, "allocated");
    }
    const uint32_t label = InternLabel(block.frames);
    builder_.SelectPool(block.pool.value_or(0));
    return builder_.Allocate(next_id_++, block.bytes, block.stream,
                             label != 0 ? label : builder_.Label(default_label));
  }

  // Events may share their frames, and each list is searched once.
  uint32_t InternLabel(StackFrames frames) {
    const auto [label, is_new] = labels_.try_emplace(frames.data());
    if (is_new) label->second = builder_.Label(make_label_(frames));
    return label->second;
  }

  static absl::Status MakeRepeatError(const SnapshotEvent& event, std::string_view verb) {
    return absl::InvalidArgumentError(
        absl::StrCat("the block at 0x", absl::Hex(event.address), " is ", verb, " twice"));
  }

  TraceBuilder builder_;
  const absl::FunctionRef<std::string(StackFrames)> make_label_;
  absl::flat_hash_map<uint64_t, uint64_t> live_ids_;  // By address.
  absl::flat_hash_map<const Pickle::Ref*, uint32_t> labels_;
  uint64_t next_id_ = 0;
};

}  // namespace

bool HasRequests(const SnapshotHistory& history, const TraceReadOptions& options) {
  const auto is_request = [&](const SnapshotEvent& event) {
    return event.bytes > 0 && (event.kind == kAllocate || event.kind == kFree ||
                               (event.kind == kRefusal && !options.skip_refused_requests));
  };
  return std::ranges::any_of(history.events, is_request) ||
         std::ranges::any_of(history.final_blocks, is_request);
}

absl::StatusOr<Trace> ConvertToTrace(SnapshotHistory history, const TraceReadOptions& options,
                                     absl::FunctionRef<std::string(StackFrames)> make_label) {
  InferPools(history);
  MarkAutomaticReleases(history.events);
  BERTH_ASSIGN_OR_RETURN(Trace trace, HistoryConverter(options, make_label).Convert(history));
  trace.recorded = DescribeAllocator(history);
  return trace;
}

}  // namespace berth
