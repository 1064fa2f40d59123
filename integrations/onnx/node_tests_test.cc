// The node tests of the onnx package. Prints how many end each way, with their names under
// --test_env=LIST_NODE_TESTS=1. passing_node_tests.txt lists those that must pass.

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <print>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "berth/base/status_matchers.h"
#include "berth/integrations/onnx/compiler.h"
#include "berth/integrations/onnx/elements.h"
#include "berth/integrations/onnx/harness.h"
#include "berth/integrations/onnx/kernels.h"
#include "berth/integrations/onnx/model_builder.h"
#include "berth/integrations/onnx/onnx_file.h"
#include "berth/integrations/onnx/whole_graph.h"
#include "berth/runtime/host/host_device.h"

namespace berth::onnx {
namespace {

namespace fs = std::filesystem;
using testing::IsEmpty;

constexpr Tolerance kTolerance = {.absolute = 1e-7, .relative = 1e-3};  // As ONNX's own runner has.
constexpr char kPassed[] = "passed";

absl::Status CompareAll(const std::vector<Tensor>& outputs, const DataSet& data) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    BERTH_RETURN_IF_ERROR(Compare(outputs[i], data.outputs[i].value(), kTolerance).status());
  }
  return absl::OkStatus();
}

absl::Status RunInBerth(const fs::path& test, const std::shared_ptr<DeviceMemory>& memory) {
  BERTH_ASSIGN_OR_RETURN(const auto message, Compile(*TestOrt(), test / "model.onnx"));
  KernelRegistry kernels;
  RegisterKernels(TestOrt(), kernels);
  BERTH_ASSIGN_OR_RETURN(const auto model, Model::Load(message, memory, kernels));
  BERTH_ASSIGN_OR_RETURN(Harness harness, Harness::Create(model));
  BERTH_ASSIGN_OR_RETURN(const DataSet data, ReadDataSet(test / "test_data_set_0", harness.inputs(),
                                                         harness.outputs()));
  for (int run = 0; run < 2; ++run) {
    BERTH_ASSIGN_OR_RETURN(const Harness::Result result, harness.Run(data.inputs));
    BERTH_RETURN_IF_ERROR(CompareAll(result.outputs, data));
  }
  return absl::OkStatus();
}

absl::Status RunInOnnxRuntime(const fs::path& test) {
  BERTH_ASSIGN_OR_RETURN(const auto graph, WholeGraph::Load(*TestOrt(), test / "model.onnx", {}));
  const auto read = [&](std::string_view kind, auto& tensors) {
    for (;;) {
      const fs::path path = test / "test_data_set_0" / absl::StrCat(kind, tensors.size(), ".pb");
      if (!fs::exists(path)) return absl::OkStatus();
      BERTH_ASSIGN_OR_RETURN(NamedTensor file, ReadTensor(path));
      tensors.push_back(std::move(file.tensor));
    }
  };
  DataSet data;
  BERTH_RETURN_IF_ERROR(read("input_", data.inputs));
  BERTH_RETURN_IF_ERROR(read("output_", data.outputs));
  BERTH_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, graph.Run(data.inputs));
  return CompareAll(outputs, data);
}

// Berth rounds such a tensor to float16, as the graph specifies. ONNX Runtime keeps it in float
// when it runs the whole graph, so it can pass a test that expects the unrounded result.
bool HasFloat16Intermediates(const std::string& test_name) {
  return test_name.contains("_expanded") &&
         (test_name.contains("_float16") || test_name.contains("_fp16"));
}

std::string Outcome(const fs::path& test, const std::shared_ptr<DeviceMemory>& memory) {
  const absl::Status status = RunInBerth(test, memory);
  if (status.ok()) return kPassed;
  for (const char* reason : {"data-dependent shapes", "control flow", "sequences", "strings"}) {
    if (absl::IsUnimplemented(status) && status.message().contains(reason)) {
      return absl::StrCat("refused: ", reason);
    }
  }
  if (absl::IsAborted(status) && HasFloat16Intermediates(test.filename())) {
    return "another output: float16 intermediates are rounded";
  }
  EXPECT_FALSE(RunInOnnxRuntime(test).ok())
      << test.filename() << " fails only in Berth: " << status;
  return absl::IsAborted(status) ? "another output, and ONNX Runtime fails it too"
                                 : "an error, and ONNX Runtime fails it too";
}

// The tests that passing_node_tests.txt lists for `version`.
absl::StatusOr<std::set<std::string>> ReadPassingTests(OrtVersion version) {
  std::ifstream file("integrations/onnx/passing_node_tests.txt");
  if (!file) return absl::NotFoundError("cannot open passing_node_tests.txt");
  std::set<std::string> names;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    const std::pair<std::string, std::string> fields = absl::StrSplit(line, ' ');
    BERTH_ASSIGN_OR_RETURN(const OrtVersion first_version, OrtVersion::Parse(fields.second));
    if (first_version <= version) names.insert(fields.first);
  }
  return names;
}

std::vector<std::string> GetDifference(const std::set<std::string>& names,
                                       const std::set<std::string>& excluded_names) {
  std::vector<std::string> difference;
  std::ranges::set_difference(names, excluded_names, std::back_inserter(difference));
  return difference;
}

TEST(NodeTestsTest, ListedTestsPassAndNoneFailsOnlyInBerth) {
  const fs::path tests =
      fs::path(std::getenv("ONNX_SCHEMA")).parent_path().parent_path() / "node_tests";
  const auto memory = DeviceMemory::Create(std::make_shared<HostDevice>());
  std::map<std::string, std::set<std::string>> outcomes;
  for (const fs::directory_entry& test : fs::directory_iterator(tests)) {
    outcomes[Outcome(test, memory)].insert(test.path().filename());
  }
  const OrtVersion version = TestOrt()->version();
  std::println("ONNX Runtime {}.{}", version.major, version.minor);
  for (const auto& [outcome, names] : outcomes) {
    std::println("{}\t{}", names.size(), outcome);
    if (std::getenv("LIST_NODE_TESTS")) std::println("\t{}", absl::StrJoin(names, " "));
  }
  ASSERT_OK_AND_ASSIGN(const std::set<std::string> expected, ReadPassingTests(version));
  EXPECT_THAT(GetDifference(expected, outcomes[kPassed]), IsEmpty()) << "These no longer pass.";
  for (const std::string& name : GetDifference(outcomes[kPassed], expected)) {
    std::println("{} passes, but is not in passing_node_tests.txt", name);
  }
  EXPECT_EQ(memory->LeakReport(), "");
}

}  // namespace
}  // namespace berth::onnx
