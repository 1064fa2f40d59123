#include "berth/bench/allocator/torch/cuda_shim.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <print>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace berth::bench {
namespace {

constexpr MemoryType kHbm = MemoryType::kHbm;

Device* device = nullptr;
thread_local cudaError_t last_error = cudaSuccess;

[[noreturn]] void Die(std::string_view why) {
  std::println(stderr, "CUDA shim: {}", why);
  std::abort();
}

// Any failure but lack of memory is a fault of the benchmark. Zero is success in both CUDA APIs.
template <class Code = cudaError_t>
Code Must(const absl::Status& status) {
  if (!status.ok()) Die(status.message());
  return Code{};
}
template <class T>
T Value(const absl::StatusOr<T>& result) {
  Must(result.status());
  return *result;
}

StreamHandle Handle(cudaStream_t stream) {
  return StreamHandle{reinterpret_cast<uint64_t>(stream) / kCudaStreamScale};
}
EventHandle Handle(cudaEvent_t event) { return EventHandle{reinterpret_cast<uint64_t>(event)}; }
AddressRange Range(CUdeviceptr address, size_t bytes) { return {DeviceAddress{address}, bytes}; }

template <class T, class Result = cudaError_t>
Result Set(T* out, T value) {
  *out = value;
  return Result{};
}

CUresult MemAddressReserve(CUdeviceptr* address, size_t bytes) {
  return Set<CUdeviceptr, CUresult>(address, Bits(Value(device->ReserveAddresses(bytes))));
}
CUresult MemAddressFree(CUdeviceptr address, size_t bytes) {
  return Must<CUresult>(device->FreeAddresses(Range(address, bytes)));
}
CUresult MemCreate(CUmemGenericAllocationHandle* handle, size_t bytes) {
  const absl::StatusOr<PhysicalHandle> physical = device->CreatePhysical(bytes);
  if (absl::IsResourceExhausted(physical.status())) return CUDA_ERROR_OUT_OF_MEMORY;
  *handle = static_cast<uint64_t>(Value(physical));
  return CUDA_SUCCESS;
}
CUresult MemRelease(CUmemGenericAllocationHandle handle) {
  return Must<CUresult>(device->ReleasePhysical(PhysicalHandle{handle}));
}
CUresult MemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle handle) {
  return Must<CUresult>(device->Map(Range(address, bytes), PhysicalHandle{handle}));
}
CUresult MemUnmap(CUdeviceptr address, size_t bytes) {
  return Must<CUresult>(device->Unmap(Range(address, bytes)));
}
CUresult MemSetAccess(CUdeviceptr address, size_t bytes) {
  return Must<CUresult>(device->EnableAccess(Range(address, bytes)));
}
CUresult MemGetAllocationGranularity(size_t* bytes) {
  return Set<size_t, CUresult>(bytes, device->properties().page_bytes);
}
CUresult DeviceGetAttribute(int* value) { return Set<int, CUresult>(value, 0); }
CUresult GetErrorString(CUresult, const char** text) {
  return Set<const char*, CUresult>(text, "driver error");
}
CUresult IgnoreLogCallback() { return CUDA_SUCCESS; }
CUresult Unsupported() { Die("an unsupported driver call"); }

// Callers pass further arguments, which the C calling convention lets these ignore.
void* DriverEntryPoint(std::string_view name) {
  const std::pair<std::string_view, void*> kEntryPoints[] = {
      {"cuMemAddressReserve", reinterpret_cast<void*>(MemAddressReserve)},
      {"cuMemAddressFree", reinterpret_cast<void*>(MemAddressFree)},
      {"cuMemCreate", reinterpret_cast<void*>(MemCreate)},
      {"cuMemRelease", reinterpret_cast<void*>(MemRelease)},
      {"cuMemMap", reinterpret_cast<void*>(MemMap)},
      {"cuMemUnmap", reinterpret_cast<void*>(MemUnmap)},
      {"cuMemSetAccess", reinterpret_cast<void*>(MemSetAccess)},
      {"cuMemGetAllocationGranularity", reinterpret_cast<void*>(MemGetAllocationGranularity)},
      {"cuDeviceGetAttribute", reinterpret_cast<void*>(DeviceGetAttribute)},
      {"cuLogsRegisterCallback", reinterpret_cast<void*>(IgnoreLogCallback)},
      {"cuLogsUnregisterCallback", reinterpret_cast<void*>(IgnoreLogCallback)},
      {"cuGetErrorString", reinterpret_cast<void*>(GetErrorString)}};
  for (const auto& [known, function] : kEntryPoints) {
    if (known == name) return function;
  }
  return reinterpret_cast<void*>(Unsupported);
}

}  // namespace

extern "C" {

void AttachCudaShim(Device* attached) { device = attached; }

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  const absl::StatusOr<DeviceAddress> address = device->Allocate(kHbm, bytes);
  if (absl::IsResourceExhausted(address.status())) return last_error = cudaErrorMemoryAllocation;
  return Set(pointer, PointerTo(Value(address)));
}
// The real one waits for the device too, and PyTorch relies on that.
cudaError_t cudaFree(void* pointer) {
  if (pointer == nullptr) return cudaSuccess;
  Must(device->SynchronizeDevice());
  return Must(device->Free(kHbm, AddressOf(pointer)));
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const MemoryInfo info = Value(device->GetMemoryInfo(kHbm));
  *free = info.free_bytes;
  return Set(total, info.total_bytes);
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  properties->major = 9;
  return Set(&properties->totalGlobalMem, Value(device->GetMemoryInfo(kHbm)).total_bytes);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return Set(event, reinterpret_cast<cudaEvent_t>(Value(device->CreateEvent())));
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Must(device->DestroyEvent(Handle(event)));
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Must(device->RecordEvent(Handle(event), Handle(stream)));
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Value(device->IsEventComplete(Handle(event))) ? cudaSuccess : cudaErrorNotReady;
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Must(device->SynchronizeEvent(Handle(event)));
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Must(device->SynchronizeStream(Handle(stream)));
}
cudaError_t cudaDeviceSynchronize() { return Must(device->SynchronizeDevice()); }

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t) { return "runtime error"; }
const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }
cudaError_t cudaGetDevice(int* ordinal) { return Set(ordinal, 0); }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return Set(count, 1); }
cudaError_t cudaDriverGetVersion(int* version) { return Set(version, CUDA_VERSION); }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return Set(status, cudaStreamCaptureStatusNone);
}
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  return Set(greatest, -3);
}
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
  if (status != nullptr) *status = cudaDriverEntryPointSuccess;
  return Set(function, DriverEntryPoint(name));
}

}  // extern "C"

}  // namespace berth::bench
