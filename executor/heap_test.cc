// A warm run makes no heap allocation: in the executor, the allocator or the host device.

#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "berth/base/status_matchers.h"
#include "berth/executor/heap_counter.h"
#include "berth/executor/test_rig.h"
#include "berth/runtime/host/host_device.h"

namespace berth {
namespace {

// Two streams, a host input, a copied output, and each way to take arguments.
std::string ModelText(std::string_view middle_kind) {
  return absl::StrCat(R"(
    stream_count: 2
    allocations { kind: BOUND bytes: 64 } inputs { bytes: 64 }
    allocations { kind: BOUND bytes: 8 } inputs { allocation: 1 bytes: 8 host: true }
    allocations { bytes: 128 } outputs { allocation: 2 offset: 64 bytes: 64 }
    allocations { bytes: 64 kind: )",
                      middle_kind, R"( }
    tasks { operands { bytes: 64 } operands { allocation: 1 bytes: 8 }
            operands { allocation: 2 bytes: 64 role: OUTPUT } launch { kernel: "idle" } }
    tasks { operands { bytes: 64 } operands { allocation: 3 bytes: 64 role: OUTPUT }
            launch { kernel: "idle" by_value: true } }
    tasks { record: 0 } tasks { stream: 1 wait: 0 }
    tasks { stream: 1 operands { allocation: 3 bytes: 64 }
            operands { allocation: 2 offset: 64 bytes: 64 role: OUTPUT } copy {} })");
}

void ExpectNoAllocation(std::string_view middle_kind, const ContextOptions& options) {
  Rig rig(std::make_shared<HostDevice>());
  rig.kernels.Register("idle", {.host_function = [](auto) { return absl::OkStatus(); }});
  const uint64_t cold = HeapAllocations();
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(ModelText(middle_kind), options));
  const std::byte host_input[8] = {};
  ASSERT_OK(context->BindInput(1, Buffer::Host(std::span(host_input))));
  const Block blocks[] = {rig.Filled(0), rig.Filled(0), rig.Filled(0)};
  const Stream streams[] = {rig.NewStream(), rig.NewStream()};
  const auto run = [&](int count) {
    absl::Status status;
    for (int i = 0; i < count; ++i) {
      status.Update(BindBoth(*context, blocks[i % 3], blocks[(i + 1) % 3]));
      status.Update(context->Run(streams[i % 2]).status());
      status.Update(context->Wait());
      const absl::StatusOr<RunHandle> handle = context->SubmitRun(streams[i % 2]);
      status.Update(handle.ok() ? handle->Wait() : handle.status());
      status.Update(context->RunAndWait().status());
    }
    return status;
  };
  ASSERT_OK(run(60));
  const uint64_t warm = HeapAllocations();
  const absl::Status status = run(120);
  EXPECT_EQ(HeapAllocations() - warm, 0);
  EXPECT_OK(status);
  EXPECT_GT(warm, cold);
}

TEST(HeapTest, AWarmRunAllocatesNothing) {
  for (const RefreshPath path :
       {RefreshPath::kPerTask, RefreshPath::kHostPatch, RefreshPath::kDeviceKernel}) {
    SCOPED_TRACE(Name(path));
    ExpectNoAllocation("FEATURE", {path, Distribution::kGraph});
    ExpectNoAllocation("FEATURE", {path, Distribution::kEachRun});
    ExpectNoAllocation("RUN_TIME", {path});
  }
}

TEST(HeapTest, NorDoesAHostKernelWithManyOperands) {
  Rig rig(std::make_shared<HostDevice>());
  uint64_t spread = 0;
  rig.kernels.RegisterFactory("wide", [&](const KernelRequest& request) {
    return HostKernel(request, [&](std::span<const DeviceAddress> operands) {
      spread = operands.back() - operands.front();
      return absl::OkStatus();
    });
  });
  std::string text = "allocations { bytes: 100 } tasks { launch { kernel: 'wide' }";
  for (int i = 0; i < 100; ++i) absl::StrAppend(&text, " operands { bytes: 1 offset: ", i, " }");
  ASSERT_OK_AND_ASSIGN(auto context, rig.Instantiate(text + " }"));
  absl::Status status;
  uint64_t warm = 0;
  // The allocator's lock allocates once, when it has seen enough of this thread to favour it.
  for (int run = 0; run < 200; ++run) {
    if (run == 100) warm = HeapAllocations();
    status.Update(context->Run(rig.stream).status());
    status.Update(context->Wait());
  }
  EXPECT_EQ(HeapAllocations() - warm, 0);
  EXPECT_OK(status);
  EXPECT_EQ(spread, 99);
}

}  // namespace
}  // namespace berth
