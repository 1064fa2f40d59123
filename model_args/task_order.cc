#include "berth/model_args/task_order.h"

#include <algorithm>

namespace berth::planning {

TaskOrder::TaskOrder(const Plan& plan) : stream_count_(plan.stream_count) {
  const size_t wait_count = std::ranges::count(plan.tasks, TaskKind::kWait, &Plan::Task::kind);
  clocks_.resize((1 + wait_count) * stream_count_);
  tasks_.reserve(plan.tasks.size());
  std::vector<uint32_t> current_clock_indexes(stream_count_);
  std::vector<uint32_t> latest_records(plan.event_count);
  uint32_t clock_count = 1;
  for (uint32_t index = 0; index < plan.tasks.size(); ++index) {
    const Plan::Task& task = plan.tasks[index];
    tasks_.push_back({task.stream, current_clock_indexes[task.stream]});
    if (task.kind == TaskKind::kRecord) latest_records[task.event] = index;
    if (task.kind != TaskKind::kWait) continue;
    for (uint32_t stream = 0; stream < stream_count_; ++stream) {
      clocks_[clock_count * stream_count_ + stream] = std::max(
          GetFinishedBound(index, stream), GetFinishedBound(latest_records[task.event], stream));
    }
    current_clock_indexes[task.stream] = clock_count++;
  }
}

}  // namespace berth::planning
