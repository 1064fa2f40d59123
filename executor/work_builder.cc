#include "berth/executor/work_builder.h"

#include "berth/base/bytes.h"

namespace berth {

WorkBuilder::WorkBuilder(const Model& model, const Bases& bases, const ArgumentTables& tables,
                         internal::RunTracker& runs)
    : model_(model),
      plan_(model.plan()),
      bases_(bases),
      tables_(tables),
      runs_(runs),
      declares_accesses_(model.memory().device().properties().capabilities.checks_accesses) {}

void WorkBuilder::AppendAddress(Placement placement, uint64_t offset, uint64_t bytes) {
  const DeviceAddress address = tables_.address(placement) + offset;
  arguments_.push_back(Bits(address));
  if (declares_accesses_ && bytes != 0) accesses_.push_back({{address, bytes}, /*writes=*/false});
}

KernelLaunch WorkBuilder::Launch(uint32_t task) {
  arguments_.clear();
  accesses_.clear();
  const auto blocks = plan_.tasks[task].blocks.Of(plan_.blocks);
  for (const Plan::Block& block : blocks) {
    if (block.placement != Placement::kByValue) continue;
    arguments_.resize(RoundUp(block.bytes, sizeof(uint64_t)) / sizeof(uint64_t));
    bases_.Render(block, reinterpret_cast<std::byte*>(arguments_.data()));
  }
  for (const Plan::Block& block : blocks) {
    if (block.placement == Placement::kByValue) continue;
    AppendAddress(block.placement, block.offset, block.bytes);
  }
  if (const CustomLayout::Task* custom = model_.custom_layout().Find(task)) {
    for (size_t i = 0; i < custom->offsets.size(); ++i) {
      const SpaceRequest& request = custom->hooks.requests[i];
      AppendAddress(request.placement, custom->offsets[i], request.bytes);
    }
  }
  if (declares_accesses_) {
    for (const Plan::Operand& operand : plan_.tasks[task].operands.Of(plan_.operands)) {
      if (operand.region.bytes == 0) continue;
      accesses_.push_back({bases_.Resolve(operand.region), operand.role != OperandRole::kInput});
    }
  }
  const Model::TaskKernel& kernel = model_.kernel(task);
  return {kernel.handle, std::as_bytes(std::span(arguments_)), kernel.shape, accesses_,
          runs_.MakeTag(task)};
}

MemoryCopy WorkBuilder::Copy(uint32_t task) const {
  const auto operands = plan_.tasks[task].operands.Of(plan_.operands);
  const AddressRange from = bases_.Resolve(operands[0].region);
  return {bases_.Resolve(operands[1].region).address, from.address, from.bytes,
          runs_.MakeTag(task)};
}

std::span<const AddressRange> WorkBuilder::Operands(uint32_t task) {
  operands_.clear();
  for (const Plan::Operand& operand : plan_.tasks[task].operands.Of(plan_.operands)) {
    operands_.push_back(bases_.Resolve(operand.region));
  }
  return operands_;
}

}  // namespace berth
