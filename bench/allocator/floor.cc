#include "berth/bench/allocator/floor.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

namespace berth::bench {
namespace {

// For each stream, the last of its epochs that is known to be over.
using Clock = std::vector<uint64_t>;
// For each stream that used some memory, the epoch of its last use.
using Uses = std::map<uint16_t, uint64_t>;

constexpr uint64_t kStillInUse = 0;

class IdealAllocator {
 public:
  explicit IdealAllocator(const Trace& trace)
      : host_(trace.stream_ids.size()),
        streams_(host_.size(), host_),
        events_(trace.event_slots),
        blocks_(trace.block_slots) {}

  void Play(const TraceOp& op) {
    switch (op.action) {
      case TraceAction::kAllocate:
        return Allocate(op);
      case TraceAction::kFree:
        return Free(op);
      case TraceAction::kUse:
        blocks_[op.slot][op.stream] = kStillInUse;
        return;
      case TraceAction::kDone:
        blocks_[op.slot][op.stream] = OpenEpoch(op.stream);
        return;
      case TraceAction::kRecord:
        events_[op.slot] = CloseEpoch(op.stream);
        return;
      case TraceAction::kWait:
        return Join(streams_[op.stream], events_[op.slot]);
      case TraceAction::kSynchronize:
        return Synchronize(op.stream);
      case TraceAction::kMark:
      case TraceAction::kTrim:
      case TraceAction::kSelectPool:
      case TraceAction::kReserve:
        return;
    }
  }

  uint64_t reserved_bytes() const { return reserved_bytes_; }

 private:
  struct Freed {
    Uses uses;
    uint64_t bytes = 0;
  };

  static void Join(Clock& into, const Clock& other) {
    std::ranges::transform(into, other, into.begin(), std::ranges::max);
  }
  uint64_t OpenEpoch(uint16_t stream) const { return streams_[stream][stream] + 1; }
  const Clock& CloseEpoch(uint16_t stream) {
    ++streams_[stream][stream];
    return streams_[stream];
  }

  void Allocate(const TraceOp& op) {
    const auto is_ordered = [&](const Uses::value_type& use) {
      return use.first == op.stream || use.second <= streams_[op.stream][use.first];
    };
    uint64_t needed = op.bytes;
    const auto take = [&](uint64_t& bytes) {
      const uint64_t taken = std::min(needed, bytes);
      bytes -= taken;
      needed -= taken;
    };
    for (size_t i = freed_.size(); i-- > 0 && needed > 0;) {
      if (std::ranges::all_of(freed_[i].uses, is_ordered)) take(freed_[i].bytes);
      if (freed_[i].bytes == 0) freed_.erase(freed_.begin() + i);
    }
    take(clean_bytes_);
    reserved_bytes_ += needed;
    blocks_[op.slot] = {{op.stream, kStillInUse}};
  }

  void Free(const TraceOp& op) {
    Uses& uses = blocks_[op.slot];
    for (auto& [stream, epoch] : uses) {
      if (epoch == kStillInUse) epoch = OpenEpoch(stream);
    }
    if (freed_.empty() || freed_.back().uses != uses) freed_.push_back({std::move(uses)});
    freed_.back().bytes += op.bytes;
  }

  void Synchronize(uint16_t stream) {
    Join(host_, CloseEpoch(stream));
    for (Clock& clock : streams_) Join(clock, host_);
    const auto is_over = [&](const Uses::value_type& use) {
      return use.second <= host_[use.first];
    };
    for (Freed& freed : freed_) {
      if (std::ranges::all_of(freed.uses, is_over)) clean_bytes_ += std::exchange(freed.bytes, 0);
    }
    std::erase_if(freed_, [](const Freed& freed) { return freed.bytes == 0; });
  }

  Clock host_;
  std::vector<Clock> streams_;
  std::vector<Clock> events_;
  std::vector<Uses> blocks_;
  std::vector<Freed> freed_;  // Oldest first.
  uint64_t clean_bytes_ = 0;  // Safe for every stream.
  uint64_t reserved_bytes_ = 0;
};

}  // namespace

uint64_t FloorBytes(const Trace& trace) {
  IdealAllocator allocator(trace);
  for (const TraceOp& op : trace.ops) allocator.Play(op);
  return allocator.reserved_bytes();
}

}  // namespace berth::bench
