// What the files of the stand-in CUDA driver share.

#ifndef BERTH_RUNTIME_STANDIN_CUDA_STATE_H_
#define BERTH_RUNTIME_STANDIN_CUDA_STATE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "berth/runtime/cuda/driver_api.h"
#include "berth/runtime/standin/machine.h"

namespace berth::cuda {

#define BERTH_CUDA_DECLARE(symbol, ...) extern "C" Result symbol(__VA_ARGS__);
BERTH_CUDA_FUNCTIONS(BERTH_CUDA_DECLARE)
BERTH_CUDA_OPTIONAL_FUNCTIONS(BERTH_CUDA_DECLARE)
BERTH_CUDA_FRAMEWORK_FUNCTIONS(BERTH_CUDA_DECLARE)
#undef BERTH_CUDA_DECLARE

// They are peers, and draw on one sim device. Each has only its primary context.
inline constexpr int kDevices = 2;
inline bool IsDevice(int device) { return device >= 0 && device < kDevices; }
Context CurrentContext();  // Null if the thread has none.

// How many times each stream of a capture has forked or queued work.
using Progress = std::map<StreamHandle, int>;

struct Capture {
  uint64_t id = 0;
  CaptureMode mode = kGlobalMode;
  std::thread::id thread;
  StreamHandle origin{};
  Graph graph{};
  bool broken = false;
  Progress progress;
};

// A stream, or an event's last record.
struct Position {
  std::shared_ptr<Capture> capture;
  Progress seen;
  bool blocking = false;
  std::vector<Node> dependencies;  // What cuStreamGetCaptureInfo last returned.
};

struct NodeState {
  standin::PackedLaunch launch;
  std::vector<uint32_t> after;
};

struct GraphState {
  std::vector<NodeState> nodes;
  std::shared_ptr<CaptureWatch> watch;    // For a captured graph,
  std::shared_ptr<GraphHandle> captured;  // and for one whose capture has ended.
};

struct ExecutableState {
  Graph source{};
  std::shared_ptr<GraphHandle> graph;
};

struct UserObjectState {
  void* pointer = nullptr;
  void (*destroy)(void*) = nullptr;
  std::shared_ptr<CaptureWatch> owner;
};

struct State {
  State();

  std::mutex mutex;
  standin::Machine machine{SimOptions{}};
  SimDevice& sim = machine.sim();
  bool initialized = false;
  std::atomic<bool> has_peer_path = true;  // Between the devices.
  int context_references[kDevices] = {};
  std::map<DeviceAddress, std::set<int>> page_users;
  std::map<StreamHandle, Context> stream_contexts;  // Without the default streams.
  std::map<Context, StreamHandle> legacy_streams;   // Made on first use; none for device 0.
  std::map<EventHandle, Context> event_contexts;
  uint64_t last_handle = 0;
  std::map<StreamHandle, Position> streams;
  std::map<EventHandle, Position> events;
  std::vector<std::shared_ptr<Capture>> captures;  // The open ones.
  std::map<Graph, GraphState> graphs;
  std::map<Executable, ExecutableState> executables;
  std::map<UserObject, UserObjectState> user_objects;
};

State& GetState();

// A status that Call turns into exactly this result.
absl::Status Fail(Result result);
inline absl::Status Require(bool condition) {
  return condition ? absl::OkStatus() : Fail(kInvalidValue);
}

// Runs a driver call that needs the context. An unsafe one is among those that a capture forbids
// unless the thread is in relaxed mode; the documentation gives no list, so many count here.
using Body = absl::FunctionRef<absl::Status(State&)>;
Result Call(Body body);
Result UnsafeCall(Body body);

// The sim device's stream for a handle. Each device has a legacy stream of its own.
StreamHandle SimStream(StreamHandle stream);

// A node's handle holds its graph's and its index, so an update can be checked against both.
inline Node NodeOf(Graph graph, uint32_t index) {
  return Node{std::to_underlying(graph) << 32 | index};
}
inline uint32_t IndexOf(Node node) { return static_cast<uint32_t>(node); }

// Checks that work may be queued on the stream, and notes that some is.
absl::StatusOr<StreamHandle> UseStream(State& state, StreamHandle stream);

absl::StatusOr<standin::PackedLaunch> Pack(State& state, const KernelNodeParameters& launch);
// Destroys the sim graph when the last pointer goes.
std::shared_ptr<GraphHandle> Share(State& state, GraphHandle graph);

}  // namespace berth::cuda

#endif  // BERTH_RUNTIME_STANDIN_CUDA_STATE_H_
