#include "berth/runtime/cuda/mappings.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"

namespace berth::cuda {

absl::Status Mappings::Map(AddressRange range, PhysicalHandle physical) {
  std::lock_guard lock(mutex_);
  BERTH_RETURN_IF_ERROR(
      BERTH_CUDA_CALL(driver_, cuMemMap, range.address, range.bytes, 0, physical, 0));
  sizes_[range.address] = range.bytes;
  return absl::OkStatus();
}

absl::Status Mappings::EnableAccess(AddressRange range) {
  std::lock_guard lock(mutex_);
  return BERTH_CUDA_CALL(driver_, cuMemSetAccess, range.address, range.bytes, users_.data(),
                         users_.size());
}

absl::Status Mappings::Unmap(AddressRange range) {
  std::lock_guard lock(mutex_);
  BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(driver_, cuMemUnmap, range.address, range.bytes));
  sizes_.erase(sizes_.lower_bound(range.address), sizes_.lower_bound(range.end()));
  return absl::OkStatus();
}

absl::Status Mappings::AddPeer(int peer) {
  std::lock_guard lock(mutex_);
  const auto is_peer = [&](const AccessDescription& user) { return user.location.id == peer; };
  if (std::ranges::any_of(users_, is_peer)) return absl::OkStatus();
  BERTH_ASSIGN_OR_RETURN(const bool reachable, IsReachableFrom(peer));
  if (!reachable) {
    return absl::UnimplementedError(absl::StrCat(
        "CUDA device ", peer, " cannot reach the mapped pages of device ", driver_.device()));
  }
  const AccessDescription access = {.location = {.id = peer}};
  for (const auto& [address, bytes] : sizes_) {
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(driver_, cuMemSetAccess, address, bytes, &access, 1));
  }
  users_.push_back(access);
  return absl::OkStatus();
}

absl::StatusOr<bool> Mappings::IsReachableFromAllDevices() const {
  int device_count = 0;
  BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(driver_, cuDeviceGetCount, &device_count));
  for (int ordinal = 0; ordinal < device_count; ++ordinal) {
    int peer = 0;
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(driver_, cuDeviceGet, &peer, ordinal));
    if (peer == driver_.device()) continue;
    BERTH_ASSIGN_OR_RETURN(const bool reachable, IsReachableFrom(peer));
    if (!reachable) return false;
  }
  return true;
}

absl::StatusOr<bool> Mappings::IsReachableFrom(int peer) const {
  int reachable = 0;
  BERTH_RETURN_IF_ERROR(
      BERTH_CUDA_CALL(driver_, cuDeviceCanAccessPeer, &reachable, peer, driver_.device()));
  return reachable != 0;
}

}  // namespace berth::cuda
