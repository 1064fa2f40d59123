#include "berth/integrations/onnx/operand_aliasing.h"

#include <array>
#include <string>

#include "berth/base/status_matchers.h"
#include "berth/integrations/onnx/model_builder.h"

namespace berth::onnx {
namespace {

constexpr OrtVersion kUnverifiedVersion = {kNewestVerifiedVersion.major,
                                           kNewestVerifiedVersion.minor + 1};

// Whether the input of `op` is copied, if its four floats start `output_offset` before the output.
bool IsInputCopied(const std::string& op, OrtVersion version, size_t output_offset) {
  ModelBuilder builder;
  builder.Output(builder.Node(op, {builder.Input("x", {4})}));
  *builder.graph().mutable_output(0)->mutable_type() = builder.graph().input(0).type();
  const OperandAliasing aliasing = OperandAliasing::Create(builder.graph(), version).value();

  const std::array<float, 8> memory = {1, 2, 3, 4};
  std::array<const void*, 2> addresses = {memory.data(), &memory[output_offset]};
  const OperandAliasing::InputCopies copies = aliasing.CopyUnsafeInputs(addresses);
  EXPECT_THAT(std::span(static_cast<const float*>(addresses[0]), 4),
              testing::ElementsAre(1, 2, 3, 4));
  return addresses[0] != memory.data();
}

TEST(OperandAliasingTest, VerifiedOperatorRunsInPlace) {
  EXPECT_FALSE(IsInputCopied("Relu", kNewestVerifiedVersion, 0));
}

TEST(OperandAliasingTest, UnverifiedVersionOrOperatorReadsACopy) {
  EXPECT_TRUE(IsInputCopied("Relu", kUnverifiedVersion, 0));
  EXPECT_TRUE(IsInputCopied("Gelu", kNewestVerifiedVersion, 0));
}

TEST(OperandAliasingTest, PartiallyOverwrittenInputIsCopied) {
  EXPECT_TRUE(IsInputCopied("Relu", kNewestVerifiedVersion, 3));
}

TEST(OperandAliasingTest, DisjointInputIsNotCopied) {
  EXPECT_FALSE(IsInputCopied("Gelu", kUnverifiedVersion, 4));
}

}  // namespace
}  // namespace berth::onnx
