// Runs every entry of the in-place list with its output on top of its input, and apart.

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/status_matchers.h"
#include "berth/integrations/onnx/elements.h"
#include "berth/integrations/onnx/model_builder.h"
#include "berth/integrations/onnx/node_session.h"
#include "berth/integrations/onnx/operand_aliasing.h"
#include "berth/integrations/onnx/operators.h"

namespace berth::onnx {
namespace {

using Dims = ModelBuilder::Dims;
using Proto = pb::TensorProto;

// Odd sizes, so that vectorised kernels also run their remainder loops.
const Dims kFull = {3, 5, 67};

struct Trial {
  std::string op;
  int aliased = 0;
  int64_t opset = 0;
  int32_t element = 0;
  Dims others;  // The shape of the inputs that are not overwritten.
  ModelBuilder::Attributes attributes;
};

int InputCount(const Trial& trial) {
  if (trial.op == "BatchNormalization") return 5;
  if (trial.op == "Where" || trial.op == "Sum") return 3;
  if (trial.op == "Clip") return trial.opset >= 11 ? 3 : 1;
  for (const char* binary : {"Add", "And", "Div", "Mul", "Or", "Pow", "Sub", "Xor"}) {
    if (trial.op == binary) return 2;
  }
  return 1;
}

Tensor InputOf(const Trial& trial, int index) {
  const int32_t element = trial.op == "Where" && index == 0 ? Proto::BOOL : trial.element;
  const Dims dims = index == trial.aliased             ? kFull
                    : trial.op == "BatchNormalization" ? Dims{kFull[1]}
                    : trial.op == "Clip"               ? Dims{}
                                                       : trial.others;
  Tensor tensor = RandomTensor(TensorType::Create(element, dims).value(), index);
  if (tensor.type.is_integer()) {
    // Small, varied and never zero.
    for (size_t i = 0; i < tensor.bytes.size(); i += tensor.type.element_bits() / 8) {
      tensor.bytes[i] = static_cast<char>(1 + (i * 5 + index) % 7);
    }
  }
  return tensor;
}

// Empty if ONNX Runtime has no such kernel.
std::optional<bool> IsSafe(const Trial& trial) {
  ModelBuilder builder(trial.opset);
  std::vector<Tensor> inputs;
  std::vector<std::string> names;
  for (int i = 0; i < InputCount(trial); ++i) {
    const TensorType& type = inputs.emplace_back(InputOf(trial, i)).type;
    names.push_back(builder.Input(absl::StrCat("in", i), type.dims(), type.element()));
  }
  builder.Output(builder.Node(trial.op, names, trial.attributes));
  Tensor& overwritten = inputs[trial.aliased];
  Describe(overwritten.type, *builder.graph().mutable_output(0)->mutable_type());
  const auto session =
      NodeSession::Create(*TestOrt(), builder.model(), std::vector<const void*>(inputs.size()),
                          NodeSession::Use::kRepeated);
  if (!session.ok()) return std::nullopt;

  Tensor apart = {overwritten.type, std::string(overwritten.bytes.size(), '\0')};
  std::vector<const void*> operands;
  for (const Tensor& input : inputs) operands.push_back(input.bytes.data());
  operands.push_back(apart.bytes.data());
  if (!(*session)->Run(operands).ok()) return std::nullopt;
  operands.back() = overwritten.bytes.data();
  EXPECT_OK((*session)->Run(operands));
  // Which elements fall to a remainder loop depends on the address, and can change the last bit.
  return Compare(overwritten, apart, {.relative = 1e-6}).ok();
}

std::vector<Trial> TrialsOf(const std::string& op, int aliased) {
  std::vector<Trial> trials;
  for (const int64_t opset : {7, 11, 13, 22}) {
    for (const int32_t element : {Proto::FLOAT, Proto::DOUBLE, Proto::FLOAT16, Proto::INT8,
                                  Proto::UINT8, Proto::INT32, Proto::INT64, Proto::BOOL}) {
      const Trial plain = {op, aliased, opset, element, kFull};
      trials.push_back(plain);
      if (op == "Softmax") trials.emplace_back(plain).attributes["axis"] = 1;
      if (InputCount(plain) == 1) continue;
      for (const Dims& others : {Dims{}, Dims{67}, Dims{5, 1}}) {
        trials.emplace_back(plain).others = others;
      }
    }
  }
  return trials;
}

TEST(InPlaceTest, EveryRuleHolds) {
  for (const InPlaceRule& rule : InPlaceRules()) {
    for (int input = rule.first_input; input <= rule.last_input; ++input) {
      int ran = 0;
      for (const Trial& trial : TrialsOf(std::string(rule.op), input)) {
        const std::optional<bool> safe = IsSafe(trial);
        ran += safe.has_value();
        EXPECT_NE(safe, false) << rule.op << " over input " << input << ", opset " << trial.opset
                               << ", " << ElementName(trial.element);
      }
      EXPECT_GT(ran, 0) << rule.op;
    }
  }
}

TEST(InPlaceTest, LibraryUnderTestIsMarkedAsVerified) {
  EXPECT_LE(TestOrt()->version(), kNewestVerifiedVersion)
      << "Raise kNewestVerifiedVersion once EveryRuleHolds passes on each release up to this one.";
}

TEST(InPlaceTest, CatchesOperatorsThatAreLeftOut) {
  EXPECT_EQ(IsSafe({"Sum", 2, 7, Proto::FLOAT, kFull}), false);
  EXPECT_EQ(IsSafe({"Gelu", 0, 22, Proto::FLOAT}), false);
}

}  // namespace
}  // namespace berth::onnx
