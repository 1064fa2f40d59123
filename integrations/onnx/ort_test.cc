#include "berth/integrations/onnx/ort.h"

#include <cstdlib>
#include <vector>

#include "berth/base/status_matchers.h"
#include "berth/integrations/onnx/elements.h"
#include "berth/integrations/onnx/model_builder.h"
#include "berth/integrations/onnx/values.h"

namespace berth::onnx {
namespace {

TEST(OrtVersionTest, ParsesMajorAndMinorNumbers) {
  EXPECT_EQ(OrtVersion::Parse("1.24.2").value(), (OrtVersion{1, 24}));
  EXPECT_LT(OrtVersion::Parse("1.32").value(), OrtVersion::Parse("1.100.0").value());
  EXPECT_THAT(OrtVersion::Parse("1"), StatusIs(absl::StatusCode::kInvalidArgument, "'1'"));
}

TEST(OrtTest, DisablesTelemetry) {
  ASSERT_NE(TestOrt(), nullptr);
  EXPECT_STREQ(std::getenv("ORT_DISABLE_TELEMETRY"), "1");
}

TEST(OrtTest, PreservesElementTypesWhoseNumbersDifferFromOnnx) {
  const Ort& ort = *TestOrt();
  std::vector elements = {pb::TensorProto::FLOAT4E2M1, pb::TensorProto::UINT2,
                          pb::TensorProto::INT2};
  if (ort.version() >= OrtVersion{1, 27}) elements.push_back(pb::TensorProto::FLOAT8E8M0);
  for (const int32_t element : elements) {
    SCOPED_TRACE(ElementName(element));
    const Tensor tensor = RandomTensor(TensorType::Create(element, {16}).value(), 0);
    Values values(ort);
    ASSERT_OK(values.Add(tensor.type, tensor.bytes.data()));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> copies, values.Copy());
    EXPECT_OK(Compare(copies[0], tensor, {}));
  }
}

}  // namespace
}  // namespace berth::onnx
