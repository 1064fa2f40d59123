// The stand-in CUDA driver: streams, events and captures.

#include <algorithm>
#include <utility>

#include "berth/base/status_macros.h"
#include "berth/runtime/standin/cuda_state.h"

namespace berth::cuda {
namespace {

using standin::Output;

template <class Handle>
absl::StatusOr<Position*> Find(std::map<Handle, Position>& positions, Handle handle) {
  const auto found = positions.find(handle);
  if (found == positions.end()) return Fail(kInvalidHandle);
  return &found->second;
}

// The capture of a blocking stream, which makes the legacy stream unusable.
Capture* BlockingCapture(State& state, StreamHandle stream) {
  if (!IsDefault(stream)) return nullptr;
  for (const auto& [handle, position] : state.streams) {
    if (position.blocking && position.capture) return position.capture.get();
  }
  return nullptr;
}

absl::StatusOr<Position*> FindUsable(State& state, StreamHandle stream) {
  if (Capture* capture = BlockingCapture(state, stream)) {
    capture->broken = true;
    return Fail(kCaptureImplicit);
  }
  BERTH_ASSIGN_OR_RETURN(Position * position, Find(state.streams, SimStream(stream)));
  if (position->capture && position->capture->broken) return Fail(kCaptureInvalidated);
  return position;
}

Context ContextOf(const State& state, StreamHandle stream) {
  const auto found = state.stream_contexts.find(stream);
  return found == state.stream_contexts.end() ? CurrentContext() : found->second;
}

void Advance(Position& position, StreamHandle stream) {
  if (position.capture) position.seen[stream] = ++position.capture->progress[stream];
}

}  // namespace

absl::StatusOr<StreamHandle> UseStream(State& state, StreamHandle stream) {
  BERTH_ASSIGN_OR_RETURN(Position * position, FindUsable(state, stream));
  Advance(*position, stream);
  return SimStream(stream);
}

Result cuStreamCreate(StreamHandle* stream, unsigned flags) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(Output(state.sim.CreateStream(), stream));
    state.streams[*stream] = {.blocking = flags != kNonBlockingStream};
    state.stream_contexts[*stream] = CurrentContext();
    return absl::OkStatus();
  });
}

Result cuStreamDestroy_v2(StreamHandle stream) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(stream > kPerThreadStream));
    BERTH_RETURN_IF_ERROR(state.sim.DestroyStream(stream));
    state.streams.erase(stream);
    return absl::OkStatus();
  });
}

Result cuStreamSynchronize(StreamHandle stream) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(FindUsable(state, stream).status());
    return state.sim.SynchronizeStream(SimStream(stream));
  });
}

Result cuStreamGetCtx(StreamHandle stream, Context* context) {
  return Call([&](State& state) {
    *context = ContextOf(state, stream);
    return Find(state.streams, SimStream(stream)).status();
  });
}

// The documentation is silent, but NVIDIA's own libraries note that this breaks a capture.
Result cuStreamGetId(StreamHandle stream, uint64_t* id) {
  return Call([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(const Position* position, FindUsable(state, stream));
    if (position->capture) {
      position->capture->broken = true;
      return Fail(kCaptureUnsupported);
    }
    BERTH_ASSIGN_OR_RETURN(const StreamInfo info, state.sim.DescribeStream(SimStream(stream)));
    *id = std::to_underlying(info.id);
    return absl::OkStatus();
  });
}

Result cuStreamGetCaptureInfo_v2(StreamHandle stream, CaptureStatus* status, uint64_t* id,
                                 Graph* graph, const Node** dependencies,
                                 size_t* dependency_count) {
  return Call([&](State& state) {
    if (BlockingCapture(state, stream) != nullptr) return Fail(kCaptureImplicit);
    BERTH_ASSIGN_OR_RETURN(Position * position, Find(state.streams, SimStream(stream)));
    const Capture* capture = position->capture.get();
    *status = capture == nullptr ? kNotCapturing
              : capture->broken  ? kCaptureBroken
                                 : kCaptureActive;
    if (*status == kCaptureActive && id != nullptr) *id = capture->id;
    if (*status == kCaptureActive && graph != nullptr) *graph = capture->graph;
    if (*status != kCaptureActive || dependencies == nullptr) return absl::OkStatus();
    BERTH_ASSIGN_OR_RETURN(const auto indices, state.sim.GetCaptureDependencies(stream));
    position->dependencies.clear();
    for (const uint32_t index : indices) {
      position->dependencies.push_back(NodeOf(capture->graph, index));
    }
    *dependencies = position->dependencies.data();
    *dependency_count = position->dependencies.size();
    return absl::OkStatus();
  });
}

// Only for the nodes of an open capture.
Result cuGraphNodeGetDependencies(Node node, Node* dependencies, size_t* count) {
  return Call([&](State& state) {
    const auto capture = std::ranges::find(
        state.captures, node, [&](const auto& open) { return NodeOf(open->graph, IndexOf(node)); });
    BERTH_RETURN_IF_ERROR(Require(capture != state.captures.end()));
    BERTH_ASSIGN_OR_RETURN(const auto indices,
                           state.sim.GetCaptureDependencies((*capture)->origin, IndexOf(node)));
    *count = dependencies == nullptr ? indices.size() : std::min(*count, indices.size());
    for (size_t i = 0; dependencies != nullptr && i < *count; ++i) {
      dependencies[i] = NodeOf((*capture)->graph, indices[i]);
    }
    return absl::OkStatus();
  });
}

Result cuStreamWaitEvent(StreamHandle stream, EventHandle event, unsigned flags) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(flags == 0));
    BERTH_ASSIGN_OR_RETURN(Position * position, FindUsable(state, stream));
    BERTH_ASSIGN_OR_RETURN(const Position* record, Find(state.events, event));
    BERTH_RETURN_IF_ERROR(state.sim.WaitEvent(SimStream(stream), event));
    for (const auto& [other, steps] : record->seen) {
      position->seen[other] = std::max(position->seen[other], steps);
    }
    if (record->capture && !position->capture) {
      position->capture = record->capture;
      Advance(*position, stream);  // Even a fork with no work must be joined here.
    }
    return absl::OkStatus();
  });
}

Result cuEventCreate(EventHandle* event, unsigned) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(Output(state.sim.CreateEvent(), event));
    state.events[*event] = {};
    state.event_contexts[*event] = CurrentContext();
    return absl::OkStatus();
  });
}

Result cuEventDestroy_v2(EventHandle event) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(state.sim.DestroyEvent(event));
    state.events.erase(event);
    return absl::OkStatus();
  });
}

Result cuEventRecord(EventHandle event, StreamHandle stream) {
  return Call([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(const Position* position, FindUsable(state, stream));
    if (state.event_contexts[event] != ContextOf(state, stream)) return Fail(kInvalidHandle);
    BERTH_RETURN_IF_ERROR(state.sim.RecordEvent(event, SimStream(stream)));
    state.events[event] = *position;
    return absl::OkStatus();
  });
}

Result cuCtxRecordEvent(Context context, EventHandle event) {
  return Call([&](State& state) {
    if (state.event_contexts[event] != context) return Fail(kInvalidHandle);
    BERTH_RETURN_IF_ERROR(state.sim.RecordDeviceEvent(event));
    state.events[event] = {};
    return absl::OkStatus();
  });
}

Result cuEventQuery(EventHandle event) {
  return UnsafeCall([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(const bool complete, state.sim.IsEventComplete(event));
    return complete ? absl::OkStatus() : Fail(kNotReady);
  });
}

Result cuEventSynchronize(EventHandle event) {
  return UnsafeCall([&](State& state) { return state.sim.SynchronizeEvent(event); });
}

Result cuStreamBeginCapture_v2(StreamHandle stream, CaptureMode mode) {
  return Call([&](State& state) {
    if (IsDefault(stream)) return Fail(kCaptureUnsupported);
    BERTH_RETURN_IF_ERROR(state.sim.BeginCapture(stream));
    const uint64_t id = ++state.last_handle;
    state.captures.push_back(std::make_shared<Capture>(
        Capture{id, mode, std::this_thread::get_id(), stream, Graph{id}}));
    state.streams[stream].capture = state.captures.back();
    return Output(state.sim.WatchCapture(stream), &state.graphs[Graph{id}].watch);
  });
}

Result cuStreamEndCapture(StreamHandle stream, Graph* graph) {
  return Call([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(const Position* origin, Find(state.streams, stream));
    const std::shared_ptr<Capture> capture = origin->capture;
    BERTH_RETURN_IF_ERROR(Require(capture && capture->origin == stream));
    const bool joined = origin->seen == capture->progress;
    for (auto& [handle, position] : state.streams) {
      if (position.capture == capture) position = {.blocking = position.blocking};
    }
    std::erase(state.captures, capture);

    const absl::StatusOr<GraphHandle> captured = state.sim.EndCapture(stream);
    if (captured.ok()) state.graphs[capture->graph].captured = Share(state, *captured);
    const bool broken = !captured.ok() || capture->broken;
    *graph = joined && !broken ? capture->graph : Graph{};
    if (*graph != Graph{}) return absl::OkStatus();
    state.graphs.erase(capture->graph);
    return Fail(broken ? kCaptureInvalidated : kCaptureUnjoined);
  });
}

}  // namespace berth::cuda
