// The stand-in driver libraries, for a test that has //runtime/standin in its deps.

#ifndef BERTH_RUNTIME_STANDIN_STANDIN_H_
#define BERTH_RUNTIME_STANDIN_STANDIN_H_

#include <string>

#include "berth/runtime/common/driver_library.h"
#include "berth/runtime/sim/sim_device.h"

namespace berth::standin {

inline constexpr char kCudaLibrary[] = "runtime/standin/libcuda.so.1";
inline constexpr char kAclLibrary[] = "runtime/standin/libacl_rt.so";

// Loads the library, which from then on also answers to the real one's name, and returns the device
// behind it. Stream, event and memory handles are the same on both sides.
inline SimDevice& Load(const std::string& library) {
  SimDevice* (*device)() = nullptr;
  DriverLibrary::Open("a stand-in", {&library, 1}).value().Find("berth_standin_device", device);
  return *device();
}

// Sets whether the CUDA stand-in's two GPUs can access each other's memory. Initially they can.
inline void SetPeerPath(bool exists) {
  const std::string library = kCudaLibrary;
  void (*set_peer_path)(bool) = nullptr;
  DriverLibrary::Open("a stand-in", {&library, 1})
      .value()
      .Find("berth_standin_set_peer_path", set_peer_path);
  set_peer_path(exists);
}

}  // namespace berth::standin

#endif  // BERTH_RUNTIME_STANDIN_STANDIN_H_
