#include "berth/memory/internal/stream/capture_tracker.h"

#include <algorithm>
#include <utility>

#include "berth/base/status_macros.h"

namespace berth::internal {

using State = CaptureWatch::State;

class CaptureTracker::AnnouncementWatch final : public CaptureWatch {
 public:
  State state() override {
    if (!ended) return State::kCapturing;
    std::erase_if(detected, [](const auto& watch) { return watch->state() == State::kDestroyed; });
    return detected.empty() ? State::kDestroyed : State::kReplayable;
  }

  bool ended = false;
  std::vector<std::shared_ptr<CaptureWatch>> detected;
};

std::shared_ptr<CaptureTracker::Graph> CaptureTracker::AddGraph(
    uint64_t capture, std::shared_ptr<CaptureWatch> watch) {
  if (vacant_lifetimes_.empty()) {
    StreamState& added = lifetimes_.emplace_back();
    added.slot = StreamState::kSlotLimit + lifetimes_.size();
    added.kind = StreamKind::kGraph;
    added.id = StreamRegistry::kUnknownId;
    vacant_lifetimes_.push_back(&added);
  }
  StreamState* const lifetime = vacant_lifetimes_.back();
  vacant_lifetimes_.pop_back();
  ++lifetime->epoch;
  may_be_capturing_.store(true, std::memory_order_release);
  needs_polling_.store(true, std::memory_order_release);
  return live_graphs_.emplace_back(std::make_shared<Graph>(Graph{
      capture, ++last_sequence_, std::move(watch), lifetime, {std::make_shared<GraphGroup>()}}));
}

uint64_t CaptureTracker::BeginAnnouncement() {
  const auto watch = std::make_shared<AnnouncementWatch>();
  announcements_.push_back({AddGraph(/*capture=*/0, watch), watch});
  return announcements_.back().graph->sequence;
}

void CaptureTracker::EndAnnouncement(uint64_t sequence) {
  const auto announcement = std::ranges::find(
      announcements_, sequence, [](const Announcement& open) { return open.graph->sequence; });
  announcement->watch->ended = true;
  announcements_.erase(announcement);
  UpdateOpenCaptures();
}

CaptureTracker::Graph* CaptureTracker::FindOpenCapture(uint64_t capture) const {
  const auto found = std::ranges::find(open_captures_, capture, &Graph::capture);
  return found == open_captures_.end() ? nullptr : found->get();
}

CaptureTracker::Graph& CaptureTracker::AddOpenCapture(const OpenCapture& capture) {
  UpdateOpenCaptures();
  for (const Announcement& announcement : announcements_) {
    announcement.watch->detected.push_back(capture.watch);
  }
  return *open_captures_.emplace_back(AddGraph(capture.capture, capture.watch));
}

void CaptureTracker::AddCaptures(std::span<const OpenCapture> captures) {
  for (const OpenCapture& capture : captures) {
    if (FindOpenCapture(capture.capture) == nullptr) AddOpenCapture(capture);
  }
}

bool CaptureTracker::UpdateOpenCaptures() {
  std::erase_if(open_captures_,
                [](const auto& graph) { return graph->watch->state() != State::kCapturing; });
  may_be_capturing_.store(!open_captures_.empty() || has_announcement(), std::memory_order_release);
  return !open_captures_.empty();
}

std::vector<CaptureInProgress> CaptureTracker::ListOpenCaptures() {
  UpdateOpenCaptures();
  std::vector<CaptureInProgress> captures;
  const auto append = [&](const Graph& graph) {
    captures.push_back({graph.capture, graph.sequence, StreamTimestamp::Now(*graph.lifetime)});
  };
  for (const auto& graph : open_captures_) append(*graph);
  for (const Announcement& announcement : announcements_) {
    if (announcement.watch->detected.empty()) append(*announcement.graph);
  }
  return captures;
}

uint64_t CaptureTracker::GetOpenCapture(const StreamState& stream) {
  const auto membership = memberships_.find(stream.slot);
  if (membership == memberships_.end() || !UpdateOpenCaptures()) return 0;
  const auto graph =
      std::ranges::find(open_captures_, membership->second.sequence, &Graph::sequence);
  return graph == open_captures_.end() ? 0 : (*graph)->capture;
}

absl::StatusOr<StreamRecord*> CaptureTracker::FindOrAddStream(StreamHandle handle, StreamInfo info,
                                                              ReusePolicy reuse_policy,
                                                              std::shared_ptr<GraphGroup> family) {
  Graph* graph = FindOpenCapture(info.capture);
  if (graph == nullptr) {
    BERTH_ASSIGN_OR_RETURN(auto watch, device_.WatchCapture(handle));
    graph = &AddOpenCapture({info.capture, std::move(watch)});
  }
  std::shared_ptr<GraphGroup> group = family != nullptr ? std::move(family) : graph->groups.front();
  BERTH_ASSIGN_OR_RETURN(StreamRecord* const record,
                         registry_.FindOrAddForeign(handle, {info.id, reuse_policy, group.get()}));
  if (!std::ranges::contains(graph->groups, group)) graph->groups.push_back(group);
  group->EnterCapture(*record, graph->sequence, graph->watch);
  memberships_[record->slot] = {std::move(group), graph->sequence};
  return record;
}

void CaptureTracker::RemoveStream(const StreamRecord& record) {
  record.group->RemoveMember(record);
  memberships_.erase(record.slot);
}

void CaptureTracker::Poll(PollScope scope) {
  size_t count = live_graphs_.size();
  if (scope == PollScope::kBounded) count = std::min(count, kBoundedPollCount);
  for (; count > 0; --count) {
    std::shared_ptr<Graph> graph = std::move(live_graphs_.front());
    live_graphs_.pop_front();
    if (graph->watch->state() != State::kDestroyed) {
      live_graphs_.push_back(std::move(graph));
      continue;
    }
    std::erase(open_captures_, graph);
    for (const auto& group : graph->groups) group->RemoveGraph(graph->sequence, progress_);
    graph->lifetime->completed.store(graph->lifetime->epoch, std::memory_order_release);
    vacant_lifetimes_.push_back(graph->lifetime);
  }
  needs_polling_.store(!live_graphs_.empty(), std::memory_order_release);
}

}  // namespace berth::internal
