// Runs in flight, the ways a task takes its arguments, and diagnostics.

#include "berth/executor/context.h"

#include <cstring>
#include <memory>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "berth/base/status_matchers.h"
#include "berth/executor/test_rig.h"
#include "berth/runtime/host/host_device.h"
#include "berth/runtime/mock/mock_device.h"

namespace berth {
namespace {

using ::testing::ElementsAre;
using ::testing::Return;

class EveryWayTest : public testing::TestWithParam<std::tuple<RefreshPath, Distribution>> {
 protected:
  static ContextOptions Options() {
    return {.refresh = std::get<0>(GetParam()), .distribution = std::get<1>(GetParam())};
  }
};

INSTANTIATE_TEST_SUITE_P(
    , EveryWayTest,
    testing::Combine(testing::Values(RefreshPath::kPerTask, RefreshPath::kHostPatch,
                                     RefreshPath::kDeviceKernel),
                     testing::Values(Distribution::kEachRun, Distribution::kGraph)));

TEST_P(EveryWayTest, QueuedRunsEachSeeTheirOwnBindings) {
  for (const int stream_count : {1, 2}) {
    const Rig rig(std::make_shared<SimDevice>(SimOptions{.max_inline_refresh_bytes = 0}));
    ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(kAddTwo, Options()));
    const Stream streams[] = {rig.NewStream(), rig.NewStream()};
    std::vector<Block> inputs;
    std::vector<Block> outputs;
    for (uint8_t run = 0; run < 8; ++run) {
      ASSERT_OK(BindBoth(*context, inputs.emplace_back(rig.Filled(10 * run)),
                         outputs.emplace_back(rig.Filled(0))));
      ASSERT_OK(context->Run(streams[run % stream_count]));
    }

    ASSERT_OK(context->Wait());
    for (int run = 0; run < 8; ++run) EXPECT_EQ(rig.ValueOf(outputs[run]), 10 * run + 2);
    EXPECT_OK(rig.sim().Check());
  }
}

TEST_P(EveryWayTest, TableReaderByValueKernelAndCopyAllFollowOneInput) {
  const Rig rig;
  ASSERT_OK_AND_ASSIGN(auto model, rig.Load(R"(
    allocations { kind: BOUND bytes: 1048576 } inputs { bytes: 1048576 }
    allocations { kind: BOUND bytes: 64 } outputs { allocation: 1 bytes: 64 }
    allocations { kind: BOUND bytes: 64 } outputs { allocation: 2 bytes: 64 }
    allocations { kind: BOUND bytes: 64 } outputs { allocation: 3 bytes: 64 }
    tasks { operands { bytes: 64 } operands { allocation: 1 bytes: 64 role: OUTPUT }
            launch { kernel: "sum" } }
    tasks { operands { offset: 64 bytes: 64 } operands { allocation: 2 bytes: 64 role: OUTPUT }
            launch { kernel: "sum" by_value: true } }
    tasks { operands { offset: 128 bytes: 64 } operands { allocation: 3 bytes: 64 role: OUTPUT }
            copy {} })"));
  // Two contexts of the one model, whose runs interleave.
  std::unique_ptr<Context> contexts[2];
  std::vector<Block> outputs;
  for (auto& context : contexts) {
    ASSERT_OK_AND_ASSIGN(context, Context::Create(model, Options()));
    for (int i = 0; i < 3; ++i) {
      ASSERT_OK(context->BindOutput(i, outputs.emplace_back(rig.Filled(0, 64))));
    }
  }
  const Stream streams[] = {rig.NewStream(), rig.NewStream()};
  std::vector<Block> inputs;
  for (uint8_t run = 0; run < 4; ++run) {
    ASSERT_OK(contexts[run % 2]->BindInput(0, inputs.emplace_back(rig.Filled(10 * run, 1 << 20))));
    ASSERT_OK_AND_ASSIGN(const RunReport report, contexts[run % 2]->Run(streams[run % 2]));
    const bool patched = run >= 2 && Options().distribution == Distribution::kGraph;
    EXPECT_EQ(report.nodes_updated, patched ? 2 : 0);
  }
  ASSERT_OK(rig.memory->timeline().SynchronizeDevice());
  std::vector<int> values;
  for (const Block& output : outputs) values.push_back(rig.ValueOf(output));
  EXPECT_THAT(values, ElementsAre(21, 21, 20, 31, 31, 30));
  EXPECT_OK(rig.sim().Check());
}

TEST_P(EveryWayTest, WithRefreshDisabledARunUsesStaleAddressesAndIsCaught) {
  const auto device =
      std::make_shared<testing::NiceMock<MockDevice>>(std::make_shared<HostDevice>());
  const Rig rig(device);
  ContextOptions verifying = Options();
  verifying.verify_tables = true;
  ASSERT_OK_AND_ASSIGN(auto plain, rig.Instantiate(kAddTwo, Options()));
  ASSERT_OK_AND_ASSIGN(auto checked, rig.Instantiate(kAddTwo, verifying));
  const Block blocks[] = {rig.Filled(1), rig.Filled(0), rig.Filled(10), rig.Filled(0)};
  for (Context* context : {plain.get(), checked.get()}) {
    ASSERT_OK(BindBoth(*context, blocks[0], blocks[1]));
    ASSERT_OK(context->RunAndWait());
    ASSERT_OK(BindBoth(*context, blocks[2], blocks[3]));
  }
  ON_CALL(*device, Copy).WillByDefault(Return(absl::OkStatus()));
  ON_CALL(*device, LaunchRefresh).WillByDefault(Return(absl::OkStatus()));
  ASSERT_OK(plain->RunAndWait());
  EXPECT_EQ(rig.ValueOf(blocks[3]), 0);  // Not 12.
  EXPECT_THAT(checked->RunAndWait(), StatusIs(absl::StatusCode::kDataLoss, "the block of task 0"));
}

TEST_P(EveryWayTest, ContextsRunSideBySideOnTheHost) {
  const Rig rig(std::make_shared<HostDevice>());
  ASSERT_OK_AND_ASSIGN(auto model, rig.Load(kAddTwo));
  ASSERT_OK_AND_ASSIGN(auto arena, FeatureArena::Create(rig.memory, rig.Filled(0)));
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      ContextOptions options = Options();
      if (thread < 2) options.arena = arena;
      ASSERT_OK_AND_ASSIGN(auto context, Context::Create(model, options));
      const Stream streams[] = {rig.NewStream(), rig.NewStream()};
      std::vector<Block> outputs;
      for (int run = 0; run < 12; ++run) {
        const Block input = rig.Filled(50 * thread + run);
        ASSERT_OK(BindBoth(*context, input, outputs.emplace_back(rig.Filled(0))));
        ASSERT_OK(context->Run(streams[run % 2]));
      }
      ASSERT_OK(context->Wait());
      for (int run = 0; run < 12; ++run) {
        EXPECT_EQ(rig.ValueOf(outputs[run]), 50 * thread + run + 2);
      }
    });
  }
}

// 1,000 tasks. Task i adds one to a byte of input i % 200, at offset i / 200, for byte i of output
// 0.
std::string ManyBindings() {
  std::string text = "allocations { kind: BOUND bytes: 1000 } outputs { bytes: 1000 }";
  for (int input = 1; input <= 200; ++input) {
    absl::StrAppend(
        &text, "allocations { kind: BOUND bytes: 8 } inputs { bytes: 8 allocation: ", input, " }");
  }
  for (int task = 0; task < 1000; ++task) {
    absl::StrAppend(
        &text, "tasks { launch { kernel: 'sum' } operands { bytes: 1 allocation: ", 1 + task % 200,
        " offset: ", task / 200, " } operands { bytes: 1 role: OUTPUT offset: ", task, " } }");
  }
  return text;
}

TEST_P(EveryWayTest, AFewOfManyBindingsChangeInOneStepThatIsRetriedIfItFails) {
  const Rig rig(std::make_shared<SimDevice>(SimOptions{
      .capabilities = {.refresh_kernel = true, .scatter_kernel = true, .graphs = true}}));
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(ManyBindings(), Options()));
  const Block blocks[] = {rig.Filled(0), rig.Filled(10), rig.Filled(20)};
  const Block output = rig.Filled(0);
  ASSERT_OK(context->BindOutput(0, output));
  for (int input = 0; input < 200; ++input) ASSERT_OK(context->BindInput(input, blocks[0]));
  ASSERT_OK(context->RunAndWait());

  std::vector<uint8_t> expected(1000, 1);
  for (const int round : {1, 2}) {
    for (const int input : {3, 77, 150}) {
      ASSERT_OK(context->BindInput(input, blocks[round]));
      for (int task = input; task < 1000; task += 200) expected[task] = 10 * round + 1;
    }
    if (round == 2) {
      const bool kernel = Options().refresh == RefreshPath::kDeviceKernel;
      rig.sim().FailCall(kernel ? SimCall::kLaunchRefresh : SimCall::kCopy);
      ASSERT_FALSE(context->RunAndWait().ok());
    }
    ASSERT_OK_AND_ASSIGN(const RunReport report, context->RunAndWait());
    EXPECT_LE(report.refresh.transfers, 1);
    EXPECT_LE(report.refresh.launches, 1);
    std::vector<uint8_t> actual(1000);
    ASSERT_OK(rig.sim().Read(std::as_writable_bytes(std::span(actual)), output.address()));
    EXPECT_EQ(actual, expected);
  }
  EXPECT_EQ(context->RunAndWait().value().refresh.uploaded_bytes, 0);
}

TEST(GraphTest, IsDistributedOnceAndTableReadersAreNeverPatched) {
  const Rig rig(std::make_shared<SimDevice>(SimOptions{.capabilities = {.graphs = true}}));
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(kAddTwo));
  for (int run = 0; run < 3; ++run) {
    const Block blocks[] = {rig.Filled(run), rig.Filled(0)};
    ASSERT_OK(BindBoth(*context, blocks[run % 2], blocks[1 - run % 2]));
    ASSERT_OK(context->RunAndWait());
  }
  const SimCounters calls = rig.sim().counters();
  EXPECT_EQ(calls.count(SimCall::kCreateGraph), 1);
  EXPECT_EQ(calls.count(SimCall::kLaunchGraph), 3);
  EXPECT_EQ(calls.count(SimCall::kUpdateGraph) + calls.count(SimCall::kLaunch), 0);
}

TEST(GraphTest, NeedsTheCapability) {
  const Rig rig(std::make_shared<SimDevice>(SimOptions{.capabilities = {}}));
  EXPECT_EQ(rig.Instantiate(kAddTwo).value()->distribution(), Distribution::kEachRun);
  EXPECT_THAT(rig.Instantiate(kAddTwo, {.distribution = Distribution::kGraph}),
              StatusIs(kInvalid, "the device has no graphs"));
}

TEST(ContextTest, RunsOnAForeignStreamUnlessItIsCapturing) {
  const Rig rig;
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(kAddTwo));
  const Block blocks[] = {rig.Filled(1), rig.Filled(0)};
  ASSERT_OK(BindBoth(*context, blocks[0], blocks[1]));
  // The second stream gets the handle of the first, whose run has not finished.
  for (int run = 0; run < 2; ++run) {
    ASSERT_OK_AND_ASSIGN(const StreamHandle stream, rig.sim().CreateStream());
    ASSERT_OK(context->Run(StreamRef::Foreign(stream)));
    ASSERT_OK(rig.sim().DestroyStream(stream));
  }
  ASSERT_OK(context->Wait());
  EXPECT_EQ(rig.ValueOf(blocks[1]), 3);
  ASSERT_OK_AND_ASSIGN(const StreamHandle capturing, rig.sim().CreateStream());
  ASSERT_OK(rig.sim().BeginCapture(capturing));
  EXPECT_THAT(context->Run(StreamRef::Foreign(capturing)),
              StatusIs(absl::StatusCode::kFailedPrecondition, "cannot be captured"));
  EXPECT_OK(rig.sim().EndCapture(capturing));
  EXPECT_OK(rig.sim().Check());
}

TEST(ContextTest, KernelErrorsReachTheCaller) {
  Rig rig(std::make_shared<HostDevice>());
  rig.kernels.RegisterFactory("fail", [](const KernelRequest& request) {
    return HostKernel(
        request, [text = std::string(request.payload)](auto) { return absl::AbortedError(text); });
  });
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(R"(
    stream_count: 2 tasks { stream: 1 launch { kernel: "fail" payload: "broken" } })"));
  EXPECT_THAT(context->RunAndWait(), StatusIs(absl::StatusCode::kAborted, "broken"));
  ASSERT_OK(context->Run(rig.stream));
  EXPECT_THAT(context->Wait(), StatusIs(absl::StatusCode::kAborted, "broken"));
  EXPECT_THAT(rig.Load("tasks { name: 't' launch { kernel: 'absent' } }"),
              StatusIs(kInvalid, "task 0 't': no kernel 'absent' is registered"));
}

TEST(ContextTest, KernelThatRewritesItsBlockGetsThePerTaskPath) {
  Rig rig;
  const KernelFactory sum = *rig.kernels.Find("sum");
  rig.kernels.RegisterFactory("sum", [&](const KernelRequest& request) {
    Kernel kernel = sum(request).value();
    kernel.hooks.rewrite_blocks = [](auto operands, auto blocks) {
      const DeviceAddress list[] = {operands[0].address, operands[1].address};
      std::memcpy(blocks[0].bytes.data(), list, sizeof list);
      return absl::OkStatus();
    };
    return kernel;
  });
  const std::string text =
      absl::StrReplaceAll(kAddTwo, {{R"("sum")", R"("sum" blocks { bytes: 16 })"}});
  EXPECT_THAT(rig.Instantiate(text, {.refresh = RefreshPath::kHostPatch}),
              StatusIs(kInvalid, "use the per-task path"));
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(text));
  const Block blocks[] = {rig.Filled(1), rig.Filled(0), rig.Filled(0)};
  for (int run = 0; run < 2; ++run) {
    ASSERT_OK(BindBoth(*context, blocks[run], blocks[run + 1]));
    EXPECT_EQ(context->RunAndWait().value().refresh.path, RefreshPath::kPerTask);
  }
  EXPECT_EQ(rig.ValueOf(blocks[2]), 5);
}

struct Dumper : RunObserver {
  absl::Status AfterRefresh(StreamRef, const RefreshReport& report) override {
    refresh_launches += report.launches;
    return absl::OkStatus();
  }
  absl::Status AfterTask(const TaskView& task) override {
    DeviceAddress first{};
    std::memcpy(&first, task.table_blocks[0].bytes.data(), sizeof first);
    EXPECT_EQ(first, task.operands[0].address);
    if (task.index == 0) inputs.push_back(first);
    return absl::OkStatus();
  }

  uint32_t refresh_launches = 0;
  std::vector<DeviceAddress> inputs;
};

TEST(DiagnosticsTest, DumpsSeeCurrentBlocksThoughTheDeviceWroteThem) {
  const Rig rig;
  Dumper dumper;
  ASSERT_OK_AND_ASSIGN(
      auto context,
      rig.Instantiate(kAddTwo, {.refresh = RefreshPath::kDeviceKernel, .observer = &dumper}));
  const Block blocks[] = {rig.Filled(1), rig.Filled(0)};
  for (int run = 0; run < 2; ++run) {
    ASSERT_OK(BindBoth(*context, blocks[run], blocks[1 - run]));
    ASSERT_OK(context->RunAndWait());
  }
  EXPECT_THAT(dumper.inputs, ElementsAre(blocks[0].address(), blocks[1].address()));
  EXPECT_EQ(dumper.refresh_launches, 2);
}

TEST(DiagnosticsTest, TheClockIsReadOnlyWhenStagesAreTimed) {
  static int reads;
  reads = 0;
  const auto clock = [] {
    return std::chrono::steady_clock::time_point() + ++reads * std::chrono::nanoseconds(1);
  };
  const Rig rig;
  const Block blocks[] = {rig.Filled(1), rig.Filled(0)};
  for (const bool timed : {false, true}) {
    ASSERT_OK_AND_ASSIGN(auto context,
                         rig.Instantiate(kAddTwo, {.time_stages = timed, .clock = clock}));
    ASSERT_OK(BindBoth(*context, blocks[0], blocks[1]));
    const StageTimes times = context->RunAndWait().value().times;
    EXPECT_EQ(reads > 0, timed);
    for (const Stage stage : {Stage::kPrepare, Stage::kPolicy, Stage::kLaunch}) {
      EXPECT_EQ(times[std::to_underlying(stage)].count(), timed ? 1 : 0) << Name(stage);
    }
  }
}

TEST(FormatTest, VersionOneStillRuns) {
  for (const char* path :
       {"executor/testdata/version_1.berth", "executor/testdata/version_1.txtpb"}) {
    const Rig rig;
    ASSERT_OK_AND_ASSIGN(auto model, Model::LoadFile(path, rig.memory, rig.kernels));
    ASSERT_OK_AND_ASSIGN(auto context, Context::Create(model));
    const std::vector<std::byte> h(16, std::byte{100});
    ASSERT_OK(context->BindInput(model->FindInput("h").value(), Buffer::Host(std::span(h))));
    for (int run = 1; run <= 2; ++run) {
      const Block blocks[] = {rig.Filled(run, 16), rig.Filled(0, 16), rig.Filled(0, 16)};
      ASSERT_OK(BindBoth(*context, blocks[0], blocks[1]));
      ASSERT_OK(context->BindOutput(model->FindOutput("echo").value(), blocks[2]));
      EXPECT_EQ(context->RunAndWait().value().io_bytes_copied, 16);
      EXPECT_EQ(rig.ValueOf(blocks[1]), run + 10 + 100 + 3);
      EXPECT_EQ(rig.ValueOf(blocks[2]), run);
    }
    EXPECT_OK(rig.sim().Check());
  }
}

}  // namespace
}  // namespace berth
