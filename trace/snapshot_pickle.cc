#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "berth/trace/pickle_writer.h"
#include "berth/trace/snapshot_file.h"

namespace berth {
namespace {

using Kind = AllocatorEvent::Kind;

// Every stream shares the segments, and the viewer joins mapped ranges only if their streams match.
constexpr uint64_t kSegmentStream = 0;

// Empty for an event that PyTorch does not have.
std::string_view Action(const HistoryEvent& event) {
  switch (event.kind) {
    case Kind::kAllocate:
      return "alloc";
    case Kind::kFree:
      return "free_requested";
    case Kind::kReusable:
      return "free_completed";
    case Kind::kReserve:
      return event.expandable ? "segment_map" : "segment_alloc";
    case Kind::kUnreserve:
      return event.expandable ? "segment_unmap" : "segment_free";
    case Kind::kOutOfMemory:
      return "oom";
    default:
      return "";
  }
}

std::string_view State(const BlockSnapshot& block) {
  if (block.state == BlockState::kIdle) return "inactive";
  return block.state == BlockState::kAllocated ? "active_allocated" : "active_pending_free";
}

// A label stands in for the stack.
void WriteFrames(std::string_view label, PickleWriter& out) {
  out.Text("frames").BeginList();
  if (!label.empty()) {
    out.BeginDict().Text("filename").Text("").Text("line").Integer(0);
    out.Text("name").Text(label).End();
  }
  out.End();
}

void WriteSegments(const MemorySnapshot& snapshot, uint64_t pool, PickleWriter& out) {
  absl::flat_hash_map<DeviceAddress, uint32_t> labels;
  for (const HistoryEvent& event : snapshot.history) {
    if (event.kind == Kind::kAllocate) labels[event.address] = event.label;
  }
  for (const SegmentSnapshot& segment : snapshot.state.segments) {
    uint64_t allocated = 0, active = 0, requested = 0;
    out.BeginDict().Text("blocks").BeginList();
    for (const BlockSnapshot& block : segment.blocks) {
      const bool idle = block.state == BlockState::kIdle;
      allocated += block.state == BlockState::kAllocated ? block.range.bytes : 0;
      active += idle ? 0 : block.range.bytes;
      requested += block.requested_bytes;
      out.BeginDict().Text("address").Integer(Bits(block.range.address));
      out.Text("size").Integer(block.range.bytes);
      out.Text("requested_size").Integer(block.requested_bytes);
      out.Text("state").Text(State(block));
      WriteFrames(snapshot.labels[idle ? 0 : labels[block.range.address]], out);
      out.End();
    }
    out.End().Text("device").Integer(snapshot.state.device);
    out.Text("address").Integer(Bits(segment.range.address));
    out.Text("total_size").Integer(segment.range.bytes);
    out.Text("allocated_size").Integer(allocated).Text("active_size").Integer(active);
    out.Text("requested_size").Integer(requested).Text("stream").Integer(kSegmentStream);
    out.Text("segment_type").Text(segment.small ? "small" : "large");
    out.Text("segment_pool_id").Pair(0, pool).Text("is_expandable").Boolean(segment.expandable);
    WriteFrames("", out);
    out.End();
  }
}

void WriteHistory(const MemorySnapshot& snapshot, uint64_t pool, PickleWriter& out) {
  bool is_trimming = false;
  for (const HistoryEvent& event : snapshot.history) {
    if (event.kind != Kind::kUnreserve && event.kind != Kind::kReusable) {
      is_trimming = event.kind == Kind::kTrim;
    }
    const std::string_view action = Action(event);
    if (action.empty()) continue;
    const bool of_segment = event.kind == Kind::kReserve || event.kind == Kind::kUnreserve;
    out.BeginDict().Text("action").Text(action);
    out.Text(event.kind == Kind::kOutOfMemory ? "device_free" : "addr");
    out.Integer(Bits(event.address));
    out.Text("size").Integer(event.bytes);
    out.Text("stream").Integer(of_segment ? kSegmentStream : std::to_underlying(event.stream));
    if (pool != 0) out.Text("pool_id").Pair(0, pool);
    // Berth's own key. Replay takes any other release for an empty_cache call.
    if (event.kind == Kind::kUnreserve && !is_trimming) out.Text("automatic").Boolean(true);
    WriteFrames(snapshot.labels[event.label], out);
    out.End();
  }
}

}  // namespace

std::string ToTorchPickle(std::span<const MemorySnapshot> snapshots) {
  PickleWriter out;
  std::map<int, uint64_t> pools;  // By device.
  out.BeginDict().Text("segments").BeginList();
  for (const MemorySnapshot& snapshot : snapshots) {
    WriteSegments(snapshot, pools[snapshot.state.device]++, out);
  }
  out.End().Text("device_traces").BeginList();
  for (int device = 0; device <= (pools.empty() ? 0 : pools.rbegin()->first); ++device) {
    out.BeginList();
    for (uint64_t pool = 0; const MemorySnapshot& snapshot : snapshots) {
      if (snapshot.state.device == device) WriteHistory(snapshot, pool++, out);
    }
    out.End();
  }
  out.End().Text("allocator_settings").BeginDict();
  if (std::ranges::any_of(snapshots, [](const auto& entry) { return entry.dropped_events > 0; })) {
    out.Text("trace_alloc_overflowed").Boolean(true);
  }
  out.End().End();
  return std::move(out).Finish();
}

}  // namespace berth
