#include "berth/runtime/host/host_device.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <tuple>
#include <vector>

#include "berth/base/status_macros.h"
#include "berth/runtime/common/checks.h"
#include "berth/runtime/common/command.h"
#include "berth/runtime/common/handle_table.h"
#include "berth/runtime/common/pages.h"
#include "berth/runtime/host/failures.h"
#include "berth/runtime/host/memory.h"
#include "berth/runtime/host/worker.h"

namespace berth {

using host::Point;
using host::Worker;

struct HostDevice::State {
  struct Stream {
    std::atomic<StreamId> id{};
    std::atomic<Worker*> worker = nullptr;
  };
  struct Graph {
    std::vector<OwnedCommand> commands;
    Point last_launch;
  };

  State(const DeviceProperties& device, uint64_t capacity) : memory(device, capacity) {}

  absl::StatusOr<Worker*> GetWorker(StreamHandle handle) const {
    BERTH_ASSIGN_OR_RETURN(const Stream* stream, streams.Get(handle));
    return stream->worker.load();
  }

  absl::StatusOr<Point> GetPoint(EventHandle handle) {
    std::lock_guard lock(mutex);
    BERTH_ASSIGN_OR_RETURN(const Point* point, events.Get(handle));
    return *point;
  }

  absl::Status Push(StreamHandle handle, const Command& command) const {
    BERTH_ASSIGN_OR_RETURN(Worker * worker, GetWorker(handle));
    worker->Push(command);
    return absl::OkStatus();
  }

  absl::Status CheckKernel(const Command& command) const {
    const auto* launch = std::get_if<KernelLaunch>(&command);
    return launch == nullptr ? absl::OkStatus() : kernels.Get(launch->kernel).status();
  }

  absl::Status Synchronize(Point point) {
    Worker::Await(point);
    return failures.Take(point);
  }

  const pid_t process = getpid();
  host::Memory memory;
  host::Failures failures;

  std::mutex mutex;  // Guards the rest, apart from look-ups of kernels and streams.
  KernelTable kernels{"kernel"};
  HandleTable<StreamHandle, Stream> streams{"stream", 0};
  HandleTable<EventHandle, Point> events{"event"};
  HandleTable<GraphHandle, Graph> graphs{"graph"};
  uint64_t streams_created = 0;
  // Events point at workers, so a worker outlives its stream, and serves another once it is idle.
  std::vector<Worker*> spare_workers;
  std::vector<std::unique_ptr<Worker>> workers;
};

HostDevice::HostDevice(const HostOptions& options)
    : properties_{.name = "host",
                  .ordinal = options.ordinal,
                  .capabilities = {.virtual_memory = true,
                                   .refresh_kernel = true,
                                   .scatter_kernel = true,
                                   .graphs = true,
                                   .host_addressable = true,
                                   .page_aliasing = false},
                  .max_inline_refresh_bytes = 4096},
      state_(std::make_unique<State>(properties_,
                                     options.capacity.value_or(HostMemoryInfo().total_bytes))) {
  CreateStream().IgnoreError();  // The default one.
}

HostDevice::~HostDevice() {
  if (state_->process == getpid()) {
    SynchronizeDevice().IgnoreError();
  } else {
    std::ignore = state_.release();  // A forked child has none of the threads to join.
  }
}

const DeviceProperties& HostDevice::properties() const { return properties_; }

absl::StatusOr<MemoryInfo> HostDevice::GetMemoryInfo(MemoryType type) {
  return state_->memory.GetMemoryInfo(type);
}

absl::StatusOr<DeviceAddress> HostDevice::Allocate(MemoryType type, uint64_t bytes) {
  return state_->memory.Allocate(type, bytes);
}

absl::Status HostDevice::Free(MemoryType type, DeviceAddress address) {
  return state_->memory.Free(type, address);
}

absl::StatusOr<DeviceAddress> HostDevice::ReserveAddresses(uint64_t bytes) {
  return state_->memory.ReserveAddresses(bytes);
}

absl::Status HostDevice::FreeAddresses(AddressRange range) {
  return state_->memory.FreeAddresses(range);
}

absl::StatusOr<PhysicalHandle> HostDevice::CreatePhysical(uint64_t bytes) {
  return state_->memory.CreatePhysical(bytes);
}

absl::Status HostDevice::ReleasePhysical(PhysicalHandle physical) {
  return state_->memory.ReleasePhysical(physical);
}

absl::Status HostDevice::Map(AddressRange range, PhysicalHandle physical) {
  return state_->memory.Map(range, physical);
}

absl::Status HostDevice::EnableAccess(AddressRange range) {
  return state_->memory.EnableAccess(range);
}

absl::Status HostDevice::Unmap(AddressRange range) { return state_->memory.Unmap(range); }

absl::StatusOr<StreamHandle> HostDevice::CreateStream() {
  std::lock_guard lock(state_->mutex);
  auto [handle, stream] = state_->streams.Add();
  stream.id = StreamId{++state_->streams_created};
  const auto idle = std::ranges::find_if(state_->spare_workers, [&](Worker* worker) {
    return Worker::HasPassed(worker->end()) && !state_->failures.AnyBefore(worker->end());
  });
  if (idle != state_->spare_workers.end()) {
    stream.worker = *idle;
    state_->spare_workers.erase(idle);
  } else {
    state_->workers.push_back(std::make_unique<Worker>(state_->kernels, state_->failures));
    stream.worker = state_->workers.back().get();
  }
  return handle;
}

absl::Status HostDevice::DestroyStream(StreamHandle stream) {
  BERTH_RETURN_IF_ERROR(CheckNotDefault(stream));
  std::lock_guard lock(state_->mutex);
  BERTH_ASSIGN_OR_RETURN(Worker * worker, state_->GetWorker(stream));
  state_->spare_workers.push_back(worker);
  return state_->streams.Remove(stream);
}

absl::Status HostDevice::SynchronizeStream(StreamHandle stream) {
  BERTH_ASSIGN_OR_RETURN(Worker * worker, state_->GetWorker(stream));
  return state_->Synchronize(worker->end());
}

absl::Status HostDevice::SynchronizeDevice() {
  absl::Status status;
  std::unique_lock lock(state_->mutex);
  for (size_t index = 0; index < state_->workers.size(); ++index) {
    const Point end = state_->workers[index]->end();
    lock.unlock();
    status.Update(state_->Synchronize(end));
    lock.lock();
  }
  return status;
}

absl::StatusOr<StreamInfo> HostDevice::DescribeStream(StreamHandle stream) {
  const State::Stream* found = state_->streams.Find(stream);
  if (found == nullptr) [[unlikely]] {
    return state_->streams.Unknown(stream);
  }
  return StreamInfo{.id = found->id.load(std::memory_order_relaxed)};
}

absl::StatusOr<std::shared_ptr<CaptureWatch>> HostDevice::WatchCapture(StreamHandle) {
  return NotCapturing();
}

absl::StatusOr<EventHandle> HostDevice::CreateEvent() {
  std::lock_guard lock(state_->mutex);
  auto [handle, point] = state_->events.Add();
  point = {};
  return handle;
}

absl::Status HostDevice::DestroyEvent(EventHandle event) {
  std::lock_guard lock(state_->mutex);
  return state_->events.Remove(event);
}

absl::Status HostDevice::RecordEvent(EventHandle event, StreamHandle stream) {
  BERTH_ASSIGN_OR_RETURN(Worker * worker, state_->GetWorker(stream));
  std::lock_guard lock(state_->mutex);
  BERTH_ASSIGN_OR_RETURN(Point * point, state_->events.Get(event));
  *point = worker->end();
  return absl::OkStatus();
}

absl::Status HostDevice::WaitEvent(StreamHandle stream, EventHandle event) {
  BERTH_ASSIGN_OR_RETURN(Worker * worker, state_->GetWorker(stream));
  BERTH_ASSIGN_OR_RETURN(const Point point, state_->GetPoint(event));
  worker->PushWait(point);
  return absl::OkStatus();
}

absl::StatusOr<bool> HostDevice::IsEventComplete(EventHandle event) {
  BERTH_ASSIGN_OR_RETURN(const Point point, state_->GetPoint(event));
  return Worker::HasPassed(point);
}

absl::Status HostDevice::SynchronizeEvent(EventHandle event) {
  BERTH_ASSIGN_OR_RETURN(const Point point, state_->GetPoint(event));
  return state_->Synchronize(point);
}

absl::StatusOr<bool> HostDevice::SynchronizeEventUntil(
    EventHandle event, std::chrono::steady_clock::time_point deadline) {
  BERTH_ASSIGN_OR_RETURN(const Point point, state_->GetPoint(event));
  return Worker::AwaitUntil(point, deadline);
}

absl::Status HostDevice::Write(DeviceAddress to, std::span<const std::byte> from) {
  return host::DirectAccess::Write(to, from);
}

absl::Status HostDevice::Read(std::span<std::byte> to, DeviceAddress from) {
  return host::DirectAccess::Read(to, from);
}

absl::Status HostDevice::Copy(StreamHandle stream, const MemoryCopy& copy) {
  return state_->Push(stream, copy);
}

absl::Status HostDevice::Upload(StreamHandle stream, DeviceAddress to,
                                std::span<const std::byte> from) {
  return state_->Push(stream, UploadCommand(to, from));
}

absl::StatusOr<KernelHandle> HostDevice::LoadKernel(const KernelSource& source) {
  if (!source.host_function) return NoForm(properties_, source, "host function");
  std::lock_guard lock(state_->mutex);
  auto [handle, function] = state_->kernels.Add();
  function = source.host_function;
  return handle;
}

absl::Status HostDevice::UnloadKernel(KernelHandle kernel) {
  HostFunction unloaded;  // Destroyed after the lock is gone: what it holds may call the device.
  std::lock_guard lock(state_->mutex);
  BERTH_ASSIGN_OR_RETURN(HostFunction * function, state_->kernels.Get(kernel));
  unloaded.swap(*function);
  return state_->kernels.Remove(kernel);
}

absl::Status HostDevice::Launch(StreamHandle stream, const KernelLaunch& launch) {
  BERTH_RETURN_IF_ERROR(state_->kernels.Get(launch.kernel).status());
  return state_->Push(
      stream,
      KernelLaunch{.kernel = launch.kernel, .arguments = launch.arguments, .tag = launch.tag});
}

absl::Status HostDevice::LaunchRefresh(StreamHandle stream, const RefreshLaunch& launch) {
  BERTH_RETURN_IF_ERROR(CheckRefresh(properties_, launch));
  return state_->Push(stream, launch);
}

absl::Status HostDevice::LaunchScatter(StreamHandle stream, const ScatterLaunch& launch) {
  return state_->Push(stream, launch);
}

absl::Status HostDevice::Translate(StreamHandle, AddressRange) {
  return Lacks(properties_, "address translation");
}

absl::StatusOr<GraphHandle> HostDevice::CreateGraph(std::span<const GraphNode> nodes) {
  BERTH_RETURN_IF_ERROR(CheckGraph(properties_, nodes));
  State::Graph built;
  for (const GraphNode& node : nodes) {
    BERTH_RETURN_IF_ERROR(state_->CheckKernel(built.commands.emplace_back(CommandOf(node)).get()));
  }
  std::lock_guard lock(state_->mutex);
  auto [handle, graph] = state_->graphs.Add();
  graph = std::move(built);
  return handle;
}

absl::Status HostDevice::UpdateGraph(GraphHandle graph, uint32_t index, const GraphNode& node) {
  BERTH_RETURN_IF_ERROR(state_->CheckKernel(CommandOf(node)));
  std::lock_guard lock(state_->mutex);
  BERTH_ASSIGN_OR_RETURN(State::Graph * found, state_->graphs.Get(graph));
  return UpdateNode(found->commands, index, node);
}

absl::Status HostDevice::LaunchGraph(StreamHandle stream, GraphHandle graph) {
  BERTH_ASSIGN_OR_RETURN(Worker * worker, state_->GetWorker(stream));
  std::lock_guard lock(state_->mutex);
  BERTH_ASSIGN_OR_RETURN(State::Graph * found, state_->graphs.Get(graph));
  worker->PushWait(found->last_launch);
  for (OwnedCommand& command : found->commands) worker->Push(command.TagWithCurrentRun());
  found->last_launch = worker->end();
  return absl::OkStatus();
}

absl::Status HostDevice::DestroyGraph(GraphHandle graph) {
  std::lock_guard lock(state_->mutex);
  BERTH_ASSIGN_OR_RETURN(State::Graph * found, state_->graphs.Get(graph));
  *found = {};
  return state_->graphs.Remove(graph);
}

}  // namespace berth
