#include "berth/trace/trace_formatter.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "berth/trace/trace.h"

namespace berth {
namespace {

using Kind = AllocatorEvent::Kind;

// A trace has no line for a host that waits for an event, so this stream waits and the host for it.
constexpr StreamId kHostProxy{~uint64_t{0}};

}  // namespace

void TraceFormatter::AddLiveBlocks(const AllocatorSnapshot& state) {
  std::map<DeviceAddress, BlockSnapshot> blocks;
  for (const SegmentSnapshot& segment : state.segments) {
    for (const BlockSnapshot& piece : segment.blocks) {
      if (piece.state != BlockState::kAllocated) continue;
      const auto [block, is_new] = blocks.try_emplace(piece.owner, piece);
      if (!is_new) block->second.requested_bytes += piece.requested_bytes;
    }
  }
  for (const auto& [address, block] : blocks) {
    HistoryEvent event = {
        .address = address, .bytes = block.requested_bytes, .kind = Kind::kAllocate};
    if (block.streams.empty()) Add(event);
    for (const StreamId stream : block.streams) {
      event.stream = stream;
      Add(event);
      event.kind = Kind::kUse;
    }
  }
}

void TraceFormatter::Add(const HistoryEvent& event) {
  if (event.kind == Kind::kAllocate) {
    live_blocks_[event.address] = next_block_;
    AddLine('a', {next_block_++, event.bytes, Number(event.stream)});
    if (event.label != 0) AddLabel(event.label);
  } else if (event.kind == Kind::kPhase) {
    absl::StrAppend(&text_, "m ", kTracePhases[std::to_underlying(event.phase)], "\n");
  } else if (event.kind == Kind::kOutOfMemory) {
    // A request that fails before its stream is resolved counts as the first stream's.
    const bool has_stream = event.stream != StreamId{};
    AddLine('o', {next_block_++, event.bytes, has_stream ? Number(event.stream) : 0});
    if (event.label != 0) AddLabel(event.label);
  } else if (event.kind == Kind::kTrim) {
    AddLine('t', {event.bytes});
  } else if (const auto block = live_blocks_.find(event.address); block != live_blocks_.end()) {
    if (event.kind == Kind::kUse) AddLine('u', {block->second, Number(event.stream)});
    if (event.kind == Kind::kDone) AddLine('d', {block->second, Number(event.stream)});
    if (event.kind == Kind::kFree) {
      AddLine('f', {block->second});
      live_blocks_.erase(block);
    }
  }
}

void TraceFormatter::Add(const OrderingEvent& event) {
  using enum OrderingEvent::Kind;
  if (event.kind == kSynchronize) return AddLine('s', {Number(event.stream)});
  if (event.kind == kRecord && events_.try_emplace(event.event, next_event_).second) ++next_event_;
  const auto recorded = events_.find(event.event);
  if (recorded == events_.end()) return;
  if (event.kind == kRecord || event.kind == kWait) {
    AddLine(event.kind == kRecord ? 'r' : 'w', {recorded->second, Number(event.stream)});
  } else if (event.kind == kProgressEventComplete && streams_.size() == 1) {
    deferred_completion_ = recorded->second;
    events_.erase(recorded);  // The handle's next record must not replace this one.
  } else {
    AddHostWait(recorded->second);
  }
}

void TraceFormatter::AddHostWait(uint64_t event_number) {
  const uint64_t proxy = Number(kHostProxy);
  AddLine('w', {event_number, proxy});
  AddLine('s', {proxy});
}

void TraceFormatter::AddLine(char letter, std::initializer_list<uint64_t> numbers) {
  constexpr int kMaxDigits = 20;
  char line[2 + 3 * (1 + kMaxDigits)];
  char* end = line;
  *end++ = letter;
  for (const uint64_t number : numbers) {
    *end++ = ' ';
    end = std::to_chars(end, end + kMaxDigits, number).ptr;
  }
  *end++ = '\n';
  text_.append(line, end - line);
}

void TraceFormatter::AddLabel(uint32_t label) {
  std::string text = labels_.Text(label);
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');
  text_.pop_back();
  absl::StrAppend(&text_, " # ", text, "\n");
}

uint64_t TraceFormatter::Number(StreamId stream) {
  const auto [entry, is_new] = streams_.try_emplace(stream, streams_.size());
  const uint64_t number = entry->second;
  if (is_new) {
    if (const auto event = std::exchange(deferred_completion_, std::nullopt)) AddHostWait(*event);
  }
  return number;
}

}  // namespace berth
