#ifndef BERTH_INTEGRATIONS_ONNX_INPUT_TYPES_H_
#define BERTH_INTEGRATIONS_ONNX_INPUT_TYPES_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/integrations/onnx/compile_options.h"
#include "berth/integrations/onnx/tensor_proto.h"

namespace berth::onnx {

// The type of each input, with the size that `options` gives each dynamic axis. Fails if an axis
// gets no size, or if `options.dimensions` has a name that matches no axis.
absl::StatusOr<std::vector<TensorType>> GetInputTypes(
    std::span<const pb::ValueInfoProto* const> inputs, const CompileOptions& options);

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_INPUT_TYPES_H_
