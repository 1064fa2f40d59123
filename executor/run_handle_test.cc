// The status of a run: who receives a task's error, waiting, and cancellation.

#include "berth/executor/run_handle.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <functional>
#include <future>
#include <memory>
#include <span>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/executor/test_rig.h"
#include "berth/runtime/host/host_device.h"

namespace berth {
namespace {

using ::testing::ElementsAre;

constexpr auto kCancelled = absl::StatusCode::kCancelled;
constexpr auto kOutOfRange = absl::StatusCode::kOutOfRange;
constexpr std::string_view kTaskError = "task 0 'validate': the input is 255";
constexpr uint8_t kInvalidInput = 255;

// y = x + 1. Task 'validate' fails on kInvalidInput. A launch and a copy on another stream, and the
// copy of the output, depend on it.
constexpr std::string_view kModel = R"(
  stream_count: 2
  allocations { kind: BOUND bytes: 1 } inputs { name: "x" bytes: 1 }
  allocations { bytes: 2 } outputs { name: "y" allocation: 1 offset: 1 bytes: 1 }
  tasks { name: "validate" operands { bytes: 1 } launch { kernel: "validate" by_value: true } }
  tasks { record: 0 } tasks { stream: 1 wait: 0 }
  tasks { name: "add" stream: 1 operands { bytes: 1 }
          operands { allocation: 1 bytes: 1 role: OUTPUT } launch { kernel: "sum" } }
  tasks { stream: 1 operands { allocation: 1 bytes: 1 }
          operands { allocation: 1 offset: 1 bytes: 1 role: OUTPUT } copy {} })";

enum class Backend : uint8_t { kHost, kSim };

class RunStatusTest : public testing::TestWithParam<std::tuple<Backend, Distribution>> {
 protected:
  RunStatusTest() {
    rig_.kernels.Register(
        "validate", {.host_function = [this](auto arguments) { return Validate(arguments); }});
    const KernelFactory make_sum = *rig_.kernels.Find("sum");
    rig_.kernels.RegisterFactory("sum", [this, make_sum](const KernelRequest& request) {
      const auto count_and_sum = [this, sum = make_sum(request).value().source](auto arguments) {
        ++add_count_;
        return sum->host_function(arguments);
      };
      return Kernel{std::make_shared<KernelSource>(KernelSource{.host_function = count_and_sum})};
    });
    context_ = CreateContext();
  }

  ~RunStatusTest() override {
    context_.reset();
    EXPECT_OK(IsOnHost() ? absl::OkStatus() : rig_.sim().Check());
  }

  static bool IsOnHost() { return std::get<Backend>(GetParam()) == Backend::kHost; }

  absl::Status Validate(std::span<const std::byte> arguments) {
    if (on_validate_) on_validate_();
    DeviceAddress address{};
    std::memcpy(&address, arguments.data(), sizeof address);
    std::byte input[1];
    BERTH_RETURN_IF_ERROR(rig_.memory->device().Read(input, address));
    if (input[0] != std::byte{kInvalidInput}) return absl::OkStatus();
    absl::Status error = absl::OutOfRangeError("the input is 255");
    error.SetPayload("test/detail", absl::Cord("payload"));
    return error;
  }

  std::unique_ptr<Context> CreateContext() {
    return rig_.Instantiate(kModel, {.distribution = std::get<Distribution>(GetParam())}).value();
  }

  // Binds new blocks, which hold `input` and zero, and returns `context`.
  Context& BindRequest(Context& context, uint8_t input) {
    EXPECT_OK(BindBoth(context, inputs_.emplace_back(rig_.Filled(input, 1)),
                       outputs_.emplace_back(rig_.Filled(0, 1))));
    return context;
  }
  RunHandle SubmitRequest(uint8_t input) {
    return BindRequest(*context_, input).SubmitRun(rig_.stream).value();
  }

  std::vector<int> ReadOutputs() const {
    std::vector<int> values;
    for (const Block& output : outputs_) values.push_back(rig_.ValueOf(output));
    return values;
  }

  // Work queued on the stream from now on does not start until the result is destroyed. On the sim
  // device it does not start until something waits for it.
  std::promise<void> StallStream() {
    std::promise<void> resume;
    if (!IsOnHost()) return resume;
    const auto stall = [resumed = resume.get_future().share()](auto) {
      resumed.wait();
      return absl::OkStatus();
    };
    Device& device = rig_.memory->device();
    EXPECT_OK(device.Launch(rig_.stream.handle(), {device.LoadKernel({"stall", stall}).value()}));
    return resume;
  }

  Rig rig_ = IsOnHost() ? Rig(std::make_shared<HostDevice>()) : Rig();
  std::atomic<int> add_count_ = 0;
  std::function<void()> on_validate_;
  std::vector<Block> inputs_;
  std::vector<Block> outputs_;
  std::unique_ptr<Context> context_;
};

INSTANTIATE_TEST_SUITE_P(, RunStatusTest,
                         testing::Combine(testing::Values(Backend::kHost, Backend::kSim),
                                          testing::Values(Distribution::kEachRun,
                                                          Distribution::kGraph)));

TEST_P(RunStatusTest, ErrorNamesTheTaskAndDependentTasksDoNotRun) {
  ASSERT_OK(BindRequest(*context_, 1).RunAndWait());
  const absl::Status status = BindRequest(*context_, kInvalidInput).RunAndWait().status();
  EXPECT_THAT(status, StatusIs(kOutOfRange, kTaskError));
  EXPECT_TRUE(status.GetPayload("test/detail").has_value());
  EXPECT_EQ(add_count_, 1);
  EXPECT_THAT(ReadOutputs(), ElementsAre(2, 0));
  EXPECT_OK(context_->Wait());
}

TEST_P(RunStatusTest, EachHandleHasItsOwnRunsStatus) {
  const RunHandle handles[] = {SubmitRequest(1), SubmitRequest(kInvalidInput), SubmitRequest(3)};
  EXPECT_EQ(handles[0].report().refresh.policy, Policy::kEverything);
  EXPECT_OK(handles[2].Wait());
  EXPECT_OK(context_->Wait());
  EXPECT_OK(handles[0].Wait());
  EXPECT_THAT(handles[1].Wait(), StatusIs(kOutOfRange, kTaskError));
  EXPECT_THAT(handles[1].Poll(), StatusIs(kOutOfRange, kTaskError));
  EXPECT_THAT(ReadOutputs(), ElementsAre(2, 0, 4));
}

TEST_P(RunStatusTest, ErrorDoesNotReachAnotherContextOnTheSameStream) {
  std::unique_ptr<Context> other = CreateContext();
  ASSERT_OK(BindRequest(*context_, kInvalidInput).Run(rig_.stream));
  ASSERT_OK(BindRequest(*other, 1).Run(rig_.stream));
  EXPECT_OK(other->Wait());
  other.reset();
  EXPECT_THAT(context_->Wait(), StatusIs(kOutOfRange, kTaskError));
  EXPECT_OK(context_->Wait());
  EXPECT_THAT(ReadOutputs(), ElementsAre(0, 2));
}

TEST_P(RunStatusTest, ErrorDoesNotReachTrimSynchronizationsOrLaterRuns) {
  ASSERT_OK(BindRequest(*context_, kInvalidInput).Run(rig_.stream));
  ASSERT_OK(rig_.memory->allocator().Allocate(4 * kMiB, rig_.stream));  // For Trim to wait for.
  EXPECT_OK(rig_.memory->allocator().Trim());
  EXPECT_OK(rig_.memory->timeline().SynchronizeDevice());
  EXPECT_OK(BindRequest(*context_, 1).RunAndWait());
  EXPECT_OK(SubmitRequest(2).Wait());
  EXPECT_THAT(context_->Wait(), StatusIs(kOutOfRange, kTaskError));
}

TEST_P(RunStatusTest, ErrorThatNoHandleReturnedGoesToTheContext) {
  std::ignore = SubmitRequest(kInvalidInput);
  EXPECT_THAT(context_->Wait(), StatusIs(kOutOfRange, kTaskError));
  RunHandle handle = SubmitRequest(kInvalidInput);
  EXPECT_OK(context_->Wait());
  handle = {};
  EXPECT_THAT(context_->Wait(), StatusIs(kOutOfRange, kTaskError));
  EXPECT_THAT(handle.Wait(), StatusIs(absl::StatusCode::kFailedPrecondition, "moved from"));
}

TEST_P(RunStatusTest, HandleOutlivesItsContext) {
  const RunHandle handles[] = {SubmitRequest(kInvalidInput), SubmitRequest(1)};
  context_.reset();
  handles[1].Cancel();
  EXPECT_THAT(handles[0].Wait(), StatusIs(kOutOfRange, kTaskError));
  EXPECT_OK(handles[1].Wait());
}

TEST_P(RunStatusTest, PollAndWaitForReportAnUnfinishedRun) {
  const RunHandle finished = SubmitRequest(1);
  std::promise<void> stall = StallStream();
  const RunHandle stalled = SubmitRequest(2);
  EXPECT_TRUE(finished.WaitFor(std::chrono::nanoseconds::max()).value());
  EXPECT_FALSE(stalled.Poll().value());
  if (IsOnHost()) {
    EXPECT_FALSE(stalled.WaitFor(std::chrono::milliseconds(1)).value());
  }
  stall.set_value();
  EXPECT_TRUE(stalled.WaitFor(std::chrono::hours(1)).value());
  EXPECT_TRUE(stalled.Poll().value());
  EXPECT_THAT(ReadOutputs(), ElementsAre(2, 3));
}

TEST_P(RunStatusTest, CancelSkipsOnlyItsOwnRun) {
  std::promise<void> stall = StallStream();
  const RunHandle handles[] = {SubmitRequest(1), SubmitRequest(2), SubmitRequest(3)};
  handles[1].Cancel();
  SubmitRequest(4).Cancel();
  stall.set_value();
  EXPECT_OK(context_->Wait());
  EXPECT_OK(handles[0].Wait());
  EXPECT_THAT(handles[1].Wait(), StatusIs(kCancelled, "task 0 'validate': not started"));
  EXPECT_OK(handles[2].Wait());
  EXPECT_THAT(ReadOutputs(), ElementsAre(2, 0, 4, 0));
}

TEST_P(RunStatusTest, CancelDuringATaskSkipsTheTasksAfterIt) {
  RunHandle handle;
  on_validate_ = [&] { handle.Cancel(); };
  std::promise<void> stall = StallStream();
  handle = SubmitRequest(1);
  stall.set_value();
  EXPECT_THAT(handle.Wait(), StatusIs(kCancelled, "task 3 'add': not started"));
  EXPECT_EQ(add_count_, 0);
}

TEST_P(RunStatusTest, OtherThreadsUseHandlesWhileTheContextQueuesRuns) {
  std::vector<std::jthread> threads;
  for (int run = 0; run < 32; ++run) {
    threads.emplace_back([run, handle = SubmitRequest(run % 3 == 0 ? kInvalidInput : run)] {
      if (run % 3 == 1) handle.Cancel();
      const absl::Status status = handle.Wait();
      if (run % 3 == 1 && absl::IsCancelled(status)) return;
      EXPECT_EQ(status.code(), run % 3 == 0 ? kOutOfRange : absl::StatusCode::kOk);
    });
  }
  EXPECT_OK(context_->Wait());
}

TEST(RunHandleTest, DeviceErrorOfAWaitBecomesTheRunsStatus) {
  const Rig rig;
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(kAddTwo));
  const Block blocks[] = {rig.Filled(1), rig.Filled(0)};
  ASSERT_OK(BindBoth(*context, blocks[0], blocks[1]));
  ASSERT_OK_AND_ASSIGN(const RunHandle handle, context->SubmitRun(rig.stream));
  rig.sim().FailCall(SimCall::kSynchronizeEvent);
  for (int wait = 0; wait < 2; ++wait) {
    EXPECT_THAT(handle.Wait(), StatusIs(absl::StatusCode::kInternal, "injected fault"));
  }
  EXPECT_OK(context->RunAndWait());
}

}  // namespace
}  // namespace berth
