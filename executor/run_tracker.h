#ifndef BERTH_EXECUTOR_RUN_TRACKER_H_
#define BERTH_EXECUTOR_RUN_TRACKER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/device_memory.h"
#include "berth/model_args/plan.h"
#include "berth/runtime/work.h"

namespace berth::internal {

// The state of a run that has a handle or retains blocks. Other runs need none.
struct RunState {
  // Set by the context's thread before it returns the run's handle.
  uint64_t run_id = 0;
  std::optional<Event> event;
  bool event_recorded = false;         // At the end of this run.
  std::vector<Block> retained_blocks;  // Released when the run is known to have finished.

  // Guarded by RunTracker::mutex_.
  absl::Status status;
  bool has_handle = false;
  bool finished = false;  // And retained_blocks is empty.
  bool cancel_requested = false;
  bool status_returned = false;
};

// Keeps the status of each run of one context. As the monitor of their work, it routes a task's
// error to its run's owner, and skips the remaining work of a run that failed or was cancelled.
//
// Runs are numbered from 1 and execute one after another, so a run that has finished implies that
// all earlier ones have. States are reused, so a warm run allocates nothing.
class RunTracker final : public WorkMonitor {
 public:
  // The task index of the copy of an input or an output.
  static constexpr uint32_t kTensorCopyIndex = UINT32_MAX;

  // `plan` must outlive the runs' work.
  RunTracker(const Plan& plan, DeviceMemory& memory)
      : plan_(plan), device_(memory.device()), timeline_(memory.timeline()) {}

  // For the context's thread.

  void BeginRun() {
    if (last_tracked_run_id_ > finished_run_id_) PollTrackedRuns();
    ++current_run_id_;
  }
  WorkTag MakeTag(uint32_t task_index) { return {this, current_run_id_, task_index}; }
  // Gives the current run a state, before any of its work is queued.
  RunState& TrackCurrentRun(bool has_handle);
  // Once `stream` is behind all of the run's work. Without this, the run is known to have finished
  // only when a later one is.
  absl::Status RecordEndOfRun(RunState& state, StreamRef stream);
  // The device must have finished every run.
  void MarkAllFinished() { MarkFinished(current_run_id_); }
  // Returns and clears the first error that no handle owns.
  absl::Status TakeUnownedError();
  // Fails every unfinished run with `error`, and skips all work that has not started.
  void AbortAllRuns(const absl::Status& error);

  // For a RunHandle, on any thread.

  absl::StatusOr<bool> WaitForRun(RunState& state,
                                  std::optional<std::chrono::steady_clock::time_point> deadline);
  void CancelRun(RunState& state);
  void ReleaseHandle(RunState& state);

  // For the device.

  uint64_t GetCurrentRunId() const override { return current_run_id_; }
  bool ShouldExecute(const WorkTag& tag) override;
  void ReportError(const WorkTag& tag, const absl::Status& error) override;

 private:
  using StateMap = std::map<uint64_t, RunState>;

  // Marks those runs finished whose events are complete.
  void PollTrackedRuns();
  // Whether the run has finished by `deadline`. An error is the device's.
  absl::StatusOr<bool> SynchronizeRun(
      const RunState& state, std::optional<std::chrono::steady_clock::time_point> deadline);
  // Marks the runs up to `run_id` finished, and releases their blocks.
  void MarkFinished(uint64_t run_id);

  // These require mutex_.
  void StopRun(const WorkTag& tag, const absl::Status& error);
  void RecycleIfUnused(const RunState& state);

  // Read before each task, and written only on a failure or a cancellation.
  std::atomic<uint64_t> stopped_run_id_ = 0;        // No work of a run up to this one may start.
  std::atomic<uint64_t> pending_cancel_count_ = 0;  // Unfinished runs with cancel_requested.

  const Plan& plan_;
  Device& device_;  // The timeline keeps it alive.
  Timeline timeline_;

  alignas(64) uint64_t current_run_id_ = 0;
  uint64_t last_tracked_run_id_ = 0;

  // Never held during a device call or the release of a block: the sim device executes work, and so
  // calls this class, under its own lock.
  std::mutex mutex_;
  std::atomic<uint64_t> finished_run_id_ = 0;  // Written under mutex_.
  StateMap states_;                            // By run id: unfinished, or with a handle.
  std::vector<StateMap::node_type> spare_states_;
  absl::Status unowned_error_;
};

}  // namespace berth::internal

#endif  // BERTH_EXECUTOR_RUN_TRACKER_H_
