#ifndef BERTH_RUNTIME_CUDA_CUDA_DEVICE_H_
#define BERTH_RUNTIME_CUDA_CUDA_DEVICE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "berth/runtime/device.h"

namespace berth {

struct CudaOptions {
  int ordinal = 0;
  std::string library = "libcuda.so.1";
  // Offers virtual memory only if every other visible GPU has a peer path to this one. A framework
  // that copies between GPUs with cudaMemcpyAsync needs that: without a path, that call can stage
  // ordinary allocations through the host, but not mapped pages.
  bool require_peer_access_for_virtual_memory = false;
};

// An NVIDIA GPU, through the driver API of CUDA 12.0 or later, in the device's primary context.
// A StreamHandle is a CUstream or cudaStream_t, and a DeviceAddress is a device pointer. A kernel's
// image is PTX, a cubin or a fat binary, and its arguments are its parameters, laid out as a
// struct. Without a driver or the device, the error is Unavailable.
absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(const CudaOptions& options = {});

// Lets each of two such devices use the other's virtual memory, mapped now or later. Unimplemented
// if either has virtual memory and the hardware has no path between them.
absl::Status ConnectCudaDevices(Device& first, Device& second);

// Whether `stream` names the legacy default stream, which has the same handle on every GPU.
bool IsCudaDefaultStream(StreamHandle stream);
// The ordinal of the GPU that `stream` belongs to. `device` is any CUDA device, and is the answer
// for a default stream.
absl::StatusOr<int> GetCudaStreamOrdinal(Device& device, StreamHandle stream);

}  // namespace berth

#endif  // BERTH_RUNTIME_CUDA_CUDA_DEVICE_H_
