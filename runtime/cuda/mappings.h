#ifndef BERTH_RUNTIME_CUDA_MAPPINGS_H_
#define BERTH_RUNTIME_CUDA_MAPPINGS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/runtime/cuda/driver.h"
#include "berth/runtime/types.h"

namespace berth::cuda {

// One device's mapped pages, and the devices that may use them. Enabling peer access, as frameworks
// do, does not cover such pages: each peer must be granted each mapping. Thread-safe.
class Mappings {
 public:
  explicit Mappings(const Driver& driver)
      : driver_(driver), users_{{.location = {.id = driver.device()}}} {}

  // These three have the contracts of Device's.
  absl::Status Map(AddressRange range, PhysicalHandle physical);
  absl::Status EnableAccess(AddressRange range);
  absl::Status Unmap(AddressRange range);

  // Grants `peer` what is mapped now or later. Unimplemented if the hardware has no path.
  absl::Status AddPeer(int peer);
  // Whether the hardware has a path from every other visible device.
  absl::StatusOr<bool> IsReachableFromAllDevices() const;

 private:
  absl::StatusOr<bool> IsReachableFrom(int peer) const;

  const Driver& driver_;
  std::mutex mutex_;
  std::vector<AccessDescription> users_;
  std::map<DeviceAddress, uint64_t> sizes_;  // Of the mappings.
};

}  // namespace berth::cuda

#endif  // BERTH_RUNTIME_CUDA_MAPPINGS_H_
