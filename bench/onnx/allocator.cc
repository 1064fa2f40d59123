// Runs a whole graph in ONNX Runtime on its own arena and on Berth's allocator, run by run in turn.

#include "berth/integrations/onnx/allocator.h"

#include <memory>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "berth/base/status_macros.h"
#include "berth/bench/onnx/timings.h"
#include "berth/cli/command_line.h"
#include "berth/cli/model_flags.h"
#include "berth/cli/summary.h"
#include "berth/integrations/onnx/elements.h"
#include "berth/integrations/onnx/whole_graph.h"
#include "berth/runtime/host/host_device.h"

namespace berth::bench {
namespace {

using onnx::Ort;
using onnx::Tensor;
using onnx::WholeGraph;

struct Flags {
  cli::ModelFlags model;
  uint64_t runs = 10;
  bool no_memory_pattern = false;
  bool json = false;
};

absl::StatusOr<std::vector<Tensor>> RandomInputs(cli::ModelFlags& flags) {
  BERTH_ASSIGN_OR_RETURN(const proto::CompiledModel message, flags.Compile());
  std::vector<Tensor> inputs;
  for (const proto::Tensor& input : message.inputs()) {
    BERTH_ASSIGN_OR_RETURN(
        const auto type,
        onnx::TensorType::Create(input.element_type(), {std::from_range, input.shape()}));
    inputs.push_back(RandomTensor(type, inputs.size()));
  }
  return inputs;
}

// The arena never shrinks here, so what it holds now is its peak.
absl::Status AddArena(const Ort& ort, const WholeGraph& graph, cli::Summary& summary) {
  const OrtApi& api = ort.api();
  OrtAllocator* arena = nullptr;
  BERTH_RETURN_IF_ERROR(
      ort.Check(api.CreateAllocator(&graph.session(), ort.host_memory(), &arena)));
  const onnx::Owned<OrtAllocator> arena_owner(arena, api.ReleaseAllocator);
  OrtKeyValuePairs* stats = nullptr;
  BERTH_RETURN_IF_ERROR(ort.Check(api.AllocatorGetStats(arena, &stats)));
  const onnx::Owned<OrtKeyValuePairs> stats_owner(stats, api.ReleaseKeyValuePairs);
  const auto read = [&](const char* key, uint64_t& bytes) {
    const char* text = api.GetKeyValue(stats, key);
    return text != nullptr && absl::SimpleAtoi(text, &bytes);
  };
  uint64_t reserved = 0;
  uint64_t in_use = 0;
  if (!read("TotalAllocated", reserved) || !read("MaxInUse", in_use)) {
    return absl::InternalError("the arena has no statistics");
  }
  summary.Bytes("arena_reserved_bytes", "arena, peak reserved", reserved)
      .Bytes("arena_in_use_bytes", "arena, peak in use", in_use);
  return absl::OkStatus();
}

absl::Status Race(const WholeGraph& on_berth, const WholeGraph& on_arena,
                  std::span<const Tensor> inputs, uint64_t runs, cli::Summary& summary) {
  BERTH_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, on_berth.Run(inputs));
  BERTH_ASSIGN_OR_RETURN(std::vector<Tensor> expected, on_arena.Run(inputs));
  Timings ours;
  Timings theirs;
  for (uint64_t run = 0; run < Timings::kWarmUps + runs; ++run) {
    BERTH_RETURN_IF_ERROR(theirs.Time([&] { return on_arena.RunInto(inputs, expected); }));
    BERTH_RETURN_IF_ERROR(ours.Time([&] { return on_berth.RunInto(inputs, outputs); }));
    for (size_t i = 0; i < outputs.size(); ++i) {
      BERTH_RETURN_IF_ERROR(Compare(outputs[i], expected[i], {}).status());
    }
  }
  summary.Text("", "outputs", "equal");
  AddComparison(ours, theirs, summary);
  return absl::OkStatus();
}

absl::Status Measure(Flags& flags) {
  if (flags.runs == 0) return absl::InvalidArgumentError("--runs must be at least 1");
  BERTH_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, RandomInputs(flags.model));
  BERTH_ASSIGN_OR_RETURN(const std::shared_ptr<const Ort> ort, flags.model.ort());
  const auto memory = DeviceMemory::Create(std::make_shared<HostDevice>());
  BERTH_ASSIGN_OR_RETURN(const auto allocator, onnx::Allocator::Create(ort->api(), *memory));
  BERTH_RETURN_IF_ERROR(ort->Check(ort->api().RegisterAllocator(ort->env(), allocator->get())));
  const absl::Cleanup unregister = [&] {
    ort->Check(ort->api().UnregisterAllocator(ort->env(), ort->host_memory())).IgnoreError();
  };

  WholeGraph::Options options = {.memory_pattern = !flags.no_memory_pattern};
  BERTH_ASSIGN_OR_RETURN(const auto on_arena, WholeGraph::Load(*ort, flags.model.path(), options));
  options.use_env_allocators = true;
  BERTH_ASSIGN_OR_RETURN(const auto on_berth, WholeGraph::Load(*ort, flags.model.path(), options));

  cli::Summary summary;
  summary.Text("model", "model", flags.model.path());
  BERTH_RETURN_IF_ERROR(Race(on_berth, on_arena, inputs, flags.runs, summary));
  const AllocatorStats stats = allocator->pool().stats();
  summary.Bytes("berth_reserved_bytes", "Berth, peak reserved", stats.reserved_bytes.all.peak)
      .Bytes("berth_in_use_bytes", "Berth, peak in use", stats.allocated_bytes.all.peak);
  BERTH_RETURN_IF_ERROR(AddArena(*ort, on_arena, summary));
  summary.Print(flags.json);
  return absl::OkStatus();
}

}  // namespace
}  // namespace berth::bench

int main(int argc, char** argv) {
  namespace cli = berth::cli;
  berth::bench::Flags flags;
  return cli::RunCommand(
      {.name = "allocator",
       .summary = "Run a model in ONNX Runtime on its own arena and on Berth's allocator",
       .flags = {flags.model.ModelFlag("An ONNX file"),
                 flags.model.DimensionsFlag(),
                 {"--runs", "N", "Timed runs of each", &flags.runs},
                 {"--no-memory-pattern", "", "Make ONNX Runtime allocate each tensor by itself",
                  &flags.no_memory_pattern},
                 cli::JsonFlag(&flags.json)},
       .run = [&] { return Measure(flags); }},
      {argv, argv + argc});
}
