#ifndef BERTH_MODEL_ARGS_TASK_ORDER_H_
#define BERTH_MODEL_ARGS_TASK_ORDER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "berth/model_args/plan.h"

namespace berth::planning {

// The happens-before relation that a plan's streams and events define on the tasks of one run.
// It keeps one vector clock for each wait task, and answers a query in constant time.
class TaskOrder {
 public:
  explicit TaskOrder(const Plan& plan);

  uint32_t GetStream(uint32_t task) const { return tasks_[task].stream; }

  // Every task of `stream` with an index below the result has finished when `task` starts.
  uint32_t GetFinishedBound(uint32_t task, uint32_t stream) const {
    return stream == GetStream(task) ? task : clocks_[GetClockOffset(task) + stream];
  }

  // Whether task `earlier` has finished when task `later` starts.
  bool HappensBefore(uint32_t earlier, uint32_t later) const {
    return earlier < GetFinishedBound(later, GetStream(earlier));
  }

 private:
  struct TaskEntry {
    uint32_t stream = 0;
    uint32_t clock_index = 0;
  };

  size_t GetClockOffset(uint32_t task) const { return tasks_[task].clock_index * stream_count_; }

  const size_t stream_count_;
  std::vector<TaskEntry> tasks_;
  std::vector<uint32_t> clocks_;  // stream_count_ entries for each clock. Clock 0 is all zeros.
};

}  // namespace berth::planning

#endif  // BERTH_MODEL_ARGS_TASK_ORDER_H_
