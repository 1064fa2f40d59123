// The stages of MakePlan, in order. Each is a pure function of its arguments.

#ifndef BERTH_MODEL_ARGS_STAGES_H_
#define BERTH_MODEL_ARGS_STAGES_H_

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/model_args/plan.h"
#include "berth/model_args/task_order.h"

namespace berth::planning {

// Of all allocations together, with every dimension at its largest.
inline constexpr uint64_t kMaxTotalBytes = uint64_t{1} << 48;

// These copy the message into the plan, and check every index, size and range.
absl::Status ImportMemory(const proto::CompiledModel& model, Plan& plan);
absl::Status ImportTasks(const proto::CompiledModel& model, Plan& plan);

// Gives each sliced output an allocation, and moves whatever lies inside the slice there.
absl::Status SliceOutputs(const proto::CompiledModel& model, Plan& plan);

// Moves the fixed operands that could move, and the operands that share their data, to storage
// that cannot.
absl::Status PlaceFixedOperands(bool replaceable_memory, Plan& plan);

// Resolves sites, counts hits, marks written allocations, puts each task in a partition and gives
// each base a slot.
absl::Status Classify(Plan& plan);

// Refuses a task that may use a run-time allocation before it is made.
absl::Status CheckRunTimeOrder(const Plan& plan, const TaskOrder& order);

// Refuses two unordered tasks that share bytes which at least one of them writes.
absl::Status CheckRaces(const Plan& plan, const TaskOrder& order);

// Places blocks, host inputs and the custom operators' reserve in the tables.
absl::Status LayOutTables(Plan& plan);

template <class... Pieces>
absl::Status BadModel(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// Checks a range that the message gives. The error does not say whose it is.
absl::StatusOr<Plan::Region> MakeRegion(const Plan& plan, uint32_t allocation, uint64_t offset,
                                        uint64_t bytes);

inline AllocationId AddAllocation(Plan& plan, Plan::Allocation allocation) {
  plan.allocations.push_back(std::move(allocation));
  return static_cast<AllocationId>(plan.allocations.size() - 1);
}

}  // namespace berth::planning

#endif  // BERTH_MODEL_ARGS_STAGES_H_
