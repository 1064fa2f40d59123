#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/bench/hardware/commands.h"
#include "berth/bench/hardware/stopwatch.h"
#include "berth/cli/summary.h"
#include "berth/examples/cuda/affine_ptx.h"
#include "berth/executor/context.h"
#include "berth/proto/model.pb.h"
#include "berth/runtime/cuda/cuda_device.h"

namespace berth::bench {
namespace {

constexpr uint32_t kPairs = 16;  // Of an input and an output. Each kernel uses one pair.

enum class Way { kTable, kNodeUpdates, kCopies };

proto::CompiledModel MakeModel(Way way, uint64_t kernels, uint64_t bytes) {
  proto::CompiledModel model;
  model.set_format_version(1);
  for (uint32_t index = 0; index < 2 * kPairs; ++index) {
    proto::Allocation& allocation = *model.add_allocations();
    allocation.set_kind(way == Way::kCopies ? proto::Allocation::FIXED_FEATURE
                                            : proto::Allocation::BOUND);
    allocation.set_bytes(bytes);
    proto::Tensor& tensor = index < kPairs ? *model.add_inputs() : *model.add_outputs();
    tensor.set_name(absl::StrCat("tensor", index));
    tensor.set_allocation(index);
    tensor.set_bytes(bytes);
  }
  for (uint64_t kernel = 0; kernel < kernels; ++kernel) {
    proto::Task& task = *model.add_tasks();
    for (const auto role : {proto::Operand::INPUT, proto::Operand::OUTPUT}) {
      proto::Operand& operand = *task.add_operands();
      operand.set_allocation(kernel % kPairs + (role == proto::Operand::OUTPUT ? kPairs : 0));
      operand.set_bytes(sizeof(float));
      operand.set_role(role);
    }
    task.mutable_launch()->set_kernel(way == Way::kTable ? "affine_from_table" : "affine_by_value");
    task.mutable_launch()->set_by_value(way != Way::kTable);
  }
  return model;
}

struct Times {
  double rebound = 0;  // From binding to the end of the run, with every tensor moved.
  double floor = 0;    // The same graph with nothing to bind, patch or copy.
};

class Rebinding {
 public:
  absl::Status Run() {
    if (runs == 0) return absl::InvalidArgumentError("--runs must be at least 1");
    BERTH_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, OpenCudaDevice());
    memory_ = DeviceMemory::Create(device);
    std::vector<cli::Summary> rows;
    for (uint64_t kernels = 100; kernels <= most_kernels; kernels *= 10) {
      BERTH_ASSIGN_OR_RETURN(const Times table, Measure(Way::kTable, kernels));
      BERTH_ASSIGN_OR_RETURN(const Times updates, Measure(Way::kNodeUpdates, kernels));
      BERTH_ASSIGN_OR_RETURN(const Times copies, Measure(Way::kCopies, kernels));
      // All against the by-value graph, so that the table also pays for its kernels' extra load.
      const double floor = updates.floor;
      const double better = std::min(updates.rebound, copies.rebound);
      rows.emplace_back()
          .Count("kernels", "Kernels", kernels)
          .Number("unchanged_us", "Unchanged", floor, 1)
          .Number("table_us", "Table", table.rebound, 1)
          .Number("node_updates_us", "Node updates", updates.rebound, 1)
          .Number("copies_us", "Copies", copies.rebound, 1)
          .Number("speedup", "Speed-up", (better - floor) / std::max(table.rebound - floor, 1.0));
    }
    cli::Summary().Table("rows", "Median microseconds for a run", rows).Print(json);
    memory_ = nullptr;
    return absl::OkStatus();
  }

  cli::ByteSize tensor_bytes = {kMiB};
  uint64_t most_kernels = 10'000;
  uint64_t runs = 100;
  bool json = false;

 private:
  absl::StatusOr<std::unique_ptr<Context>> Load(Way way, uint64_t kernels) const {
    KernelRegistry registry;
    for (const char* name : {"affine_from_table", "affine_by_value"}) {
      registry.Register(name, {.name = name, .image = kAffinePtx});
    }
    BERTH_ASSIGN_OR_RETURN(
        const auto model,
        Model::Load(MakeModel(way, kernels, *tensor_bytes.bytes), memory_, registry));
    return Context::Create(model, {.distribution = Distribution::kGraph});
  }

  static absl::Status Bind(Context& context, std::span<const Block> tensors) {
    for (uint32_t pair = 0; pair < kPairs; ++pair) {
      BERTH_RETURN_IF_ERROR(context.BindInput(pair, tensors[pair]));
      BERTH_RETURN_IF_ERROR(context.BindOutput(pair, tensors[kPairs + pair]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Times> Measure(Way way, uint64_t kernels) const {
    BERTH_ASSIGN_OR_RETURN(const Stream stream, memory_->timeline().CreateStream());
    BERTH_ASSIGN_OR_RETURN(const std::unique_ptr<Context> context, Load(way, kernels));
    std::vector<Block> blocks(4 * kPairs);  // Two sets of tensors, used in turn.
    for (Block& block : blocks) {
      BERTH_ASSIGN_OR_RETURN(block, memory_->allocator().Allocate(*tensor_bytes.bytes, stream));
    }
    const auto run = [&] {
      BERTH_RETURN_IF_ERROR(context->Run(stream).status());
      return context->Wait();
    };
    Device& device = memory_->device();
    Stopwatch rebound;
    Stopwatch unchanged;
    for (uint64_t round = 0; round <= runs; ++round) {
      const auto tensors = std::span(blocks).subspan(round % 2 * 2 * kPairs, 2 * kPairs);
      float value = round;
      const auto bytes = std::as_writable_bytes(std::span(&value, 1));
      BERTH_RETURN_IF_ERROR(device.Write(tensors[0].address(), bytes));
      BERTH_RETURN_IF_ERROR(rebound.Time([&] {
        BERTH_RETURN_IF_ERROR(Bind(*context, tensors));
        return run();
      }));
      BERTH_RETURN_IF_ERROR(device.Read(bytes, tensors[kPairs].address()));
      if (value != 2.0f * round + 1) return absl::InternalError("a run used stale addresses");
      BERTH_RETURN_IF_ERROR(unchanged.Time(run));
    }
    return Times{rebound.MedianMicroseconds(), unchanged.MedianMicroseconds()};
  }

  std::shared_ptr<DeviceMemory> memory_;
};

}  // namespace

cli::Command RebindingCommand() {
  const auto rebinding = std::make_shared<Rebinding>();
  return {
      .name = "rebind",
      .summary = "Moving a graph's tensors by table refresh, by node updates, and by copying",
      .details =
          "Each kernel uses one of 16 inputs and one of 16 outputs, and all 32 move for every "
          "run.\n"
          "The speed-up compares what the table and the better other way add to an unchanged run.",
      .flags = {{"--tensor-bytes", "SIZE", "Of each tensor", &rebinding->tensor_bytes},
                {"--most-kernels", "N", "The largest graph, from 100 by tens",
                 &rebinding->most_kernels},
                {"--runs", "N", "For each figure", &rebinding->runs},
                cli::JsonFlag(&rebinding->json)},
      .run = [rebinding] { return rebinding->Run(); }};
}

}  // namespace berth::bench
