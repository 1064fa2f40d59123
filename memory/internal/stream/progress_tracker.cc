#include "berth/memory/internal/stream/progress_tracker.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "berth/base/status_macros.h"

namespace berth::internal {

ProgressTracker::~ProgressTracker() {
  for (const MarkerQueue& queue : stream_markers_) {
    for (const Marker& marker : queue) events_.Release(marker.event);
  }
  for (const Marker& marker : device_markers_) events_.Release(marker.event);
}

bool ProgressTracker::ListCompletedSlots(uint64_t since, std::vector<uint32_t>& slots) const {
  if (completion_count() - since > kLogSize) return false;
  slots.clear();
  for (; since != completion_count(); ++since) slots.push_back(completed_slots_[since % kLogSize]);
  std::ranges::sort(slots);
  slots.erase(std::ranges::unique(slots).begin(), slots.end());
  return true;
}

template <class Function>
void ProgressTracker::NotifyObservers(const MarkerQueue& queue, const Marker& marker,
                                      Function notify) {
  observers_.Notify([&](TimelineObserver& observer) {
    for (const StreamTimestamp timestamp : marker.covered) {
      const StreamState& stream = *timestamp.stream;
      if (stream.id == StreamRegistry::kUnknownId) continue;
      // Observers see a device-wide event as one on each stream, told apart by unused high bits.
      const uint64_t high_bits = &queue == &device_markers_ ? uint64_t{stream.slot} << 50 : 0;
      notify(observer, EventHandle{std::to_underlying(marker.event) ^ high_bits}, stream.id.load());
    }
  });
}

template <class RecordEvent>
absl::Status ProgressTracker::AppendMarker(MarkerQueue& queue, const VectorClock& covered,
                                           RecordEvent record_event) {
  // At kMaxMarkers pending events, re-record the newest event instead of creating one. Poll first,
  // because re-recording a completed event discards its completion.
  if (queue.size() == kMaxMarkers) BERTH_RETURN_IF_ERROR(PollQueue(queue));
  const bool full = queue.size() == kMaxMarkers;
  BERTH_ASSIGN_OR_RETURN(const EventHandle event, full ? queue.back().event : events_.Acquire());
  if (absl::Status status = record_event(event); !status.ok()) {
    if (!full) events_.Release(event);
    return status;
  }
  if (!full) queue.push_back({event});
  queue.back().covered.Advance(covered);
  needs_polling_.store(true, std::memory_order_release);
  NotifyObservers(queue, queue.back(), std::mem_fn(&TimelineObserver::OnProgressEventRecord));
  return absl::OkStatus();
}

absl::Status ProgressTracker::RecordMarker(StreamRecord& record, bool is_last) {
  if (record.slot >= stream_markers_.size()) stream_markers_.resize(record.slot + 1);
  if (stream_markers_[record.slot].empty() && !std::ranges::contains(polled_slots_, record.slot)) {
    polled_slots_.push_back(record.slot);
  }
  // The epoch closes first: a free on another thread that still saw it open had queued its work.
  const StreamTimestamp closed = StreamTimestamp::CloseEpoch(record);
  return AppendMarker(stream_markers_[record.slot],
                      VectorClock(is_last ? StreamTimestamp::Now(record) : closed),
                      [&](EventHandle event) { return device_.RecordEvent(event, record.handle); });
}

absl::Status ProgressTracker::RecordDeviceMarker(const VectorClock& closed) {
  return AppendMarker(device_markers_, closed,
                      [&](EventHandle event) { return device_.RecordDeviceEvent(event); });
}

std::optional<ProgressTracker::Marker> ProgressTracker::FindMarker(StreamTimestamp target) const {
  const uint32_t slot = target.stream->slot;
  std::span<const Marker> own_markers;
  if (slot < stream_markers_.size()) own_markers = stream_markers_[slot];
  for (const std::span<const Marker> markers : {own_markers, std::span(device_markers_)}) {
    for (const Marker& marker : markers) {
      if (marker.covered.Covers(target)) return marker;
    }
  }
  return own_markers.empty() ? std::nullopt : std::optional(own_markers.back());
}

bool ProgressTracker::HasCoveringMarker(StreamTimestamp target) const {
  const std::optional<Marker> marker = FindMarker(target);
  return marker.has_value() && marker->covered.Covers(target);
}

absl::Status ProgressTracker::PollQueue(MarkerQueue& queue) {
  for (DropCompleteMarkers(queue); !queue.empty(); DropCompleteMarkers(queue)) {
    BERTH_ASSIGN_OR_RETURN(const bool complete, device_.IsEventComplete(queue.front().event));
    if (!complete) break;
    NotifyObservers(queue, queue.front(),
                    [](TimelineObserver& observer, EventHandle event, StreamId) {
                      observer.OnProgressEventComplete(event);
                    });
    Complete(VectorClock(queue.front().covered));  // A copy, since Complete drops the marker.
  }
  return absl::OkStatus();
}

absl::Status ProgressTracker::Poll() {
  BERTH_RETURN_IF_ERROR(PollQueue(device_markers_));
  for (const uint32_t slot : polled_slots_) BERTH_RETURN_IF_ERROR(PollQueue(stream_markers_[slot]));
  std::erase_if(polled_slots_, [&](uint32_t slot) { return stream_markers_[slot].empty(); });
  needs_polling_.store(!polled_slots_.empty() || !device_markers_.empty(),
                       std::memory_order_release);
  return absl::OkStatus();
}

void ProgressTracker::DropCompleteMarkers(MarkerQueue& queue) {
  std::erase_if(queue, [&](const Marker& marker) {
    if (!std::ranges::all_of(marker.covered, &StreamTimestamp::complete)) return false;
    events_.Release(marker.event);
    return true;
  });
}

void ProgressTracker::Complete(StreamTimestamp timestamp) {
  if (timestamp.complete()) return;
  StreamState& stream = *timestamp.stream;
  stream.completed.store(timestamp.epoch, std::memory_order_release);
  const uint64_t count = completion_count_.load(std::memory_order_relaxed);
  completed_slots_[count % kLogSize] = stream.slot;
  completion_count_.store(count + 1, std::memory_order_release);
  if (stream.slot < stream_markers_.size()) DropCompleteMarkers(stream_markers_[stream.slot]);
}

void ProgressTracker::Complete(const VectorClock& clock) {
  for (const StreamTimestamp timestamp : clock) {
    if (!timestamp.stream->is_graph()) Complete(timestamp);
  }
}

}  // namespace berth::internal
