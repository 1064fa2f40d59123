#include "berth/model_args/refresher.h"

#include <utility>

#include "berth/base/status_macros.h"

namespace berth {

absl::Status AllocateTables(const Refresher::Setting& setting, uint64_t hbm_tail_bytes,
                            Bases& bases) {
  const bool has_svm = setting.device.properties().capabilities.host_svm;
  const MemoryType types[kTableCount] = {MemoryType::kHbm, MemoryType::kTaskScheduler,
                                         has_svm ? MemoryType::kHostSvm : MemoryType::kHbm};
  for (const TableWriter::Table& table : setting.writer.tables()) {
    if (table.bytes == 0) continue;
    const uint64_t tail = table.placement == Placement::kHbm ? hbm_tail_bytes : 0;
    BERTH_ASSIGN_OR_RETURN(
        const DeviceAddress address,
        setting.memory(types[std::to_underlying(table.placement)], table.bytes + tail));
    setting.writer.set_address(table.placement, address);
  }
  for (const Plan::Tensor& input : setting.plan.inputs) {
    if (!input.host) continue;
    const AllocationId id = input.region.allocation;
    bases.Set(id, setting.writer.table(Placement::kHbm).address + setting.plan[id].table_offset);
  }
  return absl::OkStatus();
}

}  // namespace berth
