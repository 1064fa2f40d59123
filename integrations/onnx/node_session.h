#ifndef BERTH_INTEGRATIONS_ONNX_NODE_SESSION_H_
#define BERTH_INTEGRATIONS_ONNX_NODE_SESSION_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/integrations/onnx/ort.h"
#include "berth/integrations/onnx/tensor_proto.h"
#include "berth/integrations/onnx/values.h"

namespace berth::onnx {

// Computes one node with ONNX Runtime, on memory that the caller owns. Thread-safe.
//
// A *node model* is an ONNX model with one node, whose graph inputs have fixed shapes. With fixed
// shapes for its outputs too, it is the payload of a task. Its *operands* are its graph inputs and
// then its graph outputs.
class NodeSession {
 public:
  enum class Use { kOnce, kRepeated };  // Repeated use is worth prepacking the weights for.
  using Addresses = std::span<const void* const>;

  // `weights` has an entry for each input: its contents, or null if each run gives them.
  // They and `ort` must outlive the session.
  static absl::StatusOr<std::unique_ptr<const NodeSession>> Create(const Ort& ort,
                                                                   pb::ModelProto node_model,
                                                                   Addresses weights, Use use);

  // Empty if the output's shape does not follow from the inputs' shapes and the constants.
  absl::StatusOr<std::optional<TensorType>> InferOutput(size_t index) const;

  // Takes an address for each input, weights included, and allocates the outputs.
  absl::StatusOr<std::vector<Tensor>> Evaluate(Addresses inputs) const;

  // Takes an address for each operand. The outputs must have been given shapes, and a result of any
  // other shape is an error and is not written.
  absl::Status Run(Addresses operands) const;

 private:
  struct Input {
    std::string name;
    TensorType type;
    bool lent = false;
  };

  explicit NodeSession(const Ort& ort);
  absl::Status DescribeOperands(const pb::GraphProto& graph, Addresses weights);
  absl::Status Lend(Addresses weights, pb::GraphProto& graph, OrtSessionOptions& options);
  absl::Status AddInitializer(const Input& input, const void* data, pb::GraphProto& graph,
                              OrtSessionOptions& options);
  absl::Status Start(pb::ModelProto& model, Addresses weights, Use use);
  absl::Status Compute(Addresses inputs, Values& outputs) const;

  const Ort& ort_;
  std::vector<Input> inputs_;
  std::vector<std::string> outputs_;
  std::vector<TensorType> output_types_;
  std::vector<const char*> fed_names_;  // Of the inputs that are not lent.
  std::vector<const char*> output_names_;
  bool divides_integers_ = false;
  Values lent_;
  Owned<OrtSession> session_;
};

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_NODE_SESSION_H_
