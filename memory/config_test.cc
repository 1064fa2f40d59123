#include "berth/memory/config.h"

#include <cstdlib>

#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"

namespace berth {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

auto IsRefused(const char* text) { return StatusIs(absl::StatusCode::kInvalidArgument, text); }

TEST(ConfigTest, ReadsEverySetting) {
  ASSERT_OK_AND_ASSIGN(
      const ParsedConfig parsed,
      ParseConfig("backend:sim,expandable_segments:False,limit_mb:100,max_pending_mb:7,"
                  "per_process_memory_fraction:0.5,garbage_collection_threshold:.6,"
                  "max_split_size_mb:128,max_non_split_rounding_mb:64,lifetime_prediction:0,"
                  "default_lc_threshold:9"));
  EXPECT_EQ(parsed.backend, "sim");
  EXPECT_EQ(parsed.config, (AllocatorConfig{false, 100 * kMiB, 0.5, 0.6, 128 * kMiB, 64 * kMiB,
                                            7 * kMiB, false, 9}));
  EXPECT_TRUE(parsed.notices.empty());
}

TEST(ConfigTest, IgnoresWhitespaceCaseAndEmptyPairs) {
  ASSERT_OK_AND_ASSIGN(const ParsedConfig parsed,
                       ParseConfig(",max_split_size_mb:50, ,\tmax_split_size_mb : 1 28,"
                                   "expandable_segments: fALSE ,\r\n",
                                   {.limit_bytes = 5}));
  EXPECT_EQ(parsed.config,
            (AllocatorConfig{
                .expandable_segments = false, .limit_bytes = 5, .max_split_bytes = 128 * kMiB}));
}

TEST(ConfigTest, KeysWithoutEffectGiveOneNoticeEach) {
  ASSERT_OK_AND_ASSIGN(const ParsedConfig parsed,
                       ParseConfig("roundup_power2_divisions:[256:1, >:4],backend:native,"
                                   "roundup_power2_divisions:1,page_size:1g"));
  EXPECT_EQ(parsed.config, AllocatorConfig{});
  EXPECT_THAT(parsed.notices, ElementsAre(HasSubstr("roundup"), HasSubstr("backend:native"),
                                          HasSubstr("page_size")));
}

TEST(ConfigTest, ErrorsGiveThePosition) {
  EXPECT_THAT(ParseConfig("max_split_size_mb:-1"),
              IsRefused("position 19: max_split_size_mb needs"));
  EXPECT_THAT(ParseConfig("max_split_size_mb:128MB"), IsRefused("position 19"));
  EXPECT_THAT(ParseConfig("limit_mb:1, expandable_segment:True"),
              IsRefused("position 13: unknown key"));
  EXPECT_THAT(ParseConfig("max_split_size_mb=128"), IsRefused("position 1: expected key:value"));
  EXPECT_THAT(ParseConfig("limit_mb:"), IsRefused("needs a value"));
  EXPECT_THAT(ParseConfig("limit_mb:99999999999999999"), IsRefused("whole number"));
  EXPECT_THAT(ParseConfig("limit_mb:1;limit_mb:2"), IsRefused("position 10"));
  EXPECT_THAT(ParseConfig("garbage_collection_threshold:1.0"), IsRefused("below 1"));
  EXPECT_THAT(ParseConfig("per_process_memory_fraction:nan"), IsRefused("from 0 to 1"));
  EXPECT_THAT(ParseConfig("roundup_power2_divisions:3"), IsRefused("power of two"));
  EXPECT_THAT(ParseConfig("roundup_power2_divisions:[32:3]"), IsRefused("power of two"));
  EXPECT_THAT(ParseConfig("roundup_power2_divisions:[32:4"), IsRefused("closing bracket"));
  EXPECT_THAT(ParseConfig("throw_on_cudamalloc_oom:maybe"), IsRefused("True or False"));
  EXPECT_THAT(ParseConfig(std::string(kMiB, ',')), IsRefused("longer than"));
}

TEST(ConfigTest, EachVariableTakesEffectAndTheWinnerIsReported) {
  const char* const variables[] = {"PYTORCH_ALLOC_CONF", "PYTORCH_NPU_ALLOC_CONF",
                                   "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF",
                                   "BERTH_CONF"};
  uint64_t limit = 0;
  for (const char* const variable : variables) {
    setenv(variable, ("limit_mb:" + std::to_string(++limit)).c_str(), 1);
    ASSERT_OK_AND_ASSIGN(const ParsedConfig parsed, ConfigFromEnvironment());
    EXPECT_EQ(parsed.variable, variable);
    EXPECT_EQ(parsed.config.limit_bytes, limit * kMiB);
  }
  setenv("BERTH_CONF", "x", 1);
  EXPECT_THAT(ConfigFromEnvironment(), IsRefused("BERTH_CONF: "));
  for (const char* const variable : variables) unsetenv(variable);
}

class BothVariablesTest : public testing::Test {
 protected:
  ~BothVariablesTest() override {
    unsetenv("BERTH_CONF");
    unsetenv("PYTORCH_CUDA_ALLOC_CONF");
  }

  static absl::StatusOr<ParsedConfig> ParseBoth(const char* berth_text, const char* pytorch_text) {
    setenv("BERTH_CONF", berth_text, 1);
    setenv("PYTORCH_CUDA_ALLOC_CONF", pytorch_text, 1);
    return ConfigFromEnvironment();
  }
};

TEST_F(BothVariablesTest, PyTorchMemoryFractionAppliesUnlessOverridden) {
  constexpr char kHalf[] = "per_process_memory_fraction:0.5";
  ASSERT_OK_AND_ASSIGN(const ParsedConfig parsed, ParseBoth("backend:sim", kHalf));
  EXPECT_EQ(parsed.config.memory_fraction, 0.5);
  EXPECT_EQ(parsed.backend, "sim");
  EXPECT_THAT(parsed.notices, testing::IsEmpty());
  EXPECT_EQ(ParseBoth("per_process_memory_fraction:1", kHalf).value().config.memory_fraction, 1);
  EXPECT_THAT(ParseBoth("", "per_process_memory_fraction:half"),
              IsRefused("PYTORCH_CUDA_ALLOC_CONF: "));
}

TEST_F(BothVariablesTest, OtherPyTorchKeysAreSkippedWithOneNotice) {
  ASSERT_OK_AND_ASSIGN(const ParsedConfig parsed,
                       ParseBoth("",
                                 "expandable_segments:False,future_key:[1:2,3:4],"
                                 "per_process_memory_fraction:0.25"));
  EXPECT_EQ(parsed.config, AllocatorConfig{.memory_fraction = 0.25});
  EXPECT_THAT(parsed.notices, testing::ElementsAre(testing::HasSubstr("PYTORCH_CUDA_ALLOC_CONF")));
}

}  // namespace
}  // namespace berth
