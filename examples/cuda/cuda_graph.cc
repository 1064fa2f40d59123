// Runs a model on a GPU as one CUDA graph, with its input and output at new addresses each time.
// The first kernel follows the refreshed argument table; the second is patched in place.

#include <algorithm>
#include <print>
#include <span>
#include <vector>

#include "berth/base/status_macros.h"
#include "berth/examples/cuda/affine_ptx.h"
#include "berth/executor/context.h"
#include "berth/proto/model.pb.h"
#include "berth/runtime/cuda/cuda_device.h"
#include "google/protobuf/text_format.h"

namespace {

constexpr char kModel[] = R"pb(
  allocations { name: "x" kind: BOUND bytes: 4096 }
  allocations { name: "between" kind: FEATURE bytes: 4096 }
  allocations { name: "y" kind: BOUND bytes: 4096 }
  inputs { name: "x" allocation: 0 bytes: 4096 }
  outputs { name: "y" allocation: 2 bytes: 4096 }
  tasks {
    operands { allocation: 0 bytes: 4096 }
    operands { allocation: 1 bytes: 4096 role: OUTPUT }
    launch { kernel: "affine_from_table" }
  }
  tasks {
    operands { allocation: 1 bytes: 4096 }
    operands { allocation: 2 bytes: 4096 role: OUTPUT }
    launch { kernel: "affine_by_value" by_value: true }
  }
  format_version: 1
)pb";

absl::Status Run() {
  BERTH_ASSIGN_OR_RETURN(const auto device, berth::OpenCudaDevice());
  const auto memory = berth::DeviceMemory::Create(device);

  berth::KernelRegistry kernels;
  for (const char* name : {"affine_from_table", "affine_by_value"}) {
    kernels.Register(name, {.name = name, .image = berth::kAffinePtx},
                     {.blocks = {8, 1, 1}, .threads = {128, 1, 1}});
  }
  berth::proto::CompiledModel message;
  if (!google::protobuf::TextFormat::ParseFromString(kModel, &message)) {
    return absl::InvalidArgumentError("the model does not parse");
  }
  BERTH_ASSIGN_OR_RETURN(const auto model, berth::Model::Load(message, memory, kernels));
  BERTH_ASSIGN_OR_RETURN(const berth::Stream stream, memory->timeline().CreateStream());
  BERTH_ASSIGN_OR_RETURN(
      const auto context,
      berth::Context::Create(model, {.distribution = berth::Distribution::kGraph}));

  std::vector<berth::Block> held;  // So that each run gets new addresses.
  for (int run = 1; run <= 3; ++run) {
    BERTH_ASSIGN_OR_RETURN(const berth::Block x, memory->allocator().Allocate(4096, stream));
    BERTH_ASSIGN_OR_RETURN(const berth::Block y, memory->allocator().Allocate(4096, stream));
    held.insert(held.end(), {x, y});
    std::vector<float> values(1024, run);
    BERTH_RETURN_IF_ERROR(
        device->Upload(stream.handle(), x.address(), std::as_bytes(std::span(values))));

    BERTH_RETURN_IF_ERROR(context->BindInput(0, x));
    BERTH_RETURN_IF_ERROR(context->BindOutput(0, y));
    BERTH_ASSIGN_OR_RETURN(const berth::RunReport report, context->Run(stream));
    BERTH_RETURN_IF_ERROR(context->Wait());

    BERTH_RETURN_IF_ERROR(device->Read(std::as_writable_bytes(std::span(values)), y.address()));
    if (std::ranges::count(values, 4.0f * run + 3) != std::ssize(values)) {
      return absl::DataLossError("y is not 4x + 3");
    }
    std::println("x = {}, y = {}; graph nodes patched: {}, tensor bytes copied: {}", run, values[0],
                 report.nodes_updated, report.io_bytes_copied);
  }
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::println(stderr, "{}", status.message());
  return status.ok() ? 0 : 1;
}
