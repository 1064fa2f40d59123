#include "berth/runtime/sim/sim_device.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "berth/base/status_macros.h"
#include "berth/runtime/common/checks.h"
#include "berth/runtime/sim/engine.h"

namespace berth {
namespace {

DeviceProperties PropertiesOf(const SimOptions& options) {
  DeviceProperties properties = {.name = "sim",
                                 .ordinal = options.ordinal,
                                 .capabilities = options.capabilities,
                                 .alignment = options.alignment,
                                 .tail_padding = options.tail_padding,
                                 .page_bytes = options.page_bytes,
                                 .max_inline_refresh_bytes = options.max_inline_refresh_bytes};
  properties.capabilities.host_addressable = false;
  return properties;
}

const absl::Status& StatusIn(const absl::Status& status) { return status; }
template <class T>
const absl::Status& StatusIn(const absl::StatusOr<T>& result) {
  return result.status();
}

}  // namespace

SimDevice::SimDevice(const SimOptions& options)
    : properties_(PropertiesOf(options)),
      engine_(std::make_unique<sim::Engine>(properties_, SimOptions{}.capacity, options.seed)) {
  SetCapacity(options.capacity);
}

SimDevice::~SimDevice() = default;

absl::Status SimDevice::Inject(SimCall call) {
  if (shut_down_) {
    std::fputs("berth: a call reached the sim device after it was shut down\n", stderr);
    std::abort();
  }
  if (fault_.times == 0 || fault_.call.value_or(call) != call) return absl::OkStatus();
  if (fault_.skip > 0) {
    --fault_.skip;
    return absl::OkStatus();
  }
  armed_ = --fault_.times > 0;
  return fault_.error;
}

void SimDevice::NoteError(const absl::Status& error) {
  if (absl::IsResourceExhausted(error)) ++counters_.refused;
  if (absl::IsInvalidArgument(error) || absl::IsFailedPrecondition(error)) {
    ++counters_.violations;
    first_violation_.Update(error);
  }
}

template <class Body>
auto SimDevice::Call(SimCall call, Body body) -> decltype(body()) {
  std::lock_guard lock(mutex_);
  if (call != SimCall::kDescribeStream) ++counters_.calls[std::to_underlying(call)];
  if (armed_.load(std::memory_order_relaxed)) [[unlikely]] {
    BERTH_RETURN_IF_ERROR(Inject(call));
  }
  auto result = body();
  if (!result.ok()) [[unlikely]] {
    if (!engine_->TakeWorkFailed()) NoteError(StatusIn(result));
  } else if (call == SimCall::kAllocate || call == SimCall::kCreatePhysical) {
    counters_.peak_reserved_bytes =
        std::max(counters_.peak_reserved_bytes, engine_->memory().ledger().used_bytes());
  }
  return result;
}

const DeviceProperties& SimDevice::properties() const { return properties_; }

absl::StatusOr<MemoryInfo> SimDevice::GetMemoryInfo(MemoryType type) {
  return Call(SimCall::kGetMemoryInfo,
              [&] { return absl::StatusOr<MemoryInfo>(engine_->memory().ledger().info(type)); });
}

absl::StatusOr<DeviceAddress> SimDevice::Allocate(MemoryType type, uint64_t bytes) {
  return Call(SimCall::kAllocate, [&] { return engine_->memory().Allocate(type, bytes); });
}

absl::Status SimDevice::Free(MemoryType type, DeviceAddress address) {
  return Call(SimCall::kFree, [&] { return engine_->memory().Free(type, address); });
}

absl::StatusOr<DeviceAddress> SimDevice::ReserveAddresses(uint64_t bytes) {
  return Call(SimCall::kReserveAddresses,
              [&] { return engine_->memory().ReserveAddresses(bytes); });
}

absl::Status SimDevice::FreeAddresses(AddressRange range) {
  return Call(SimCall::kFreeAddresses, [&] { return engine_->memory().FreeAddresses(range); });
}

absl::StatusOr<PhysicalHandle> SimDevice::CreatePhysical(uint64_t bytes) {
  return Call(SimCall::kCreatePhysical,
              [&] { return engine_->memory().ledger().AddPhysical(bytes); });
}

absl::Status SimDevice::ReleasePhysical(PhysicalHandle physical) {
  return Call(SimCall::kReleasePhysical,
              [&] { return engine_->memory().ReleasePhysical(physical); });
}

absl::Status SimDevice::Map(AddressRange range, PhysicalHandle physical) {
  return Call(SimCall::kMap, [&] { return engine_->memory().Map(range, physical); });
}

absl::Status SimDevice::EnableAccess(AddressRange range) {
  return Call(SimCall::kEnableAccess, [&] { return engine_->memory().EnableAccess(range); });
}

absl::Status SimDevice::Unmap(AddressRange range) {
  return Call(SimCall::kUnmap, [&] { return engine_->memory().Unmap(range); });
}

absl::StatusOr<StreamHandle> SimDevice::CreateStream() {
  return Call(SimCall::kCreateStream,
              [&] { return absl::StatusOr<StreamHandle>(engine_->CreateStream()); });
}

absl::Status SimDevice::DestroyStream(StreamHandle stream) {
  return Call(SimCall::kDestroyStream, [&] { return engine_->DestroyStream(stream); });
}

absl::Status SimDevice::SynchronizeStream(StreamHandle stream) {
  return Call(SimCall::kSynchronizeStream, [&] { return engine_->SynchronizeStream(stream); });
}

absl::Status SimDevice::SynchronizeDevice() {
  return Call(SimCall::kSynchronizeDevice, [&] { return engine_->SynchronizeDevice(); });
}

absl::StatusOr<std::shared_ptr<CaptureWatch>> SimDevice::WatchCapture(StreamHandle stream) {
  return Call(SimCall::kWatchCapture, [&] { return engine_->WatchCapture(stream); });
}

absl::StatusOr<EventHandle> SimDevice::CreateEvent() {
  return Call(SimCall::kCreateEvent,
              [&] { return absl::StatusOr<EventHandle>(engine_->CreateEvent()); });
}

absl::Status SimDevice::DestroyEvent(EventHandle event) {
  return Call(SimCall::kDestroyEvent, [&] { return engine_->DestroyEvent(event); });
}

absl::Status SimDevice::RecordEvent(EventHandle event, StreamHandle stream) {
  return Call(SimCall::kRecordEvent, [&] { return engine_->RecordEvent(event, stream); });
}

absl::Status SimDevice::RecordDeviceEvent(EventHandle event) {
  return Call(SimCall::kRecordDeviceEvent, [&] {
    if (!properties_.capabilities.device_events) return Lacks(properties_, "device-wide events");
    return engine_->RecordDeviceEvent(event);
  });
}

absl::Status SimDevice::WaitEvent(StreamHandle stream, EventHandle event) {
  return Call(SimCall::kWaitEvent, [&] { return engine_->WaitEvent(stream, event); });
}

absl::StatusOr<bool> SimDevice::IsEventComplete(EventHandle event) {
  return Call(SimCall::kIsEventComplete, [&] { return engine_->IsEventComplete(event); });
}

absl::Status SimDevice::SynchronizeEvent(EventHandle event) {
  return Call(SimCall::kSynchronizeEvent, [&] { return engine_->SynchronizeEvent(event); });
}

// Work takes no time here, so any deadline in the future is long enough.
absl::StatusOr<bool> SimDevice::SynchronizeEventUntil(
    EventHandle event, std::chrono::steady_clock::time_point deadline) {
  if (deadline <= std::chrono::steady_clock::now()) return IsEventComplete(event);
  return Call(SimCall::kSynchronizeEvent, [&] { return engine_->FinishEvent(event); });
}

absl::StatusOr<KernelHandle> SimDevice::LoadKernel(const KernelSource& source) {
  return Call(SimCall::kLoadKernel,
              [&] { return absl::StatusOr<KernelHandle>(engine_->LoadKernel(source)); });
}

absl::Status SimDevice::UnloadKernel(KernelHandle kernel) {
  return Call(SimCall::kUnloadKernel, [&] { return engine_->UnloadKernel(kernel); });
}

absl::StatusOr<GraphHandle> SimDevice::CreateGraph(std::span<const GraphNode> nodes) {
  return Call(SimCall::kCreateGraph, [&] { return engine_->CreateGraph(nodes); });
}

absl::Status SimDevice::UpdateGraph(GraphHandle graph, uint32_t index, const GraphNode& node) {
  return Call(SimCall::kUpdateGraph, [&] { return engine_->UpdateGraph(graph, index, node); });
}

absl::Status SimDevice::LaunchGraph(StreamHandle stream, GraphHandle graph) {
  return Call(SimCall::kLaunchGraph, [&] { return engine_->LaunchGraph(stream, graph); });
}

absl::Status SimDevice::DestroyGraph(GraphHandle graph) {
  return Call(SimCall::kDestroyGraph, [&] { return engine_->DestroyGraph(graph); });
}

absl::StatusOr<StreamInfo> SimDevice::DescribeStream(StreamHandle stream) {
  if (!armed_.load(std::memory_order_relaxed)) [[likely]] {
    // Field by field: copying the whole would reload it at once, and stall.
    if (const std::optional<StreamInfo> info = engine_->FindStream(stream)) {
      return StreamInfo{info->id, info->capture};
    }
  }
  return Call(SimCall::kDescribeStream, [&] { return engine_->DescribeStream(stream); });
}

absl::Status SimDevice::Write(DeviceAddress to, std::span<const std::byte> from) {
  std::lock_guard lock(mutex_);
  if (engine_->running_kernel()) return engine_->memory().Write(to, from);
  return Call(SimCall::kWrite, [&] {
    BERTH_RETURN_IF_ERROR(engine_->memory().Write(to, from));
    counters_.copied_bytes += from.size();
    engine_->NoteRace(engine_->memory().NoteHostAccess({{to, from.size()}, true}));
    return absl::OkStatus();
  });
}

absl::Status SimDevice::Read(std::span<std::byte> to, DeviceAddress from) {
  std::lock_guard lock(mutex_);
  if (engine_->running_kernel()) return engine_->memory().Read(to, from);
  return Call(SimCall::kRead, [&] {
    BERTH_RETURN_IF_ERROR(engine_->memory().Read(to, from));
    counters_.copied_bytes += to.size();
    engine_->NoteRace(engine_->memory().NoteHostAccess({{from, to.size()}, false}));
    return absl::OkStatus();
  });
}

absl::Status SimDevice::Copy(StreamHandle stream, const MemoryCopy& copy) {
  return Call(SimCall::kCopy, [&] {
    counters_.copied_bytes += copy.bytes;
    return engine_->Submit(stream, copy);
  });
}

absl::Status SimDevice::Upload(StreamHandle stream, DeviceAddress to,
                               std::span<const std::byte> from) {
  return Call(SimCall::kUpload, [&] {
    counters_.copied_bytes += from.size();
    return engine_->Submit(stream, UploadCommand(to, from));
  });
}

absl::Status SimDevice::Launch(StreamHandle stream, const KernelLaunch& launch) {
  return Call(SimCall::kLaunch, [&] {
    if (launch.kernel == KernelHandle{}) return absl::InvalidArgumentError("no kernel to launch");
    return engine_->Submit(stream, launch);
  });
}

absl::Status SimDevice::LaunchRefresh(StreamHandle stream, const RefreshLaunch& launch) {
  return Call(SimCall::kLaunchRefresh, [&] {
    BERTH_RETURN_IF_ERROR(CheckRefresh(properties_, launch));
    counters_.inline_bytes += launch.inline_bases.size_bytes() + launch.payload.size();
    return engine_->Submit(stream, launch);
  });
}

absl::Status SimDevice::LaunchScatter(StreamHandle stream, const ScatterLaunch& launch) {
  return Call(SimCall::kLaunchScatter, [&] {
    if (!properties_.capabilities.scatter_kernel) return Lacks(properties_, "scatter kernel");
    return engine_->Submit(stream, launch);
  });
}

// Addresses translate to themselves, so this is a copy of the range onto itself.
absl::Status SimDevice::Translate(StreamHandle stream, AddressRange range) {
  return Call(SimCall::kTranslate, [&] {
    if (!properties_.capabilities.translation) return Lacks(properties_, "address translation");
    return engine_->Submit(stream, MemoryCopy{range.address, range.address, range.bytes});
  });
}

absl::Status SimDevice::Check() const {
  std::lock_guard lock(mutex_);
  return engine_->races() > 0 ? engine_->first_race() : first_violation_;
}

SimCounters SimDevice::counters() const {
  std::lock_guard lock(mutex_);
  SimCounters counters = counters_;
  counters.reserved_bytes = engine_->memory().ledger().used_bytes();
  counters.races = engine_->races() - races_before_reset_;
  return counters;
}

void SimDevice::ResetCounters() {
  std::lock_guard lock(mutex_);
  counters_ = {};
  counters_.peak_reserved_bytes = engine_->memory().ledger().used_bytes();
  races_before_reset_ = engine_->races();
}

SimObjects SimDevice::live_objects() const {
  std::lock_guard lock(mutex_);
  return engine_->objects();
}

bool SimDevice::IsBacked(AddressRange range) const {
  std::lock_guard lock(mutex_);
  return engine_->memory().ledger().FindAccessible(range).ok();
}

absl::Status SimDevice::Touch(StreamHandle stream, AddressRange range, bool writes) {
  const Access access = {range, writes};
  std::lock_guard lock(mutex_);
  absl::Status status = engine_->Submit(stream, KernelLaunch{.accesses = {&access, 1}});
  if (!status.ok()) NoteError(status);
  return status;
}

absl::Status SimDevice::Finish(StreamHandle stream) {
  std::lock_guard lock(mutex_);
  return engine_->Finish(stream);
}

void SimDevice::FinishAll() {
  std::lock_guard lock(mutex_);
  engine_->FinishAll();
}

absl::Status SimDevice::BeginCapture(StreamHandle stream) {
  std::lock_guard lock(mutex_);
  BERTH_RETURN_IF_ERROR(engine_->BeginCapture(stream));
  capturing_ = true;
  return absl::OkStatus();
}

absl::StatusOr<GraphHandle> SimDevice::EndCapture(StreamHandle stream) {
  std::lock_guard lock(mutex_);
  absl::StatusOr<GraphHandle> graph = engine_->EndCapture(stream);
  capturing_ = !engine_->WatchOpenCaptures().empty();
  return graph;
}

std::vector<OpenCapture> SimDevice::WatchOpenCaptures() {
  if (!capturing_ || !properties_.capabilities.lists_captures) return {};
  std::lock_guard lock(mutex_);
  return engine_->WatchOpenCaptures();
}

absl::StatusOr<std::vector<uint32_t>> SimDevice::GetCaptureDependencies(
    StreamHandle stream, std::optional<uint32_t> node) const {
  std::lock_guard lock(mutex_);
  return engine_->GetCaptureDependencies(stream, node);
}

void SimDevice::SetCapacity(uint64_t bytes, MemoryType type) {
  std::lock_guard lock(mutex_);
  engine_->memory().ledger().SetCapacity(type, bytes);
}

void SimDevice::SetFault(Fault fault) {
  std::lock_guard lock(mutex_);
  fault_ = std::move(fault);
  armed_ = shut_down_ || fault_.times > 0;
}

void SimDevice::FailNthCall(uint64_t n, absl::Status error) {
  SetFault({.error = std::move(error), .skip = n - 1, .times = 1});
}

void SimDevice::FailCall(SimCall call, absl::Status error, uint64_t n, uint64_t times) {
  SetFault({.call = call, .error = std::move(error), .skip = n - 1, .times = times});
}

bool SimDevice::ClearFault() {
  std::lock_guard lock(mutex_);
  const bool pending = fault_.times > 0;
  SetFault({});
  return pending;
}

void SimDevice::ShutDown() {
  std::lock_guard lock(mutex_);
  shut_down_ = true;
  armed_ = true;
}

}  // namespace berth
