#ifndef BERTH_MEMORY_POOL_GROUP_H_
#define BERTH_MEMORY_POOL_GROUP_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/memory/internal/device/memory_budget.h"
#include "berth/runtime/types.h"

namespace berth::internal {

class Pool;

// The pools of one device, and the limit that they share. Thread-safe. Trim or report only with no
// pool's lock held.
class PoolGroup {
 public:
  explicit PoolGroup(absl::StatusOr<uint64_t> device_limit_bytes);
  ~PoolGroup();

  MemoryBudget& device_budget() { return *device_budget_; }
  // The budget that a new pool must charge. Host memory is not the device's, and a parent has been
  // charged for its children, so those pools get an unlimited budget.
  std::shared_ptr<MemoryBudget> SelectBudget(MemoryType type, bool has_parent) const;
  // The pool whose settings give the device's limit. Set it before the group is shared.
  const Pool* primary_pool() const { return primary_pool_; }
  void set_primary_pool(const Pool* pool) { primary_pool_ = pool; }

  void Add(const std::shared_ptr<Pool>& pool);
  // Keeps a pool that has no user left until it can give its memory back.
  void Linger(std::shared_ptr<Pool> pool);

  // Trims every pool, or those that draw on `source`, and returns the bytes that went back to the
  // device. An error in one does not spare the others.
  absl::StatusOr<uint64_t> Trim(const Pool* source = nullptr);
  // Trims every pool if more than `limit_bytes` are charged to the device's budget.
  absl::Status TrimToFit(uint64_t limit_bytes);
  std::string LeakReport();

 private:
  // Each pool comes before the pool that it draws on.
  std::vector<std::shared_ptr<Pool>> Pools();

  const std::shared_ptr<MemoryBudget> device_budget_;
  const Pool* primary_pool_ = nullptr;

  std::mutex mutex_;  // Guards `pools_` and `lingering_`.
  std::vector<std::weak_ptr<Pool>> pools_;
  std::vector<std::shared_ptr<Pool>> lingering_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_POOL_GROUP_H_
