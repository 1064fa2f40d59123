#include "berth/cli/plan_command.h"

#include <sys/resource.h>

#include <filesystem>
#include <string>
#include <vector>

#include "berth/base/file.h"
#include "berth/base/status_matchers.h"
#include "berth/cli/command_line.h"

namespace berth::cli {
namespace {

using ::testing::HasSubstr;

class PlanCommandTest : public ::testing::Test {
 protected:
  // Returns the exit status.
  int Plan(const std::string& csv, std::vector<const char*> flags) {
    EXPECT_OK(WriteFile(input_, csv));
    EXPECT_OK(WriteFile(output_, "earlier"));
    flags.insert(flags.begin(), {"plan", input_.c_str(), "-o", output_.c_str()});
    ::testing::internal::CaptureStdout();
    ::testing::internal::CaptureStderr();
    const int status = RunCommand(PlanCommand(), flags);
    printed_ = ::testing::internal::GetCapturedStdout() + ::testing::internal::GetCapturedStderr();
    return status;
  }

  std::string Output() const { return *ReadFile(output_, 4096); }

  const std::filesystem::path input_ = std::filesystem::path(::testing::TempDir()) / "in.csv";
  const std::filesystem::path output_ = input_.parent_path() / "out.csv";
  std::string printed_;
};

TEST_F(PlanCommandTest, WritesOffsetsAndTheBound) {
  EXPECT_EQ(Plan("id,lower,upper,size\na,0,2,8\nb,1,3,4\n", {"--json"}), 0);
  EXPECT_EQ(Output(), "id,lower,upper,size,offset\na,0,2,8,0\nb,1,3,4,8\n");
  EXPECT_THAT(printed_, HasSubstr("\"height\": 12,\n  \"lower_bound\": 12"));
}

TEST_F(PlanCommandTest, FailsAndKeepsTheOldPlanIfNothingFits) {
  EXPECT_EQ(Plan("id,lower,upper,size\na,0,2,8\nb,1,3,4\n", {"--capacity", "11"}), 1);
  EXPECT_THAT(printed_, HasSubstr("the lower bound is 12"));
  EXPECT_EQ(Output(), "earlier");
}

TEST_F(PlanCommandTest, KeepsTheOldPlanIfTheWriteFailsHalfway) {
  std::string csv = "id,lower,upper,size\n";
  for (int id = 0; id < 200; ++id) csv += std::to_string(id) + ",0,1,1000\n";
  rlimit original = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit input_only = {csv.size(), original.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &input_only), 0);
  const int status = Plan(csv, {});
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &original), 0);

  EXPECT_NE(status, 0);
  EXPECT_THAT(printed_, HasSubstr("cannot write"));
  EXPECT_EQ(Output(), "earlier");
  for (const auto& entry : std::filesystem::directory_iterator(output_.parent_path())) {
    EXPECT_FALSE(entry.path().filename().string().starts_with("out.csv.")) << entry.path();
  }
}

TEST_F(PlanCommandTest, GivesScriptsTheBoundIfNothingFits) {
  EXPECT_EQ(Plan("id,lower,upper,size\na,0,2,8\nb,1,3,4\n", {"--capacity", "11", "--json"}), 1);
  EXPECT_THAT(printed_, HasSubstr("\"lower_bound\": 12,\n  \"impossible\": true"));
}

TEST_F(PlanCommandTest, KeepsFixedOffsets) {
  EXPECT_EQ(Plan("id,lower,upper,size,offset\nfixed,0,4,1024,0\nleft,0,2,2048,\nright,2,4,4096,\n",
                 {"--capacity", "8192"}),
            0);
  EXPECT_EQ(Output(),
            "id,lower,upper,size,offset\nfixed,0,4,1024,0\nleft,0,2,2048,1024\n"
            "right,2,4,4096,1024\n");
}

TEST_F(PlanCommandTest, NamesBuffersWhoseFixedOffsetsOverlap) {
  EXPECT_EQ(Plan("id,lower,upper,size,offset\nx,0,4,8,0\ny,3,5,8,4\n", {}), 2);
  EXPECT_THAT(printed_, HasSubstr("in.csv: buffers 'x' and 'y' are live together"));
  EXPECT_EQ(Output(), "earlier");
}

TEST_F(PlanCommandTest, ReusesBytesDuringAGap) {
  EXPECT_EQ(Plan("id,lower,upper,size,gaps\nouter,0,10,4096,2-8\ninner,3,7,4096,\n",
                 {"--capacity", "4096"}),
            0);
  EXPECT_EQ(Output(),
            "id,lower,upper,size,gaps,offset\nouter,0,10,4096,2-8,0\ninner,3,7,4096,,0\n");
}

TEST_F(PlanCommandTest, CountsKeptHints) {
  EXPECT_EQ(Plan("id,lower,upper,size,hint\na,0,2,8,4\nb,1,3,4,0\nc,5,6,4,100\n", {"--json"}), 0);
  EXPECT_THAT(printed_, HasSubstr("\"hints\": 3,\n  \"hints_kept\": 2"));
}

TEST_F(PlanCommandTest, NamesIgnoredColumns) {
  EXPECT_EQ(Plan("id,lower,upper,size,align,padding\na,0,3,100,64,1\nb,1,2,100,64,1\n", {}), 0);
  EXPECT_THAT(printed_, HasSubstr("in.csv: ignored 'padding';"));
  EXPECT_THAT(Output(), HasSubstr(",64,128\n"));
}

TEST_F(PlanCommandTest, RefusesBadInput) {
  EXPECT_EQ(Plan("id,lower,upper,size\na,2,0,8\n", {}), 2);
  EXPECT_THAT(printed_, HasSubstr("in.csv: line 2"));
  EXPECT_EQ(Plan("id,lower,upper,size\n", {"--budget=-1"}), 2);
  EXPECT_THAT(printed_, HasSubstr("--budget"));
}

}  // namespace
}  // namespace berth::cli
