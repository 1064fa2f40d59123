#include "berth/memory/internal/stream/event_pool.h"

#include <algorithm>

namespace berth::internal {

EventPool::~EventPool() {
  for (const EventHandle event : free_events_) {
    // No caller can receive an error, so retry once.
    if (!device_.DestroyEvent(event).ok()) device_.DestroyEvent(event).IgnoreError();
  }
}

absl::StatusOr<EventHandle> EventPool::Acquire() {
  if (free_events_.empty() || std::ranges::contains(awaited_events_, free_events_.back())) {
    return device_.CreateEvent();
  }
  const EventHandle event = free_events_.back();
  free_events_.pop_back();
  return event;
}

void EventPool::EndWait(EventHandle event) {
  awaited_events_.erase(std::ranges::find(awaited_events_, event));
}

}  // namespace berth::internal
