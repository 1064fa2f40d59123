#include "berth/executor/task_graph.h"

#include <algorithm>
#include <span>
#include <utility>
#include <variant>

#include "berth/base/status_macros.h"

namespace berth {

TaskGraph::TaskGraph(const Plan& plan, Device& device, const Bases& bases, WorkBuilder& work)
    : plan_(plan),
      device_(device),
      bases_(bases),
      work_(work),
      affected_(plan, [this](uint32_t task) { return IsPatched(task); }),
      node_of_task_(plan.tasks.size()),
      applied_(plan.moving_slots) {
  Connect();
}

TaskGraph::~TaskGraph() {
  if (graph_.has_value()) device_.DestroyGraph(*graph_).IgnoreError();
}

bool TaskGraph::IsNode(uint32_t task) const {
  const Plan::Task& planned = plan_.tasks[task];
  return planned.kind == TaskKind::kLaunch ||
         (planned.kind == TaskKind::kCopy &&
          plan_.operands[planned.operands.first].region.bytes != 0);
}

bool TaskGraph::TakesAddressesByValue(uint32_t task) const {
  return plan_.tasks[task].kind == TaskKind::kCopy ||
         std::ranges::any_of(plan_.tasks[task].blocks.Of(plan_.blocks), [](const auto& block) {
           return block.placement == Placement::kByValue && block.sites.count != 0;
         });
}

// On a device that checks accesses, every node also names the ranges that it touches.
bool TaskGraph::IsPatched(uint32_t task) const {
  return IsNode(task) &&
         (TakesAddressesByValue(task) || device_.properties().capabilities.checks_accesses);
}

void TaskGraph::Connect() {
  // What the next node of a stream, or of an event's waiter, must follow: one node per stream.
  using Frontier = std::vector<uint32_t>;
  std::vector<Frontier> streams(plan_.stream_count);
  std::vector<Frontier> events(plan_.event_count);
  const auto stream_of = [&](uint32_t node) { return plan_.tasks[nodes_[node].task].stream; };
  for (uint32_t task = 0; task < plan_.tasks.size(); ++task) {
    const Plan::Task& planned = plan_.tasks[task];
    Frontier& frontier = streams[planned.stream];
    if (planned.kind == TaskKind::kRecord) {
      events[planned.event] = frontier;
    } else if (planned.kind == TaskKind::kWait) {
      for (const uint32_t node : events[planned.event]) {
        const auto known = std::ranges::find(frontier, stream_of(node), stream_of);
        if (known == frontier.end()) {
          frontier.push_back(node);
        } else {
          *known = std::max(*known, node);
        }
      }
    } else if (IsNode(task)) {
      node_of_task_[task] = static_cast<uint32_t>(nodes_.size());
      nodes_.push_back(
          {task, {static_cast<uint32_t>(edges_.size()), static_cast<uint32_t>(frontier.size())}});
      edges_.append_range(frontier);
      frontier = {node_of_task_[task]};
    }
  }
}

GraphNode TaskGraph::Describe(const Node& node) {
  if (plan_.tasks[node.task].kind == TaskKind::kCopy) {
    return {work_.Copy(node.task), node.after.Of(edges_)};
  }
  return {work_.Launch(node.task), node.after.Of(edges_)};
}

absl::Status TaskGraph::Create() {
  std::vector<GraphNode> nodes;
  std::vector<std::vector<std::byte>> arguments(nodes_.size());
  std::vector<std::vector<Access>> accesses(nodes_.size());
  nodes.reserve(nodes_.size());
  for (size_t i = 0; i < nodes_.size(); ++i) {
    auto* launch = std::get_if<KernelLaunch>(&nodes.emplace_back(Describe(nodes_[i])).work);
    if (launch == nullptr) continue;
    arguments[i].assign_range(launch->arguments);
    accesses[i].assign_range(launch->accesses);
    launch->arguments = arguments[i];
    launch->accesses = accesses[i];
  }
  BERTH_ASSIGN_OR_RETURN(graph_, device_.CreateGraph(nodes));
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> TaskGraph::Update() {
  if (nodes_.empty()) return 0;
  uint32_t patched = 0;
  if (graph_.has_value()) {
    const std::span<const uint64_t> wanted = bases_.moving();
    if (std::exchange(torn_, true)) {
      std::ranges::transform(wanted, applied_.begin(), [](uint64_t base) { return ~base; });
    }
    for (const uint32_t task : affected_.Between(applied_, wanted)) {
      const uint32_t node = node_of_task_[task];
      BERTH_RETURN_IF_ERROR(device_.UpdateGraph(*graph_, node, Describe(nodes_[node])));
      if (TakesAddressesByValue(task)) ++patched;
    }
    torn_ = false;
  } else {
    BERTH_RETURN_IF_ERROR(Create());
  }
  std::ranges::copy(bases_.moving(), applied_.begin());
  return patched;
}

absl::Status TaskGraph::Launch(StreamHandle stream) {
  return graph_.has_value() ? device_.LaunchGraph(stream, *graph_) : absl::OkStatus();
}

}  // namespace berth
