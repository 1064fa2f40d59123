#include "berth/model_args/stages.h"

namespace berth::planning {
namespace {

void Hit(Plan& plan, Plan::Task& task, AllocationId id) {
  Plan::Allocation& allocation = plan.allocations[Index(id)];
  ++allocation.hits;
  if (PartitionOf(allocation.kind) > task.partition) {
    task.partition = PartitionOf(allocation.kind);
    task.cause = id;
  }
}

void MarkWritten(Plan& plan, const Plan::Region& region) {
  if (region.bytes != 0) plan.allocations[Index(region.allocation)].written = true;
}

absl::Status ClassifyTask(Plan& plan, Plan::Task& task) {
  const auto operands = task.operands.Of(plan.operands);
  for (const Plan::Operand& operand : operands) {
    Hit(plan, task, operand.region.allocation);
    if (operand.role != OperandRole::kInput) MarkWritten(plan, operand.region);
    for (const AllocationId dimension : plan[operand.region.allocation].scaled_by) {
      Hit(plan, task, dimension);
    }
  }
  for (const Plan::Block& block : task.blocks.Of(plan.blocks)) {
    for (Plan::Site& site : block.sites.Of(plan.sites)) {
      if (plan[site.allocation].kind == AllocationKind::kDimension) {
        Hit(plan, task, site.allocation);
        continue;
      }
      site.allocation = operands[site.operand].region.allocation;
      site.offset += operands[site.operand].region.offset;
      if (plan[site.allocation].kind == AllocationKind::kRunTime &&
          block.placement != Placement::kByValue) {
        return BadModel("the address of '", plan[site.allocation].name,
                        "' is known only as the run is queued, so it must be passed by value");
      }
    }
  }
  return absl::OkStatus();
}

void AssignSlots(Plan& plan) {
  uint32_t next = 1;
  const auto assign = [&](Partition partition) {
    for (Plan::Allocation& allocation : plan.allocations) {
      const bool followed = allocation.hits > 0 && allocation.kind != AllocationKind::kRunTime;
      if ((followed ? PartitionOf(allocation.kind) : Partition::kConstant) == partition) {
        allocation.slot = next++;
      }
    }
    return next;
  };
  plan.first_io_slot = assign(Partition::kFeature);
  plan.moving_slots = assign(Partition::kIo);
  assign(Partition::kConstant);
}

}  // namespace

absl::Status Classify(Plan& plan) {
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    if (absl::Status status = ClassifyTask(plan, plan.tasks[i]); !status.ok()) {
      return BadModel(plan.TaskLabel(i), ": ", status.message());
    }
  }
  for (const Plan::Tensor& input : plan.inputs) {
    if (!input.zero_copy) MarkWritten(plan, input.region);
  }
  for (const Plan::Tensor& output : plan.outputs) {
    const Plan::Allocation& home = plan[output.region.allocation];
    if (home.kind == AllocationKind::kRunTime && (home.hits == 0 || output.region.offset != 0)) {
      return BadModel("output '", output.name,
                      "' must start a run-time allocation that some task uses");
    }
  }
  AssignSlots(plan);
  return absl::OkStatus();
}

}  // namespace berth::planning
