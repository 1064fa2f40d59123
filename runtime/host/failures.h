#ifndef BERTH_RUNTIME_HOST_FAILURES_H_
#define BERTH_RUNTIME_HOST_FAILURES_H_

#include <atomic>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "berth/runtime/host/command_queue.h"

namespace berth::host {

// Errors of queued work that has no WorkMonitor, kept until a synchronisation that waits for that
// work reports them. So a stream reports only the failures of work it depends on. Thread-safe.
class Failures {
 public:
  void Add(Point at, absl::Status error);
  // `waiter` comes after `awaited`.
  void Spread(Point awaited, Point waiter);
  bool AnyBefore(Point point) const;
  // Removes those before `point` and returns the first.
  absl::Status Take(Point point);

 private:
  struct Failure {
    bool IsBefore(Point point) const;

    absl::Status error;
    std::vector<Point> reach;  // Where it happened, and where each stream first waited for that.
  };

  std::atomic<bool> any_ = false;
  mutable std::mutex mutex_;
  std::vector<Failure> failures_;
};

}  // namespace berth::host

#endif  // BERTH_RUNTIME_HOST_FAILURES_H_
