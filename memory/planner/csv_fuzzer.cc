#include "berth/memory/planner/csv.h"
#include "berth/memory/planner/planner.h"
#include "berth/memory/planner/validator.h"
#include "berth/tests/fuzz/fuzzer.h"

namespace berth {

// Whatever parses must get a valid plan or a refusal, and the plan's file must parse in turn.
void Fuzz(std::string_view input) {
  const absl::StatusOr<planner::BufferTable> table = planner::ParseCsv(input);
  if (!table.ok()) return;
  const absl::StatusOr<planner::Plan> plan = planner::Solve(table->problem, {.budget = 10'000});
  if (!plan.ok()) return BERTH_FUZZ_CHECK(absl::IsInvalidArgument(plan.status()));
  BERTH_FUZZ_CHECK(planner::Validate(table->problem, plan->offsets, plan->height).ok());
  if (plan->height > planner::kMaxTotalBytes) return;  // Too high to read back as fixed offsets.
  const auto again = planner::ParseCsv(planner::FormatCsv(*table, plan->offsets));
  BERTH_FUZZ_CHECK(again.ok() && again->ids == table->ids);
}

}  // namespace berth
