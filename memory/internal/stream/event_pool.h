#ifndef BERTH_MEMORY_INTERNAL_STREAM_EVENT_POOL_H_
#define BERTH_MEMORY_INTERNAL_STREAM_EVENT_POOL_H_

#include <vector>

#include "absl/status/statusor.h"
#include "berth/runtime/device.h"

namespace berth::internal {

// Reuses one device's events. Not thread-safe.
class EventPool {
 public:
  explicit EventPool(Device& device) : device_(device) {}
  EventPool(const EventPool&) = delete;
  EventPool& operator=(const EventPool&) = delete;
  // Destroys the events that have been released.
  ~EventPool();

  absl::StatusOr<EventHandle> Acquire();
  void Release(EventHandle event) { free_events_.push_back(event); }

  // Between these calls a thread is blocked on `event`, so Acquire does not return it.
  void BeginWait(EventHandle event) { awaited_events_.push_back(event); }
  void EndWait(EventHandle event);

 private:
  Device& device_;
  std::vector<EventHandle> free_events_;
  std::vector<EventHandle> awaited_events_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_EVENT_POOL_H_
