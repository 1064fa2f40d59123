#include "berth/memory/pool_group.h"

#include <algorithm>
#include <utility>

#include "berth/base/status_macros.h"
#include "berth/memory/deferred_release.h"
#include "berth/memory/pool.h"

namespace berth::internal {

PoolGroup::PoolGroup(absl::StatusOr<uint64_t> device_limit_bytes)
    : device_budget_(std::make_shared<MemoryBudget>(std::move(device_limit_bytes))) {}

PoolGroup::~PoolGroup() {
  for (std::shared_ptr<Pool>& pool : lingering_) ReleaseWhenUnused(std::move(pool));
}

std::shared_ptr<MemoryBudget> PoolGroup::SelectBudget(MemoryType type, bool has_parent) const {
  return IsHostMemory(type) || has_parent ? std::make_shared<MemoryBudget>() : device_budget_;
}

void PoolGroup::Add(const std::shared_ptr<Pool>& pool) {
  const std::scoped_lock lock(mutex_);
  if (pools_.size() == pools_.capacity()) {
    std::erase_if(pools_, [](const std::weak_ptr<Pool>& other) { return other.expired(); });
  }
  pools_.push_back(pool);
}

void PoolGroup::Linger(std::shared_ptr<Pool> pool) {
  const std::scoped_lock lock(mutex_);
  lingering_.push_back(std::move(pool));
}

std::vector<std::shared_ptr<Pool>> PoolGroup::Pools() {
  std::vector<std::shared_ptr<Pool>> pools;
  const std::scoped_lock lock(mutex_);
  for (const std::weak_ptr<Pool>& entry : pools_) {
    if (std::shared_ptr<Pool> pool = entry.lock()) pools.push_back(std::move(pool));
  }
  std::ranges::stable_sort(pools, std::greater(), &Pool::depth);
  return pools;
}

absl::StatusOr<uint64_t> PoolGroup::Trim(const Pool* source) {
  absl::Status status;
  uint64_t released = 0;
  for (const std::shared_ptr<Pool>& pool : Pools()) {
    if (source != nullptr && !pool->DrawsOn(*source)) continue;
    const absl::StatusOr<uint64_t> bytes = pool->Trim(0);
    status.Update(bytes.status());
    if (pool->depth() == 0) released += bytes.value_or(0);
    if (pool->IsEmpty()) {
      const std::scoped_lock lock(mutex_);
      std::erase(lingering_, pool);
    }
  }
  BERTH_RETURN_IF_ERROR(status);
  return released;
}

absl::Status PoolGroup::TrimToFit(uint64_t limit_bytes) {
  const MemoryBudget::Usage usage = device_budget_->GetUsage().value_or(MemoryBudget::Usage{});
  return usage.charged_bytes > limit_bytes ? Trim().status() : absl::OkStatus();
}

std::string PoolGroup::LeakReport() {
  std::string report;
  for (const std::shared_ptr<Pool>& pool : Pools()) report += pool->LeakReport();
  return report;
}

}  // namespace berth::internal
