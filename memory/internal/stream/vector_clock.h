// Logical time on streams.
//
// The work of a stream is divided into epochs: recording an event or synchronising closes the open
// one. "Stream B has waited for epoch 7 of stream A" can then be checked with no device call.

#ifndef BERTH_MEMORY_INTERNAL_STREAM_VECTOR_CLOCK_H_
#define BERTH_MEMORY_INTERNAL_STREAM_VECTOR_CLOCK_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "berth/memory/stream_ref.h"
#include "berth/runtime/types.h"

namespace berth::internal {

// Never wraps: at a billion a second, 64 bits last for centuries.
using Epoch = uint64_t;

// What a StreamState stands for, which decides what can complete its epochs.
enum class StreamKind : uint8_t {
  kVacant,
  kOwned,      // Created by the timeline. An event can be recorded on it at any time.
  kDestroyed,  // Was kOwned. The event recorded before its destruction covers every epoch.
  // May have been destroyed, so an event is recorded on it only in a call that passes it, or while
  // it is adopted.
  kForeign,
  // A foreign stream under ReusePolicy::kPyTorch. Any stream may use its blocks unannounced, so
  // only a device-wide event or synchronisation completes an epoch.
  kDeviceWide,
  // A stream within captures. An epoch stands for every launch of the graph that captured it, and
  // completes when that graph and the earlier ones of its GraphGroup have been destroyed.
  kCapture,
  // The lifetime of one graph. No stream is ever ordered after it, and it occupies no slot.
  kGraph,
};

// The part of a stream's state that is read without a lock. The object outlives its stream and is
// reused for another, whose epochs continue from the previous stream's.
struct StreamState {
  static constexpr uint32_t kFirstSlot = 2;  // An allocator reserves the lower slots.
  static constexpr uint32_t kSlotLimit = 8192;

  static constexpr uint32_t GetSlot(uint64_t key) { return key % kSlotLimit; }
  bool has_slot() const { return slot < kSlotLimit; }
  bool is_graph() const { return kind == StreamKind::kCapture || kind == StreamKind::kGraph; }

  uint32_t slot = 0;  // Unique. At least kSlotLimit for kGraph.
  std::atomic<StreamKind> kind = StreamKind::kVacant;
  std::atomic<ReusePolicy> reuse_policy = ReusePolicy::kStreamOrdered;
  // While the stream is driven, the key of its StreamRefs: generation * kSlotLimit + slot, with a
  // generation that is unique in the process. Otherwise zero.
  std::atomic<uint64_t> key = 0;
  std::atomic<Epoch> epoch = 0;      // Work queued now belongs to this one.
  std::atomic<Epoch> completed = 0;  // This and all earlier ones have finished.
  std::atomic<uint64_t> clock_version = 0;
  std::atomic<StreamId> id{};
};

// The end of one epoch of one stream.
struct StreamTimestamp {
  StreamState* stream = nullptr;
  Epoch epoch = 0;

  static StreamTimestamp Now(StreamState& stream) {
    return {&stream, stream.epoch.load(std::memory_order_acquire)};
  }
  // Opens the next epoch, and returns the end of the one that was open.
  static StreamTimestamp CloseEpoch(StreamState& stream) { return {&stream, stream.epoch++}; }
  bool complete() const { return epoch <= stream->completed.load(std::memory_order_acquire); }
};

// At most one timestamp for each stream. It is sparse, so its cost depends on the streams that
// interact, not on those that exist.
class VectorClock {
 public:
  VectorClock() = default;
  explicit VectorClock(StreamTimestamp timestamp) : timestamps_{timestamp} {}

  auto begin() const { return timestamps_.begin(); }
  auto end() const { return timestamps_.end(); }
  size_t size() const { return timestamps_.size(); }
  bool empty() const { return timestamps_.empty(); }

  bool Covers(StreamTimestamp timestamp) const {
    const auto at = std::ranges::lower_bound(timestamps_, timestamp.stream->slot, {}, GetSlot);
    return at != end() && at->stream == timestamp.stream && at->epoch >= timestamp.epoch;
  }

  void Advance(StreamTimestamp timestamp) {
    const auto at = std::ranges::lower_bound(timestamps_, timestamp.stream->slot, {}, GetSlot);
    if (at != end() && at->stream == timestamp.stream) {
      at->epoch = std::max(at->epoch, timestamp.epoch);
    } else {
      timestamps_.insert(at, timestamp);
    }
  }
  void Advance(const VectorClock& other) {
    for (const StreamTimestamp timestamp : other) Advance(timestamp);
  }

  void Forget(const StreamState& stream) {
    RemoveIf([&](StreamTimestamp timestamp) { return timestamp.stream == &stream; });
  }
  void ForgetComplete() {
    RemoveIf([](StreamTimestamp timestamp) { return timestamp.complete(); });
  }

 private:
  static constexpr auto GetSlot = [](StreamTimestamp timestamp) { return timestamp.stream->slot; };

  template <class Predicate>
  void RemoveIf(Predicate predicate) {
    timestamps_.erase(std::ranges::remove_if(timestamps_, predicate).begin(), timestamps_.end());
  }

  absl::InlinedVector<StreamTimestamp, 4> timestamps_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_VECTOR_CLOCK_H_
