#include "berth/integrations/c/session.h"

#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/backends.h"
#include "berth/runtime/cuda/cuda_device.h"

namespace berth::c_api {

Session& Session::Get() {
  static Session& session = *new Session;
  return session;
}

// The default is not the host, whose memory a framework would hand to GPU kernels.
Session::Session()
    : environment_(ConfigFromEnvironment()), backend_(&*backend_names_.insert("cuda").first) {
  if (environment_.ok()) Adopt(*environment_);
}

void Session::Adopt(const ParsedConfig& parsed) {
  config_ = parsed.config;
  if (!parsed.backend.empty()) backend_ = &*backend_names_.insert(parsed.backend).first;
  for (const std::string& notice : parsed.notices) Notify(notice);
}

void Session::Notify(const std::string& notice) {
  // std::println would throw through the C interface if the write failed.
  if (notices_given_.insert(notice).second) std::fputs(("berth: " + notice + "\n").c_str(), stderr);
}

// A framework copies between its GPUs without asking the allocator.
absl::Status Session::ConnectToOpenDevices(Device& device) {
  for (OpenedDevice* other : devices_) {
    if (other == nullptr) continue;
    several_devices_ = true;
    if (*backend_ != "cuda") continue;
    BERTH_RETURN_IF_ERROR(ConnectCudaDevices(other->allocator().device(), device));
  }
  return absl::OkStatus();
}

OpenedDevice* Session::FindOwner(DeviceAddress address) const {
  if (!several_devices_) return Find(first_device_);
  for (OpenedDevice* device : devices_) {
    if (device != nullptr && device->allocator().BaseAllocation(address).ok()) return device;
  }
  return nullptr;
}

absl::Status Session::CheckUsable() {
  BERTH_RETURN_IF_ERROR(environment_.status());
  return first_device_ < 0 ? absl::OkStatus() : registry_->GetDevice(first_device_).status();
}

absl::StatusOr<OpenedDevice*> Session::Open(int ordinal) {
  BERTH_RETURN_IF_ERROR(CheckUsable());
  if (OpenedDevice* device = Find(ordinal)) return device;
  std::lock_guard lock(mutex_);
  if (OpenedDevice* device = Find(ordinal)) return device;
  if (first_device_ < 0) {
    registry_.emplace([this](int number) {
      if (*backend_ != "cuda") return OpenDevice(*backend_, number);
      return OpenCudaDevice({.ordinal = number, .require_peer_access_for_virtual_memory = true});
    });
  }
  BERTH_ASSIGN_OR_RETURN(std::shared_ptr<DeviceMemory> memory, registry_->GetDevice(ordinal));
  if (first_device_ < 0) first_device_ = ordinal;
  BERTH_RETURN_IF_ERROR(memory->allocator().Configure(config_));
  BERTH_RETURN_IF_ERROR(ConnectToOpenDevices(memory->device()));
  if (captures_announced_) memory->allocator().AssumeCapturesAnnounced();
  const bool software = *backend_ == "host" || *backend_ == "sim";
  return devices_[ordinal] = new OpenedDevice(std::move(memory), software);
}

absl::StatusOr<std::vector<OpenedDevice*>> Session::AllOpen() {
  BERTH_RETURN_IF_ERROR(CheckUsable());
  std::vector<OpenedDevice*> open;
  for (OpenedDevice* device : devices_) {
    if (device != nullptr) open.push_back(device);
  }
  return open;
}

absl::Status Session::AssumeCapturesAnnounced() {
  BERTH_RETURN_IF_ERROR(CheckUsable());
  std::lock_guard lock(mutex_);
  captures_announced_ = true;
  for (OpenedDevice* device : devices_) {
    if (device != nullptr) device->allocator().AssumeCapturesAnnounced();
  }
  return absl::OkStatus();
}

absl::Status Session::Configure(std::string_view text) {
  BERTH_RETURN_IF_ERROR(CheckUsable());
  std::lock_guard lock(mutex_);
  BERTH_ASSIGN_OR_RETURN(const ParsedConfig parsed, ParseConfig(text, config_));
  if (first_device_ >= 0 && !parsed.backend.empty() && parsed.backend != *backend_) {
    return absl::FailedPreconditionError(
        absl::StrCat("the ", *backend_, " back end is already in use"));
  }
  BERTH_ASSIGN_OR_RETURN(const std::vector<OpenedDevice*> devices, AllOpen());
  std::vector<AllocatorConfig> before;  // Each device may have a limit of its own.
  for (OpenedDevice* device : devices) {
    const AllocatorConfig current = device->allocator().config();
    const absl::StatusOr<ParsedConfig> own = ParseConfig(text, current);
    const absl::Status status =
        own.ok() ? device->allocator().Configure(own->config) : own.status();
    if (!status.ok()) {
      for (size_t done = 0; done < before.size(); ++done) {
        devices[done]->allocator().Configure(before[done]).IgnoreError();
      }
      return status;
    }
    before.push_back(current);
  }
  Adopt(parsed);
  return absl::OkStatus();
}

absl::StatusOr<Session::Description> Session::Describe() {
  BERTH_RETURN_IF_ERROR(CheckUsable());
  std::lock_guard lock(mutex_);
  return Description{backend_->c_str(), environment_->variable.c_str()};
}

}  // namespace berth::c_api
