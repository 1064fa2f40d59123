// The part of the CUDA driver API that Berth calls, declared here so that building needs no
// toolkit. check_with_toolkit.sh compares every signature, layout and constant with cuda.h.

#ifndef BERTH_RUNTIME_CUDA_DRIVER_API_H_
#define BERTH_RUNTIME_CUDA_DRIVER_API_H_

#include <cstddef>
#include <cstdint>

#include "berth/runtime/types.h"

namespace berth::cuda {

enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kInvalidPtx = 218,
  kInvalidHandle = 400,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kNotSupported = 801,
  kCaptureUnsupported = 900,  // The first of the capture errors.
  kCaptureInvalidated = 901,
  kCaptureUnjoined = 904,
  kCaptureImplicit = 906,
  kCaptureWrongThread = 908,  // The last.
};

enum CaptureStatus : int { kNotCapturing = 0, kCaptureActive = 1, kCaptureBroken = 2 };
enum CaptureMode : int { kGlobalMode = 0, kRelaxedMode = 2 };

inline constexpr int kVirtualMemoryAttribute = 102;
inline constexpr int kDynamicSharedBytesAttribute = 8;
inline constexpr int kMinimumGranularity = 0;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kUntimedEvent = 2;
inline constexpr unsigned kPortableMappedHostMemory = 3;
inline constexpr unsigned kNoDestructorSync = 1;
inline constexpr unsigned kMoveUserObject = 1;
inline constexpr StreamHandle kLegacyStream{1};
inline constexpr StreamHandle kPerThreadStream{2};
inline constexpr uintptr_t kArgumentBufferKey = 1;
inline constexpr uintptr_t kArgumentSizeKey = 2;

constexpr bool IsDefault(StreamHandle stream) {
  return stream == StreamHandle{} || stream == kLegacyStream;
}

// Opaque pointers. Streams, events, addresses and physical memory use Berth's own 64-bit types.
enum class Context : uint64_t {};
enum class Module : uint64_t {};
enum class Function : uint64_t {};
enum class Graph : uint64_t {};
enum class Node : uint64_t {};
enum class Executable : uint64_t {};
enum class UserObject : uint64_t {};

struct Location {
  int type = 1;  // A device.
  int id = 0;
};

struct AllocationProperties {
  int type = 1;  // Pinned.
  int handle_types = 0;
  Location location;
  void* win32_metadata = nullptr;
  uint64_t flags = 0;
};

struct AccessDescription {
  Location location;
  int flags = 3;  // Read and write.
};

struct KernelNodeParameters {
  Function function{};
  unsigned grid[3] = {};
  unsigned block[3] = {};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* kernel = nullptr;
  Context context{};
};

// X(symbol, parameter types...). Each returns Result. All are in drivers from CUDA 12.0 on.
#define BERTH_CUDA_FUNCTIONS(X)                                                               \
  X(cuInit, unsigned)                                                                         \
  X(cuGetErrorString, Result, const char**)                                                   \
  X(cuDeviceGet, int*, int)                                                                   \
  X(cuDeviceGetCount, int*)                                                                   \
  X(cuDeviceGetAttribute, int*, int, int)                                                     \
  X(cuDeviceCanAccessPeer, int*, int, int)                                                    \
  X(cuDevicePrimaryCtxRetain, Context*, int)                                                  \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                        \
  X(cuCtxGetCurrent, Context*)                                                                \
  X(cuCtxGetDevice, int*)                                                                     \
  X(cuCtxPushCurrent_v2, Context)                                                             \
  X(cuCtxPopCurrent_v2, Context*)                                                             \
  X(cuCtxSynchronize)                                                                         \
  X(cuThreadExchangeStreamCaptureMode, CaptureMode*)                                          \
  X(cuMemGetInfo_v2, size_t*, size_t*)                                                        \
  X(cuMemAlloc_v2, DeviceAddress*, size_t)                                                    \
  X(cuMemFree_v2, DeviceAddress)                                                              \
  X(cuMemHostAlloc, DeviceAddress*, size_t, unsigned)                                         \
  X(cuMemFreeHost, DeviceAddress)                                                             \
  X(cuMemGetAllocationGranularity, size_t*, const AllocationProperties*, int)                 \
  X(cuMemAddressReserve, DeviceAddress*, size_t, size_t, DeviceAddress, uint64_t)             \
  X(cuMemAddressFree, DeviceAddress, size_t)                                                  \
  X(cuMemCreate, PhysicalHandle*, size_t, const AllocationProperties*, uint64_t)              \
  X(cuMemRelease, PhysicalHandle)                                                             \
  X(cuMemMap, DeviceAddress, size_t, size_t, PhysicalHandle, uint64_t)                        \
  X(cuMemSetAccess, DeviceAddress, size_t, const AccessDescription*, size_t)                  \
  X(cuMemUnmap, DeviceAddress, size_t)                                                        \
  X(cuMemcpyAsync, DeviceAddress, DeviceAddress, size_t, StreamHandle)                        \
  X(cuStreamCreate, StreamHandle*, unsigned)                                                  \
  X(cuStreamDestroy_v2, StreamHandle)                                                         \
  X(cuStreamSynchronize, StreamHandle)                                                        \
  X(cuStreamGetCtx, StreamHandle, Context*)                                                   \
  X(cuStreamGetId, StreamHandle, uint64_t*)                                                   \
  X(cuStreamGetCaptureInfo_v2, StreamHandle, CaptureStatus*, uint64_t*, Graph*, const Node**, \
    size_t*)                                                                                  \
  X(cuStreamWaitEvent, StreamHandle, EventHandle, unsigned)                                   \
  X(cuEventCreate, EventHandle*, unsigned)                                                    \
  X(cuEventDestroy_v2, EventHandle)                                                           \
  X(cuEventRecord, EventHandle, StreamHandle)                                                 \
  X(cuEventQuery, EventHandle)                                                                \
  X(cuEventSynchronize, EventHandle)                                                          \
  X(cuModuleLoadData, Module*, const void*)                                                   \
  X(cuModuleUnload, Module)                                                                   \
  X(cuModuleGetFunction, Function*, Module, const char*)                                      \
  X(cuFuncSetAttribute, Function, int, int)                                                   \
  X(cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,     \
    unsigned, StreamHandle, void**, void**)                                                   \
  X(cuGraphCreate, Graph*, unsigned)                                                          \
  X(cuGraphDestroy, Graph)                                                                    \
  X(cuGraphAddKernelNode_v2, Node*, Graph, const Node*, size_t, const KernelNodeParameters*)  \
  X(cuGraphNodeGetDependencies, Node, Node*, size_t*)                                         \
  X(cuGraphInstantiateWithFlags, Executable*, Graph, uint64_t)                                \
  X(cuGraphExecKernelNodeSetParams_v2, Executable, Node, const KernelNodeParameters*)         \
  X(cuGraphLaunch, Executable, StreamHandle)                                                  \
  X(cuGraphExecDestroy, Executable)                                                           \
  X(cuUserObjectCreate, UserObject*, void*, void (*)(void*), unsigned, unsigned)              \
  X(cuUserObjectRelease, UserObject, unsigned)                                                \
  X(cuGraphRetainUserObject, Graph, UserObject, unsigned, unsigned)

// Drivers before CUDA 12.5 lack these.
#define BERTH_CUDA_OPTIONAL_FUNCTIONS(X) X(cuCtxRecordEvent, Context, EventHandle)

// What a host framework calls. Only tests and benchmarks use these.
#define BERTH_CUDA_FRAMEWORK_FUNCTIONS(X)                      \
  X(cuStreamBeginCapture_v2, StreamHandle, CaptureMode)        \
  X(cuStreamEndCapture, StreamHandle, Graph*)                  \
  X(cuMemGetAccess, uint64_t*, const Location*, DeviceAddress) \
  X(cuDeviceGetDefaultMemPool, void**, int)                    \
  X(cuMemPoolSetAttribute, void*, int, void*)                  \
  X(cuMemPoolGetAttribute, void*, int, void*)                  \
  X(cuMemPoolTrimTo, void*, size_t)                            \
  X(cuMemAllocAsync, DeviceAddress*, size_t, StreamHandle)     \
  X(cuMemFreeAsync, DeviceAddress, StreamHandle)

inline constexpr int kPoolReleaseThreshold = 4;
inline constexpr int kPoolPeakReserved = 6;

struct Api {
#define BERTH_CUDA_MEMBER(symbol, ...) Result (*symbol)(__VA_ARGS__) = nullptr;
  BERTH_CUDA_FUNCTIONS(BERTH_CUDA_MEMBER)
  BERTH_CUDA_OPTIONAL_FUNCTIONS(BERTH_CUDA_MEMBER)
  BERTH_CUDA_FRAMEWORK_FUNCTIONS(BERTH_CUDA_MEMBER)
#undef BERTH_CUDA_MEMBER
};

}  // namespace berth::cuda

#endif  // BERTH_RUNTIME_CUDA_DRIVER_API_H_
