#include "berth/executor/run_tracker.h"

#include <utility>

#include "berth/base/status_macros.h"
#include "berth/executor/prefix_status.h"

namespace berth::internal {

RunState& RunTracker::TrackCurrentRun(bool has_handle) {
  last_tracked_run_id_ = current_run_id_;
  const std::scoped_lock lock(mutex_);
  if (!spare_states_.empty()) {
    spare_states_.back().key() = current_run_id_;
    states_.insert(std::move(spare_states_.back()));
    spare_states_.pop_back();
  }
  RunState& state = states_[current_run_id_];
  state = {.run_id = current_run_id_,
           .event = std::move(state.event),
           .retained_blocks = std::move(state.retained_blocks),
           .has_handle = has_handle};
  return state;
}

absl::Status RunTracker::RecordEndOfRun(RunState& state, StreamRef stream) {
  if (!state.event.has_value()) {
    BERTH_ASSIGN_OR_RETURN(state.event, timeline_.CreateEvent());
  }
  BERTH_RETURN_IF_ERROR(timeline_.Record(*state.event, stream));
  state.event_recorded = true;
  return absl::OkStatus();
}

void RunTracker::PollTrackedRuns() {
  while (true) {
    std::unique_lock lock(mutex_);
    auto oldest = states_.upper_bound(finished_run_id_);
    while (oldest != states_.end() && !oldest->second.event_recorded) ++oldest;
    if (oldest == states_.end()) return;
    // Only this thread reuses a state, so it stays valid even if a handle recycles it.
    const RunState& state = oldest->second;
    lock.unlock();
    // If the query fails, the run stays unfinished, and a wait for it asks the device again.
    if (!timeline_.IsComplete(*state.event).value_or(false)) return;
    MarkFinished(state.run_id);
  }
}

void RunTracker::MarkFinished(uint64_t run_id) {
  std::unique_lock lock(mutex_);
  while (finished_run_id_ < run_id) {
    const auto next = states_.upper_bound(finished_run_id_);
    if (next == states_.end() || next->first > run_id) {
      finished_run_id_ = run_id;
      return;
    }
    // The thread that advances finished_run_id_ past a run has sole access to its blocks.
    RunState& state = next->second;
    finished_run_id_ = state.run_id;
    if (state.cancel_requested) --pending_cancel_count_;
    lock.unlock();
    state.retained_blocks.clear();
    lock.lock();
    state.finished = true;
    RecycleIfUnused(state);
  }
}

void RunTracker::RecycleIfUnused(const RunState& state) {
  if (state.finished && !state.has_handle) spare_states_.push_back(states_.extract(state.run_id));
}

absl::Status RunTracker::TakeUnownedError() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(unowned_error_, absl::OkStatus());
}

void RunTracker::AbortAllRuns(const absl::Status& error) {
  const std::scoped_lock lock(mutex_);
  stopped_run_id_ = UINT64_MAX;
  for (auto& [run_id, state] : states_) {
    if (run_id > finished_run_id_) state.status.Update(error);
  }
}

absl::StatusOr<bool> RunTracker::SynchronizeRun(
    const RunState& state, std::optional<std::chrono::steady_clock::time_point> deadline) {
  if (state.run_id <= finished_run_id_) return true;
  if (deadline.has_value()) {
    // The timeline is asked first, since it refuses to call the device in a forked child.
    BERTH_ASSIGN_OR_RETURN(bool complete, timeline_.IsComplete(*state.event));
    if (!complete && std::chrono::steady_clock::now() < *deadline) {
      BERTH_ASSIGN_OR_RETURN(complete,
                             device_.SynchronizeEventUntil(state.event->handle(), *deadline));
    }
    if (!complete) return false;
  }
  // Also for a complete event: only a synchronisation reports the errors of untagged work.
  BERTH_RETURN_IF_ERROR(timeline_.Synchronize(*state.event));
  MarkFinished(state.run_id);
  return true;
}

absl::StatusOr<bool> RunTracker::WaitForRun(
    RunState& state, std::optional<std::chrono::steady_clock::time_point> deadline) {
  const absl::StatusOr<bool> finished = SynchronizeRun(state, deadline);
  if (finished.ok() && !*finished) return false;
  const std::scoped_lock lock(mutex_);
  // A device may report an error only once, so it is kept as the run's status.
  state.status.Update(finished.status());
  state.status_returned = true;
  BERTH_RETURN_IF_ERROR(state.status);
  return true;
}

void RunTracker::CancelRun(RunState& state) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(state.cancel_requested, true)) return;
  if (state.run_id > finished_run_id_) ++pending_cancel_count_;
}

void RunTracker::ReleaseHandle(RunState& state) {
  const std::scoped_lock lock(mutex_);
  state.has_handle = false;
  if (!state.status_returned && !state.cancel_requested) unowned_error_.Update(state.status);
  RecycleIfUnused(state);
}

// Relaxed loads suffice: the device orders a task behind the failure of any that it depends on.
bool RunTracker::ShouldExecute(const WorkTag& tag) {
  if (tag.run_id <= stopped_run_id_.load(std::memory_order_relaxed)) return false;
  if (pending_cancel_count_.load(std::memory_order_relaxed) == 0) [[likely]] {
    return true;
  }
  const std::scoped_lock lock(mutex_);
  const auto entry = states_.find(tag.run_id);
  if (entry == states_.end() || !entry->second.cancel_requested) return true;
  StopRun(tag, absl::CancelledError("not started, because the run was cancelled"));
  return false;
}

void RunTracker::ReportError(const WorkTag& tag, const absl::Status& error) {
  const std::scoped_lock lock(mutex_);
  StopRun(tag, error);
}

void RunTracker::StopRun(const WorkTag& tag, const absl::Status& error) {
  if (tag.run_id <= stopped_run_id_) return;  // Only a run's first error is kept.
  stopped_run_id_ = tag.run_id;
  const auto entry = states_.find(tag.run_id);
  const bool owned =
      entry != states_.end() && (entry->second.has_handle || entry->second.cancel_requested);
  (owned ? entry->second.status : unowned_error_)
      .Update(PrefixStatus(tag.task_index == kTensorCopyIndex ? "the copy of an input or output"
                                                              : plan_.TaskLabel(tag.task_index),
                           error));
}

}  // namespace berth::internal
