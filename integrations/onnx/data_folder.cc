#include "berth/integrations/onnx/data_folder.h"

#include <string_view>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/messages.h"
#include "berth/integrations/onnx/onnx_file.h"

namespace berth::onnx {
namespace {

namespace fs = std::filesystem;

fs::path FileOf(const fs::path& folder, std::string_view kind, size_t index) {
  return folder / absl::StrCat(kind, "_", index, ".pb");
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// The files of the inputs, or of the outputs.
class PortFiles {
 public:
  PortFiles(const fs::path& folder, std::string_view kind, std::span<const Port> ports)
      : folder_(folder), kind_(kind), ports_(ports) {
    for (size_t i = 0; i < ports.size(); ++i) numbers_.emplace(ports[i].name, i);
  }

  fs::path Path(size_t index) const { return FileOf(folder_, kind_, index); }

  // A file for a port that the model lacks means that the data is another model's.
  absl::Status CheckNoMore() const {
    const fs::path extra = Path(ports_.size());
    if (!Exists(extra)) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat(extra.string(), ": the model has no ", kind_, " ", ports_.size()));
  }

  absl::StatusOr<Tensor> Read(size_t index) const {
    const std::string path = Path(index);
    BERTH_ASSIGN_OR_RETURN(NamedTensor file, At(path, ReadTensor(path)));
    const auto named = numbers_.find(file.name);
    if (file.name.empty() || file.name == ports_[index].name || named == numbers_.end()) {
      return std::move(file.tensor);
    }
    return absl::InvalidArgumentError(absl::StrCat(path, ": holds ", Label(kind_, file.name),
                                                   ", which belongs in ",
                                                   Path(named->second).filename().string()));
  }

 private:
  const fs::path& folder_;
  const std::string_view kind_;
  const std::span<const Port> ports_;
  absl::flat_hash_map<std::string_view, size_t> numbers_;
};

}  // namespace

absl::StatusOr<DataSet> ReadDataSet(const fs::path& folder, std::span<const Port> inputs,
                                    std::span<const Port> outputs) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    return absl::NotFoundError(absl::StrCat(folder.string(), ": no such folder"));
  }
  const PortFiles input_files(folder, "input", inputs);
  const PortFiles output_files(folder, "output", outputs);
  BERTH_RETURN_IF_ERROR(input_files.CheckNoMore());
  BERTH_RETURN_IF_ERROR(output_files.CheckNoMore());
  DataSet data;
  for (size_t i = 0; i < inputs.size(); ++i) {
    BERTH_ASSIGN_OR_RETURN(Tensor tensor, input_files.Read(i));
    if (tensor.type != inputs[i].type) {
      return absl::InvalidArgumentError(
          absl::StrCat(input_files.Path(i).string(), ": holds ", tensor.type.ToString(), ", but ",
                       Label("input", inputs[i].name), " is ", inputs[i].type.ToString()));
    }
    data.inputs.push_back(std::move(tensor));
    data.files.push_back(input_files.Path(i));
  }
  data.outputs.resize(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!Exists(output_files.Path(i))) continue;
    BERTH_ASSIGN_OR_RETURN(data.outputs[i], output_files.Read(i));
    data.files.push_back(output_files.Path(i));
  }
  return data;
}

absl::StatusOr<std::vector<int64_t>> ReadInputShape(const fs::path& directory, size_t input_index) {
  const std::string path = FileOf(directory, "input", input_index);
  BERTH_ASSIGN_OR_RETURN(const NamedTensor file, At(path, ReadTensor(path)));
  return file.tensor.type.dims();
}

fs::path GetOutputPath(const fs::path& directory, size_t output_index) {
  return FileOf(directory, "output", output_index);
}

absl::Status WriteOutputs(const fs::path& folder, std::span<const Port> ports,
                          std::vector<Tensor> outputs) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    return absl::InvalidArgumentError(absl::StrCat(folder.string(), ": ", error.message()));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    BERTH_RETURN_IF_ERROR(
        WriteTensor(GetOutputPath(folder, i), {ports[i].name, std::move(outputs[i])}));
  }
  return absl::OkStatus();
}

}  // namespace berth::onnx
