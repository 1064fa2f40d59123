#include "berth/model_args/plan.h"
#include "berth/model_args/stages.h"
#include "berth/proto/model_file.h"

namespace berth {

absl::StatusOr<Plan> MakePlan(const proto::CompiledModel& model) {
  BERTH_RETURN_IF_ERROR(CheckFormatVersion(model));
  Plan plan;
  plan.name = model.name();
  BERTH_RETURN_IF_ERROR(planning::ImportMemory(model, plan));
  BERTH_RETURN_IF_ERROR(planning::ImportTasks(model, plan));
  BERTH_RETURN_IF_ERROR(planning::SliceOutputs(model, plan));
  BERTH_RETURN_IF_ERROR(planning::PlaceFixedOperands(model.replaceable_memory(), plan));
  BERTH_RETURN_IF_ERROR(planning::Classify(plan));
  if (plan.stream_count > 1) {
    const planning::TaskOrder order(plan);
    BERTH_RETURN_IF_ERROR(planning::CheckRunTimeOrder(plan, order));
    BERTH_RETURN_IF_ERROR(planning::CheckRaces(plan, order));
  }
  BERTH_RETURN_IF_ERROR(planning::LayOutTables(plan));
  return plan;
}

}  // namespace berth
