#include "berth/runtime/sim/scheduler.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace berth::sim {

Scheduler::Scheduler(Runner run, std::optional<uint64_t> seed) : run_(std::move(run)) {
  if (seed.has_value()) random_.emplace(*seed);
}

Lane Scheduler::Open(StreamId stream) {
  const auto reusable = std::ranges::find_if(
      closed_, [&](Lane lane) { return known_.Covers(Stamp{lane, lanes_[lane].last_work}); });
  Lane lane = lanes_.size();
  if (reusable == closed_.end()) {
    lanes_.emplace_back();
  } else {
    lane = *reusable;
    closed_.erase(reusable);
  }
  lanes_[lane].stream = stream;
  lanes_[lane].clock.Clear();
  return lane;
}

std::string Scheduler::Name(Lane lane) const {
  const auto stream = std::to_underlying(lanes_[lane].stream);
  return stream == 0 ? "a graph" : absl::StrCat("stream #", stream);
}

Stamp Scheduler::Mark(Lane lane) {
  const Stamp stamp{lane, queued_.step(lane) + 1};
  queued_.Set(stamp);
  lanes_[lane].clock.Set(stamp);
  return stamp;
}

Stamp Scheduler::Work(Lane lane) {
  const Stamp stamp = Mark(lane);
  lanes_[lane].last_work = stamp.step;
  return stamp;
}

void Scheduler::Attach(Lane lane, const Command& command) {
  if (spare_.empty()) spare_.emplace_back();
  LaneState& state = lanes_[lane];
  state.pending.splice(state.pending.end(), spare_, spare_.begin());
  Pending& pending = state.pending.back();
  pending.order = submitted_++;
  pending.clock = state.clock;
  pending.command.Assign(command);
  ++unrun_;
}

absl::Status Scheduler::CheckIdle(const Uses& uses) const {
  for (Stamp use : uses) {
    if (finished_.Covers(use)) continue;
    return absl::FailedPreconditionError(absl::StrCat("unfinished work of ", Name(use.lane)));
  }
  return absl::OkStatus();
}

std::optional<Lane> Scheduler::OldestPendingIn(const Clock& clock) const {
  std::optional<Lane> oldest;
  for (Lane lane = 0; unrun_ != 0 && lane < lanes_.size(); ++lane) {
    if (lanes_[lane].pending.empty()) continue;
    const Pending& next = lanes_[lane].pending.front();
    if (next.clock.step(lane) > clock.step(lane)) continue;
    if (!oldest.has_value() || next.order < lanes_[*oldest].pending.front().order) oldest = lane;
  }
  return oldest;
}

void Scheduler::RunNext(Lane lane) {
  spare_.splice(spare_.begin(), lanes_[lane].pending, lanes_[lane].pending.begin());
  --unrun_;
  const Pending& pending = spare_.front();
  if (absl::Status status = run_(pending.command.get()); !status.ok()) {
    failures_.push_back({{lane, pending.clock.step(lane)}, std::move(status)});
  }
}

// Work can only wait for what was submitted before it, so the order of submission is a legal one.
void Scheduler::Finish(const Clock& clock) {
  while (const std::optional<Lane> lane = OldestPendingIn(clock)) RunNext(*lane);
  finished_.Join(clock);
}

absl::Status Scheduler::Synchronize(const Clock& clock) {
  Finish(clock);
  known_.Join(clock);
  absl::Status first;
  std::erase_if(failures_, [&](const Failure& failure) {
    if (!clock.Covers(failure.stamp)) return false;
    first.Update(failure.status);
    return true;
  });
  return first;
}

bool Scheduler::Poll(const Clock& clock) {
  if (!finished_.Covers(clock)) return false;
  known_.Join(clock);
  return true;
}

void Scheduler::Drift(const Clock& clock) {
  if (!random_.has_value()) return;
  const uint64_t draw = (*random_)();
  if (draw % 4 == 0) {
    Finish(clock);
  } else if (draw % 4 == 1) {
    const LaneState& lane = lanes_[draw / 4 % lanes_.size()];
    if (!lane.pending.empty()) Finish(lane.pending.front().clock);
  }
}

}  // namespace berth::sim
