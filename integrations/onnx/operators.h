// What the compiler knows about particular operators. It computes none of them.

#ifndef BERTH_INTEGRATIONS_ONNX_OPERATORS_H_
#define BERTH_INTEGRATIONS_ONNX_OPERATORS_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "berth/integrations/onnx/tensor_proto.h"

namespace berth::onnx {

// The default domain has two spellings. This gives the empty one.
std::string_view DomainName(std::string_view domain);

// Whether the node is this operator of the default domain.
bool Is(const pb::NodeProto& node, std::string_view op);

// Whether the ONNX standard defines the node's domain. Nothing is known of other domains.
bool IsStandard(const pb::NodeProto& node);

// Unimplemented for control flow. Also refuses attributes that are known to crash ONNX Runtime.
absl::Status CheckSupported(const pb::NodeProto& node);

// Whether the values of this input, and not only its shape, decide the shape of an output.
bool DecidesShape(const pb::NodeProto& node, int input);

// Whether the node looks at its inputs' shapes and never at their values.
bool ReadsOnlyShapes(const pb::NodeProto& node);

// Whether inputs of zeros may be refused by a node that has no fault.
bool MayRefuseZeros(const pb::NodeProto& node);

// Whether equal inputs are known to give equal outputs.
bool IsDeterministic(const pb::NodeProto& node);

// Whether the node only relabels the bytes of its first input, which has type `from`, as `to`.
bool IsView(const pb::NodeProto& node, const TensorType& from, const TensorType& to);

// An operator whose output may be written over one of these inputs, if that has the output's
// element type and size. ONNX Runtime does not promise this, so a test checks every entry,
// and OperandAliasing applies them only to the releases that passed it.
struct InPlaceRule {
  std::string_view op;
  int first_input = 0;
  int last_input = 0;
};
std::span<const InPlaceRule> InPlaceRules();
bool MayOverwrite(const pb::NodeProto& node, int input);

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_OPERATORS_H_
