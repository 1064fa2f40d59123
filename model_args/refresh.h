// How a refresh is chosen, and what it reports.

#ifndef BERTH_MODEL_ARGS_REFRESH_H_
#define BERTH_MODEL_ARGS_REFRESH_H_

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "berth/model_args/plan.h"
#include "berth/runtime/types.h"

namespace berth {

enum class RefreshPath : uint8_t {
  kAutomatic,     // The last of the following that the model and the device allow.
  kPerTask,       // Each affected task rewrites its blocks; the policy's whole range is uploaded.
  kHostPatch,     // Only the sites that moved are rewritten and uploaded.
  kDeviceKernel,  // Only the bases are sent; a kernel rewrites the table.
};

constexpr std::string_view Name(RefreshPath path) {
  constexpr std::string_view kNames[] = {"automatic", "per task", "host patch", "device kernel"};
  return kNames[std::to_underlying(path)];
}

struct RefreshOptions {
  RefreshPath path = RefreshPath::kAutomatic;
  // How many uploads may be queued before the host waits. Each buffer is made when first needed.
  uint32_t staging_buffers = 4;
};

struct RefreshReport {
  RefreshPath path{};
  Policy policy{};
  uint32_t transfers = 0;
  uint32_t launches = 0;
  uint64_t sites_patched = 0;   // On the host or the device.
  uint64_t uploaded_bytes = 0;  // By transfer, or inline with a launch.
};

// Gives memory that no queued work uses, aligned to kTableAlignment. The memory stays the giver's.
using MemorySource = std::function<absl::StatusOr<DeviceAddress>(MemoryType type, uint64_t bytes)>;

}  // namespace berth

#endif  // BERTH_MODEL_ARGS_REFRESH_H_
