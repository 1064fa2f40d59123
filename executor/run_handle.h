#ifndef BERTH_EXECUTOR_RUN_HANDLE_H_
#define BERTH_EXECUTOR_RUN_HANDLE_H_

#include <chrono>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/executor/run_report.h"

namespace berth {

namespace internal {
class RunTracker;
struct RunState;
}  // namespace internal

// The owner of one queued run's status; see Context::SubmitRun. It may outlive its context, and any
// threads may call its const methods at once, also while the context queues further runs.
//
// Destroying a handle neither waits nor cancels. If the run was not cancelled, an error that the
// handle never returned goes to Context::Wait.
class [[nodiscard]] RunHandle {
 public:
  RunHandle() = default;  // Refers to no run, like a moved-from handle: FailedPrecondition.
  RunHandle(RunHandle&& other) noexcept { Swap(other); }
  RunHandle& operator=(RunHandle other) noexcept {
    Swap(other);
    return *this;
  }
  ~RunHandle();

  const RunReport& report() const { return report_; }

  // Blocks until the run has finished, and returns its status: OK, the first error of a task,
  // prefixed by that task's index and name, or Cancelled. Every call returns the same status.
  absl::Status Wait() const;
  // The same with a timeout: true if the run succeeded, false if it has not finished, or its error.
  absl::StatusOr<bool> WaitFor(std::chrono::nanoseconds timeout) const;
  // The same without blocking.
  absl::StatusOr<bool> Poll() const { return WaitFor(std::chrono::nanoseconds::zero()); }

  // Skips the tasks that have not started, where the device can (see WorkTag). Does not block. The
  // run still finishes in stream order, and its status is Cancelled only if it skipped something.
  void Cancel() const;

 private:
  friend class Context;

  void Swap(RunHandle& other);

  std::shared_ptr<internal::RunTracker> tracker_;
  internal::RunState* state_ = nullptr;
  RunReport report_;
};

}  // namespace berth

#endif  // BERTH_EXECUTOR_RUN_HANDLE_H_
