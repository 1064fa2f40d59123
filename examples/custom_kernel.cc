// Runs a model given as text, with a kernel of its own, on new buffers each time.

#include <chrono>
#include <memory>
#include <print>
#include <span>

#include "berth/base/status_macros.h"
#include "berth/executor/context.h"
#include "berth/proto/model_file.h"
#include "berth/runtime/host/host_device.h"

namespace {

// y = square(square(x)) on one float, by way of feature memory.
constexpr char kModel[] = R"(
  format_version: 1
  allocations { name: "x" kind: BOUND bytes: 4 }
  allocations { name: "y" kind: BOUND bytes: 4 }
  allocations { name: "scratch" kind: FEATURE bytes: 4 }
  inputs { name: "x" allocation: 0 bytes: 4 element_type: FLOAT32 }
  outputs { name: "y" allocation: 1 bytes: 4 element_type: FLOAT32 }
  tasks {
    operands { allocation: 0 bytes: 4 }
    operands { allocation: 2 bytes: 4 role: OUTPUT }
    launch { kernel: "square" }
  }
  tasks {
    operands { allocation: 2 bytes: 4 }
    operands { allocation: 1 bytes: 4 role: OUTPUT }
    launch { kernel: "square" }
  })";

absl::StatusOr<berth::Kernel> MakeSquare(const berth::KernelRequest& request) {
  const size_t count = request.operands[0].bytes / sizeof(float);
  return berth::HostKernel(request, [count](std::span<const berth::DeviceAddress> operands) {
    const float* from = berth::PointerTo<float>(operands[0]);
    float* to = berth::PointerTo<float>(operands[1]);
    for (size_t i = 0; i < count; ++i) to[i] = from[i] * from[i];
    return absl::OkStatus();
  });
}

// Runs once more with the current bindings, and cancels what has not started after a timeout.
absl::Status RunWithTimeout(berth::Context* context, berth::StreamRef stream) {
  BERTH_ASSIGN_OR_RETURN(berth::RunHandle run, context->SubmitRun(stream));
  BERTH_ASSIGN_OR_RETURN(const bool finished, run.WaitFor(std::chrono::seconds(30)));
  if (!finished) run.Cancel();
  return run.Wait();
}

absl::Status Run() {
  auto memory = berth::DeviceMemory::Create(std::make_shared<berth::HostDevice>());
  berth::KernelRegistry kernels;
  kernels.RegisterFactory("square", MakeSquare);
  BERTH_ASSIGN_OR_RETURN(auto message, berth::ParseModelText(kModel));
  BERTH_ASSIGN_OR_RETURN(auto model, berth::Model::Load(message, memory, kernels));
  BERTH_ASSIGN_OR_RETURN(auto context, berth::Context::Create(model));
  BERTH_ASSIGN_OR_RETURN(berth::Stream stream, memory->timeline().CreateStream());

  berth::Block x;
  berth::Block y;
  for (const float value : {2.0f, 3.0f, 4.0f}) {
    BERTH_ASSIGN_OR_RETURN(x, memory->allocator().Allocate(sizeof(float), stream));
    BERTH_ASSIGN_OR_RETURN(y, memory->allocator().Allocate(sizeof(float), stream));
    *berth::PointerTo<float>(x.address()) = value;  // Safe, since the stream is idle.

    BERTH_RETURN_IF_ERROR(context->BindInput(0, x));
    BERTH_RETURN_IF_ERROR(context->BindOutput(0, y));
    BERTH_ASSIGN_OR_RETURN(berth::RunReport report, context->Run(stream));
    BERTH_RETURN_IF_ERROR(context->Wait());

    const float result = *berth::PointerTo<float>(y.address());
    std::println("{}^4 = {}; refreshed {} with {} bytes", value, result,
                 Name(report.refresh.policy), report.refresh.uploaded_bytes);
    if (result != value * value * value * value) return absl::InternalError("wrong result");
  }
  return RunWithTimeout(context.get(), stream);
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::println(stderr, "{}", status.message());
  return status.ok() ? 0 : 1;
}
