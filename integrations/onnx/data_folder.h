// A folder in the layout of ONNX's tests: input_0.pb, input_1.pb, ..., output_0.pb, ...

#ifndef BERTH_INTEGRATIONS_ONNX_DATA_FOLDER_H_
#define BERTH_INTEGRATIONS_ONNX_DATA_FOLDER_H_

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/integrations/onnx/tensor.h"

namespace berth::onnx {

// An input or output of a model.
struct Port {
  std::string name;
  TensorType type;
};

struct DataSet {
  std::vector<Tensor> inputs;
  std::vector<std::optional<Tensor>> outputs;
  std::vector<std::filesystem::path> files;  // Those that the tensors were read from.
};

// Files go by their numbers, and one that bears another port's name is refused. Every input must be
// there, with its port's type. Any output may be missing.
absl::StatusOr<DataSet> ReadDataSet(const std::filesystem::path& folder,
                                    std::span<const Port> inputs, std::span<const Port> outputs);

// The shape of the tensor in input_N.pb, where N is `input_index`.
absl::StatusOr<std::vector<int64_t>> ReadInputShape(const std::filesystem::path& directory,
                                                    size_t input_index);

// The file that WriteOutputs writes for an output.
std::filesystem::path GetOutputPath(const std::filesystem::path& directory, size_t output_index);

// Makes the folder if need be.
absl::Status WriteOutputs(const std::filesystem::path& folder, std::span<const Port> ports,
                          std::vector<Tensor> outputs);

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_DATA_FOLDER_H_
