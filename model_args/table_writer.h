#ifndef BERTH_MODEL_ARGS_TABLE_WRITER_H_
#define BERTH_MODEL_ARGS_TABLE_WRITER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "berth/model_args/bases.h"
#include "berth/model_args/custom_layout.h"
#include "berth/model_args/plan.h"
#include "berth/model_args/task_hooks.h"

namespace berth {

// The bytes of each host input, in the order of Plan::inputs, leaving out the other inputs.
using HostInputs = std::span<const std::span<const std::byte>>;

// Writes an image of one context's tables from scratch, a task at a time. An image is host memory
// that holds the tables one after another.
class TableWriter {
 public:
  struct Table {
    Placement placement{};
    uint64_t bytes = 0;  // A multiple of kTableAlignment.
    uint64_t image_offset = 0;
    DeviceAddress address{};
  };

  TableWriter(const Plan& plan, const CustomLayout& custom);

  const Table& table(Placement placement) const { return tables_[std::to_underlying(placement)]; }
  std::span<const Table> tables() const { return tables_; }
  void set_address(Placement placement, DeviceAddress address) {
    tables_[std::to_underlying(placement)].address = address;
  }
  uint64_t image_bytes() const { return tables_.back().image_offset + tables_.back().bytes; }

  // Everything but the host inputs, which are left as zeros.
  absl::Status WriteAll(const Bases& bases, std::byte* image);
  absl::Status WriteTask(uint32_t task, const Bases& bases, std::byte* image);
  // What the last WriteTask wrote: the task's table blocks, then its requests.
  std::span<const ArgumentSpace> spaces() const { return spaces_; }

  // The bytes of the HBM table that host inputs occupy.
  Extent host_inputs() const { return host_inputs_; }
  // `to` stands for the start of that extent.
  void WriteHostInputs(HostInputs inputs, std::byte* to) const;

 private:
  std::byte* AddSpace(Placement placement, uint64_t offset, uint64_t bytes, std::byte* image);

  const Plan& plan_;
  const CustomLayout& custom_;
  std::array<Table, kTableCount> tables_;
  Extent host_inputs_;
  std::vector<uint64_t> host_input_offsets_;
  std::vector<ArgumentSpace> spaces_;
  std::vector<AddressRange> operands_;
};

}  // namespace berth

#endif  // BERTH_MODEL_ARGS_TABLE_WRITER_H_
