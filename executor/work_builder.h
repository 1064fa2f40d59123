#ifndef BERTH_EXECUTOR_WORK_BUILDER_H_
#define BERTH_EXECUTOR_WORK_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "berth/executor/model.h"
#include "berth/executor/run_tracker.h"
#include "berth/model_args/argument_tables.h"
#include "berth/model_args/bases.h"
#include "berth/runtime/work.h"

namespace berth {

// Turns a task into a device's work. By-value arguments are written from the present bases each
// time, so they cannot be stale. What a result points to lasts until the next call of its kind.
class WorkBuilder {
 public:
  WorkBuilder(const Model& model, const Bases& bases, const ArgumentTables& tables,
              internal::RunTracker& runs);

  KernelLaunch Launch(uint32_t task);
  MemoryCopy Copy(uint32_t task) const;
  std::span<const AddressRange> Operands(uint32_t task);

 private:
  void AppendAddress(Placement placement, uint64_t offset, uint64_t bytes);

  const Model& model_;
  const Plan& plan_;
  const Bases& bases_;
  const ArgumentTables& tables_;
  internal::RunTracker& runs_;
  const bool declares_accesses_;
  std::vector<uint64_t> arguments_;
  std::vector<Access> accesses_;
  std::vector<AddressRange> operands_;
};

}  // namespace berth

#endif  // BERTH_EXECUTOR_WORK_BUILDER_H_
