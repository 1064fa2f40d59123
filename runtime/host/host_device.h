#ifndef BERTH_RUNTIME_HOST_HOST_DEVICE_H_
#define BERTH_RUNTIME_HOST_HOST_DEVICE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "berth/runtime/common/device_methods.h"
#include "berth/runtime/device.h"

namespace berth {

struct HostOptions {
  std::optional<uint64_t> capacity;  // Of each memory type. By default, the machine's memory.
  int ordinal = 0;
};

// The CPU as a device: ordinary memory, and a thread for each stream that runs host functions.
// Every address is a pointer. A graph runs its nodes one after another.
class HostDevice final : public Device {
 public:
  explicit HostDevice(const HostOptions& options = {});
  ~HostDevice() override;  // Finishes queued work, then gives all memory back.

  BERTH_DEVICE_METHODS;
  absl::StatusOr<bool> SynchronizeEventUntil(
      EventHandle event, std::chrono::steady_clock::time_point deadline) override;

 private:
  struct State;

  const DeviceProperties properties_;
  std::unique_ptr<State> state_;
};

}  // namespace berth

#endif  // BERTH_RUNTIME_HOST_HOST_DEVICE_H_
