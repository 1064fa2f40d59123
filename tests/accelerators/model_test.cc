// Runs one model through the CUDA and Ascend back ends, over their stand-in drivers.

#include <algorithm>
#include <chrono>
#include <vector>

#include "berth/base/status_matchers.h"
#include "berth/examples/cuda/affine_ptx.h"
#include "berth/executor/context.h"
#include "berth/proto/model.pb.h"
#include "berth/runtime/backends.h"
#include "berth/runtime/standin/standin.h"
#include "google/protobuf/text_format.h"

namespace berth {
namespace {

// y = 2x + 1, four times over: a kernel for each placement, then a copy that ACL cannot do
// directly.
constexpr char kModel[] = R"pb(
  allocations { kind: BOUND bytes: 64 }
  allocations { kind: FEATURE bytes: 512 }
  allocations { kind: BOUND bytes: 64 }
  inputs { name: "x" allocation: 0 bytes: 64 }
  outputs { name: "y" allocation: 2 bytes: 64 }
  tasks {
    operands { allocation: 0 bytes: 64 }
    operands { allocation: 1 bytes: 64 role: OUTPUT }
    launch { kernel: "affine_from_table" }
  }
  tasks {
    operands { allocation: 1 bytes: 64 }
    operands { allocation: 1 offset: 128 bytes: 64 role: OUTPUT }
    launch {
      kernel: "affine_from_table"
      blocks {
        placement: HOST_SVM_TABLE
        bytes: 16
        sites { operand: 0 }
        sites { operand: 1 position: 8 }
      }
    }
  }
  tasks {
    operands { allocation: 1 offset: 128 bytes: 64 }
    operands { allocation: 1 offset: 256 bytes: 64 role: OUTPUT }
    launch {
      kernel: "affine_from_table"
      blocks {
        placement: TASK_SCHEDULER_TABLE
        bytes: 16
        sites { operand: 0 }
        sites { operand: 1 position: 8 }
      }
    }
  }
  tasks {
    operands { allocation: 1 offset: 256 bytes: 64 }
    operands { allocation: 1 offset: 388 bytes: 64 role: OUTPUT }
    launch { kernel: "affine_by_value" by_value: true }
  }
  tasks {
    operands { allocation: 1 offset: 388 bytes: 64 }
    operands { allocation: 2 bytes: 64 role: OUTPUT }
    copy {}
  }
  format_version: 1
)pb";

// Queues more runs than there are staging buffers before it waits for any.
void ExpectEachRunToSeeItsBindings(std::string_view backend, SimDevice& hardware,
                                   const ContextOptions& options) {
  ASSERT_OK_AND_ASSIGN(const auto device, OpenDevice(backend));
  const auto memory = DeviceMemory::Create(device);
  KernelRegistry kernels;
  for (const char* name : {"affine_from_table", "affine_by_value"}) {
    kernels.Register(name, {.name = name, .image = kAffinePtx}, {.blocks = {16, 1, 1}});
  }
  proto::CompiledModel message;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(kModel, &message));
  if (options.refresh == RefreshPath::kDeviceKernel) {  // It needs every table in HBM.
    for (int task : {1, 2}) message.mutable_tasks(task)->mutable_launch()->clear_blocks();
  }
  ASSERT_OK_AND_ASSIGN(const auto model, Model::Load(message, memory, kernels));
  ASSERT_OK_AND_ASSIGN(const Stream stream, memory->timeline().CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto context, Context::Create(model, options));

  std::vector<Block> outputs;
  std::vector<float> values(16);
  for (int run = 0; run < 12; ++run) {
    ASSERT_OK_AND_ASSIGN(const Block x, memory->allocator().Allocate(64, stream));
    ASSERT_OK_AND_ASSIGN(outputs.emplace_back(), memory->allocator().Allocate(64, stream));
    std::ranges::fill(values, run);
    ASSERT_OK(device->Upload(stream.handle(), x.address(), std::as_bytes(std::span(values))));
    ASSERT_OK(context->BindInput(0, x));
    ASSERT_OK(context->BindOutput(0, outputs.back()));
    ASSERT_OK(context->Run(stream));
  }
  // The driver cannot skip queued work, so a cancelled run completes.
  ASSERT_OK_AND_ASSIGN(const Block x, memory->allocator().Allocate(64, stream));
  ASSERT_OK_AND_ASSIGN(const Block y, memory->allocator().Allocate(64, stream));
  ASSERT_OK(context->BindInput(0, x));
  ASSERT_OK(context->BindOutput(0, y));
  ASSERT_OK_AND_ASSIGN(const RunHandle handle, context->SubmitRun(stream));
  handle.Cancel();
  EXPECT_FALSE(handle.WaitFor(std::chrono::milliseconds(1)).value());
  hardware.FinishAll();
  EXPECT_TRUE(handle.WaitFor(std::chrono::hours(1)).value());
  ASSERT_OK(context->Wait());
  for (int run = 0; run < 12; ++run) {
    ASSERT_OK(device->Read(std::as_writable_bytes(std::span(values)), outputs[run].address()));
    EXPECT_THAT(values, testing::Each(16.0f * run + 15));
  }
}

TEST(Accelerators, CudaRunsAModelInEveryWay) {
  SimDevice& gpu = standin::Load(standin::kCudaLibrary);
  for (RefreshPath path : {RefreshPath::kHostPatch, RefreshPath::kDeviceKernel}) {
    for (Distribution distribution : {Distribution::kEachRun, Distribution::kGraph}) {
      ExpectEachRunToSeeItsBindings("cuda", gpu, {.refresh = path, .distribution = distribution});
    }
  }
  EXPECT_OK(gpu.Check());
  EXPECT_EQ(gpu.live_objects(), SimObjects{.streams = 2});  // The driver's own two.
}

TEST(Accelerators, AscendRunsItWithoutTheCapabilitiesItLacks) {
  SimDevice& npu = standin::Load(standin::kAclLibrary);
  ExpectEachRunToSeeItsBindings("ascend", npu, {});
  EXPECT_OK(npu.Check());
  EXPECT_EQ(npu.live_objects().total(), 0);
}

}  // namespace
}  // namespace berth
