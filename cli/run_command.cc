#include "berth/cli/run_command.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "berth/base/status_macros.h"
#include "berth/cli/input_files.h"
#include "berth/cli/model_flags.h"
#include "berth/cli/model_summary.h"
#include "berth/cli/output_file.h"
#include "berth/cli/progress.h"
#include "berth/cli/run_tally.h"
#include "berth/integrations/onnx/crash_note.h"
#include "berth/integrations/onnx/elements.h"
#include "berth/integrations/onnx/harness.h"
#include "berth/integrations/onnx/kernel_name.h"
#include "berth/integrations/onnx/kernels.h"
#include "berth/integrations/onnx/messages.h"
#include "berth/integrations/onnx/whole_graph.h"
#include "berth/memory/config.h"
#include "berth/memory/device_memory.h"
#include "berth/runtime/backends.h"
#include "berth/runtime/sim/sim_device.h"

namespace berth::cli {
namespace {

using onnx::At;
using onnx::Harness;

constexpr size_t kShortList = 10;

struct RunFlags {
  ModelFlags model;
  std::string device = "host";
  uint64_t runs = 3;
  std::string data;
  std::string outputs;
  bool verify = false;
  onnx::Tolerance tolerance = {.absolute = 1e-4, .relative = 1e-3};
  uint64_t seed = 0;
  std::string refresh = "automatic";
  std::string report;
  bool json = false;

  bool dry() const { return device == "sim"; }
};

absl::Status CheckFlags(const RunFlags& flags) {
  if (flags.runs == 0) return absl::InvalidArgumentError("--runs must be at least 1");
  if (!(flags.tolerance.absolute >= 0 && flags.tolerance.relative >= 0)) {
    return absl::InvalidArgumentError("--atol and --rtol must not be negative");
  }
  if (flags.verify && !IsOnnx(flags.model.path())) {
    return absl::InvalidArgumentError("--verify needs an .onnx file");
  }
  if (flags.dry() && (flags.verify || !flags.data.empty() || !flags.outputs.empty())) {
    return absl::InvalidArgumentError(
        "the sim device computes nothing, so it takes no --data, --outputs or --verify");
  }
  return CheckOutput(flags.report, flags.model.path());
}

absl::StatusOr<RefreshPath> ParseRefreshPath(const std::string& text) {
  using enum RefreshPath;
  for (const RefreshPath path : {kAutomatic, kPerTask, kHostPatch, kDeviceKernel}) {
    if (text == absl::StrReplaceAll(Name(path), {{" ", "-"}})) return path;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "--refresh ", text, ": expected automatic, per-task, host-patch or device-kernel"));
}

// Reads BERTH_CONF, and prints a notice for each setting that has no effect. PyTorch's variables
// alone are meant for another program.
absl::StatusOr<AllocatorConfig> ReadAllocatorConfig(const std::string& device) {
  if (std::getenv("BERTH_CONF") == nullptr) return AllocatorConfig{};
  BERTH_ASSIGN_OR_RETURN(ParsedConfig settings, ConfigFromEnvironment());
  if (!settings.backend.empty() && settings.backend != device) {
    settings.notices.push_back(
        absl::StrCat("backend:", settings.backend, " has no effect here; --device is ", device));
  }
  for (const std::string& notice : settings.notices) {
    std::fputs(absl::StrCat("berth run: ", notice, "\n").c_str(), stderr);
  }
  return settings.config;
}

absl::StatusOr<KernelRegistry> KernelsFor(const proto::CompiledModel& message, RunFlags& flags) {
  KernelRegistry kernels;
  for (const proto::Task& task : message.tasks()) {
    const std::string& name = task.launch().kernel();
    if (!task.has_launch() || kernels.Find(name) != nullptr) continue;
    if (flags.dry()) {
      kernels.Register(name, {name, [](std::span<const std::byte>) { return absl::OkStatus(); }});
    } else if (name == onnx::kKernelName) {
      BERTH_ASSIGN_OR_RETURN(std::shared_ptr<const onnx::Ort> ort, flags.model.ort());
      onnx::RegisterKernels(std::move(ort), kernels);
    }
  }
  return kernels;
}

absl::StatusOr<Harness> Prepare(const proto::CompiledModel& message, RefreshPath refresh,
                                std::shared_ptr<DeviceMemory> memory, RunFlags& flags) {
  BERTH_ASSIGN_OR_RETURN(onnx::Dimensions open_dimensions, flags.model.dimensions());
  if (IsOnnx(flags.model.path())) open_dimensions.clear();
  BERTH_ASSIGN_OR_RETURN(const KernelRegistry kernels, KernelsFor(message, flags));
  BERTH_ASSIGN_OR_RETURN(std::shared_ptr<const Model> model,
                         Model::Load(message, std::move(memory), kernels, flags.model.folder()));
  return Harness::Create(std::move(model), {.refresh = refresh}, open_dimensions);
}

absl::StatusOr<std::vector<onnx::Tensor>> RunWholeGraph(std::span<const onnx::Tensor> inputs,
                                                        ModelFlags& model) {
  BERTH_ASSIGN_OR_RETURN(const std::shared_ptr<const onnx::Ort> ort, model.ort());
  const onnx::CrashNote note(model.path());
  BERTH_ASSIGN_OR_RETURN(const auto graph, onnx::WholeGraph::Load(*ort, model.path(), {}));
  return graph.Run(inputs);
}

absl::StatusOr<onnx::DataSet> DataFor(const Harness& harness, RunFlags& flags) {
  onnx::DataSet data;
  if (flags.data.empty()) {
    data.inputs = harness.RandomInputs(flags.seed);
  } else {
    BERTH_ASSIGN_OR_RETURN(data, ReadDataSet(flags.data, harness.inputs(), harness.outputs()));
  }
  if (!flags.verify) return data;
  BERTH_ASSIGN_OR_RETURN(std::vector<onnx::Tensor> outputs,
                         At("--verify", RunWholeGraph(data.inputs, flags.model)));
  data.outputs.assign_range(std::views::as_rvalue(outputs));
  return data;
}

absl::Status CheckInputsNotOverwritten(const RunFlags& flags, const onnx::DataSet& data,
                                       size_t output_count) {
  InputFiles input_files = flags.model.input_files();
  for (const std::filesystem::path& file : data.files) input_files.Add(file, "read by --data");
  for (size_t i = 0; i < output_count && !flags.outputs.empty(); ++i) {
    BERTH_RETURN_IF_ERROR(input_files.CheckNotOverwritten(onnx::GetOutputPath(flags.outputs, i)));
  }
  return input_files.CheckNotOverwritten(flags.report);
}

// Stops at a mismatch. Returns the last run's outputs.
absl::StatusOr<std::vector<onnx::Tensor>> RunRepeatedly(Harness& harness, const onnx::DataSet& data,
                                                        uint64_t runs, RunTally& tally) {
  Progress progress("running");
  for (uint64_t run = 1;; ++run) {
    BERTH_ASSIGN_OR_RETURN(Harness::Result result, harness.Run(data.inputs));
    tally.Add(result);
    if (run == runs || !tally.mismatch().ok()) return std::move(result.outputs);
    progress.Update(run, runs);
  }
}

absl::Status AddSimulation(const Device& device, Summary& summary) {
  const auto* sim = dynamic_cast<const SimDevice*>(&device);
  if (sim == nullptr) return absl::OkStatus();
  if (const absl::Status race = sim->Check(); !race.ok()) return absl::AbortedError(race.message());
  summary.Text("", "simulation", "no race found; no kernel was run");
  return absl::OkStatus();
}

absl::Status Run(RunFlags& flags) {
  BERTH_RETURN_IF_ERROR(CheckFlags(flags));
  BERTH_ASSIGN_OR_RETURN(const RefreshPath refresh, ParseRefreshPath(flags.refresh));
  BERTH_ASSIGN_OR_RETURN(const AllocatorConfig config, ReadAllocatorConfig(flags.device));
  BERTH_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, OpenDevice(flags.device));
  BERTH_ASSIGN_OR_RETURN(proto::CompiledModel message, flags.model.Load(flags.data));
  const std::string& path = flags.model.path();
  BERTH_ASSIGN_OR_RETURN(
      Harness harness,
      At(path, Prepare(message, refresh, DeviceMemory::Create(device, config), flags)));
  for (proto::Allocation& loaded : *message.mutable_allocations()) loaded.clear_data();

  BERTH_ASSIGN_OR_RETURN(const onnx::DataSet data, DataFor(harness, flags));
  BERTH_RETURN_IF_ERROR(CheckInputsNotOverwritten(flags, data, harness.outputs().size()));
  RunTally tally(harness, data, flags.tolerance);
  BERTH_ASSIGN_OR_RETURN(std::vector<onnx::Tensor> outputs,
                         RunRepeatedly(harness, data, flags.runs, tally));

  Summary summary;
  const Plan& plan = harness.model().plan();
  AddMemoryPlan(message, plan, summary);
  if (!flags.json) AddFeatureBuffers(message, kShortList, summary);
  tally.AddTo(summary);
  BERTH_RETURN_IF_ERROR(AddSimulation(*device, summary));
  if (!flags.outputs.empty()) {
    BERTH_RETURN_IF_ERROR(WriteOutputs(flags.outputs, harness.outputs(), std::move(outputs)));
  }
  BERTH_RETURN_IF_ERROR(WriteReport(flags.report, path, message, plan, summary));
  summary.Print(flags.json);
  return tally.mismatch();
}

}  // namespace

Command RunModelCommand() {
  const auto flags = std::make_shared<RunFlags>();
  Command command = {
      .name = "run",
      .summary = "Run a model, with its inputs and outputs at new addresses each time",
      .details =
          "Prints the memory plan and what each run refreshed. --data has the layout of ONNX's\n"
          "tests: input_N.pb, and optionally output_N.pb to compare with. Without it the inputs\n"
          "are random. The sim device runs no kernel, and checks the plan for races instead.",
      .flags = flags->model.Flags("An .onnx file or a compiled model"),
      .run = [flags] { return Run(*flags); }};
  command.flags.insert(
      command.flags.end(),
      {{"--device", "NAME", "host, sim, cuda or ascend", &flags->device},
       {"--runs", "N", "How many times to run it", &flags->runs},
       {"--data", "DIR", "Read inputs and expected outputs from here", &flags->data},
       {"--outputs", "DIR", "Write the last run's output_N.pb here", &flags->outputs},
       {"--verify", "", "Expect what ONNX Runtime computes for the whole graph", &flags->verify},
       {"--atol", "X", "Absolute tolerance", &flags->tolerance.absolute},
       {"--rtol", "X", "Relative tolerance", &flags->tolerance.relative},
       {"--seed", "N", "For random inputs", &flags->seed},
       {"--refresh", "PATH", "automatic, per-task, host-patch or device-kernel", &flags->refresh},
       flags->model.ThreadsFlag(),
       ReportFlag(&flags->report),
       JsonFlag(&flags->json)});
  return command;
}

}  // namespace berth::cli
