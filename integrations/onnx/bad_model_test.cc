// What the compiler refuses, and that it names the place.

#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_matchers.h"
#include "berth/integrations/onnx/compiler.h"
#include "berth/integrations/onnx/flatten.h"
#include "berth/integrations/onnx/model_builder.h"

namespace berth::onnx {
namespace {

namespace fs = std::filesystem;

auto Invalid(const std::string& text) { return StatusIs(absl::StatusCode::kInvalidArgument, text); }
auto Unsupported(const std::string& text) {
  return StatusIs(absl::StatusCode::kUnimplemented, text);
}

class BadModelTest : public testing::Test {
 protected:
  absl::Status CompileFile(const fs::path& path, const CompileOptions& options = {}) {
    return Compile(*TestOrt(), path, options).status();
  }
  absl::Status CompileBytes(const std::string& bytes) {
    BERTH_RETURN_IF_ERROR(WriteFile(folder_ / "model.onnx", bytes));
    return CompileFile(folder_ / "model.onnx");
  }
  // With the last node's result as an output.
  absl::Status Result(const CompileOptions& options = {}) {
    ModelBuilder whole = b_;
    whole.Output(b_.last_node().output(0));
    return CompileFile(whole.Save(folder_), options);
  }
  pb::TensorShapeProto::Dimension& DimOfX(int axis) {
    auto& type = *b_.graph().mutable_input(0)->mutable_type()->mutable_tensor_type();
    return *type.mutable_shape()->mutable_dim(axis);
  }

  const fs::path folder_ = ModelBuilder::NewFolder();
  ModelBuilder b_;
  const std::string x_ = b_.Input("x", {2, 3});
};

TEST_F(BadModelTest, MissingFileOrFolder) {
  EXPECT_THAT(CompileFile(folder_ / "absent.onnx"),
              StatusIs(absl::StatusCode::kNotFound, "absent.onnx"));
  EXPECT_THAT(CompileFile(folder_), Invalid("directory"));
}

TEST_F(BadModelTest, EveryTruncation) {
  b_.Output(b_.Node("Add", {x_, b_.Weights({3})}));
  const std::string bytes = b_.model().SerializeAsString();
  ASSERT_OK(CompileBytes(bytes));
  for (size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_THAT(CompileBytes(bytes.substr(0, length)), Invalid("model.onnx: cut short")) << length;
  }
}

TEST_F(BadModelTest, UndefinedTensors) {
  b_.Node("Add", {x_, "ghost"});
  EXPECT_THAT(Result(), Invalid("node 'Add1' (Add): nothing produces its input 'ghost'"));
  b_.last_node().set_input(1, x_);
  b_.Output("phantom");
  EXPECT_THAT(Result(), Invalid("output 'phantom': nothing produces it"));
}

TEST_F(BadModelTest, TensorDefinedTwice) {
  b_.Node("Relu", {x_});
  b_.Node("Neg", {x_});
  b_.last_node().set_output(0, "Relu1");
  EXPECT_THAT(Result(), Invalid("(Neg): tensor 'Relu1' is defined twice"));
}

TEST_F(BadModelTest, Cycle) {
  b_.Node("Neg", {b_.Node("Add", {x_, "Neg2"})});
  EXPECT_THAT(Result(), Invalid("node 'Add1' (Add) depends on a cycle"));
}

TEST_F(BadModelTest, UnknownOperator) {
  b_.Node("Frobnicate", {x_});
  EXPECT_THAT(Result(), Invalid("node 'Frobnicate1'"));
}

TEST_F(BadModelTest, ShapesThatOnlyTheKernelChecks) {
  b_.Node("Conv", {b_.Input("image", {1, 3, 8, 8}), b_.Weights({4, 5, 3, 3})});
  EXPECT_THAT(Result(), Invalid("node 'Conv1' (Conv)"));
}

TEST_F(BadModelTest, StrideOfZero) {
  b_.Node("MaxPool", {b_.Input("line", {1, 1, 8})},
          {{"kernel_shape", ModelBuilder::Dims{2}}, {"strides", ModelBuilder::Dims{0}}});
  EXPECT_THAT(Result(), Invalid("(MaxPool): its attribute 'strides' must be positive"));
}

TEST_F(BadModelTest, DomainThatIsNotImported) {
  b_.Node("Gelu", {x_});
  b_.last_node().set_domain("com.microsoft");
  EXPECT_THAT(Result(),
              Invalid("(Gelu): the model imports no opset for its domain 'com.microsoft'"));
}

TEST_F(BadModelTest, ReshapeToAnotherSize) {
  b_.Node("Reshape", {x_, b_.Integers({4, 4})});
  EXPECT_THAT(Result(), Invalid("node 'Reshape1' (Reshape): ONNX Runtime: input_shape_size == "));
}

TEST_F(BadModelTest, OutputOfAnotherType) {
  b_.Output(b_.Node("Relu", {x_}));
  b_.graph().mutable_output(0)->mutable_type()->mutable_tensor_type()->set_elem_type(
      pb::TensorProto::INT32);
  EXPECT_THAT(Result(), Invalid("output 'Relu1': it is declared as int32, but is float[2,3]"));
}

TEST_F(BadModelTest, WeightsCutShort) {
  b_.Node("Add", {x_, b_.Weights({3})});
  b_.graph().mutable_initializer(0)->mutable_raw_data()->pop_back();
  EXPECT_THAT(Result(),
              Invalid("initializer 'constant1': float[3] needs 12 bytes of data, but has 11"));
}

TEST_F(BadModelTest, SizesThatOverflow) {
  b_.Node("Expand", {x_, b_.Integers({int64_t{1} << 32, int64_t{1} << 32, 2, 3})});
  EXPECT_THAT(Result(),
              Invalid("(Expand): its output: float[4294967296,4294967296,2,3] is too large"));
  DimOfX(0).set_dim_value(int64_t{1} << 62);
  EXPECT_THAT(Result(), Invalid("input 'x': float[4611686018427387904,3] is too large"));
  DimOfX(0).set_dim_value(-2);
  EXPECT_THAT(Result(), Invalid("input 'x': float[-2,3] has a negative dimension"));
}

TEST_F(BadModelTest, DynamicDimensions) {
  b_.Node("Relu", {x_});
  DimOfX(0).set_dim_param("batch");
  DimOfX(1).Clear();
  EXPECT_THAT(Result(), Invalid("input 'x': a dynamic dimension has no size; set it with --dim "
                                "batch=N --dim x:1=N"));
  EXPECT_THAT(Result({.dimensions = {{"bach", 1}}}), Invalid("'bach'; the model has batch, x:1"));
  EXPECT_OK(Result({.dimensions = {{"batch", 4}, {"x:1", 2}}}));
}

TEST_F(BadModelTest, MessagesNameAxesThatShareANameByIndex) {
  b_.Node("Relu", {x_});
  for (const int axis : {0, 1}) DimOfX(axis).set_dim_param("?");
  EXPECT_THAT(Result(), Invalid("set it with --dim x:0=N --dim x:1=N"));
  EXPECT_THAT(Result({.dimensions = {{"x:2", 1}}}), Invalid("'x:2'; the model has x:0, x:1"));
  EXPECT_THAT(Result({.get_sample_shape = [](size_t) { return std::vector<int64_t>{4}; }}),
              Invalid("input 'x': it has 2 dimensions, but its data has 1"));
}

TEST_F(BadModelTest, ControlFlow) {
  b_.Node("If", {b_.Input("condition", {}, pb::TensorProto::BOOL)});
  b_.last_node().add_attribute()->mutable_g();
  EXPECT_THAT(Result(), Unsupported("node 'If1' (If): control flow"));
}

TEST_F(BadModelTest, Sequences) {
  b_.Node("SequenceConstruct", {x_});
  EXPECT_THAT(Result(), Unsupported("(SequenceConstruct): its output: sequences"));
}

TEST_F(BadModelTest, Strings) {
  b_.Node("Cast", {x_}, {{"to", pb::TensorProto::STRING}});
  EXPECT_THAT(Result(), Unsupported("(Cast): its output: strings"));
}

TEST_F(BadModelTest, DataDependentShapesEvenIfDeclared) {
  const std::string n = b_.Input("n", {1}, pb::TensorProto::INT64);
  const std::string mask = b_.Input("mask", {2}, pb::TensorProto::BOOL);
  const std::string scales = b_.Input("scales", {2});
  const std::string computed = b_.Node("Abs", {n});
  const ModelBuilder start = b_;
  const std::pair<std::string, std::vector<std::string>> nodes[] = {{"NonZero", {x_}},
                                                                    {"Unique", {x_}},
                                                                    {"Compress", {x_, mask}},
                                                                    {"Reshape", {x_, n}},
                                                                    {"Expand", {x_, computed}},
                                                                    {"ConstantOfShape", {n}},
                                                                    {"Slice", {x_, n, n}},
                                                                    {"ReduceSum", {x_, n}},
                                                                    {"Resize", {x_, "", scales}},
                                                                    {"Unsqueeze", {x_, n}},
                                                                    {"DynamicSlice", {x_, n, n}}};
  for (const auto& [op, inputs] : nodes) {
    b_ = start;
    b_.Output(b_.Node(op, inputs));
    Describe(TensorType::Create(pb::TensorProto::FLOAT, {6}).value(),
             *b_.graph().mutable_output(0)->mutable_type());
    EXPECT_THAT(Result(),
                Unsupported(absl::StrCat("(", op, "): its output's shape depends on the values")));
  }
}

TEST_F(BadModelTest, DataDependentShapeOfAnotherDomain) {
  pb::OperatorSetIdProto& opset = *b_.model().add_opset_import();
  opset.set_domain("com.microsoft");
  opset.set_version(1);
  b_.Node("Unique", {b_.Input("list", {5})}, {}, 3);
  b_.last_node().set_domain("com.microsoft");
  EXPECT_THAT(Result(), Unsupported("(Unique): its output's shape cannot be inferred"));
}

TEST_F(BadModelTest, ConstantDivisionsThatWouldTrap) {
  b_.Node("Div", {b_.Integers({1}), b_.Integers({0})});
  EXPECT_THAT(Result(), testing::AllOf(Invalid("(Div): "), Invalid("division by zero")));
  b_.graph().clear_node();
  b_.Node("Mod", {b_.Integers({INT64_MIN}), b_.Integers({-1})});
  EXPECT_THAT(Result(), Invalid("(Mod): integer division of the lowest value by -1"));
}

TEST_F(BadModelTest, NamesAreEscaped) {
  b_.Node("Relu", {"a\n\xff"});
  EXPECT_THAT(Result(), Invalid(R"(input 'a\n\xff')"));
  b_.last_node().set_input(0, "größe");
  EXPECT_THAT(Result(), Invalid("input 'größe'"));
}

TEST_F(BadModelTest, NumberOfStreams) {
  b_.Node("Relu", {x_});
  EXPECT_THAT(Result({.streams = 0}), Invalid("from 1 to 64"));
  EXPECT_THAT(Result({.streams = 65}), Invalid("from 1 to 64"));
}

TEST_F(BadModelTest, TooManyNodes) {
  for (size_t i = 0; i <= kMaxNodes; ++i) b_.graph().add_node();
  EXPECT_THAT(CompileFile(b_.Save()), Invalid("more than 200000 nodes"));
}

TEST_F(BadModelTest, FunctionsThatNeverEnd) {
  b_.Node("Again", {x_});
  pb::FunctionProto& function = *b_.model().add_functions();
  function.set_name("Again");
  *function.add_node() = b_.last_node();
  EXPECT_THAT(Result(), Invalid("function 'Again': calls nest more than 64 deep"));
}

TEST_F(BadModelTest, FunctionsThatDoubleAtEachLevel) {
  b_.Node("F0", {x_});
  for (int level = 0; level < 60; ++level) {
    pb::FunctionProto& function = *b_.model().add_functions();
    function.set_name(absl::StrCat("F", level));
    for (int i = 0; i < 2; ++i) function.add_node()->set_op_type(absl::StrCat("F", level + 1));
  }
  b_.model().add_functions()->set_name("F60");
  EXPECT_THAT(Result(), Invalid("its functions expand to more than"));
}

class ExternalDataTest : public BadModelTest {
 protected:
  ExternalDataTest() {
    b_.Node("Add", {x_, b_.Weights({3})});
    const std::string contents = "skip" + weights().raw_data();
    EXPECT_OK(WriteFile(folder_ / "weights", contents));
    EXPECT_OK(WriteFile(elsewhere_ / "weights", contents));
    weights().clear_raw_data();
    weights().set_data_location(pb::TensorProto::EXTERNAL);
    Set("offset", "4");
  }
  pb::TensorProto& weights() { return *b_.graph().mutable_initializer(0); }
  void Set(const std::string& key, const std::string& value) {
    pb::StringStringEntryProto& entry = *weights().add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  absl::Status From(const std::string& location) {
    Set("location", location);
    return Result();
  }

  const fs::path elsewhere_ = ModelBuilder::NewFolder();
};

TEST_F(ExternalDataTest, IsReadFromTheFolderOrBelow) {
  fs::create_directory(folder_ / "below");
  fs::copy(folder_ / "weights", folder_ / "below");
  ASSERT_OK(From("weights"));
  ASSERT_OK(From("below/weights"));
  ASSERT_OK_AND_ASSIGN(const auto model, Compile(*TestOrt(), folder_ / "model.onnx"));
  EXPECT_EQ("skip" + model.allocations().rbegin()->data(),
            ReadFile(folder_ / "weights", kKiB).value());
}

TEST_F(ExternalDataTest, StaysInTheFolder) {
  fs::create_symlink(elsewhere_ / "weights", folder_ / "link");
  fs::create_directory_symlink(elsewhere_, folder_ / "linked");
  for (const fs::path& location : {elsewhere_ / "weights", ".." / elsewhere_.filename() / "weights",
                                   fs::path("link"), fs::path("linked/weights")}) {
    EXPECT_THAT(From(location), Invalid("is outside the model's folder")) << location;
  }
}

TEST_F(ExternalDataTest, StaysInTheFolderForAnAttributeToo) {
  Set("location", elsewhere_ / "weights");
  b_.Node("Constant", {});
  *b_.last_node().add_attribute()->mutable_t() = weights();
  b_.graph().clear_initializer();
  EXPECT_THAT(Result(), Invalid("is outside the model's folder"));
}

TEST_F(ExternalDataTest, MayBeLinkedAlongWithTheModel) {
  ASSERT_OK(From("weights"));
  const fs::path links = ModelBuilder::NewFolder();
  for (const char* name : {"model.onnx", "weights"})
    fs::create_symlink(folder_ / name, links / name);
  EXPECT_OK(CompileFile(links / "model.onnx"));
}

TEST_F(ExternalDataTest, MustHoldTheTensor) {
  EXPECT_THAT(From("absent"), Invalid("tensor 'constant1': weights file"));
  EXPECT_THAT(From("."), Invalid("not a regular file"));
  Set("offset", "18446744073709551615");
  EXPECT_THAT(From("weights"), Invalid("has 16 bytes, but 12 are needed at offset"));
  Set("length", "8");
  EXPECT_THAT(Result(), Invalid("needs 12 bytes, but its length is 8"));
  Set("length", "-1");
  EXPECT_THAT(Result(), Invalid("the length '-1' is not a count of bytes"));
}

TEST_F(ExternalDataTest, IsNotReadOverAndOver) {
  Set("location", "weights");
  for (int i = 0; i < 8; ++i) *b_.graph().add_initializer() = weights();
  EXPECT_THAT(Result(), Invalid("more than 4 times over"));
}

}  // namespace
}  // namespace berth::onnx
