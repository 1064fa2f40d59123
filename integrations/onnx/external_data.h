// Tensors whose data lies in other files.

#ifndef BERTH_INTEGRATIONS_ONNX_EXTERNAL_DATA_H_
#define BERTH_INTEGRATIONS_ONNX_EXTERNAL_DATA_H_

#include <filesystem>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/integrations/onnx/tensor_proto.h"

namespace berth::onnx {

// Reads the data into each tensor of the model, which came from `model_path`. A file must lie under
// the model's folder once links are followed. If the model is itself a link, as in a download
// cache, its target's folder also counts. Returns the files that it read.
absl::StatusOr<std::vector<std::filesystem::path>> ReadExternalData(
    const std::filesystem::path& model_path, pb::ModelProto& model);

// Fails if the model names any file.
absl::Status CheckNoExternalData(pb::ModelProto& model);

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_EXTERNAL_DATA_H_
