#ifndef BERTH_RUNTIME_SIM_ENGINE_H_
#define BERTH_RUNTIME_SIM_ENGINE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/runtime/common/command.h"
#include "berth/runtime/common/handle_table.h"
#include "berth/runtime/device.h"
#include "berth/runtime/sim/capture_graph.h"
#include "berth/runtime/sim/counters.h"
#include "berth/runtime/sim/memory.h"
#include "berth/runtime/sim/scheduler.h"

namespace berth::sim {

// The sim device's streams, events, kernels, graphs and captures. It has no lock, counts nothing
// and injects no fault. The methods named like SimDevice's have its contracts.
class Engine {
 public:
  Engine(const DeviceProperties& device, uint64_t capacity, std::optional<uint64_t> seed);

  Memory& memory() { return memory_; }
  SimObjects objects();
  bool running_kernel() const { return running_kernel_; }
  // Whether the synchronisation that just failed reported the work's own error.
  bool TakeWorkFailed() { return std::exchange(work_failed_, false); }

  // Notes `race`, unless it is OK.
  void NoteRace(absl::Status race);
  uint64_t races() const { return races_; }
  const absl::Status& first_race() const { return first_race_; }

  StreamHandle CreateStream();
  absl::Status DestroyStream(StreamHandle handle);
  absl::Status SynchronizeStream(StreamHandle handle);
  absl::Status SynchronizeDevice();
  absl::Status Finish(StreamHandle handle);
  void FinishAll();
  absl::StatusOr<StreamInfo> DescribeStream(StreamHandle handle) const;
  // The same, lock-free.
  std::optional<StreamInfo> FindStream(StreamHandle handle) const {
    const Stream* stream = streams_.Find(handle);
    if (stream == nullptr) return std::nullopt;
    return StreamInfo{stream->id.load(std::memory_order_relaxed),
                      stream->capture_id.load(std::memory_order_acquire)};
  }

  EventHandle CreateEvent();
  absl::Status DestroyEvent(EventHandle handle) { return events_.Remove(handle); }
  absl::Status RecordEvent(EventHandle event_handle, StreamHandle stream_handle);
  absl::Status RecordDeviceEvent(EventHandle handle);
  absl::Status WaitEvent(StreamHandle stream_handle, EventHandle event_handle);
  absl::StatusOr<bool> IsEventComplete(EventHandle handle);
  absl::Status SynchronizeEvent(EventHandle handle);
  // Finishes the work before the event, then queries it. Reports no error of that work.
  absl::StatusOr<bool> FinishEvent(EventHandle handle);

  KernelHandle LoadKernel(const KernelSource& source);
  absl::Status UnloadKernel(KernelHandle handle);
  // A launch of kernel zero makes its accesses and runs nothing.
  absl::Status Submit(StreamHandle handle, const Command& command);

  absl::StatusOr<GraphHandle> CreateGraph(std::span<const GraphNode> nodes);
  absl::Status UpdateGraph(GraphHandle handle, uint32_t index, const GraphNode& node);
  absl::Status LaunchGraph(StreamHandle stream_handle, GraphHandle graph_handle);
  absl::Status DestroyGraph(GraphHandle handle);

  absl::Status BeginCapture(StreamHandle handle);
  absl::StatusOr<GraphHandle> EndCapture(StreamHandle handle);
  absl::StatusOr<std::shared_ptr<CaptureWatch>> WatchCapture(StreamHandle handle);
  std::vector<OpenCapture> WatchOpenCaptures() const;
  absl::StatusOr<std::vector<uint32_t>> GetCaptureDependencies(StreamHandle handle,
                                                               std::optional<uint32_t> node);

 private:
  struct Stream;

  struct Capture : CaptureGraph {
    uint64_t id = 0;
    absl::Status validity;
    std::vector<Stream*> streams;  // The first began it.
    std::vector<OwnedCommand> commands;
  };

  struct Stream {
    std::atomic<StreamId> id{};
    std::atomic<uint64_t> capture_id = 0;
    std::shared_ptr<Capture> capture;
    Lane lane = 0;
  };

  struct Event {
    Clock clock;
    std::shared_ptr<Capture> capture;  // Where it was last recorded, if in one.
    CapturePosition position;          // In that capture.
  };

  // A graph runs as chains of nodes, each on a lane, so that a missing edge shows as a race.
  struct Graph {
    struct Step {
      uint32_t chain = 0;
      std::vector<uint32_t> after;
      Clock clock;
    };
    std::vector<OwnedCommand> commands;
    std::vector<Step> steps;
    std::vector<Lane> chains;
    Clock last_launch;
    std::shared_ptr<Capture> capture;
  };

  // A captured graph that was destroyed while launches of it were unfinished.
  struct Retiring {
    Clock last_launch;
    std::shared_ptr<Capture> capture;
  };

  absl::Status Run(const Command& command);
  absl::Status Queue(Lane lane, const Command& command);
  void ListAccesses(const Command& command);
  absl::Status Synchronize(const Clock& clock);

  absl::Status Invalidate(Capture& capture, std::string_view what);
  absl::Status InvalidateOpenCaptures(std::string_view what);
  void JoinCapture(Stream& stream, std::shared_ptr<Capture> capture);
  absl::StatusOr<Event*> GetUncaptured(EventHandle handle);
  void RetireGraphs();

  const DeviceProperties& device_;
  Scheduler scheduler_;
  Memory memory_;
  HandleTable<StreamHandle, Stream> streams_{"stream", 0};
  HandleTable<EventHandle, Event> events_{"event"};
  HandleTable<GraphHandle, Graph> graphs_{"graph"};
  KernelTable kernels_{"kernel"};
  std::unordered_map<KernelHandle, Uses> kernel_uses_;
  std::vector<std::shared_ptr<Capture>> open_captures_;
  std::vector<Retiring> retiring_;
  std::vector<Access> accesses_;  // Scratch.
  uint64_t streams_created_ = 0;
  uint64_t captures_begun_ = 0;
  uint64_t races_ = 0;
  absl::Status first_race_;
  bool running_kernel_ = false;
  bool work_failed_ = false;
};

}  // namespace berth::sim

#endif  // BERTH_RUNTIME_SIM_ENGINE_H_
