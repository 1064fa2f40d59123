// The stand-in CUDA driver: graphs and user objects.

#include <algorithm>
#include <utility>

#include "berth/base/status_macros.h"
#include "berth/runtime/standin/cuda_state.h"

namespace berth::cuda {
namespace {

bool Holds(State& state, Graph graph, Node node) {
  return state.graphs.contains(graph) && node == NodeOf(graph, IndexOf(node)) &&
         IndexOf(node) < state.graphs[graph].nodes.size();
}

GraphNode ViewOf(const NodeState& node) { return {node.launch.get(), node.after}; }

}  // namespace

std::shared_ptr<GraphHandle> Share(State& state, GraphHandle graph) {
  return {new GraphHandle(graph), [&state](GraphHandle* handle) {
            state.sim.DestroyGraph(*handle).IgnoreError();
            delete handle;
          }};
}

Result cuGraphCreate(Graph* graph, unsigned flags) {
  return Call([&](State& state) {
    *graph = Graph{++state.last_handle};
    state.graphs[*graph] = {};
    return Require(flags == 0);
  });
}

Result cuGraphDestroy(Graph graph) {
  return Call([&](State& state) { return Require(state.graphs.erase(graph) == 1); });
}

Result cuGraphAddKernelNode_v2(Node* node, Graph graph, const Node* after, size_t count,
                               const KernelNodeParameters* launch) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(state.graphs.contains(graph)));
    NodeState added;
    BERTH_ASSIGN_OR_RETURN(added.launch, Pack(state, *launch));
    for (Node earlier : std::span(after, count)) {
      BERTH_RETURN_IF_ERROR(
          Require(Holds(state, graph, earlier) && std::count(after, after + count, earlier) == 1));
      added.after.push_back(IndexOf(earlier));
    }
    *node = NodeOf(graph, state.graphs[graph].nodes.size());
    state.graphs[graph].nodes.push_back(std::move(added));
    return absl::OkStatus();
  });
}

Result cuGraphInstantiateWithFlags(Executable* executable, Graph graph, uint64_t) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(state.graphs.contains(graph)));
    const GraphState& source = state.graphs[graph];
    std::shared_ptr<GraphHandle> instance = source.captured;
    if (!instance) {
      std::vector<GraphNode> nodes;
      for (const NodeState& node : source.nodes) nodes.push_back(ViewOf(node));
      BERTH_ASSIGN_OR_RETURN(const GraphHandle built, state.sim.CreateGraph(nodes));
      instance = Share(state, built);
    }
    *executable = Executable{++state.last_handle};
    state.executables[*executable] = {graph, instance};
    return absl::OkStatus();
  });
}

Result cuGraphExecKernelNodeSetParams_v2(Executable executable, Node node,
                                         const KernelNodeParameters* launch) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(state.executables.contains(executable)));
    const ExecutableState& found = state.executables[executable];
    BERTH_RETURN_IF_ERROR(Require(Holds(state, found.source, node)));
    BERTH_ASSIGN_OR_RETURN(const standin::PackedLaunch packed, Pack(state, *launch));
    return state.sim.UpdateGraph(*found.graph, IndexOf(node), {packed.get()});
  });
}

Result cuGraphLaunch(Executable executable, StreamHandle stream) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(state.executables.contains(executable)));
    BERTH_ASSIGN_OR_RETURN(stream, UseStream(state, stream));
    return state.sim.LaunchGraph(stream, *state.executables[executable].graph);
  });
}

Result cuGraphExecDestroy(Executable executable) {
  return Call([&](State& state) { return Require(state.executables.erase(executable) == 1); });
}

// An object has one reference, which either its creator or one captured graph holds.
Result cuUserObjectCreate(UserObject* object, void* pointer, void (*destroy)(void*),
                          unsigned references, unsigned flags) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(references == 1 && flags == kNoDestructorSync));
    *object = UserObject{++state.last_handle};
    state.user_objects[*object] = {pointer, destroy};
    return absl::OkStatus();
  });
}

Result cuUserObjectRelease(UserObject object, unsigned count) {
  return Call([&](State& state) {
    const auto entry = state.user_objects.extract(object);
    BERTH_RETURN_IF_ERROR(Require(entry && !entry.mapped().owner && count == 1));
    entry.mapped().destroy(entry.mapped().pointer);
    return absl::OkStatus();
  });
}

Result cuGraphRetainUserObject(Graph graph, UserObject object, unsigned count, unsigned flags) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(state.graphs.contains(graph) && state.graphs[graph].watch &&
                                  state.user_objects.contains(object) && count == 1 &&
                                  flags == kMoveUserObject));
    state.user_objects[object].owner = state.graphs[graph].watch;
    return absl::OkStatus();
  });
}

}  // namespace berth::cuda
