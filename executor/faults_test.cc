// Fails the Nth device call of a load, a run or an unload, for every N.

#include <initializer_list>
#include <memory>
#include <print>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/status_matchers.h"
#include "berth/executor/test_rig.h"

namespace berth {
namespace {

// y = x + 15, with weights, state, a host input of zeros, two streams, a copy, and one tensor of
// the given kind.
std::string ModelText(std::string_view kind) {
  return absl::StrCat(R"(
    stream_count: 2
    allocations { kind: BOUND bytes: 64 } inputs { bytes: 64 }
    allocations { bytes: 1024 } outputs { allocation: 1 offset: 512 bytes: 64 }
    allocations { kind: WEIGHTS bytes: 1 data: "\014" }
    allocations { kind: PERSISTENT bytes: 64 }
    allocations { bytes: 64 kind: )",
                      kind, R"( }
    allocations { kind: BOUND bytes: 1 } inputs { allocation: 5 bytes: 1 host: true }
    tasks { operands { bytes: 64 } operands { allocation: 2 bytes: 1 }
            operands { allocation: 3 bytes: 1 } operands { allocation: 5 bytes: 1 }
            operands { allocation: 1 bytes: 64 role: OUTPUT } launch { kernel: "sum" } }
    tasks { record: 0 } tasks { stream: 1 wait: 0 }
    tasks { stream: 1 operands { allocation: 1 bytes: 64 }
            operands { allocation: 4 bytes: 64 role: OUTPUT }
            launch { kernel: "sum" by_value: true } }
    tasks { stream: 1 record: 1 } tasks { wait: 1 }
    tasks { operands { allocation: 4 bytes: 64 }
            operands { allocation: 1 offset: 256 bytes: 64 role: OUTPUT } copy {} }
    tasks { stream: 1 operands { bytes: 64 }
            operands { allocation: 1 offset: 768 bytes: 64 role: OUTPUT } copy {} }
    tasks { operands { allocation: 1 offset: 256 bytes: 64 }
            operands { allocation: 1 offset: 512 bytes: 64 role: OUTPUT }
            launch { kernel: "sum" blocks { bytes: 2048 sites { operand: 0 }
                                            sites { operand: 1 position: 8 } } } })");
}

struct Variant {
  std::string text;
  ContextOptions options;
  SimOptions device;
  bool in_arena = false;
};

std::vector<Variant> Variants() {
  std::vector<Variant> variants;
  for (const RefreshPath path :
       {RefreshPath::kPerTask, RefreshPath::kHostPatch, RefreshPath::kDeviceKernel}) {
    variants.push_back({ModelText("RUN_TIME"), {.refresh = path, .staging_buffers = 2}});
    Variant graph{ModelText("FEATURE"), {.refresh = path, .staging_buffers = 2}, {}, true};
    graph.device.max_inline_refresh_bytes = 0;
    graph.device.capabilities.translation = true;
    graph.device.capabilities.virtual_memory = false;
    variants.push_back(graph);
  }
  return variants;
}

// One fault on a fresh device.
class Trial {
 public:
  Trial(const Variant& variant, std::shared_ptr<SimDevice> device)
      : variant_(variant), rig_(device) {
    for (int run = 0; run < kRuns; ++run) {
      inputs_.push_back(rig_.Filled(20 * run, 64));
      outputs_.push_back(rig_.Filled(0, 64));
    }
    if (variant.in_arena) {
      variant_.options.arena = FeatureArena::Create(rig_.memory, rig_.Filled(0)).value();
    }
  }

  absl::Status Load() {
    BERTH_ASSIGN_OR_RETURN(context_, rig_.Instantiate(variant_.text, variant_.options));
    return context_->BindInput(1, Buffer::Host(std::span(zero_)));
  }

  // More runs than staging buffers, on two streams.
  absl::Status Queue() {
    for (int run = 0; run < kRuns; ++run) {
      BERTH_RETURN_IF_ERROR(BindBoth(*context_, inputs_[run], outputs_[run]));
      BERTH_RETURN_IF_ERROR(context_->Run(run % 2 == 0 ? rig_.stream : second_).status());
    }
    return absl::OkStatus();
  }

  // Then one more, from and to host memory.
  absl::Status Run() {
    BERTH_RETURN_IF_ERROR(Queue());
    std::vector<std::byte> bytes(64, std::byte{100});
    const Buffer host = Buffer::Host(std::span(bytes));
    BERTH_RETURN_IF_ERROR(BindBoth(*context_, host, host));
    BERTH_RETURN_IF_ERROR(context_->RunAndWait().status());
    EXPECT_THAT(bytes, testing::Each(std::byte{115}));
    return absl::OkStatus();
  }

  absl::Status Unload() {
    context_.reset();
    return absl::OkStatus();
  }

  void ExpectRightValues() const {
    for (int run = 0; run < kRuns; ++run) {
      EXPECT_EQ(rig_.ValueOf(inputs_[run]), 20 * run);
      EXPECT_EQ(rig_.ValueOf(outputs_[run]), 20 * run + 15);
    }
  }

 private:
  static constexpr int kRuns = 4;

  Variant variant_;
  Rig rig_;
  Stream second_ = rig_.NewStream();
  std::vector<Block> inputs_;
  std::vector<Block> outputs_;
  const std::byte zero_[1] = {};
  std::unique_ptr<Context> context_;
};

using Step = absl::Status (Trial::*)();

// Takes the steps in turn, once for each device call of the faulty one. Returns how many there are.
int Sweep(const Variant& variant, std::initializer_list<Step> steps, Step faulty) {
  for (int n = 1; !testing::Test::HasFailure(); ++n) {
    SCOPED_TRACE(absl::StrCat(Name(variant.options.refresh), ", call ", n));
    const auto device = std::make_shared<SimDevice>(variant.device);
    {
      Trial trial(variant, device);
      for (const Step step : steps) {
        if (step == faulty) device->FailNthCall(n);
        absl::Status status = (trial.*step)();
        if (device->ClearFault()) {
          EXPECT_OK(status);
          return n - 1;
        }
        // There is no error where the allocator gets round the fault.
        if (step == faulty && !status.ok()) {
          EXPECT_THAT(status, StatusIs(absl::StatusCode::kInternal, "injected fault"));
          status = (trial.*step)();
        }
        EXPECT_OK(status);
        if (!status.ok()) return 0;
      }
      trial.ExpectRightValues();
    }
    EXPECT_OK(device->Check());
    // An unload can lose only the object that the driver refused to destroy.
    EXPECT_LE(device->live_objects().total(), faulty == &Trial::Unload ? 1 : 0);
    EXPECT_EQ(device->counters().reserved_bytes, 0);
  }
  return 0;
}

void SweepEveryVariant(std::initializer_list<Step> steps, Step faulty) {
  int faults = 0;
  for (const Variant& variant : Variants()) faults += Sweep(variant, steps, faulty);
  std::println("{} faults injected", faults);
  EXPECT_GT(faults, 0);
}

TEST(FaultsTest, AFailedLoadLeaksNothingAndTheNextWorks) {
  SweepEveryVariant({&Trial::Load, &Trial::Run}, &Trial::Load);
}

TEST(FaultsTest, AFailedRunLeavesLiveBlocksIntactAndTheNextWorks) {
  SweepEveryVariant({&Trial::Load, &Trial::Run}, &Trial::Run);
}

TEST(FaultsTest, AFailedUnloadStillWaitsForItsRuns) {
  SweepEveryVariant({&Trial::Load, &Trial::Queue, &Trial::Unload}, &Trial::Unload);
}

}  // namespace
}  // namespace berth
