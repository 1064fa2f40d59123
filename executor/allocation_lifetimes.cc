#include "berth/executor/allocation_lifetimes.h"

#include <algorithm>
#include <functional>

#include "berth/model_args/task_order.h"

namespace berth::internal {

AllocationLifetimes::AllocationLifetimes(const Plan& plan) {
  for (uint32_t index = 0; index < plan.allocations.size(); ++index) {
    const AllocationKind kind = plan.allocations[index].kind;
    if (kind != AllocationKind::kFeature && kind != AllocationKind::kBound &&
        kind != AllocationKind::kSlicedOutput) {
      continue;
    }
    lifetimes_[AllocationId{index}] = {.begin = std::vector(plan.stream_count, UINT32_MAX),
                                       .end = std::vector<uint32_t>(plan.stream_count)};
  }
  const auto find_lifetime = [&](const Plan::Region& region) {
    const auto entry = lifetimes_.find(region.allocation);
    return entry == lifetimes_.end() ? nullptr : &entry->second;
  };

  for (const Plan::Tensor& input : plan.inputs) {
    Lifetime* const lifetime = find_lifetime(input.region);
    if (lifetime == nullptr) continue;
    lifetime->live_in = true;
    lifetime->live_out |= input.reference && plan[input.region.allocation].written;
  }
  for (const Plan::Tensor& output : plan.outputs) {
    if (Lifetime* const lifetime = find_lifetime(output.region)) lifetime->live_out = true;
  }

  const planning::TaskOrder order(plan);
  for (uint32_t task = 0; task < plan.tasks.size(); ++task) {
    for (const Plan::Operand& operand : plan.tasks[task].operands.Of(plan.operands)) {
      Lifetime* const lifetime = find_lifetime(operand.region);
      if (lifetime == nullptr || operand.region.bytes == 0) continue;
      for (uint32_t stream = 0; stream < plan.stream_count; ++stream) {
        lifetime->begin[stream] =
            std::min(lifetime->begin[stream], order.GetFinishedBound(task, stream));
      }
      lifetime->end[order.GetStream(task)] = task + 1;
    }
  }
}

bool AllocationLifetimes::AreUsesOrdered(AllocationId earlier, AllocationId later) const {
  return std::ranges::equal(lifetimes_.at(earlier).end, lifetimes_.at(later).begin,
                            std::less_equal());
}

}  // namespace berth::internal
