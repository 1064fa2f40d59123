#ifndef BERTH_MEMORY_INTERNAL_STREAM_TIMELINE_OBSERVER_LIST_H_
#define BERTH_MEMORY_INTERNAL_STREAM_TIMELINE_OBSERVER_LIST_H_

#include <vector>

#include "absl/status/status.h"
#include "berth/memory/observer.h"
#include "berth/memory/reentrancy_detector.h"

namespace berth::internal {

// One device's TimelineObservers. Not thread-safe, except for the two reentrancy checks.
class TimelineObserverList {
 public:
  void SetObserving(TimelineObserver& observer, bool observing) {
    std::erase(observers_, &observer);
    if (observing) observers_.push_back(&observer);
  }

  // Calls `notify(TimelineObserver&)` for each observer.
  template <class Function>
  void Notify(Function notify) {
    if (observers_.empty()) return;
    const ReentrancyDetector::Scope scope(reentrancy_);
    for (TimelineObserver* const observer : observers_) notify(*observer);
  }

  absl::Status CheckNotReentered() const { return reentrancy_.Check(kReentrancyMessage); }
  void AbortIfReentered() const { reentrancy_.AbortIfReentered(kReentrancyMessage); }

 private:
  static constexpr char kReentrancyMessage[] =
      "a TimelineObserver runs under the timeline's lock and must not call the timeline or its "
      "allocators";

  std::vector<TimelineObserver*> observers_;
  ReentrancyDetector reentrancy_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_TIMELINE_OBSERVER_LIST_H_
