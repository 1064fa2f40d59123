// The part of the Ascend runtime (ACL) that Berth calls, declared here so that building needs no
// CANN installation.

#ifndef BERTH_RUNTIME_ASCEND_ACL_API_H_
#define BERTH_RUNTIME_ASCEND_ACL_API_H_

#include <cstddef>
#include <cstdint>

#include "berth/runtime/types.h"

namespace berth::ascend {

enum Result : int {
  kSuccess = 0,
  kInvalidParameter = 100000,
  kNotInitialized = 100001,
  kInitializedTwice = 100002,
  kInvalidRuntimeParameter = 107000,
  kBadDevice = 107001,
  kNoContext = 107002,
  kMisaligned = 107008,
  kBadHandle = 107017,
  kUnsupportedApi = 200001,
  kUnsupportedFeature = 200006,
  kUnsupported = 207000,
  kOutOfMemory = 207001,
  kDeviceOutOfMemory = 207018,
  kRuntimeError = 507000,
};

enum CopyKind : int {
  kHostToHost = 0,
  kHostToDevice = 1,
  kDeviceToHost = 2,
  kDeviceToDevice = 3,
  kStagedToDevice = 5,
};

enum CaptureStatus : int { kNotCapturing = 0, kCaptureActive = 1 };

inline constexpr uint64_t kAlignment = 64;  // Of allocations, and of queued copies within a device.
inline constexpr uint64_t kTailPadding = 32;
inline constexpr int kHugePagesFirst = 0;
inline constexpr int kHbmAttribute = 1;
inline constexpr int kMinimumGranularity = 0;
inline constexpr uint64_t kHugePageReservation = 1;
inline constexpr uint32_t kCrossStreamEvent = 1;
inline constexpr int kEventComplete = 1;

// Opaque pointers. Streams, addresses and physical memory use Berth's own 64-bit types.
enum class Context : uint64_t {};
enum class Event : uint64_t {};
enum class Binary : uint64_t {};
enum class Function : uint64_t {};
enum class Model : uint64_t {};

struct PhysicalProperties {
  int handle_type = 0;
  int allocation_type = 0;   // Pinned.
  int memory_attribute = 4;  // HBM, huge pages.
  uint32_t device = 0;
  int location_type = 1;  // A device.
  uint64_t reserved = 0;
};
static_assert(sizeof(PhysicalProperties) == 32);

// X(symbol, parameter types...). Each returns Result.
#define BERTH_ACL_FUNCTIONS(X)                                                              \
  X(aclInit, const char*)                                                                   \
  X(aclrtSetDevice, int32_t)                                                                \
  X(aclrtGetCurrentContext, Context*)                                                       \
  X(aclrtSetCurrentContext, Context)                                                        \
  X(aclrtSynchronizeDevice)                                                                 \
  X(aclrtMalloc, DeviceAddress*, size_t, int)                                               \
  X(aclrtFree, DeviceAddress)                                                               \
  X(aclrtMallocHost, DeviceAddress*, size_t)                                                \
  X(aclrtFreeHost, DeviceAddress)                                                           \
  X(aclrtGetMemInfo, int, size_t*, size_t*)                                                 \
  X(aclrtMemcpy, DeviceAddress, size_t, DeviceAddress, size_t, CopyKind)                    \
  X(aclrtMemcpyAsync, DeviceAddress, size_t, DeviceAddress, size_t, CopyKind, StreamHandle) \
  X(aclrtCreateStream, StreamHandle*)                                                       \
  X(aclrtDestroyStream, StreamHandle)                                                       \
  X(aclrtSynchronizeStream, StreamHandle)                                                   \
  X(aclrtCreateEventExWithFlag, Event*, uint32_t)                                           \
  X(aclrtDestroyEvent, Event)                                                               \
  X(aclrtRecordEvent, Event, StreamHandle)                                                  \
  X(aclrtStreamWaitEvent, StreamHandle, Event)                                              \
  X(aclrtQueryEventStatus, Event, int*)                                                     \
  X(aclrtSynchronizeEvent, Event)

// Each of these three groups may be missing from the library.
#define BERTH_ACL_VIRTUAL_MEMORY_FUNCTIONS(X)                                          \
  X(aclrtMemGetAllocationGranularity, const PhysicalProperties*, int, size_t*)         \
  X(aclrtReserveMemAddress, DeviceAddress*, size_t, size_t, DeviceAddress, uint64_t)   \
  X(aclrtReleaseMemAddress, DeviceAddress)                                             \
  X(aclrtMallocPhysical, PhysicalHandle*, size_t, const PhysicalProperties*, uint64_t) \
  X(aclrtFreePhysical, PhysicalHandle)                                                 \
  X(aclrtMapMem, DeviceAddress, size_t, size_t, PhysicalHandle, uint64_t)              \
  X(aclrtUnmapMem, DeviceAddress)

#define BERTH_ACL_KERNEL_FUNCTIONS(X)                                                            \
  X(aclrtBinaryLoadFromFile, const char*, void*, Binary*)                                        \
  X(aclrtBinaryGetFunction, Binary, const char*, Function*)                                      \
  X(aclrtBinaryUnLoad, Binary)                                                                   \
  X(aclrtLaunchKernelWithHostArgs, Function, uint32_t, StreamHandle, void*, const void*, size_t, \
    void*, size_t)

#define BERTH_ACL_CAPTURE_FUNCTIONS(X) \
  X(aclmdlRICaptureGetInfo, StreamHandle, CaptureStatus*, Model*)

struct Api {
#define BERTH_ACL_MEMBER(symbol, ...) Result (*symbol)(__VA_ARGS__) = nullptr;
  BERTH_ACL_FUNCTIONS(BERTH_ACL_MEMBER)
  BERTH_ACL_VIRTUAL_MEMORY_FUNCTIONS(BERTH_ACL_MEMBER)
  BERTH_ACL_KERNEL_FUNCTIONS(BERTH_ACL_MEMBER)
  BERTH_ACL_CAPTURE_FUNCTIONS(BERTH_ACL_MEMBER)
#undef BERTH_ACL_MEMBER
  const char* (*aclGetRecentErrMsg)() = nullptr;
};

}  // namespace berth::ascend

#endif  // BERTH_RUNTIME_ASCEND_ACL_API_H_
