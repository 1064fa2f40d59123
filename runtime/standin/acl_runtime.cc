// The stand-in Ascend runtime. Its kernel binaries are PTX, run with one thread a block.

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/ascend/acl_api.h"
#include "berth/runtime/standin/machine.h"

namespace berth::ascend {
namespace {

using standin::Machine;
using standin::Output;

constexpr Context kDefaultContext{1};

// Hidden sim events tell whether a stream's work, or a wait, has finished.
struct EventState {
  uint32_t flags = 0;
  std::map<StreamHandle, EventHandle> waits;
};

struct State {
  std::mutex mutex;
  Machine machine{{.alignment = kAlignment, .tail_padding = kTailPadding}};
  SimDevice& sim = machine.sim();
  bool initialized = false;
  std::map<StreamHandle, EventHandle> stream_ends;
  std::map<Event, EventState> events;
  std::map<DeviceAddress, uint64_t> reservations;
  std::map<DeviceAddress, uint64_t> mappings;
};

State& GetState() {
  static State& state = *new State;
  return state;
}

thread_local Context current_context{};
thread_local char recent_error[256];

absl::Status Fail(Result result) { return absl::UnknownError(absl::StrCat(int{result})); }
absl::Status Require(bool condition, std::string_view rule) {
  return condition ? absl::OkStatus() : absl::InvalidArgumentError(rule);
}

Result Call(absl::FunctionRef<absl::Status(State&)> body) {
  State& state = GetState();
  std::lock_guard lock(state.mutex);
  if (!state.initialized) return kNotInitialized;
  if (current_context != kDefaultContext) return kNoContext;
  const absl::Status status = body(state);
  if (status.ok()) return kSuccess;
  recent_error[status.message().copy(recent_error, sizeof(recent_error) - 1)] = '\0';
  if (int result = 0; absl::SimpleAtoi(status.message(), &result)) return Result{result};
  if (absl::IsResourceExhausted(status)) return kOutOfMemory;
  return absl::IsInternal(status) ? kRuntimeError : kInvalidRuntimeParameter;
}

absl::Status Mark(State& state, EventHandle& marker, StreamHandle stream) {
  if (marker == EventHandle{}) BERTH_RETURN_IF_ERROR(Output(state.sim.CreateEvent(), &marker));
  return state.sim.RecordEvent(marker, stream);
}

// Runs a call that queues work on `stream`.
Result Queue(StreamHandle stream, absl::FunctionRef<absl::Status(State&)> body) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(body(state));
    if (stream == StreamHandle{}) return absl::OkStatus();
    return Mark(state, state.stream_ends[stream], stream);
  });
}

// Destroys the marker at `stream` in `markers`, if there is one and it has passed.
absl::Status Retire(State& state, std::map<StreamHandle, EventHandle>& markers, StreamHandle stream,
                    std::string_view rule) {
  if (!markers.contains(stream)) return absl::OkStatus();
  BERTH_ASSIGN_OR_RETURN(const bool passed, state.sim.IsEventComplete(markers[stream]));
  BERTH_RETURN_IF_ERROR(Require(passed, rule));
  return state.sim.DestroyEvent(markers.extract(stream).mapped());
}

absl::Status CheckProperties(const PhysicalProperties& properties) {
  return Require(properties.handle_type == 0 && properties.allocation_type == 0 &&
                     properties.memory_attribute == 4 && properties.device == 0 &&
                     properties.location_type == 1 && properties.reserved == 0,
                 "bad properties");
}

absl::Status CheckCopy(const MemoryCopy& copy, size_t capacity, CopyKind kind) {
  const bool from_device = kind == kDeviceToHost || kind == kDeviceToDevice;
  const bool to_device = kind != kHostToHost && kind != kDeviceToHost;
  BERTH_RETURN_IF_ERROR(Require(copy.bytes > 0 && copy.bytes <= capacity, "bad size"));
  return Require(
      Machine::IsOnDevice(copy.from) == from_device && Machine::IsOnDevice(copy.to) == to_device,
      "the copy's kind does not match its addresses");
}

EventHandle SimEvent(Event event) { return static_cast<EventHandle>(event); }

}  // namespace

#define BERTH_ACL_DECLARE(symbol, ...) extern "C" Result symbol(__VA_ARGS__);
BERTH_ACL_FUNCTIONS(BERTH_ACL_DECLARE)
BERTH_ACL_VIRTUAL_MEMORY_FUNCTIONS(BERTH_ACL_DECLARE)
BERTH_ACL_KERNEL_FUNCTIONS(BERTH_ACL_DECLARE)
BERTH_ACL_CAPTURE_FUNCTIONS(BERTH_ACL_DECLARE)

extern "C" const char* aclGetRecentErrMsg() { return recent_error; }

Result aclInit(const char*) {
  std::lock_guard lock(GetState().mutex);
  return std::exchange(GetState().initialized, true) ? kInitializedTwice : kSuccess;
}

Result aclrtSetDevice(int32_t device) {
  return device == 0 ? aclrtSetCurrentContext(kDefaultContext) : kBadDevice;
}

Result aclrtGetCurrentContext(Context* context) {
  *context = current_context;
  return current_context == Context{} ? kNoContext : kSuccess;
}

Result aclrtSetCurrentContext(Context context) {
  if (context != kDefaultContext) return kInvalidParameter;
  current_context = context;
  return kSuccess;
}

Result aclrtSynchronizeDevice() {
  return Call([](State& state) { return state.sim.SynchronizeDevice(); });
}

Result aclrtMalloc(DeviceAddress* address, size_t bytes, int policy) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(policy >= 0 && policy <= 7, "bad policy"));
    return Output(state.sim.Allocate(MemoryType::kHbm, bytes), address);
  });
}

Result aclrtFree(DeviceAddress address) {
  return Call([&](State& state) { return state.sim.Free(MemoryType::kHbm, address); });
}

Result aclrtMallocHost(DeviceAddress* address, size_t bytes) {
  return Call([&](State& state) {
    return Output(state.sim.Allocate(MemoryType::kPinnedHost, bytes), address);
  });
}

Result aclrtFreeHost(DeviceAddress address) {
  return Call([&](State& state) { return state.sim.Free(MemoryType::kPinnedHost, address); });
}

Result aclrtGetMemInfo(int attribute, size_t* free, size_t* total) {
  return Call([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(const MemoryInfo info, state.sim.GetMemoryInfo(MemoryType::kHbm));
    *free = attribute == kHbmAttribute ? info.free_bytes : 0;
    *total = attribute == kHbmAttribute ? info.total_bytes : 0;
    return absl::OkStatus();
  });
}

Result aclrtMemcpy(DeviceAddress to, size_t capacity, DeviceAddress from, size_t bytes,
                   CopyKind kind) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(CheckCopy({to, from, bytes}, capacity, kind));
    return state.machine.CopyNow({to, from, bytes});
  });
}

Result aclrtMemcpyAsync(DeviceAddress to, size_t capacity, DeviceAddress from, size_t bytes,
                        CopyKind kind, StreamHandle stream) {
  return Queue(stream, [&](State& state) {
    BERTH_RETURN_IF_ERROR(CheckCopy({to, from, bytes}, capacity, kind));
    if (kind == kHostToHost) return Fail(kUnsupported);
    if (kind == kDeviceToDevice && (Bits(to) | Bits(from)) % kAlignment != 0) {
      return Fail(kMisaligned);
    }
    if (kind == kStagedToDevice) {
      return state.sim.Upload(stream, to, {PointerTo<const std::byte>(from), bytes});
    }
    return state.sim.Copy(stream, {to, from, bytes});
  });
}

Result aclrtCreateStream(StreamHandle* stream) {
  return Call([&](State& state) { return Output(state.sim.CreateStream(), stream); });
}

Result aclrtDestroyStream(StreamHandle stream) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Retire(state, state.stream_ends, stream, "the stream is not idle"));
    return state.sim.DestroyStream(stream);
  });
}

Result aclrtSynchronizeStream(StreamHandle stream) {
  return Call([&](State& state) { return state.sim.SynchronizeStream(stream); });
}

// A test begins and ends captures on the sim device.
Result aclmdlRICaptureGetInfo(StreamHandle stream, CaptureStatus* status, Model* model) {
  return Call([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(const StreamInfo info, state.sim.DescribeStream(stream));
    *status = info.capture == 0 ? kNotCapturing : kCaptureActive;
    *model = Model{info.capture};
    return absl::OkStatus();
  });
}

Result aclrtCreateEventExWithFlag(Event* event, uint32_t flags) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Output(state.sim.CreateEvent(), event));
    state.events[*event] = {flags};
    return absl::OkStatus();
  });
}

Result aclrtDestroyEvent(Event event) {
  return Call([&](State& state) {
    for (auto& waits = state.events[event].waits; !waits.empty();) {
      BERTH_RETURN_IF_ERROR(Retire(state, waits, waits.begin()->first, "a stream still waits"));
    }
    state.events.erase(event);
    return state.sim.DestroyEvent(SimEvent(event));
  });
}

Result aclrtRecordEvent(Event event, StreamHandle stream) {
  return Queue(stream,
               [&](State& state) { return state.sim.RecordEvent(SimEvent(event), stream); });
}

Result aclrtStreamWaitEvent(StreamHandle stream, Event event) {
  return Queue(stream, [&](State& state) {
    EventState& awaited = state.events[event];
    BERTH_RETURN_IF_ERROR(Require(awaited.flags & kCrossStreamEvent, "not a cross-stream event"));
    BERTH_RETURN_IF_ERROR(state.sim.WaitEvent(stream, SimEvent(event)));
    return Mark(state, awaited.waits[stream], stream);
  });
}

Result aclrtQueryEventStatus(Event event, int* status) {
  return Call(
      [&](State& state) { return Output(state.sim.IsEventComplete(SimEvent(event)), status); });
}

Result aclrtSynchronizeEvent(Event event) {
  return Call([&](State& state) { return state.sim.SynchronizeEvent(SimEvent(event)); });
}

Result aclrtMemGetAllocationGranularity(const PhysicalProperties* properties, int, size_t* bytes) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(state.sim.GetMemoryInfo(MemoryType::kHbm).status());  // Can be failed.
    *bytes = state.sim.properties().page_bytes;
    return CheckProperties(*properties);
  });
}

Result aclrtReserveMemAddress(DeviceAddress* address, size_t bytes, size_t alignment,
                              DeviceAddress wanted, uint64_t flags) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(
        Require(alignment == 0 && wanted == DeviceAddress{} && flags <= 1, "bad reservation"));
    BERTH_RETURN_IF_ERROR(Output(state.sim.ReserveAddresses(bytes), address));
    state.reservations[*address] = bytes;
    return absl::OkStatus();
  });
}

Result aclrtReleaseMemAddress(DeviceAddress address) {
  return Call([&](State& state) {
    return state.sim.FreeAddresses({address, state.reservations[address]});
  });
}

Result aclrtMallocPhysical(PhysicalHandle* physical, size_t bytes,
                           const PhysicalProperties* properties, uint64_t flags) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(CheckProperties(*properties));
    BERTH_RETURN_IF_ERROR(Require(flags == 0, "bad flags"));
    return Output(state.sim.CreatePhysical(bytes), physical);
  });
}

Result aclrtFreePhysical(PhysicalHandle physical) {
  return Call([&](State& state) { return state.sim.ReleasePhysical(physical); });
}

Result aclrtMapMem(DeviceAddress address, size_t bytes, size_t offset, PhysicalHandle physical,
                   uint64_t flags) {
  return Call([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(offset == 0 && flags == 0, "bad offset or flags"));
    BERTH_RETURN_IF_ERROR(state.sim.Map({address, bytes}, physical));
    state.mappings[address] = bytes;
    return state.sim.EnableAccess({address, bytes});
  });
}

Result aclrtUnmapMem(DeviceAddress address) {
  return Call([&](State& state) { return state.sim.Unmap({address, state.mappings[address]}); });
}

Result aclrtBinaryLoadFromFile(const char* path, void*, Binary* binary) {
  return Call([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 1 << 20));
    *binary = Binary{state.machine.LoadModule(text)};
    return absl::OkStatus();
  });
}

Result aclrtBinaryGetFunction(Binary binary, const char* name, Function* function) {
  return Call([&](State& state) {
    return Output(state.machine.GetFunction(std::to_underlying(binary), name), function);
  });
}

Result aclrtBinaryUnLoad(Binary binary) {
  return Call([&](State& state) { return state.machine.UnloadModule(std::to_underlying(binary)); });
}

Result aclrtLaunchKernelWithHostArgs(Function function, uint32_t blocks, StreamHandle stream, void*,
                                     const void* arguments, size_t bytes, void*,
                                     size_t placeholders) {
  return Queue(stream, [&](State& state) {
    if (placeholders != 0) return Fail(kUnsupported);
    BERTH_ASSIGN_OR_RETURN(const standin::PackedLaunch launch,
                           state.machine.Pack(static_cast<KernelHandle>(function), blocks, 1,
                                              {static_cast<const std::byte*>(arguments), bytes}));
    return state.sim.Launch(stream, launch.get());
  });
}

}  // namespace berth::ascend

extern "C" berth::SimDevice* berth_standin_device() { return &berth::ascend::GetState().sim; }
