#ifndef BERTH_MEMORY_INTERNAL_STREAM_EVENT_BATCHER_H_
#define BERTH_MEMORY_INTERNAL_STREAM_EVENT_BATCHER_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "berth/memory/internal/stream/vector_clock.h"

namespace berth::internal {

// Decides, for one allocator, when the frees on a foreign stream are worth an event. An event lets
// other streams, and captures, reuse that memory. Not thread-safe.
class EventBatcher {
 public:
  // With `every_free`, the stream itself needs an event before it can reuse its memory.
  explicit EventBatcher(bool every_free) : every_free_(every_free) {}

  // A stream must be added before IsBatchDue or StartBatch names it.
  void AddStream(const StreamState& stream) {
    if (stream.slot >= batches_.size()) batches_.resize(stream.slot + 1);
    batches_[stream.slot] = {};
  }
  // Adds to the bytes that no event on `stream` covers.
  void AddFreedBytes(const StreamState& stream, uint64_t bytes) {
    if (stream.slot < batches_.size()) batches_[stream.slot].bytes += bytes;
  }
  bool IsBatchDue(const StreamState& stream) const {
    const Batch& batch = batches_[stream.slot];
    if (event_budget_ == 0) return batch.bytes > unbudgeted_limit_bytes_;
    return batch.bytes >= batch.limit_bytes;
  }
  // Call it when an event has been recorded on `stream`.
  void StartBatch(const StreamState& stream) {
    batches_[stream.slot].bytes = 0;
    if (every_free_) return;
    uint64_t& limit_bytes = batches_[stream.slot].limit_bytes;
    limit_bytes = std::min(2 * limit_bytes, kMaxBatchBytes);
    event_budget_ = std::max(event_budget_ - 1, 0);
  }

  bool has_event_budget() const { return event_budget_ > 0; }
  // Call it when another stream, or a capture, uses the allocator.
  void ResetEventBudget() { event_budget_ = kSharedEventBudget; }
  // A capture can begin at any time, and cannot reuse memory that no event covers. So even a single
  // stream must not leave more uncovered than the allocator could replace by growing.
  void SetLimit(uint64_t limit_bytes, uint64_t reserved_bytes) {
    const uint64_t headroom_bytes = limit_bytes - std::min(limit_bytes, reserved_bytes);
    unbudgeted_limit_bytes_ =
        headroom_bytes < reserved_bytes ? std::max(headroom_bytes, kMaxBatchBytes) : kNoLimit;
  }

 private:
  // A stream's first batches are tiny, so that a short-lived one leaves nothing uncovered.
  struct Batch {
    uint64_t bytes = 0;
    uint64_t limit_bytes = 1;
  };

  static constexpr uint64_t kMaxBatchBytes = 1 << 20;
  static constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();
  // A stream that is the allocator's only user stops recording events after this many.
  static constexpr int kInitialEventBudget = 64;
  static constexpr int kSharedEventBudget = 1 << 16;

  const bool every_free_;
  int event_budget_ = kInitialEventBudget;
  uint64_t unbudgeted_limit_bytes_ = kNoLimit;
  std::vector<Batch> batches_;  // By slot.
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_EVENT_BATCHER_H_
