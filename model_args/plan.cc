#include "berth/model_args/plan.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace berth {

std::string_view Name(AllocationKind kind) {
  constexpr std::string_view kNames[] = {
      "feature",  "fixed feature", "persistent", "weights",       "bound",
      "run-time", "sliced output", "host input", "fixed storage", "dimension"};
  return kNames[std::to_underlying(kind)];
}

std::string_view Name(Placement placement) {
  constexpr std::string_view kNames[] = {"HBM", "task-scheduler", "host-SVM", "by-value"};
  return kNames[std::to_underlying(placement)];
}

std::string_view Name(Partition partition) {
  constexpr std::string_view kNames[] = {"constant", "feature", "I/O", "host input"};
  return kNames[std::to_underlying(partition)];
}

std::string_view Name(Policy policy) {
  constexpr std::string_view kNames[] = {"none", "host input", "I/O", "feature and I/O",
                                         "everything"};
  return kNames[std::to_underlying(policy)];
}

Extent Plan::Table::Uploads(Policy policy) const {
  if (policy == Policy::kNone) return {};
  return {partitions[kPartitionCount - std::to_underlying(policy)].begin, partitions.back().end};
}

uint64_t Plan::BytesOf(AllocationKind kind) const {
  uint64_t total = 0;
  for (const Allocation& allocation : allocations) {
    if (allocation.kind == kind) total += allocation.bytes;
  }
  return total;
}

uint64_t Plan::feature_bytes() const {
  return BytesOf(AllocationKind::kFeature) + BytesOf(AllocationKind::kFixedFeature);
}

uint64_t Plan::args_bytes() const {
  uint64_t total = 0;
  for (const Table& table : tables) total += table.bytes();
  return total;
}

std::string Plan::TaskLabel(size_t task) const {
  const std::string& task_name = tasks[task].name;
  return absl::StrCat("task ", task, task_name.empty() ? "" : absl::StrCat(" '", task_name, "'"));
}

std::string Plan::ExplainPartition(size_t task) const {
  if (!tasks[task].cause.has_value()) {
    return tasks[task].operands.count == 0 ? "has no address" : "none of its addresses can move";
  }
  const Allocation& cause = (*this)[*tasks[task].cause];
  return absl::StrCat(cause.kind == AllocationKind::kDimension ? "holds " : "holds an address in ",
                      Name(cause.kind), " '", cause.name, "'");
}

}  // namespace berth
