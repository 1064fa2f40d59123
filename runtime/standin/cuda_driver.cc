// The stand-in CUDA driver: contexts, memory and kernels.

#include <span>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/standin/cuda_state.h"

extern "C" berth::SimDevice* berth_standin_device() { return &berth::cuda::GetState().sim; }
extern "C" void berth_standin_set_peer_path(bool exists) {
  berth::cuda::GetState().has_peer_path = exists;
}

namespace berth::cuda {
namespace {

using standin::Output;

thread_local std::vector<Context> context_stack;
thread_local CaptureMode thread_mode = kGlobalMode;

Context ContextOf(int device) { return Context(device + 1); }
int DeviceOf(Context context) { return static_cast<int>(context) - 1; }

Result ResultOf(State& state, const absl::Status& status) {
  int result = 0;
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return kSuccess;
    case absl::StatusCode::kUnknown:
      return absl::SimpleAtoi(status.message(), &result) ? Result{result} : kInvalidValue;
    case absl::StatusCode::kResourceExhausted:
      return kOutOfMemory;
    case absl::StatusCode::kNotFound:
      return kNotFound;
    case absl::StatusCode::kInvalidArgument:
      return kInvalidValue;
    case absl::StatusCode::kFailedPrecondition:
      if (!std::string_view(status.message()).contains("capture")) return kInvalidValue;
      for (const auto& capture : state.captures) capture->broken = true;
      return kCaptureUnsupported;
    default:
      return kIllegalAddress;
  }
}

Result CallWithoutContext(Body body) {
  State& state = GetState();
  std::lock_guard lock(state.mutex);
  if (!state.initialized) return kNotInitialized;
  const Result result = ResultOf(state, body(state));
  std::erase_if(state.user_objects, [](const auto& entry) {
    const UserObjectState& object = entry.second;
    if (!object.owner || object.owner->state() != CaptureWatch::State::kDestroyed) return false;
    object.destroy(object.pointer);
    return true;
  });
  return result;
}

absl::Status CheckProperties(const AllocationProperties& properties) {
  return Require(properties.type == 1 && properties.location.type == 1 &&
                 IsDevice(properties.location.id) && properties.win32_metadata == nullptr);
}

}  // namespace

State::State() {
  // Handles 1 and 2 name the legacy and per-thread streams.
  for (int special = 0; special < 2; ++special) sim.CreateStream().IgnoreError();
  streams[StreamHandle{}] = {};
  streams[kPerThreadStream] = {.blocking = true};
}

State& GetState() {
  static State& state = *new State;
  return state;
}

absl::Status Fail(Result result) { return absl::UnknownError(absl::StrCat(int{result})); }

Context CurrentContext() { return context_stack.empty() ? Context{} : context_stack.back(); }

StreamHandle SimStream(StreamHandle stream) {
  if (!IsDefault(stream)) return stream;
  if (CurrentContext() == ContextOf(0)) return StreamHandle{};
  State& state = GetState();
  const auto [entry, added] = state.legacy_streams.try_emplace(CurrentContext());
  if (added) {
    entry->second = state.sim.CreateStream().value();
    state.streams[entry->second] = {};
  }
  return entry->second;
}

Result Call(Body body) {
  return CallWithoutContext([&](State& state) {
    const int device = DeviceOf(CurrentContext());
    return IsDevice(device) && state.context_references[device] > 0 ? body(state)
                                                                    : Fail(kInvalidContext);
  });
}

Result UnsafeCall(Body body) {
  return Call([&](State& state) {
    for (const auto& capture : state.captures) {
      const bool mine = capture->thread == std::this_thread::get_id();
      const bool forbids = mine ? capture->mode != kRelaxedMode : capture->mode == kGlobalMode;
      if (thread_mode == kRelaxedMode || !forbids) continue;
      capture->broken = true;
      return Fail(kCaptureUnsupported);
    }
    return body(state);
  });
}

absl::StatusOr<standin::PackedLaunch> Pack(State& state, const KernelNodeParameters& launch) {
  std::span<const std::byte> arguments;
  if (void** extra = launch.extra) {
    BERTH_RETURN_IF_ERROR(Require(Bits(AddressOf(extra[0])) == kArgumentBufferKey &&
                                  Bits(AddressOf(extra[2])) == kArgumentSizeKey &&
                                  extra[4] == nullptr));
    arguments = {static_cast<const std::byte*>(extra[1]), *static_cast<size_t*>(extra[3])};
  }
  BERTH_RETURN_IF_ERROR(Require(launch.parameters == nullptr && arguments.size() <= 4096));
  BERTH_RETURN_IF_ERROR(
      Require(launch.grid[1] * launch.grid[2] * launch.block[1] * launch.block[2] == 1));
  return state.machine.Pack(static_cast<KernelHandle>(launch.function), launch.grid[0],
                            launch.block[0], arguments);
}

Result cuInit(unsigned flags) {
  std::lock_guard lock(GetState().mutex);
  GetState().initialized |= flags == 0;
  return flags == 0 ? kSuccess : kInvalidValue;
}

Result cuGetErrorString(Result result, const char** text) {
  *text = result == kOutOfMemory ? "out of memory" : "refused by the stand-in driver";
  return kSuccess;
}

Result cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return CallWithoutContext(
      [&](State&) { return IsDevice(ordinal) ? absl::OkStatus() : Fail(kInvalidDevice); });
}

Result cuDeviceGetCount(int* count) {
  *count = kDevices;
  return CallWithoutContext([](State&) { return absl::OkStatus(); });
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = 1;
  return CallWithoutContext(
      [&](State&) { return Require(attribute == kVirtualMemoryAttribute && IsDevice(device)); });
}

Result cuDeviceCanAccessPeer(int* reachable, int device, int peer) {
  *reachable = device != peer && GetState().has_peer_path;
  return CallWithoutContext([&](State&) { return Require(IsDevice(device) && IsDevice(peer)); });
}

Result cuDevicePrimaryCtxRetain(Context* context, int device) {
  *context = ContextOf(device);
  return CallWithoutContext([&](State& state) {
    return Require(IsDevice(device) && ++state.context_references[device] > 0);
  });
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  return CallWithoutContext([&](State& state) {
    return Require(IsDevice(device) && --state.context_references[device] >= 0);
  });
}

Result cuCtxGetCurrent(Context* context) {
  *context = CurrentContext();
  return kSuccess;
}

Result cuCtxGetDevice(int* device) {
  *device = DeviceOf(CurrentContext());
  return IsDevice(*device) ? kSuccess : kInvalidContext;
}

Result cuCtxPushCurrent_v2(Context context) {
  if (!IsDevice(DeviceOf(context))) return kInvalidContext;
  context_stack.push_back(context);
  return kSuccess;
}

Result cuCtxPopCurrent_v2(Context* context) {
  if (context_stack.empty()) return kInvalidContext;
  *context = context_stack.back();
  context_stack.pop_back();
  return kSuccess;
}

Result cuCtxSynchronize() {
  return UnsafeCall([](State& state) { return state.sim.SynchronizeDevice(); });
}

Result cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return kSuccess;
}

Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return UnsafeCall([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(const MemoryInfo info, state.sim.GetMemoryInfo(MemoryType::kHbm));
    *free = info.free_bytes;
    *total = info.total_bytes;
    return absl::OkStatus();
  });
}

Result cuMemAlloc_v2(DeviceAddress* address, size_t bytes) {
  return UnsafeCall(
      [&](State& state) { return Output(state.sim.Allocate(MemoryType::kHbm, bytes), address); });
}

Result cuMemFree_v2(DeviceAddress address) {
  return UnsafeCall([&](State& state) { return state.sim.Free(MemoryType::kHbm, address); });
}

Result cuMemHostAlloc(DeviceAddress* address, size_t bytes, unsigned flags) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(flags < 8));
    return Output(state.sim.Allocate(MemoryType::kPinnedHost, bytes), address);
  });
}

Result cuMemFreeHost(DeviceAddress address) {
  return UnsafeCall([&](State& state) { return state.sim.Free(MemoryType::kPinnedHost, address); });
}

Result cuMemGetAllocationGranularity(size_t* bytes, const AllocationProperties* properties, int) {
  return Call([&](State& state) {
    *bytes = state.sim.properties().page_bytes;
    return CheckProperties(*properties);
  });
}

Result cuMemAddressReserve(DeviceAddress* address, size_t bytes, size_t alignment, DeviceAddress,
                           uint64_t flags) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require((alignment & (alignment - 1)) == 0 && flags == 0));
    return Output(state.sim.ReserveAddresses(bytes), address);
  });
}

Result cuMemAddressFree(DeviceAddress address, size_t bytes) {
  return UnsafeCall([&](State& state) { return state.sim.FreeAddresses({address, bytes}); });
}

Result cuMemCreate(PhysicalHandle* physical, size_t bytes, const AllocationProperties* properties,
                   uint64_t flags) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(CheckProperties(*properties));
    BERTH_RETURN_IF_ERROR(Require(flags == 0));
    return Output(state.sim.CreatePhysical(bytes), physical);
  });
}

Result cuMemRelease(PhysicalHandle physical) {
  return UnsafeCall([&](State& state) { return state.sim.ReleasePhysical(physical); });
}

Result cuMemMap(DeviceAddress address, size_t bytes, size_t offset, PhysicalHandle physical,
                uint64_t flags) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(Require(offset == 0 && flags == 0));
    return state.sim.Map({address, bytes}, physical);
  });
}

Result cuMemSetAccess(DeviceAddress address, size_t bytes, const AccessDescription* access,
                      size_t count) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(state.sim.EnableAccess({address, bytes}));
    for (const auto& [location, flags] : std::span(access, count)) {
      BERTH_RETURN_IF_ERROR(Require(flags == 3 && location.type == 1 && IsDevice(location.id)));
      for (uint64_t at = 0; at < bytes; at += state.sim.properties().page_bytes) {
        state.page_users[address + at].insert(location.id);
      }
    }
    return Require(count > 0);
  });
}

Result cuMemGetAccess(uint64_t* flags, const Location* location, DeviceAddress address) {
  return Call([&](State& state) {
    const uint64_t page_bytes = state.sim.properties().page_bytes;
    const auto page = state.page_users.find(DeviceAddress{Bits(address) / page_bytes * page_bytes});
    BERTH_RETURN_IF_ERROR(Require(page != state.page_users.end()));
    *flags = page->second.contains(location->id) ? 3 : 0;
    return absl::OkStatus();
  });
}

Result cuMemUnmap(DeviceAddress address, size_t bytes) {
  return UnsafeCall([&](State& state) {
    BERTH_RETURN_IF_ERROR(state.sim.Unmap({address, bytes}));
    auto& pages = state.page_users;
    pages.erase(pages.lower_bound(address), pages.lower_bound(address + bytes));
    return absl::OkStatus();
  });
}

Result cuMemcpyAsync(DeviceAddress to, DeviceAddress from, size_t bytes, StreamHandle stream) {
  return Call([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(stream, UseStream(state, stream));
    if (state.machine.IsPageable(from)) {
      return state.sim.Upload(stream, to, {PointerTo<const std::byte>(from), bytes});
    }
    if (!state.machine.IsPageable(to)) return state.sim.Copy(stream, {to, from, bytes});
    BERTH_RETURN_IF_ERROR(state.sim.SynchronizeStream(stream));
    return state.machine.CopyNow({to, from, bytes});
  });
}

// The stream-ordered pool is here only so that benchmarks against it can be tried. It caches
// nothing.
Result cuDeviceGetDefaultMemPool(void** pool, int) {
  *pool = &GetState();
  return kSuccess;
}

Result cuMemPoolSetAttribute(void*, int attribute, void*) {
  if (attribute == kPoolPeakReserved) GetState().sim.ResetCounters();
  return attribute == kPoolReleaseThreshold || attribute == kPoolPeakReserved ? kSuccess
                                                                              : kInvalidValue;
}

Result cuMemPoolGetAttribute(void*, int attribute, void* value) {
  *static_cast<uint64_t*>(value) = GetState().sim.counters().peak_reserved_bytes;
  return attribute == kPoolPeakReserved ? kSuccess : kInvalidValue;
}

Result cuMemPoolTrimTo(void*, size_t) { return kSuccess; }

Result cuMemAllocAsync(DeviceAddress* address, size_t bytes, StreamHandle) {
  return cuMemAlloc_v2(address, bytes);
}

Result cuMemFreeAsync(DeviceAddress address, StreamHandle) { return cuMemFree_v2(address); }

Result cuModuleLoadData(Module* module, const void* image) {
  return UnsafeCall([&](State& state) {
    const char* text = static_cast<const char*>(image);
    if (!std::string_view(text).contains(".entry")) return Fail(kInvalidPtx);
    *module = Module{state.machine.LoadModule(text)};
    return absl::OkStatus();
  });
}

Result cuModuleUnload(Module module) {
  return UnsafeCall(
      [&](State& state) { return state.machine.UnloadModule(std::to_underlying(module)); });
}

Result cuModuleGetFunction(Function* function, Module module, const char* name) {
  return UnsafeCall([&](State& state) {
    return Output(state.machine.GetFunction(std::to_underlying(module), name), function);
  });
}

Result cuFuncSetAttribute(Function, int attribute, int) {
  return Call([&](State&) { return Require(attribute == kDynamicSharedBytesAttribute); });
}

Result cuLaunchKernel(Function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      StreamHandle stream, void** parameters, void** extra) {
  const KernelNodeParameters node = {
      function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters,
      extra};
  return Call([&](State& state) {
    BERTH_ASSIGN_OR_RETURN(const standin::PackedLaunch launch, Pack(state, node));
    BERTH_ASSIGN_OR_RETURN(stream, UseStream(state, stream));
    return state.sim.Launch(stream, launch.get());
  });
}

}  // namespace berth::cuda
