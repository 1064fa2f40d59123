#ifndef BERTH_INTEGRATIONS_C_SESSION_H_
#define BERTH_INTEGRATIONS_C_SESSION_H_

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/integrations/c/opened_device.h"
#include "berth/memory/config.h"
#include "berth/memory/registry.h"

namespace berth::c_api {

// What the C library keeps for the process: the settings, and the devices in use. It is never
// destroyed, so that frees during exit still find it. Thread-safe.
class Session {
 public:
  struct Description {
    const char* backend;
    const char* variable;
  };

  static Session& Get();

  // Null unless the device is already open. Takes no lock.
  static OpenedDevice* Find(int ordinal) {
    const bool valid = ordinal >= 0 && ordinal < Registry::kMaxDevices;
    return valid ? devices_[ordinal].load(std::memory_order_acquire) : nullptr;
  }
  // The device that `address` can belong to, or null.
  OpenedDevice* FindOwner(DeviceAddress address) const;
  absl::StatusOr<OpenedDevice*> Open(int ordinal);
  absl::StatusOr<std::vector<OpenedDevice*>> AllOpen();
  bool has_several_devices() const { return several_devices_; }

  // As CachingAllocator's, for every device, open now or later.
  absl::Status AssumeCapturesAnnounced();
  absl::Status Configure(std::string_view text);
  absl::StatusOr<Description> Describe();

 private:
  Session();

  // Fails if the environment is malformed, or in the forked child of a process that used a device.
  absl::Status CheckUsable();
  // These need mutex_.
  void Adopt(const ParsedConfig& parsed);
  void Notify(const std::string& notice);
  absl::Status ConnectToOpenDevices(Device& device);

  static inline std::array<std::atomic<OpenedDevice*>, Registry::kMaxDevices> devices_ = {};

  const absl::StatusOr<ParsedConfig> environment_;
  std::atomic<int> first_device_ = -1;  // The first that was opened.
  std::atomic<bool> several_devices_ = false;

  std::mutex mutex_;
  AllocatorConfig config_;
  bool captures_announced_ = false;
  std::set<std::string> backend_names_;  // Callers keep pointers into these.
  const std::string* backend_;
  std::set<std::string> notices_given_;
  std::optional<Registry> registry_;  // Made with the first device, so a fork before that is free.
};

}  // namespace berth::c_api

#endif  // BERTH_INTEGRATIONS_C_SESSION_H_
