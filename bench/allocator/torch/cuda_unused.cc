// What libc10_cuda.so needs in order to load, but never calls in these benchmarks.

#include <cstdio>
#include <cstdlib>

#define BERTH_UNUSED_CALL(name)                              \
  extern "C" void name() {                                   \
    std::fputs("CUDA shim: " #name " is missing\n", stderr); \
    std::abort();                                            \
  }

BERTH_UNUSED_CALL(cudaDeviceCanAccessPeer)
BERTH_UNUSED_CALL(cudaDeviceEnablePeerAccess)
BERTH_UNUSED_CALL(cudaDeviceGetDefaultMemPool)
BERTH_UNUSED_CALL(cudaDeviceGetGraphMemAttribute)
BERTH_UNUSED_CALL(cudaDeviceSetGraphMemAttribute)
BERTH_UNUSED_CALL(cudaEventElapsedTime)
BERTH_UNUSED_CALL(cudaFreeAsync)
BERTH_UNUSED_CALL(cudaGraphNodeGetDependencies)
BERTH_UNUSED_CALL(cudaIpcCloseMemHandle)
BERTH_UNUSED_CALL(cudaIpcGetEventHandle)
BERTH_UNUSED_CALL(cudaIpcGetMemHandle)
BERTH_UNUSED_CALL(cudaIpcOpenEventHandle)
BERTH_UNUSED_CALL(cudaIpcOpenMemHandle)
BERTH_UNUSED_CALL(cudaMallocAsync)
BERTH_UNUSED_CALL(cudaMemPoolGetAttribute)
BERTH_UNUSED_CALL(cudaMemPoolSetAccess)
BERTH_UNUSED_CALL(cudaMemPoolSetAttribute)
BERTH_UNUSED_CALL(cudaMemPoolTrimTo)
BERTH_UNUSED_CALL(cudaMemcpyAsync)
BERTH_UNUSED_CALL(cudaMemcpyPeerAsync)
BERTH_UNUSED_CALL(cudaStreamCreateWithPriority)
BERTH_UNUSED_CALL(cudaStreamGetCaptureInfo)
BERTH_UNUSED_CALL(cudaStreamQuery)
BERTH_UNUSED_CALL(cudaStreamWaitEvent)
