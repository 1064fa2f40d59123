#include "berth/integrations/onnx/operators.h"

#include <algorithm>
#include <initializer_list>
#include <numeric>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/integrations/onnx/messages.h"

namespace berth::onnx {
namespace {

// Absent on purpose: Gelu, which reads its input after writing its output, and Sum and its kin,
// some versions of which accumulate into their output.
constexpr InPlaceRule kInPlace[] = {
    {"Abs"},         {"Add", 0, 1}, {"And", 0, 1}, {"BatchNormalization"},
    {"Ceil"},        {"Clip"},      {"Cos"},       {"Div", 0, 1},
    {"Elu"},         {"Erf"},       {"Exp"},       {"Floor"},
    {"HardSigmoid"}, {"LeakyRelu"}, {"Log"},       {"Mul", 0, 1},
    {"Neg"},         {"Not"},       {"Or", 0, 1},  {"Pow"},
    {"Reciprocal"},  {"Relu"},      {"Round"},     {"Selu"},
    {"Sigmoid"},     {"Sign"},      {"Sin"},       {"Softmax"},
    {"Softplus"},    {"Sqrt"},      {"Sub", 0, 1}, {"Tanh"},
    {"Where", 1, 2}, {"Xor", 0, 1},
};

bool InDefaultDomain(const pb::NodeProto& node) { return DomainName(node.domain()).empty(); }

bool IsAnyOf(const pb::NodeProto& node, std::initializer_list<std::string_view> ops) {
  return InDefaultDomain(node) && std::ranges::contains(ops, node.op_type());
}

// ONNX Runtime divides by these unchecked.
bool IsBadDivisor(const pb::AttributeProto& attribute) {
  constexpr std::string_view kDivisors[] = {"group", "kv_num_heads", "num_groups", "q_num_heads",
                                            "strides"};
  const auto is_bad = [](int64_t value) { return value <= 0; };
  return std::ranges::contains(kDivisors, attribute.name()) &&
         (attribute.type() == pb::AttributeProto::INT
              ? is_bad(attribute.i())
              : std::ranges::any_of(attribute.ints(), is_bad));
}

// Whether a Transpose moves only dimensions of one.
bool KeepsOrder(const pb::NodeProto& node, const std::vector<int64_t>& dims) {
  std::vector<int64_t> axes(dims.size());
  std::ranges::iota(std::views::reverse(axes), 0);
  for (const pb::AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == "perm") axes.assign_range(attribute.ints());
  }
  const auto in_range = [&](int64_t axis) { return axis >= 0 && axis < std::ssize(dims); };
  if (!std::ranges::all_of(axes, in_range)) return false;
  std::erase_if(axes, [&](int64_t axis) { return dims[axis] == 1; });
  return std::ranges::is_sorted(axes);
}

}  // namespace

std::string_view DomainName(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

bool Is(const pb::NodeProto& node, std::string_view op) { return IsAnyOf(node, {op}); }

bool IsStandard(const pb::NodeProto& node) {
  return InDefaultDomain(node) || node.domain() == "ai.onnx.ml";
}

absl::Status CheckSupported(const pb::NodeProto& node) {
  for (const pb::AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g() || !attribute.graphs().empty()) {
      return absl::UnimplementedError("control flow is not supported");
    }
    if (InDefaultDomain(node) && IsBadDivisor(attribute)) {
      return absl::InvalidArgumentError(
          absl::StrCat("its ", Label("attribute", attribute.name()), " must be positive"));
    }
  }
  // This one would load a compiled graph from a file.
  if (node.op_type() == "EPContext") {
    return absl::UnimplementedError("precompiled graphs are not supported");
  }
  return absl::OkStatus();
}

bool DecidesShape(const pb::NodeProto& node, int input) {
  if (IsAnyOf(node, {"BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow",
                     "ImageDecoder", "NonMaxSuppression", "NonZero", "Range", "Unique"})) {
    return true;
  }
  if (IsAnyOf(node, {"AffineGrid", "CenterCropPad", "Col2Im", "Compress", "DFT", "DynamicSlice",
                     "Expand", "Reshape", "Resize", "Slice", "Split", "Squeeze", "Tile", "TopK",
                     "Unsqueeze", "Upsample"}) ||
      (InDefaultDomain(node) && node.op_type().starts_with("Reduce"))) {
    return input > 0;
  }
  if (IsAnyOf(node, {"Pad", "STFT"})) return input == 1 || input == 3;
  if (Is(node, "MelWeightMatrix")) return input < 2;
  if (Is(node, "OneHot")) return input == 1;
  return Is(node, "MaxUnpool") && input == 2;
}

bool ReadsOnlyShapes(const pb::NodeProto& node) { return IsAnyOf(node, {"Shape", "Size"}); }

bool MayRefuseZeros(const pb::NodeProto& node) { return node.op_type() == "OneHotEncoder"; }

bool IsDeterministic(const pb::NodeProto& node) {
  return IsStandard(node) &&
         !IsAnyOf(node, {"Bernoulli", "Dropout", "Multinomial", "RandomNormal", "RandomNormalLike",
                         "RandomUniform", "RandomUniformLike"});
}

bool IsView(const pb::NodeProto& node, const TensorType& from, const TensorType& to) {
  if (!from.HasSameElements(to)) return false;
  if (Is(node, "Transpose")) return KeepsOrder(node, from.dims());
  return IsAnyOf(node, {"Cast", "CastLike", "Expand", "Flatten", "Identity", "Reshape", "Squeeze",
                        "Tile", "Unsqueeze"});
}

std::span<const InPlaceRule> InPlaceRules() { return kInPlace; }

bool MayOverwrite(const pb::NodeProto& node, int input) {
  return node.output_size() == 1 && std::ranges::any_of(kInPlace, [&](const InPlaceRule& rule) {
           return Is(node, rule.op) && input >= rule.first_input && input <= rule.last_input;
         });
}

}  // namespace berth::onnx
