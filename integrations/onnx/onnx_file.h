// ONNX messages in files. Reading takes memory in proportion to a file's size, and its errors leave
// out the path.

#ifndef BERTH_INTEGRATIONS_ONNX_ONNX_FILE_H_
#define BERTH_INTEGRATIONS_ONNX_ONNX_FILE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/integrations/onnx/tensor_proto.h"
#include "google/protobuf/arena.h"

namespace berth::onnx {

struct OnnxModel {
  pb::ModelProto* message = nullptr;  // Its external data has been read into its tensors.
  std::vector<std::filesystem::path> external_data_files;
};
// The message belongs to `arena`.
absl::StatusOr<OnnxModel> ReadOnnxModel(const std::filesystem::path& path,
                                        google::protobuf::Arena& arena);

// Files that hold one TensorProto.
struct NamedTensor {
  std::string name;
  Tensor tensor;
};
absl::StatusOr<NamedTensor> ReadTensor(const std::filesystem::path& path);
absl::Status WriteTensor(const std::filesystem::path& path, NamedTensor named);

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_ONNX_FILE_H_
