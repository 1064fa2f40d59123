#include "berth/cli/compile_command.h"

#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/cli/model_flags.h"
#include "berth/cli/model_summary.h"
#include "berth/cli/output_file.h"
#include "berth/cli/summary.h"
#include "berth/integrations/onnx/messages.h"
#include "berth/proto/model_file.h"

namespace berth::cli {
namespace {

struct CompileFlags {
  ModelFlags model;
  std::string output;
  bool json = false;
};

// Empty unless `path` is a compiled model that has a weights file.
std::string ReadWeightsFileName(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return "";
  const absl::StatusOr<proto::CompiledModel> model = ReadModel(path);
  return model.ok() ? model->weights_file() : "";
}

absl::Status WriteAndReportUnusedWeights(proto::CompiledModel model, const std::string& path) {
  const std::string earlier_weights = ReadWeightsFileName(path);
  BERTH_RETURN_IF_ERROR(WriteModel(std::move(model), path));
  if (!earlier_weights.empty() && earlier_weights != ReadWeightsFileName(path)) {
    PrintNotice(absl::StrCat(path, " no longer uses ", onnx::Printable(earlier_weights),
                             "; delete that file unless another model does"));
  }
  return absl::OkStatus();
}

absl::Status Compile(CompileFlags& flags) {
  if (IsOnnx(flags.output)) {
    return absl::InvalidArgumentError(absl::StrCat(
        flags.output, ": a compiled model is not an ONNX file; try a name that ends in .berth"));
  }
  BERTH_RETURN_IF_ERROR(CheckOutput(flags.output, flags.model.path()));
  BERTH_ASSIGN_OR_RETURN(proto::CompiledModel model, flags.model.Compile());
  BERTH_RETURN_IF_ERROR(flags.model.input_files().CheckNotOverwritten(flags.output));
  BERTH_ASSIGN_OR_RETURN(const Plan plan, onnx::At(flags.model.path(), MakePlan(model)));
  Summary summary;
  AddMemoryPlan(model, plan, summary);
  BERTH_RETURN_IF_ERROR(WriteAndReportUnusedWeights(std::move(model), flags.output));
  summary.Text("output", "written to", flags.output).Print(flags.json);
  return absl::OkStatus();
}

}  // namespace

Command CompileCommand() {
  const auto flags = std::make_shared<CompileFlags>();
  Command command = {.name = "compile",
                     .summary = "Turn an ONNX model into a compiled model",
                     .details =
                         "Each node becomes a task, unless it is a constant or a view. Large "
                         "weights go to a file\n"
                         "beside OUT. A name that ends in .txtpb gets protobuf text.",
                     .flags = flags->model.Flags("An ONNX file"),
                     .run = [flags] { return Compile(*flags); }};
  command.flags.push_back({"-o,--output", "OUT", "Where to write it", &flags->output, true});
  command.flags.push_back(JsonFlag(&flags->json));
  return command;
}

}  // namespace berth::cli
