#include "berth/cli/model_flags.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/cli/progress.h"
#include "berth/integrations/onnx/compiler.h"
#include "berth/integrations/onnx/crash_note.h"
#include "berth/integrations/onnx/data_folder.h"
#include "berth/proto/model_file.h"

namespace berth::cli {
namespace {

constexpr int kBadInputStatus = 2;

// What is too large for 32 bits stays too large.
uint32_t Saturate(uint64_t count) {
  return std::min<uint64_t>(count, std::numeric_limits<uint32_t>::max());
}

}  // namespace

std::vector<Flag> ModelFlags::Flags(std::string model_help) {
  return {
      ModelFlag(std::move(model_help)),
      DimensionsFlag(),
      {"--streams", "N", "Spread independent branches over up to N streams", &streams_},
      {"--run-time-allocation", "", "Allocate intermediate tensors during each run, with no plan",
       &allocate_at_run_time_},
  };
}

Flag ModelFlags::ModelFlag(std::string help) { return {"MODEL", "", std::move(help), &path_}; }

Flag ModelFlags::DimensionsFlag() {
  return {"--dim", "NAME=N", "The size of a dynamic dimension, or of INPUT:AXIS; may be repeated",
          &dimensions_};
}

Flag ModelFlags::ThreadsFlag() {
  return {"--threads", "N", "Threads that ONNX Runtime computes each task with", &threads_};
}

std::filesystem::path ModelFlags::folder() const {
  const std::filesystem::path path = path_;
  return path.has_parent_path() ? path.parent_path() : ".";
}

absl::StatusOr<onnx::Dimensions> ModelFlags::dimensions() const {
  onnx::Dimensions dimensions;
  for (const std::string& text : dimensions_) {
    const size_t equals = text.rfind('=');
    int64_t size = 0;
    if (equals == std::string::npos || !absl::SimpleAtoi(text.substr(equals + 1), &size) ||
        size < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("--dim ", text, ": expected a name and a size, such as batch=1"));
    }
    if (dimensions.emplace(text.substr(0, equals), size).first->second != size) {
      return absl::InvalidArgumentError(
          absl::StrCat("--dim ", text, ": it has another size already"));
    }
  }
  return dimensions;
}

absl::StatusOr<std::shared_ptr<const onnx::Ort>> ModelFlags::ort() {
  if (ort_ == nullptr) {
    onnx::ExitOnNotedCrash(kBadInputStatus);
    BERTH_ASSIGN_OR_RETURN(ort_, onnx::Ort::Open(Saturate(threads_)));
  }
  return ort_;
}

absl::StatusOr<proto::CompiledModel> ModelFlags::Compile(
    const std::filesystem::path& data_directory) {
  Progress progress("compiling");
  onnx::CompileOptions options = {
      .streams = Saturate(streams_),
      .allocate_at_run_time = allocate_at_run_time_,
      .progress = [&](size_t done, size_t total) { progress.Update(done, total); }};
  input_files_.Add(path_, "the model");
  options.on_external_data_file = [&](const std::filesystem::path& file) {
    input_files_.Add(file, "the model's external data");
  };
  if (!data_directory.empty()) {
    options.get_sample_shape = std::bind_front(onnx::ReadInputShape, data_directory);
  }
  BERTH_ASSIGN_OR_RETURN(options.dimensions, dimensions());
  BERTH_ASSIGN_OR_RETURN(const std::shared_ptr<const onnx::Ort> library, ort());
  return onnx::Compile(*library, path_, options);
}

absl::StatusOr<proto::CompiledModel> ModelFlags::Load(const std::filesystem::path& data_directory) {
  if (IsOnnx(path_)) return Compile(data_directory);
  if (streams_ != 1 || allocate_at_run_time_) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--streams and --run-time-allocation need an .onnx file, and ", path_, " is not one"));
  }
  BERTH_ASSIGN_OR_RETURN(proto::CompiledModel model, ReadModel(path_));
  input_files_.Add(path_, "the model");
  input_files_.Add(folder() / model.weights_file(), "the model's weights file");
  return model;
}

bool IsOnnx(const std::string& path) { return absl::EndsWithIgnoreCase(path, ".onnx"); }

}  // namespace berth::cli
