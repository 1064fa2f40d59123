// Graphs, built node by node or captured from streams.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/common/checks.h"
#include "berth/runtime/sim/engine.h"

namespace berth::sim {
namespace {

// Beyond this many, branches share a lane, and races between those go unseen.
constexpr uint32_t kMaxChains = 16;

}  // namespace

absl::StatusOr<GraphHandle> Engine::CreateGraph(std::span<const GraphNode> nodes) {
  BERTH_RETURN_IF_ERROR(CheckGraph(device_, nodes));
  auto [handle, graph] = graphs_.Add();
  std::vector<uint32_t> tails;  // The last node of each chain.
  for (uint32_t index = 0; index < nodes.size(); ++index) {
    const std::span<const uint32_t> after = nodes[index].after;
    uint32_t chain = std::ranges::find_first_of(tails, after) - tails.begin();
    if (chain == kMaxChains) chain = index % kMaxChains;
    if (chain == tails.size()) {
      tails.emplace_back();
      graph.chains.push_back(scheduler_.Open(StreamId{}));
    }
    tails[chain] = index;
    graph.steps.push_back({.chain = chain, .after = {std::from_range, after}});
    graph.commands.emplace_back(CommandOf(nodes[index]));
  }
  return handle;
}

absl::Status Engine::UpdateGraph(GraphHandle handle, uint32_t index, const GraphNode& node) {
  BERTH_ASSIGN_OR_RETURN(Graph * graph, graphs_.Get(handle));
  return UpdateNode(graph->commands, index, node);
}

absl::Status Engine::LaunchGraph(StreamHandle stream_handle, GraphHandle graph_handle) {
  BERTH_ASSIGN_OR_RETURN(Graph * graph, graphs_.Get(graph_handle));
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(stream_handle));
  if (stream->capture) return Invalidate(*stream->capture, "launching a graph");

  scheduler_.Wait(stream->lane, graph->last_launch);  // Launches of one graph never overlap.
  for (Lane chain : graph->chains) scheduler_.Wait(chain, scheduler_.clock(stream->lane));
  absl::Status status;
  for (size_t index = 0; status.ok() && index < graph->steps.size(); ++index) {
    Graph::Step& step = graph->steps[index];
    const Lane lane = graph->chains[step.chain];
    for (uint32_t earlier : step.after) scheduler_.Wait(lane, graph->steps[earlier].clock);
    status = Queue(lane, graph->commands[index].TagWithCurrentRun());
    step.clock = scheduler_.clock(lane);
  }
  for (Lane chain : graph->chains) scheduler_.Wait(stream->lane, scheduler_.clock(chain));
  graph->last_launch = scheduler_.clock(stream->lane);
  scheduler_.Drift(graph->last_launch);
  return status;
}

absl::Status Engine::DestroyGraph(GraphHandle handle) {
  BERTH_ASSIGN_OR_RETURN(Graph * graph, graphs_.Get(handle));
  for (Lane chain : graph->chains) scheduler_.Close(chain);
  if (graph->capture) retiring_.push_back({graph->last_launch, graph->capture});
  *graph = {};
  RetireGraphs();
  return graphs_.Remove(handle);
}

void Engine::RetireGraphs() {
  std::erase_if(retiring_, [&](const Retiring& graph) {
    if (!scheduler_.Poll(graph.last_launch)) return false;
    graph.capture->set_state(CaptureWatch::State::kDestroyed);
    return true;
  });
}

absl::Status Engine::Invalidate(Capture& capture, std::string_view what) {
  const absl::Status error =
      absl::FailedPreconditionError(absl::StrCat(what, " is forbidden by capture ", capture.id));
  capture.validity.Update(error);
  return error;
}

absl::Status Engine::InvalidateOpenCaptures(std::string_view what) {
  absl::Status status;
  for (const auto& capture : open_captures_) status = Invalidate(*capture, what);
  return status;
}

void Engine::JoinCapture(Stream& stream, std::shared_ptr<Capture> capture) {
  capture->streams.push_back(&stream);
  stream.capture_id = capture->id;
  stream.capture = std::move(capture);
}

absl::Status Engine::BeginCapture(StreamHandle handle) {
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(handle));
  if (stream->capture) return absl::FailedPreconditionError("the stream is already capturing");
  open_captures_.push_back(std::make_shared<Capture>());
  open_captures_.back()->id = ++captures_begun_;
  JoinCapture(*stream, open_captures_.back());
  stream->capture->AdvanceStream(handle, {});
  return absl::OkStatus();
}

absl::StatusOr<GraphHandle> Engine::EndCapture(StreamHandle handle) {
  BERTH_ASSIGN_OR_RETURN(Stream * origin, streams_.Get(handle));
  const std::shared_ptr<Capture> capture = origin->capture;
  if (!capture || capture->streams.front() != origin) {
    return absl::FailedPreconditionError("no capture began on this stream");
  }
  for (Stream* stream : capture->streams) {
    stream->capture = nullptr;
    stream->capture_id = 0;
  }
  std::erase(open_captures_, capture);
  if (!capture->validity.ok()) {
    capture->set_state(CaptureWatch::State::kDestroyed);
    return capture->validity;
  }
  capture->set_state(CaptureWatch::State::kReplayable);
  auto [graph_handle, graph] = graphs_.Add();
  graph.commands = std::move(capture->commands);
  for (CaptureGraph::Node& node : capture->TakeNodes()) {
    const uint32_t chain = node.stream_index % kMaxChains;
    while (graph.chains.size() <= chain) graph.chains.push_back(scheduler_.Open(StreamId{}));
    graph.steps.push_back({.chain = chain, .after = std::move(node.dependencies)});
  }
  graph.capture = capture;
  return graph_handle;
}

absl::StatusOr<std::shared_ptr<CaptureWatch>> Engine::WatchCapture(StreamHandle handle) {
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(handle));
  if (!stream->capture) return NotCapturing();
  return std::shared_ptr<CaptureWatch>(stream->capture);
}

std::vector<OpenCapture> Engine::WatchOpenCaptures() const {
  std::vector<OpenCapture> captures;
  for (const auto& capture : open_captures_) captures.push_back({capture->id, capture});
  return captures;
}

absl::StatusOr<std::vector<uint32_t>> Engine::GetCaptureDependencies(StreamHandle handle,
                                                                     std::optional<uint32_t> node) {
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(handle));
  if (!stream->capture) return NotCapturing();
  return stream->capture->GetDependencies(handle, node);
}

}  // namespace berth::sim
