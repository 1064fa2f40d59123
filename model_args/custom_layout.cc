#include "berth/model_args/custom_layout.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"

namespace berth {
namespace {

constexpr uint64_t kPoolBytes = 4 * kKiB;
constexpr size_t kPoolsSearched = 64;  // Besides the reserve. Keeps loading linear.

}  // namespace

CustomLayout::CustomLayout(const Plan& plan) : plan_(plan) {
  for (int i = 0; i < kTableCount; ++i) tables_[i].pools = {plan.tables[i].reserve};
}

uint64_t CustomLayout::Take(Table& table, uint64_t bytes) {
  std::vector<Extent>& pools = table.pools;
  auto pool = pools.begin();
  if (pool->bytes() < bytes) {
    pool = std::find_if(pools.end() - std::min(pools.size(), kPoolsSearched), pools.end(),
                        [&](const Extent& room) { return room.bytes() >= bytes; });
  }
  if (pool == pools.end()) {
    const uint64_t begin = RoundUp(pools.back().end, kTableAlignment);
    pool = pools.insert(pool, {begin, begin + std::max(bytes, kPoolBytes)});
  }
  table.used = table.used.Cover({pool->begin, pool->begin + bytes});
  return std::exchange(pool->begin, pool->begin + bytes);
}

absl::Status CustomLayout::Add(uint32_t task, TaskHooks hooks) {
  if (hooks.empty()) return absl::OkStatus();
  for (const Plan::Operand& operand : plan_.tasks[task].operands.Of(plan_.operands)) {
    if (plan_[operand.region.allocation].kind == AllocationKind::kRunTime) {
      return absl::InvalidArgumentError("a kernel with hooks cannot take a run-time allocation");
    }
  }
  if (!hooks.requests.empty() && !hooks.write_requested) {
    return absl::InvalidArgumentError("the kernel requests space but has no write_requested");
  }
  std::vector<uint64_t> offsets;
  for (const SpaceRequest& request : hooks.requests) {
    if (request.bytes == 0 || request.placement == Placement::kByValue) {
      return absl::InvalidArgumentError("a request must be for at least one byte of a table");
    }
    offsets.push_back(Take(tables_[std::to_underlying(request.placement)],
                           RoundUp(request.bytes, sizeof(uint64_t))));
    if (table_bytes(request.placement) > kMaxTableBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("its requests take the table past ", FormatBytes(kMaxTableBytes)));
    }
  }
  rewrites_blocks_ |= static_cast<bool>(hooks.rewrite_blocks);
  tasks_[task] = {std::move(hooks), std::move(offsets)};
  return absl::OkStatus();
}

}  // namespace berth
