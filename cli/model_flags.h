#ifndef BERTH_CLI_MODEL_FLAGS_H_
#define BERTH_CLI_MODEL_FLAGS_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/cli/command.h"
#include "berth/cli/input_files.h"
#include "berth/integrations/onnx/compile_options.h"
#include "berth/integrations/onnx/ort.h"
#include "berth/proto/model.pb.h"

namespace berth::cli {

// Which model a command works on, and how to compile it if it is an ONNX file.
class ModelFlags {
 public:
  // MODEL, --dim, and the compiler's options.
  std::vector<Flag> Flags(std::string model_help);
  Flag ModelFlag(std::string help);
  Flag DimensionsFlag();
  Flag ThreadsFlag();

  const std::string& path() const { return path_; }
  std::filesystem::path folder() const;
  absl::StatusOr<onnx::Dimensions> dimensions() const;

  // Opened when first needed.
  absl::StatusOr<std::shared_ptr<const onnx::Ort>> ort();

  // Dynamic axes that --dim omits get their sizes from the inputs in `data_directory`, if given.
  absl::StatusOr<proto::CompiledModel> Compile(const std::filesystem::path& data_directory = {});
  // Compiles an ONNX file, and reads any other as a compiled model.
  absl::StatusOr<proto::CompiledModel> Load(const std::filesystem::path& data_directory = {});

  // The model's files, once Compile or Load has read them.
  const InputFiles& input_files() const { return input_files_; }

 private:
  std::string path_;
  std::vector<std::string> dimensions_;
  uint64_t streams_ = 1;
  bool allocate_at_run_time_ = false;
  uint64_t threads_ = 1;
  std::shared_ptr<const onnx::Ort> ort_;
  InputFiles input_files_;
};

// By its extension.
bool IsOnnx(const std::string& path);

}  // namespace berth::cli

#endif  // BERTH_CLI_MODEL_FLAGS_H_
