// Compiles and succeeds only if driver_api.h agrees with the toolkit's cuda.h. See
// check_with_toolkit.sh.

#include <cuda.h>
#include <cudaTypedefs.h>

#include <cstddef>
#include <type_traits>

#undef cuGraphNodeGetDependencies  // cuda.h renames it to its latest version.

#include "berth/runtime/cuda/driver_api.h"

// Current drivers export these versions, but cuda.h declares only the latest.
std::remove_pointer_t<PFN_cuStreamGetCaptureInfo_v11030> cuStreamGetCaptureInfo_v2;
std::remove_pointer_t<PFN_cuGraphNodeGetDependencies_v10000> cuGraphNodeGetDependencies;

namespace berth::cuda {
namespace {

// Whether two types are passed alike and, if both are pointers, point to things of one size.
template <class Ours, class Theirs>
constexpr bool Alike() {
  using OurTarget = std::remove_pointer_t<Ours>;
  if constexpr (std::is_pointer_v<Ours> && std::is_object_v<OurTarget>) {
    return std::is_pointer_v<Theirs> && sizeof(OurTarget) == sizeof(std::remove_pointer_t<Theirs>);
  } else {
    return sizeof(Ours) == sizeof(Theirs);
  }
}

template <class... Ours, class... Theirs>
constexpr bool SameSignature(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  return (Alike<Ours, Theirs>() && ...);
}

#define BERTH_CUDA_COMPARE(symbol, ...) static_assert(SameSignature(Api{}.symbol, &::symbol));
BERTH_CUDA_FUNCTIONS(BERTH_CUDA_COMPARE)
BERTH_CUDA_OPTIONAL_FUNCTIONS(BERTH_CUDA_COMPARE)
BERTH_CUDA_FRAMEWORK_FUNCTIONS(BERTH_CUDA_COMPARE)

#define BERTH_SAME(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs))
BERTH_SAME(kSuccess, CUDA_SUCCESS);
BERTH_SAME(kInvalidValue, CUDA_ERROR_INVALID_VALUE);
BERTH_SAME(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
BERTH_SAME(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED);
BERTH_SAME(kInvalidDevice, CUDA_ERROR_INVALID_DEVICE);
BERTH_SAME(kInvalidContext, CUDA_ERROR_INVALID_CONTEXT);
BERTH_SAME(kInvalidPtx, CUDA_ERROR_INVALID_PTX);
BERTH_SAME(kInvalidHandle, CUDA_ERROR_INVALID_HANDLE);
BERTH_SAME(kNotFound, CUDA_ERROR_NOT_FOUND);
BERTH_SAME(kNotReady, CUDA_ERROR_NOT_READY);
BERTH_SAME(kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS);
BERTH_SAME(kNotSupported, CUDA_ERROR_NOT_SUPPORTED);
BERTH_SAME(kCaptureUnsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
BERTH_SAME(kCaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
BERTH_SAME(kCaptureUnjoined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
BERTH_SAME(kCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
BERTH_SAME(kCaptureWrongThread, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
BERTH_SAME(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE);
BERTH_SAME(kCaptureActive, CU_STREAM_CAPTURE_STATUS_ACTIVE);
BERTH_SAME(kCaptureBroken, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
BERTH_SAME(kGlobalMode, CU_STREAM_CAPTURE_MODE_GLOBAL);
BERTH_SAME(kRelaxedMode, CU_STREAM_CAPTURE_MODE_RELAXED);
BERTH_SAME(kVirtualMemoryAttribute, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
BERTH_SAME(kDynamicSharedBytesAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
BERTH_SAME(kMinimumGranularity, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
BERTH_SAME(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
BERTH_SAME(kUntimedEvent, CU_EVENT_DISABLE_TIMING);
BERTH_SAME(kPortableMappedHostMemory, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
BERTH_SAME(kNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
BERTH_SAME(kMoveUserObject, CU_GRAPH_USER_OBJECT_MOVE);
BERTH_SAME(kArgumentBufferKey, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
BERTH_SAME(kArgumentSizeKey, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
BERTH_SAME(kPoolReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
BERTH_SAME(kPoolPeakReserved, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH);
BERTH_SAME(AllocationProperties{}.handle_types, CU_MEM_HANDLE_TYPE_NONE);
BERTH_SAME(Location{}.type, CU_MEM_LOCATION_TYPE_DEVICE);
BERTH_SAME(AllocationProperties{}.type, CU_MEM_ALLOCATION_TYPE_PINNED);
BERTH_SAME(AccessDescription{}.flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);

BERTH_SAME(offsetof(Location, id), offsetof(CUmemLocation, id));
BERTH_SAME(offsetof(AllocationProperties, location), offsetof(CUmemAllocationProp, location));
BERTH_SAME(offsetof(AccessDescription, flags), offsetof(CUmemAccessDesc, flags));
BERTH_SAME(offsetof(KernelNodeParameters, grid), offsetof(CUDA_KERNEL_NODE_PARAMS, gridDimX));
BERTH_SAME(offsetof(KernelNodeParameters, block), offsetof(CUDA_KERNEL_NODE_PARAMS, blockDimX));
BERTH_SAME(offsetof(KernelNodeParameters, shared_bytes),
           offsetof(CUDA_KERNEL_NODE_PARAMS, sharedMemBytes));
BERTH_SAME(offsetof(KernelNodeParameters, parameters),
           offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
BERTH_SAME(offsetof(KernelNodeParameters, extra), offsetof(CUDA_KERNEL_NODE_PARAMS, extra));

}  // namespace
}  // namespace berth::cuda

// These two are pointers in cuda.h, so only a running program can compare them.
int main() {
  const auto same = [](berth::StreamHandle ours, CUstream theirs) {
    return ours == berth::StreamHandle{Bits(berth::AddressOf(theirs))};
  };
  return same(berth::cuda::kLegacyStream, CU_STREAM_LEGACY) &&
                 same(berth::cuda::kPerThreadStream, CU_STREAM_PER_THREAD)
             ? 0
             : 1;
}
