#ifndef BERTH_MEMORY_INTERNAL_DEVICE_MEMORY_BUDGET_H_
#define BERTH_MEMORY_INTERNAL_DEVICE_MEMORY_BUDGET_H_

#include <cstdint>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/config.h"
#include "berth/runtime/device.h"

namespace berth::internal {

// The lesser of config.limit_bytes and config.memory_fraction of `total_bytes`.
absl::StatusOr<uint64_t> ComputeLimit(const AllocatorConfig& config, uint64_t total_bytes);

// The limit that `config` sets for a whole device. The fraction is a share of its HBM, but a
// fraction of 1 sets no limit, because other memory types may have capacity of their own.
absl::StatusOr<uint64_t> ComputeDeviceLimit(const AllocatorConfig& config, Device& device);

// A limit on the bytes that several pools reserve together. A pool charges it before each driver
// allocation and refunds it after each release, so the limit holds at every instant.
//
// Thread-safe. It calls nothing while it holds its lock, and no cache hit uses it.
class MemoryBudget {
 public:
  struct Usage {
    uint64_t charged_bytes = 0;
    uint64_t limit_bytes = kUnlimited;

    uint64_t available_bytes() const { return limit_bytes - charged_bytes; }
  };

  // If `limit_bytes` is an error, GetUsage and Charge return it until SetLimit succeeds.
  explicit MemoryBudget(absl::StatusOr<uint64_t> limit_bytes = kUnlimited)
      : limit_bytes_(std::move(limit_bytes)) {}

  absl::StatusOr<Usage> GetUsage() const;
  // FailedPrecondition if more than `limit_bytes` are charged.
  absl::Status SetLimit(uint64_t limit_bytes);

  // ResourceExhausted if `bytes` more would exceed the limit.
  absl::Status Charge(uint64_t bytes);
  void Refund(uint64_t bytes);

 private:
  mutable std::mutex mutex_;  // Guards the other members.
  absl::StatusOr<uint64_t> limit_bytes_;
  uint64_t charged_bytes_ = 0;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_DEVICE_MEMORY_BUDGET_H_
