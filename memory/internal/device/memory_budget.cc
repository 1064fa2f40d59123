#include "berth/memory/internal/device/memory_budget.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth::internal {

absl::StatusOr<uint64_t> ComputeLimit(const AllocatorConfig& config, uint64_t total_bytes) {
  BERTH_RETURN_IF_ERROR(Validate(config));
  const double share = static_cast<double>(total_bytes) * config.memory_fraction;
  return std::min(config.limit_bytes, static_cast<uint64_t>(share));
}

absl::StatusOr<uint64_t> ComputeDeviceLimit(const AllocatorConfig& config, Device& device) {
  BERTH_RETURN_IF_ERROR(Validate(config));
  if (config.memory_fraction == 1) return config.limit_bytes;
  BERTH_ASSIGN_OR_RETURN(const MemoryInfo info, device.GetMemoryInfo(MemoryType::kHbm));
  return ComputeLimit(config, info.total_bytes);
}

absl::StatusOr<MemoryBudget::Usage> MemoryBudget::GetUsage() const {
  const std::scoped_lock lock(mutex_);
  BERTH_RETURN_IF_ERROR(limit_bytes_.status());
  return Usage{charged_bytes_, *limit_bytes_};
}

absl::Status MemoryBudget::SetLimit(uint64_t limit_bytes) {
  const std::scoped_lock lock(mutex_);
  if (charged_bytes_ > limit_bytes) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot limit the device to ", FormatBytes(limit_bytes),
                     ": its allocators and pools reserve ", FormatBytes(charged_bytes_),
                     " that they cannot release"));
  }
  limit_bytes_ = limit_bytes;
  return absl::OkStatus();
}

absl::Status MemoryBudget::Charge(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  BERTH_RETURN_IF_ERROR(limit_bytes_.status());
  if (bytes > *limit_bytes_ - charged_bytes_) {
    return absl::ResourceExhaustedError(absl::StrCat(FormatBytes(bytes),
                                                     " more would exceed the device's limit of ",
                                                     FormatBytes(*limit_bytes_)));
  }
  charged_bytes_ += bytes;
  return absl::OkStatus();
}

void MemoryBudget::Refund(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  charged_bytes_ -= bytes;
}

}  // namespace berth::internal
