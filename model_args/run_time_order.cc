// A run-time allocation is made on the stream of its first task, and only work behind that stream
// is sure to follow the memory's earlier users. So even a task that shares no byte with the first
// must be ordered behind it.

#include <optional>
#include <vector>

#include "berth/model_args/stages.h"

namespace berth::planning {

absl::Status CheckRunTimeOrder(const Plan& plan, const TaskOrder& order) {
  std::vector<std::optional<uint32_t>> first_tasks(plan.allocations.size());
  for (uint32_t index = 0; index < plan.tasks.size(); ++index) {
    for (const Plan::Operand& operand : plan.tasks[index].operands.Of(plan.operands)) {
      const AllocationId id = operand.region.allocation;
      if (plan[id].kind != AllocationKind::kRunTime) continue;
      std::optional<uint32_t>& first = first_tasks[Index(id)];
      if (!first.has_value()) first = index;
      if (*first == index || order.HappensBefore(*first, index)) continue;
      return BadModel(plan.TaskLabel(index), " uses '", plan[id].name, "' but may run before ",
                      plan.TaskLabel(*first),
                      ", for which it is allocated; order them with a record and a wait");
    }
  }
  return absl::OkStatus();
}

}  // namespace berth::planning
