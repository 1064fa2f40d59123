#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_matchers.h"
#include "berth/cli/command_line.h"
#include "berth/cli/compile_command.h"
#include "berth/cli/inspect_command.h"
#include "berth/cli/run_command.h"
#include "berth/integrations/onnx/model_builder.h"
#include "berth/proto/model_file.h"

namespace berth::cli {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

constexpr char kLibraryVariable[] = "BERTH_ONNXRUNTIME_LIBRARY";
const std::string kModel = "examples/tiny_net/model.onnx";
const std::string kData = "examples/tiny_net/data";

// Only copies, so it needs no kernel.
constexpr char kCopyModel[] = R"pb(
  format_version: 1
  dimensions { name: "rows" max: 8 }
  allocations { name: "in" kind: BOUND bytes: 16 scaled_by: 0 }
  allocations { name: "out" kind: BOUND bytes: 16 scaled_by: 0 }
  inputs { name: "in" allocation: 0 bytes: 16 }
  outputs { name: "out" allocation: 1 bytes: 16 }
  tasks {
    operands { allocation: 0 bytes: 16 }
    operands { allocation: 1 bytes: 16 role: OUTPUT }
    copy {}
  }
)pb";

class ModelCommandsTest : public testing::Test {
 protected:
  ~ModelCommandsTest() override {
    unsetenv("BERTH_CONF");
    unsetenv("PYTORCH_CUDA_ALLOC_CONF");
    setenv(kLibraryVariable, original_library_.c_str(), 1);
  }

  int Berth(const std::vector<std::string>& words) {
    std::vector<const char*> arguments = {"berth"};
    for (const std::string& word : words) arguments.push_back(word.c_str());
    const Command commands[] = {RunModelCommand(), CompileCommand(), InspectCommand()};
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const int status = RunSubcommand("berth", "", commands, arguments);
    errors_ = testing::internal::GetCapturedStderr();
    output_ = testing::internal::GetCapturedStdout();
    return status;
  }
  void ExpectRefused(const std::vector<std::string>& words, const std::string& message) {
    EXPECT_EQ(Berth(words), 2);
    EXPECT_THAT(errors_, HasSubstr(message));
    EXPECT_EQ(output_, "");
  }

  const std::string original_library_ =
      std::getenv(kLibraryVariable) ? std::getenv(kLibraryVariable) : "";
  const fs::path folder_ = onnx::ModelBuilder::NewFolder();
  const std::string compiled_ = folder_ / "model.berth";
  std::string output_;
  std::string errors_;
};

TEST_F(ModelCommandsTest, RunsTheExample) {
  ASSERT_EQ(Berth({"run", kModel, "--data", kData}), 0) << errors_;
  EXPECT_THAT(output_, AllOf(HasSubstr("Memory plan"), HasSubstr("80.00 KiB"),
                             HasSubstr("everything"), HasSubstr("matched in every run")));
  EXPECT_EQ(errors_, "");
}

TEST_F(ModelCommandsTest, RunAppliesSettingsFromTheEnvironment) {
  setenv("BERTH_CONF", "limit_mb:0", 1);
  EXPECT_EQ(Berth({"run", kModel}), 1);
  EXPECT_THAT(errors_, HasSubstr("out of memory"));

  setenv("BERTH_CONF", "limit_mb:64,backend:cuda", 1);
  EXPECT_EQ(Berth({"run", kModel}), 0);
  EXPECT_THAT(errors_, HasSubstr("backend:cuda has no effect here; --device is host"));

  setenv("BERTH_CONF", "no_such_key:1", 1);
  ExpectRefused({"run", kModel}, "BERTH_CONF: ");
}

TEST_F(ModelCommandsTest, RunIgnoresPyTorchsVariableWithoutBerthConf) {
  setenv("PYTORCH_CUDA_ALLOC_CONF", "some_new_key:1", 1);
  EXPECT_EQ(Berth({"run", kModel}), 0) << errors_;
}

TEST_F(ModelCommandsTest, CompiledModelRunsOnEveryRefreshPath) {
  for (const std::string& path : {compiled_, compiled_ + ".txtpb"}) {
    ASSERT_EQ(Berth({"compile", kModel, "-o", path, "--streams", "2"}), 0) << errors_;
    for (const char* refresh : {"per-task", "host-patch", "device-kernel"}) {
      ASSERT_EQ(Berth({"run", path, "--data", kData, "--refresh", refresh, "--json"}), 0)
          << errors_;
      EXPECT_THAT(output_,
                  AllOf(HasSubstr(R"("outputs_match": true)"), HasSubstr(R"("streams": 2)"),
                        HasSubstr(R"("io_bytes_copied": 0)")));
    }
  }
}

TEST_F(ModelCommandsTest, OutputsOfAnotherInputDiffer) {
  ASSERT_EQ(Berth({"run", kModel, "--verify", "--outputs", folder_ / "new"}), 0) << errors_;
  fs::copy(kData + "/input_0.pb", folder_ / "new");
  EXPECT_EQ(Berth({"run", kModel, "--data", folder_ / "new"}), 1);
  EXPECT_THAT(errors_, HasSubstr("output 'probabilities' differs in run 1: element 0"));
}

TEST_F(ModelCommandsTest, RunAddsOutputsToItsDataButNeverReplacesThem) {
  fs::copy(kData + "/input_0.pb", folder_);
  ASSERT_EQ(Berth({"run", kModel, "--data", folder_, "--outputs", folder_}), 0) << errors_;
  fs::create_directory_symlink(folder_, folder_ / "link");
  for (const fs::path& output_directory : {folder_, folder_ / "link"}) {
    ExpectRefused({"run", kModel, "--data", folder_, "--outputs", output_directory},
                  "output_0.pb is read by --data");
  }
  ExpectRefused({"run", kModel, "--data", folder_, "--report", folder_ / "input_0.pb"},
                "input_0.pb is read by --data");
  EXPECT_EQ(Berth({"run", kModel, "--data", folder_, "--atol", "0", "--rtol", "0"}), 0);
  EXPECT_THAT(output_, HasSubstr("1 of 1 compared"));
}

TEST_F(ModelCommandsTest, NoOutputReplacesExternalData) {
  onnx::ModelBuilder b;
  b.Output(b.Node("Add", {b.Input("x", {4}), b.Weights({4})}));
  onnx::pb::TensorProto& weights = *b.graph().mutable_initializer(0);
  const std::string contents = weights.raw_data();
  const fs::path external_data = folder_ / "output_0.pb";
  ASSERT_OK(WriteFile(external_data, contents));
  weights.clear_raw_data();
  weights.set_data_location(onnx::pb::TensorProto::EXTERNAL);
  onnx::pb::StringStringEntryProto& location = *weights.add_external_data();
  location.set_key("location");
  location.set_value("output_0.pb");
  const std::string model = b.Save(folder_);

  const std::string message = "output_0.pb is the model's external data";
  ExpectRefused({"compile", model, "-o", external_data}, message);
  ExpectRefused({"inspect", model, "--report", external_data}, message);
  ExpectRefused({"run", model, "--report", external_data}, message);
  ExpectRefused({"run", model, "--outputs", folder_}, message);
  EXPECT_EQ(ReadFile(external_data, kKiB).value_or(""), contents);
}

TEST_F(ModelCommandsTest, WritesReports) {
  for (const char* command : {"run", "inspect"}) {
    ASSERT_EQ(Berth({command, kModel, "--report", folder_ / command}), 0) << errors_;
    EXPECT_THAT(ReadFile(folder_ / command, kMiB).value_or(""), HasSubstr("branch3x3"));
  }
}

TEST_F(ModelCommandsTest, OutputsAreCheckedFirstAndNeverReplaceTheModel) {
  const std::string nowhere = folder_ / "absent" / "out";
  ExpectRefused({"compile", "absent.onnx", "-o", nowhere}, nowhere);
  fs::copy(kModel, folder_ / "model");
  ExpectRefused({"compile", folder_ / "model", "-o", folder_ / "model"}, "is the input");
  ASSERT_EQ(Berth({"compile", kModel, "-o", compiled_}), 0) << errors_;
  for (const char* command : {"run", "inspect"}) {
    ExpectRefused({command, "absent.onnx", "--report", nowhere}, nowhere);
    ExpectRefused({command, compiled_, "--report", compiled_}, "is the input");
  }
}

// A text model keeps its weights in a separate file from 4 KiB on.
class WeightsFileTest : public ModelCommandsTest {
 protected:
  // Returns the path of the weights file.
  fs::path CompileWithWeights(int64_t element_count) {
    onnx::ModelBuilder b;
    b.Output(b.Node("Add", {b.Input("x", {1}), b.Weights({element_count})}));
    EXPECT_EQ(Berth({"compile", b.Save(), "-o", model_}), 0) << errors_;
    return folder_ / ReadModel(model_).value().weights_file();
  }

  const std::string model_ = folder_ / "model.txtpb";
};

TEST_F(WeightsFileTest, RunRefusesDamagedWeights) {
  const fs::path weights = CompileWithWeights(2048);
  fs::resize_file(weights, 4096);
  fs::resize_file(weights, 8192);  // As an interrupted copy into a preallocated file leaves it.
  ExpectRefused({"run", model_}, "is damaged");
}

TEST_F(WeightsFileTest, NoReportReplacesTheWeights) {
  const fs::path weights = CompileWithWeights(2048);
  for (const char* command : {"run", "inspect"}) {
    ExpectRefused({command, model_, "--report", weights}, "is the model's weights file");
  }
}

TEST_F(WeightsFileTest, RecompilingKeepsAndNamesTheEarlierWeights) {
  const std::string earlier_weights = CompileWithWeights(2048).filename();
  CompileWithWeights(2048);
  EXPECT_EQ(errors_, "");
  fs::copy(model_, folder_ / "backup.txtpb");
  CompileWithWeights(4096);
  EXPECT_THAT(errors_, HasSubstr("no longer uses " + earlier_weights));
  EXPECT_EQ(Berth({"run", folder_ / "backup.txtpb"}), 0) << errors_;
}

TEST_F(ModelCommandsTest, DataMustBeTheModels) {
  ExpectRefused({"run", kModel, "--data", folder_ / "absent"}, "absent: no such folder");
  ExpectRefused({"run", kModel, "--data", folder_}, "input_0.pb: No such file");
  fs::copy(kData + "/output_0.pb", folder_ / "input_0.pb");
  ExpectRefused({"run", kModel, "--data", folder_},
                "holds float[1,10], but input 'image' is float[1,3,32,32]");
  fs::copy(kData + "/output_0.pb", folder_ / "output_1.pb");
  ExpectRefused({"run", kModel, "--data", folder_}, "the model has no output 1");
}

TEST_F(ModelCommandsTest, FilesInTheWrongOrder) {
  onnx::ModelBuilder b;
  const std::string x = b.Input("x", {4});
  const std::string y = b.Input("y", {4});
  b.Output(b.Node("Sub", {x, y}));
  const std::string model = b.Save();
  b.graph().clear_output();
  for (const std::string& input : {y, x}) b.Output(input);
  ASSERT_EQ(Berth({"run", b.Save(), "--outputs", folder_}), 0) << errors_;
  fs::rename(folder_ / "output_0.pb", folder_ / "input_0.pb");
  fs::rename(folder_ / "output_1.pb", folder_ / "input_1.pb");
  ExpectRefused({"run", model, "--data", folder_},
                "input_0.pb: holds input 'y', which belongs in input_1.pb");
}

TEST_F(ModelCommandsTest, AxesThatShareANameHaveIndependentSizes) {
  onnx::ModelBuilder b;
  const std::string x = b.Input("x", {1, 3, 1, 1});
  b.Output(x);
  b.Output(b.Node("Relu", {x}));
  auto& shape = *b.graph().mutable_input(0)->mutable_type()->mutable_tensor_type()->mutable_shape();
  for (const int axis : {0, 2, 3}) shape.mutable_dim(axis)->set_dim_param("?");
  const std::string model = b.Save();
  ASSERT_EQ(Berth({"inspect", model, "--dim", "?=2", "--dim", "x:3=5"}), 0) << errors_;
  EXPECT_THAT(output_, HasSubstr("[2,3,2,5]"));
  ASSERT_EQ(Berth({"run", model, "--dim", "x:0=1", "--dim", "x:2=48", "--dim", "x:3=320",
                   "--verify", "--outputs", folder_}),
            0)
      << errors_;

  fs::copy(folder_ / "output_0.pb", folder_ / "input_0.pb");
  ASSERT_EQ(Berth({"run", model, "--data", folder_}), 0) << errors_;
  EXPECT_THAT(output_, HasSubstr("2 of 2 compared"));
  ExpectRefused({"run", model, "--data", folder_, "--dim", "x:2=7"},
                "holds float[1,3,48,320], but input 'x' is float[1,3,7,320]");
}

TEST_F(ModelCommandsTest, IndexOutOfRangeIsBadInput) {
  onnx::ModelBuilder b;
  const std::string index = b.Input("index", {1}, onnx::pb::TensorProto::INT64);
  b.Output(b.Node("Gather", {b.Weights({2}), b.Node("Add", {index, b.Integers({5})})}));
  const std::string model = b.Save();
  ExpectRefused({"run", model}, "task 'Gather2'");
  ExpectRefused({"run", model, "--verify"}, "--verify: ONNX Runtime");
}

// ONNX Runtime 1.24 crashes on this node. Later releases may return an error instead.
TEST_F(ModelCommandsTest, NodeThatCrashesOnnxRuntimeIsNamed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  onnx::ModelBuilder b;
  const std::string image = b.Input("image", {1, 4, 2, 2});
  b.Output(b.Node("DepthToSpace", {image}, {{"blocksize", int64_t{1} << 32}}));
  const std::string model = b.Save();
  const char* const arguments[] = {"inspect", model.c_str()};
  EXPECT_EXIT(std::_Exit(RunCommand(InspectCommand(), arguments)), testing::ExitedWithCode(2),
              "node 'DepthToSpace1' .*: ONNX Runtime( crashed|: .*overflow)");
}

TEST_F(ModelCommandsTest, BadUsage) {
  ExpectRefused({"run", kModel, "--runs", "0"}, "--runs");
  ExpectRefused({"run", kModel, "--dim", "batch"}, "such as batch=1");
  ExpectRefused({"run", kModel, "--dim", "batch=1"}, "the model has none");
  ExpectRefused({"run", kModel, "--refresh", "often"}, "--refresh often");
  ExpectRefused({"run", kModel, "--device", "sim", "--data", kData}, "computes nothing");
  ExpectRefused({"run", compiled_}, compiled_);
  ExpectRefused({"run", compiled_, "--streams", "2"}, "need an .onnx file");
  ExpectRefused({"compile", kModel, "-o", folder_ / "out.onnx"}, "not an ONNX file");
  ExpectRefused({"compile", kModel, "-o", compiled_, "--streams", "4294967297"}, "from 1 to 64");
}

TEST_F(ModelCommandsTest, CompiledModelWithAnOpenDimension) {
  const std::string path = folder_ / "copy.txtpb";
  ASSERT_OK(WriteFile(path, kCopyModel));
  ExpectRefused({"run", path}, "--dim rows=N");
  ASSERT_EQ(Berth({"run", path, "--dim", "rows=3", "--outputs", folder_}), 0) << errors_;
  fs::copy(folder_ / "output_0.pb", folder_ / "input_0.pb");
  EXPECT_EQ(Berth({"run", path, "--dim", "rows=3", "--data", folder_}), 0) << errors_;
  ExpectRefused({"run", path, "--dim", "rows=4", "--data", folder_}, "holds uint8[3,16]");
}

TEST_F(ModelCommandsTest, InspectsAndSimulatesWithoutOnnxRuntime) {
  ASSERT_EQ(Berth({"compile", kModel, "-o", compiled_}), 0) << errors_;
  setenv(kLibraryVariable, (folder_ / "absent.so").c_str(), 1);
  ExpectRefused({"run", compiled_}, "cannot open ONNX Runtime");
  ASSERT_EQ(Berth({"inspect", compiled_}), 0) << errors_;
  EXPECT_THAT(output_, AllOf(HasSubstr("Partitions"), HasSubstr("each policy uploads"),
                             HasSubstr("holds an address in bound 'image'")));
  ASSERT_EQ(Berth({"run", compiled_, "--device", "sim"}), 0) << errors_;
  EXPECT_THAT(output_, HasSubstr("no race found"));
}

}  // namespace
}  // namespace berth::cli
