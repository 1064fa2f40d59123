// Models with several streams, and tensors allocated at run time.

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/executor/test_rig.h"
#include "berth/runtime/host/host_device.h"

namespace berth {
namespace {

struct RandomGraph {
  std::string text;
  uint8_t output = 0;  // For an input of zeros.
};

// Each task sums two earlier tensors. The last writes the output, on any stream.
RandomGraph MakeGraph(int seed, std::string_view kind, bool with_waits = true) {
  constexpr int kTasks = 24;
  constexpr int kStreams = 4;
  std::mt19937 random(seed);
  std::string text = absl::StrCat("stream_count: ", kStreams, R"(
    allocations { kind: BOUND bytes: 256 } inputs { bytes: 256 })");
  std::vector<uint8_t> values = {0};
  for (int tensor = 1; tensor <= kTasks; ++tensor) {
    const std::string task = absl::StrCat("tasks { stream: ", random() % kStreams);
    std::string operands;
    uint8_t value = 1;
    for (int i = 0; i < 2; ++i) {
      const int input = tensor - 1 - static_cast<int>(random() % std::min(tensor, 5));
      if (input != 0 && with_waits) absl::StrAppend(&text, task, " wait: ", input, " }");
      absl::StrAppend(&operands, " operands { bytes: 256 allocation: ", input, " }");
      value += values[input];
    }
    values.push_back(value);
    absl::StrAppend(&text, "allocations { bytes: 256 kind: ", kind, " }", task, operands,
                    "operands { bytes: 256 role: OUTPUT allocation: ", tensor,
                    " } launch { kernel: 'sum' by_value: ", kind == "RUN_TIME", " } }", task,
                    " record: ", tensor, " }");
  }
  absl::StrAppend(&text, "outputs { bytes: 256 allocation: ", kTasks, " }");
  return {text, values.back()};
}

void ExpectRightOutputs(const Rig& rig, const RandomGraph& graph, Distribution distribution) {
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(graph.text, {.distribution = distribution}));
  const Stream streams[] = {rig.NewStream(), rig.NewStream()};
  const Block input = rig.Filled(0, 256);
  std::vector<Block> outputs;
  for (int run = 0; run < 3; ++run) {
    ASSERT_OK(BindBoth(*context, input, outputs.emplace_back(rig.Filled(0, 256))));
    ASSERT_OK(context->Run(streams[run % 2]));
  }
  ASSERT_OK(rig.memory->timeline().Synchronize(streams[0]));
  for (const Block& output : outputs) EXPECT_EQ(rig.ValueOf(output), graph.output);
}

TEST(StreamsTest, RandomGraphsGiveTheRightOutputWithNoRace) {
  for (int seed = 0; seed < 20; ++seed) {
    for (const bool on_host : {false, true}) {
      SCOPED_TRACE(seed);
      const Rig rig = on_host ? Rig(std::make_shared<HostDevice>())
                              : Rig(std::make_shared<SimDevice>(SimOptions{.seed = seed}));
      ExpectRightOutputs(rig, MakeGraph(seed, "FEATURE"), Distribution::kEachRun);
      ExpectRightOutputs(rig, MakeGraph(seed, "FEATURE"), Distribution::kGraph);
      ExpectRightOutputs(rig, MakeGraph(seed, "RUN_TIME"), Distribution::kAutomatic);
      EXPECT_EQ(rig.memory->LeakReport(), "");
      EXPECT_OK(on_host ? absl::OkStatus() : rig.sim().Check());
    }
  }
}

TEST(StreamsTest, GraphWithoutItsWaitsIsRefusedAtLoad) {
  EXPECT_THAT(Rig().Load(MakeGraph(1, "FEATURE", /*with_waits=*/false).text),
              StatusIs(kInvalid, "data race"));
}

// A chain of copies that hops between two streams. Each tensor is `rows` MiB.
std::string PingPong(int hops) {
  std::string text = R"(
    stream_count: 2 dimensions { name: "rows" max: 1024 }
    allocations { kind: BOUND bytes: 1048576 scaled_by: 0 } inputs { name: "x" bytes: 1048576 })";
  for (int hop = 1; hop <= hops; ++hop) {
    const std::string task = absl::StrCat("tasks { stream: ", hop % 2);
    if (hop > 1) absl::StrAppend(&text, task, " wait: 0 }");
    absl::StrAppend(&text, "allocations { name: 'hop' kind: RUN_TIME bytes: 1048576 scaled_by: 0 }",
                    task, " copy {} operands { bytes: 1048576 allocation: ", hop - 1,
                    " } operands { bytes: 1048576 role: OUTPUT allocation: ", hop, " } }", task,
                    " record: 0 }");
  }
  return absl::StrCat(text, "outputs { bytes: 1048576 allocation: ", hops, " }");
}

TEST(RunTimeTest, MemoryIsReusedAcrossStreamsAndTheOutputOutlivesItsContext) {
  const Rig rig;
  const Block input = rig.Filled(9, 64 * kMiB);
  Block output;
  {
    ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(PingPong(15)));
    ASSERT_OK(context->BindInput(0, input));
    ASSERT_OK(context->SetDimension(0, 64));
    rig.sim().ResetCounters();
    ASSERT_OK_AND_ASSIGN(const RunReport report, context->Run(rig.stream));
    EXPECT_EQ(report.io_bytes_copied, 0);
    EXPECT_EQ(rig.sim().counters().syncs(), 0);
    EXPECT_LT(rig.sim().counters().peak_reserved_bytes, 4 * 64 * kMiB);
    ASSERT_OK_AND_ASSIGN(output, context->TakeOutput(0));
    EXPECT_FALSE(context->TakeOutput(0).ok());
  }
  EXPECT_EQ(output.bytes(), 64 * kMiB);
  EXPECT_EQ(rig.ValueOf(output), 9);
  EXPECT_OK(rig.sim().Check());
}

TEST(RunTimeTest, SizesFollowTheDimension) {
  const Rig rig;
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(PingPong(2)));
  const Block input = rig.Filled(9, 3 * kMiB);
  ASSERT_OK(context->BindInput(0, input));
  EXPECT_THAT(context->RunAndWait(), StatusIs(kInvalid, "dimension 'rows' is not set"));
  EXPECT_THAT(context->SetDimension(0, 1025), StatusIs(kInvalid, "from 1 to 1024, not 1025"));
  ASSERT_OK(context->SetDimension(0, 4));
  EXPECT_THAT(context->RunAndWait(), StatusIs(kInvalid, "input 'x' needs 4194304 bytes"));
  for (const uint64_t rows : {3, 1}) {
    ASSERT_OK(context->SetDimension(0, rows));
    ASSERT_OK(context->RunAndWait());
    EXPECT_EQ(context->TakeOutput(0).value().bytes(), rows * kMiB);
  }
}

TEST(RunTimeTest, OutOfMemoryNamesTheTensorAndTheNextRunWorks) {
  const Rig rig(std::make_shared<SimDevice>(SimOptions{.capacity = 256 * kMiB}));
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(PingPong(3)));
  const Block input = rig.Filled(9, 100 * kMiB);
  ASSERT_OK(context->BindInput(0, input));
  ASSERT_OK(context->SetDimension(0, 100));
  EXPECT_THAT(context->Run(rig.stream),
              StatusIs(absl::StatusCode::kResourceExhausted, "task 3: 'hop': "));
  ASSERT_OK(context->SetDimension(0, 60));
  ASSERT_OK(context->RunAndWait());
  EXPECT_EQ(rig.ValueOf(context->TakeOutput(0).value()), 9);
  EXPECT_OK(rig.sim().Check());
}

}  // namespace
}  // namespace berth
