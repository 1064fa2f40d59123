#include <string>
#include <utility>

#include "berth/proto/snapshot.pb.h"
#include "berth/trace/snapshot_file.h"
#include "berth/trace/trace.h"

namespace berth {
namespace {

using Message = proto::Snapshot;

constexpr uint32_t kFormatVersion = 1;

Message::Block::State ToMessage(BlockState state) {
  if (state == BlockState::kIdle) return Message::Block::IDLE;
  return state == BlockState::kAllocated ? Message::Block::ALLOCATED : Message::Block::PENDING_FREE;
}

void Fill(const SegmentSnapshot& segment, Message::Segment& out) {
  out.set_address(Bits(segment.range.address));
  out.set_bytes(segment.range.bytes);
  out.set_small(segment.small);
  out.set_expandable(segment.expandable);
  for (const BlockSnapshot& block : segment.blocks) {
    Message::Block& added = *out.add_blocks();
    added.set_address(Bits(block.range.address));
    added.set_bytes(block.range.bytes);
    added.set_state(ToMessage(block.state));
    added.set_requested_bytes(block.requested_bytes);
    added.set_owner(Bits(block.owner));
    for (const StreamId stream : block.streams) added.add_streams(std::to_underlying(stream));
  }
}

void Fill(const HistoryEvent& event, Message::Event& out) {
  static_assert(std::to_underlying(AllocatorEvent::Kind::kTrim) == Message::Event::TRIM,
                "both enums list the same kinds in the same order");
  out.set_kind(static_cast<Message::Event::Kind>(event.kind));
  out.set_address(Bits(event.address));
  out.set_bytes(event.bytes);
  out.set_stream(std::to_underlying(event.stream));
  out.set_label(event.label);
  out.set_further_piece(event.further_piece);
  if (event.kind == AllocatorEvent::Kind::kPhase) {
    out.set_phase(std::string(kTracePhases[std::to_underlying(event.phase)]));
  }
}

void Fill(const MemorySnapshot& snapshot, Message::Allocator& out) {
  out.set_name(snapshot.state.name);
  out.set_device(snapshot.state.device);
  out.set_memory_type(std::string(Name(snapshot.state.type)));
  for (const auto& [name, value] : Flatten(snapshot.state.stats)) {
    (*out.mutable_stats())[name] = value;
  }
  for (const SegmentSnapshot& segment : snapshot.state.segments) Fill(segment, *out.add_segments());
  for (const HistoryEvent& event : snapshot.history) Fill(event, *out.add_history());
  out.set_dropped_events(snapshot.dropped_events);
  for (const std::string& label : snapshot.labels) out.add_labels(label);
}

}  // namespace

absl::StatusOr<std::string> ToProtobuf(std::span<const MemorySnapshot> snapshots) {
  Message message;
  for (const MemorySnapshot& snapshot : snapshots) Fill(snapshot, *message.add_allocators());
  message.set_format_version(kFormatVersion);
  if (std::string bytes; message.SerializeToString(&bytes)) return bytes;
  return absl::OutOfRangeError("the snapshot is over protobuf's limit of 2 GiB; keep fewer events");
}

}  // namespace berth
