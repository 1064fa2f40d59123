// Compiled models against ONNX Runtime on the whole graph, and under the sim device's race
// detector.

#include <algorithm>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "berth/base/status_matchers.h"
#include "berth/integrations/onnx/compiler.h"
#include "berth/integrations/onnx/elements.h"
#include "berth/integrations/onnx/harness.h"
#include "berth/integrations/onnx/kernel_name.h"
#include "berth/integrations/onnx/kernels.h"
#include "berth/integrations/onnx/model_builder.h"
#include "berth/integrations/onnx/whole_graph.h"
#include "berth/runtime/host/host_device.h"
#include "berth/runtime/sim/sim_device.h"

namespace berth::onnx {
namespace {

namespace fs = std::filesystem;
using Dims = ModelBuilder::Dims;

absl::StatusOr<Harness> Load(const proto::CompiledModel& message,
                             std::shared_ptr<Device> device = std::make_shared<HostDevice>()) {
  KernelRegistry kernels;
  RegisterKernels(TestOrt(), kernels);
  BERTH_ASSIGN_OR_RETURN(auto model, Model::Load(message, DeviceMemory::Create(device), kernels));
  return Harness::Create(model);
}

absl::Status FindRaces(const proto::CompiledModel& message) {
  const auto sim = std::make_shared<SimDevice>();
  KernelRegistry kernels;
  kernels.Register(kKernelName, {kKernelName, [](auto) { return absl::OkStatus(); }});
  BERTH_ASSIGN_OR_RETURN(auto model, Model::Load(message, DeviceMemory::Create(sim), kernels));
  BERTH_ASSIGN_OR_RETURN(Harness harness, Harness::Create(model));
  for (int run = 0; run < 2; ++run) {
    BERTH_RETURN_IF_ERROR(harness.Run(harness.RandomInputs(0)).status());
  }
  return sim->Check();
}

// Each run has other inputs, at other addresses.
void ExpectRight(const fs::path& path, const CompileOptions& options = {}, uint64_t copied = 0) {
  ASSERT_OK_AND_ASSIGN(const proto::CompiledModel message, Compile(*TestOrt(), path, options));
  EXPECT_OK(FindRaces(message));
  ASSERT_OK_AND_ASSIGN(Harness harness, Load(message));
  ASSERT_OK_AND_ASSIGN(const WholeGraph graph,
                       WholeGraph::Load(*TestOrt(), path, {.level = ORT_DISABLE_ALL}));
  std::set<DeviceAddress> addresses;
  for (int run = 0; run < 3; ++run) {
    const std::vector<Tensor> inputs = harness.RandomInputs(run);
    ASSERT_OK_AND_ASSIGN(const Harness::Result result, harness.Run(inputs));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> expected, graph.Run(inputs));
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_OK(Compare(result.outputs[i], expected[i], {}));
    }
    EXPECT_EQ(result.report.io_bytes_copied, copied);
    EXPECT_TRUE(addresses.insert(result.first_output).second);
  }
}

void ExpectRightOnAnyStreams(const fs::path& path) {
  for (const uint32_t streams : {1, 2, 4}) {
    for (const bool run_time : {false, true}) {
      SCOPED_TRACE(testing::Message() << streams << " streams, run-time allocation " << run_time);
      ExpectRight(path, {.streams = streams, .allocate_at_run_time = run_time});
    }
  }
}

fs::path Inception() {
  ModelBuilder b;
  const auto conv = [&](const std::string& x, int64_t from, int64_t size) {
    return b.Node("Relu", {b.Node("Conv", {x, b.Weights({4, from, size, size})},
                                  {{"pads", Dims(4, size / 2)}})});
  };
  std::string x = b.Input("image", {1, 16, 12, 12});
  for (int block = 0; block < 3; ++block) {
    const std::string pool =
        b.Node("MaxPool", {x}, {{"kernel_shape", Dims{3, 3}}, {"pads", Dims(4, 1)}});
    x = b.Node(
        "Concat",
        {conv(pool, 16, 1), conv(x, 16, 1), conv(conv(x, 16, 1), 4, 3), conv(conv(x, 16, 1), 4, 5)},
        {{"axis", 1}});
  }
  b.Output(b.Node("Flatten", {b.Node("GlobalAveragePool", {x})}));
  return b.Save();
}

fs::path Transformer() {
  ModelBuilder b;
  const auto dense = [&](const std::string& x, int64_t from, int64_t to) {
    return b.Node("Add", {b.Node("MatMul", {x, b.Weights({from, to})}), b.Weights({to})});
  };
  const auto heads = [&](const std::string& x, const Dims& order) {
    return b.Node("Transpose", {b.Node("Reshape", {dense(x, 32, 32), b.Integers({8, 4, 8})})},
                  {{"perm", order}});
  };
  const auto add_and_norm = [&](const std::string& x, const std::string& y) {
    return b.Node("LayerNormalization", {b.Node("Add", {x, y}), b.Weights({32}), b.Weights({32})});
  };
  std::string x = b.Input("tokens", {8, 32});
  for (int layer = 0; layer < 2; ++layer) {
    const std::string scores = b.Node("MatMul", {heads(x, {1, 0, 2}), heads(x, {1, 2, 0})});
    const std::string mixed = b.Node("MatMul", {b.Node("Softmax", {scores}), heads(x, {1, 0, 2})});
    const std::string merged = b.Node(
        "Reshape", {b.Node("Transpose", {mixed}, {{"perm", Dims{1, 0, 2}}}), b.Node("Shape", {x})});
    x = add_and_norm(x, dense(merged, 32, 32));
    const std::string wide = dense(x, 32, 64);
    x = add_and_norm(x, dense(b.Node("Mul", {wide, b.Node("Erf", {wide})}), 64, 32));
  }
  b.Output(x);
  return b.Save();
}

// Views, in-place candidates and other nodes, wired at random.
fs::path RandomGraph(uint64_t seed) {
  std::mt19937_64 random(seed);
  ModelBuilder b;
  std::vector<std::string> tensors = {b.Input("a", {8, 8}), b.Input("b", {8, 8})};
  const auto pick = [&] {
    return tensors[tensors.size() - 1 - random() % std::min<size_t>(tensors.size(), 6)];
  };
  const std::pair<const char*, size_t> ops[] = {{"Identity", 1},  {"Flatten", 1}, {"Neg", 1},
                                                {"Transpose", 1}, {"Softmax", 1}, {"Add", 2},
                                                {"Sub", 2},       {"MatMul", 2},  {"Mean", 3}};
  for (int i = 0; i < 30; ++i) {
    const auto [op, arity] = ops[random() % std::size(ops)];
    std::vector<std::string> inputs(arity);
    std::ranges::generate(inputs, pick);
    tensors.push_back(b.Node(op, inputs));
    if (i % 10 == 9) b.Output(tensors.emplace_back(b.Node("Tanh", {tensors.back()})));
  }
  return b.Save();
}

TEST(ExecutionTest, Inception) { ExpectRightOnAnyStreams(Inception()); }
TEST(ExecutionTest, Transformer) { ExpectRightOnAnyStreams(Transformer()); }

TEST(ExecutionTest, RandomGraphs) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    ExpectRight(RandomGraph(seed),
                {.streams = 1 + seed % 4, .allocate_at_run_time = seed % 5 == 0});
  }
}

TEST(ExecutionTest, BranchesUseTheStreamsAndNeedEveryWait) {
  for (const fs::path& path : {Inception(), Transformer()}) {
    ASSERT_OK_AND_ASSIGN(const auto message, Compile(*TestOrt(), path, {.streams = 3}));
    EXPECT_EQ(message.stream_count(), 3);
    for (int i = 0; i < message.tasks_size(); ++i) {
      if (!message.tasks(i).has_wait()) continue;
      proto::CompiledModel broken = message;
      broken.mutable_tasks()->DeleteSubrange(i, 1);
      EXPECT_FALSE(FindRaces(broken).ok()) << message.tasks(i).name();
    }
  }
}

TEST(ExecutionTest, OutputsThatAreNotTheirOwnTensorsAreCopied) {
  ModelBuilder b;
  const std::string x = b.Input("x", {4});
  const std::string y = b.Node("Neg", {x});
  for (const std::string& name :
       {y, b.Node("Identity", {y}), b.Node("Identity", {x}), b.Node("Abs", {b.Weights({4})})}) {
    b.Output(name);
  }
  ExpectRight(b.Save(), {}, 3 * 16);
}

TEST(ExecutionTest, FrozenInputKeepsItsBufferAndTakesNewValues) {
  ModelBuilder b;
  b.Output(b.Node("Identity", {b.Input("x", {4})}));
  ASSERT_OK_AND_ASSIGN(proto::CompiledModel message, Compile(*TestOrt(), b.Save(), {}));
  message.mutable_inputs(0)->set_frozen(true);
  ASSERT_OK_AND_ASSIGN(Harness harness, Load(message));
  for (int run = 0; run < 2; ++run) {
    const std::vector<Tensor> inputs = harness.RandomInputs(run);
    ASSERT_OK_AND_ASSIGN(const Harness::Result result, harness.Run(inputs));
    EXPECT_EQ(result.outputs[0].bytes, inputs[0].bytes);
  }
}

TEST(ExecutionTest, EmptyTensors) {
  ModelBuilder b;
  const std::string empty = b.Node("Relu", {b.Input("empty", {0})});
  const std::string joined = b.Node("Concat", {empty, b.Input("x", {4})}, {{"axis", 0}});
  const std::string split = b.Node("Split", {joined, b.Integers({0, 4})}, {}, 2);
  for (const std::string& name : {split + "_1", split, empty}) b.Output(name);
  ExpectRight(b.Save());
}

TEST(ExecutionTest, PoolWhoseShapeInferenceDisagreesWithItsKernel) {
  ModelBuilder b(12);
  const ModelBuilder::Attributes window = {
      {"kernel_shape", Dims{1, 1}}, {"strides", Dims{2, 2}}, {"ceil_mode", 1}};
  b.Output(b.Node("MaxPool", {b.Input("x", {1, 1, 2, 2})}, window));
  ExpectRight(b.Save());
}

// The two nodes look alike to ONNX Runtime, as a mask this large is not put inside the payload.
TEST(ExecutionTest, ShapesThatFollowFromLargeConstants) {
  constexpr int64_t kLength = (1 << 20) + 1;
  ModelBuilder b;
  const std::string x = b.Input("x", {kLength});
  for (int i = 0; i < 2; ++i) {
    const std::string mask = b.Node("Less", {b.Weights({kLength}), b.Weights({})});
    b.Output(b.Node("Compress", {x, mask}));
  }
  ExpectRight(b.Save());
}

TEST(ExecutionTest, Functions) {
  ModelBuilder body;
  const std::string result = body.Node("Softmax", {body.Node("Add", {"p", "q"})}, {{"axis", 0}});
  body.last_node().mutable_attribute(0)->set_ref_attr_name("along");
  ModelBuilder b;
  pb::FunctionProto& function = *b.model().add_functions();
  function.set_domain("local");
  function.set_name("Blend");
  *function.mutable_opset_import() = b.model().opset_import();
  *function.mutable_node() = body.graph().node();
  for (const char* input : {"p", "q"}) function.add_input(input);
  function.add_output(result);
  function.add_attribute("along");
  pb::OperatorSetIdProto& opset = *b.model().add_opset_import();
  opset.set_domain("local");
  opset.set_version(1);

  std::string x = b.Input("p", {3, 4, 5});
  for (const ModelBuilder::Attributes& attributes : {ModelBuilder::Attributes{{"along", 1}}, {}}) {
    x = b.Node("Blend", {b.Weights({5}), x}, attributes);
    b.last_node().set_domain("local");
  }
  b.Output(x);
  ExpectRight(b.Save());
}

TEST(ExecutionTest, RandomOperatorsKeepTheirOwnGenerators) {
  ModelBuilder b;
  for (int i = 0; i < 2; ++i) {
    b.Output(b.Node("RandomUniform", {}, {{"shape", Dims{4}}}));
    pb::AttributeProto& seed = *b.last_node().add_attribute();
    seed.set_name("seed");
    seed.set_type(pb::AttributeProto::FLOAT);
    seed.set_f(7);
  }
  ExpectRight(b.Save());
}

TEST(ExecutionTest, BadDataFailsTheRunAndNamesTheTask) {
  ModelBuilder b;
  b.Output(b.Node("Div", {b.Integers({6}), b.Input("divisor", {1}, pb::TensorProto::INT64)}));
  ASSERT_OK_AND_ASSIGN(const auto message, Compile(*TestOrt(), b.Save()));
  ASSERT_OK_AND_ASSIGN(Harness harness, Load(message));
  std::vector<Tensor> inputs = {{harness.inputs()[0].type, std::string(8, '\0')}};
  EXPECT_THAT(harness.Run(inputs), StatusIs(absl::StatusCode::kInvalidArgument, "Div1"));
  inputs[0].bytes[0] = 2;
  ASSERT_OK_AND_ASSIGN(const Harness::Result result, harness.Run(inputs));
  EXPECT_EQ(result.outputs[0].bytes[0], 3);
}

// Gelu reads its input after it writes its output, as any operator might in another release.
TEST(ExecutionTest, SavedInPlacePlanIsCorrectForAnUnverifiedKernel) {
  const auto save_model = [](const std::string& op) {
    ModelBuilder b(20);
    b.Output(b.Node("Neg", {b.Node(op, {b.Node("Neg", {b.Input("x", {64})})})}));
    return b.Save();
  };
  ASSERT_OK_AND_ASSIGN(auto in_place, Compile(*TestOrt(), save_model("Relu")));
  ASSERT_EQ(in_place.feature_buffers_size(), 1);
  ASSERT_OK_AND_ASSIGN(const auto out_of_place, Compile(*TestOrt(), save_model("Gelu")));
  in_place.mutable_tasks(1)->mutable_launch()->set_payload(
      out_of_place.tasks(1).launch().payload());

  ASSERT_OK_AND_ASSIGN(Harness harness, Load(in_place));
  ASSERT_OK_AND_ASSIGN(Harness reference, Load(out_of_place));
  const std::vector<Tensor> inputs = harness.RandomInputs(0);
  ASSERT_OK_AND_ASSIGN(const Harness::Result actual, harness.Run(inputs));
  ASSERT_OK_AND_ASSIGN(const Harness::Result expected, reference.Run(inputs));
  EXPECT_OK(Compare(actual.outputs[0], expected.outputs[0], {.relative = 1e-6}));
}

class PayloadTest : public testing::Test {
 protected:
  PayloadTest() {
    ModelBuilder b;
    b.Output(b.Node("Relu", {b.Input("x", {4})}));
    message_ = Compile(*TestOrt(), b.Save()).value();
    EXPECT_TRUE(payload_.ParseFromString(message_.tasks(0).launch().payload()));
  }
  absl::StatusOr<Harness> LoadChanged() {
    message_.mutable_tasks(0)->mutable_launch()->set_payload(payload_.SerializeAsString());
    return Load(message_);
  }
  static void Resize(pb::ValueInfoProto& value, int64_t size) {
    value.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_value(
        size);
  }

  proto::CompiledModel message_;
  pb::ModelProto payload_;
};

TEST_F(PayloadTest, MustAgreeWithTheOperands) {
  Resize(*payload_.mutable_graph()->mutable_input(0), 5);
  EXPECT_THAT(LoadChanged(),
              StatusIs(absl::StatusCode::kInvalidArgument, "operand 0 is not the input float[5]"));
  payload_.mutable_graph()->clear_input();
  EXPECT_THAT(LoadChanged(), StatusIs(absl::StatusCode::kInvalidArgument, "it has 2 operands"));
}

TEST_F(PayloadTest, MayNotNameAFile) {
  payload_.mutable_graph()->add_initializer()->set_data_location(pb::TensorProto::EXTERNAL);
  EXPECT_THAT(LoadChanged(), StatusIs(absl::StatusCode::kInvalidArgument, "external data"));
}

TEST_F(PayloadTest, ResultLargerThanItsOperandIsNotWritten) {
  Resize(*payload_.mutable_graph()->mutable_output(0), 2);
  message_.mutable_tasks(0)->mutable_operands(1)->set_bytes(8);
  ASSERT_OK_AND_ASSIGN(Harness harness, LoadChanged());
  EXPECT_THAT(harness.Run(harness.RandomInputs(0)),
              StatusIs(absl::StatusCode::kInvalidArgument, "shape"));
}

TEST_F(PayloadTest, NeedsHostMemory) {
  EXPECT_THAT(Load(message_, std::make_shared<SimDevice>()),
              StatusIs(absl::StatusCode::kUnimplemented, "sim"));
}

}  // namespace
}  // namespace berth::onnx
