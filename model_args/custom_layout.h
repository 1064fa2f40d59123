#ifndef BERTH_MODEL_ARGS_CUSTOM_LAYOUT_H_
#define BERTH_MODEL_ARGS_CUSTOM_LAYOUT_H_

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "berth/model_args/plan.h"
#include "berth/model_args/task_hooks.h"

namespace berth {

// The tasks that have hooks, and where their requests lie: in a table's reserve, or else in extra
// pools. The pools follow the reserve in the same memory, so that one copy still uploads a table.
class CustomLayout {
 public:
  struct Task {
    TaskHooks hooks;
    std::vector<uint64_t> offsets;  // Of each request, in its table.
  };

  explicit CustomLayout(const Plan& plan);

  absl::Status Add(uint32_t task, TaskHooks hooks);

  // Null for a task without hooks.
  const Task* Find(uint32_t task) const {
    if (tasks_.empty()) return nullptr;
    const auto found = tasks_.find(task);
    return found == tasks_.end() ? nullptr : &found->second;
  }
  bool empty() const { return tasks_.empty(); }
  bool rewrites_blocks() const { return rewrites_blocks_; }

  // The table's size, with its extra pools.
  uint64_t table_bytes(Placement placement) const { return Of(placement).pools.back().end; }
  // Covers every request in the table.
  Extent used(Placement placement) const { return Of(placement).used; }

 private:
  struct Table {
    std::vector<Extent> pools;  // What is left of the reserve, then of each extra pool.
    Extent used;
  };

  const Table& Of(Placement placement) const { return tables_[std::to_underlying(placement)]; }
  static uint64_t Take(Table& table, uint64_t bytes);

  const Plan& plan_;
  std::array<Table, kTableCount> tables_;
  absl::flat_hash_map<uint32_t, Task> tasks_;
  bool rewrites_blocks_ = false;
};

}  // namespace berth

#endif  // BERTH_MODEL_ARGS_CUSTOM_LAYOUT_H_
