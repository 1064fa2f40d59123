#ifndef BERTH_MEMORY_INTERNAL_STREAM_PROGRESS_TRACKER_H_
#define BERTH_MEMORY_INTERNAL_STREAM_PROGRESS_TRACKER_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/internal/stream/event_pool.h"
#include "berth/memory/internal/stream/stream_registry.h"
#include "berth/memory/internal/stream/timeline_observer_list.h"
#include "berth/memory/internal/stream/vector_clock.h"
#include "berth/runtime/device.h"

namespace berth::internal {

// Finds out which epochs have finished, by recording events and polling them. Not thread-safe,
// except for the two accessors.
class ProgressTracker {
 public:
  // A recorded event, and the work that has finished when it has.
  struct Marker {
    EventHandle event;
    VectorClock covered;
  };

  ProgressTracker(Device& device, EventPool& events, TimelineObserverList& observers)
      : device_(device), events_(events), observers_(observers) {}
  ProgressTracker(const ProgressTracker&) = delete;
  ProgressTracker& operator=(const ProgressTracker&) = delete;
  ~ProgressTracker();

  // The number of times that a stream's `completed` has changed.
  uint64_t completion_count() const { return completion_count_.load(std::memory_order_acquire); }
  bool needs_polling() const { return needs_polling_.load(std::memory_order_acquire); }
  // Sets `slots` to those, sorted, whose `completed` has changed since completion_count() was
  // `since`. Returns false if too many completions have occurred since.
  bool ListCompletedSlots(uint64_t since, std::vector<uint32_t>& slots) const;

  // Closes the open epoch with an event. The stream must exist, and must not be capturing. With
  // `is_last`, the stream will get no more work, so the event covers the next epoch too.
  absl::Status RecordMarker(StreamRecord& record, bool is_last = false);
  // Records a device-wide event. `closed` holds epochs that have been closed already.
  absl::Status RecordDeviceMarker(const VectorClock& closed);
  // The oldest marker that covers `target`, preferring those of its own stream. If none does, the
  // newest marker of that stream, which covers part of the work.
  std::optional<Marker> FindMarker(StreamTimestamp target) const;
  bool HasCoveringMarker(StreamTimestamp target) const;

  absl::Status Poll();
  // `timestamp` must be of a stream with a slot.
  void Complete(StreamTimestamp timestamp);
  // Skips the timestamps of graphs, which can be launched again.
  void Complete(const VectorClock& clock);

 private:
  using MarkerQueue = std::vector<Marker>;  // Oldest first.

  static constexpr size_t kMaxMarkers = 8;  // In one queue.
  static constexpr size_t kLogSize = 256;

  template <class RecordEvent>
  absl::Status AppendMarker(MarkerQueue& queue, const VectorClock& covered,
                            RecordEvent record_event);
  absl::Status PollQueue(MarkerQueue& queue);
  // Calls `notify(observer, event, stream)` for each stream that a marker of `queue` covers.
  template <class Function>
  void NotifyObservers(const MarkerQueue& queue, const Marker& marker, Function notify);
  // Releases the markers whose work is known to have finished.
  void DropCompleteMarkers(MarkerQueue& queue);

  Device& device_;
  EventPool& events_;
  TimelineObserverList& observers_;
  std::vector<MarkerQueue> stream_markers_;  // By slot.
  std::vector<uint32_t> polled_slots_;       // Includes every slot that has markers.
  MarkerQueue device_markers_;
  std::array<uint16_t, kLogSize> completed_slots_{};  // A ring, indexed by completion count.
  alignas(64) std::atomic<uint64_t> completion_count_ = 0;
  std::atomic<bool> needs_polling_ = false;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_PROGRESS_TRACKER_H_
