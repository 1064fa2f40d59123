#include "berth/integrations/onnx/operand_aliasing.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/operators.h"

namespace berth::onnx {
namespace {

bool RangesOverlap(const void* first, uint64_t first_bytes, const void* second,
                   uint64_t second_bytes) {
  const auto first_start = reinterpret_cast<uintptr_t>(first);
  const auto second_start = reinterpret_cast<uintptr_t>(second);
  return std::max(first_start, second_start) <
         std::min(first_start + first_bytes, second_start + second_bytes);
}

}  // namespace

absl::StatusOr<OperandAliasing> OperandAliasing::Create(const pb::GraphProto& graph,
                                                        OrtVersion version) {
  OperandAliasing aliasing;
  std::vector<TensorType> output_types;
  for (const pb::ValueInfoProto& output : graph.output()) {
    BERTH_ASSIGN_OR_RETURN(TensorType type, TypeOf(output.type()));
    aliasing.output_bytes_.push_back(type.bytes());
    output_types.push_back(std::move(type));
  }
  absl::flat_hash_set<std::string_view> preserved_inputs;
  for (const pb::NodeProto& node : graph.node()) {
    for (int i = 0; i < node.input_size(); ++i) {
      if (!MayOverwrite(node, i)) preserved_inputs.insert(node.input(i));
    }
  }
  const bool has_verified_rules = version <= kNewestVerifiedVersion && output_types.size() == 1;
  for (const pb::ValueInfoProto& input : graph.input()) {
    BERTH_ASSIGN_OR_RETURN(const TensorType type, TypeOf(input.type()));
    aliasing.inputs_.push_back(
        {.bytes = type.bytes(),
         .may_share_output_address = has_verified_rules && type.HasSameElements(output_types[0]) &&
                                     !preserved_inputs.contains(input.name())});
  }
  return aliasing;
}

OperandAliasing::InputCopies OperandAliasing::CopyUnsafeInputs(
    std::span<const void*> addresses) const {
  InputCopies copies;
  const std::span outputs = addresses.subspan(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    const void*& address = addresses[i];
    if (input.may_share_output_address && address == outputs[0]) continue;
    for (size_t j = 0; j < outputs.size(); ++j) {
      if (!RangesOverlap(address, input.bytes, outputs[j], output_bytes_[j])) continue;
      copies.push_back(std::make_unique_for_overwrite<std::byte[]>(input.bytes));
      address = std::memcpy(copies.back().get(), address, input.bytes);
      break;
    }
  }
  return copies;
}

}  // namespace berth::onnx
