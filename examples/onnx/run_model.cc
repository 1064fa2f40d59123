// Compiles an ONNX classifier, runs it on a grey image, and prints its probabilities.

#include <algorithm>
#include <cstdio>
#include <memory>
#include <print>
#include <span>

#include "berth/base/status_macros.h"
#include "berth/executor/context.h"
#include "berth/integrations/onnx/compiler.h"
#include "berth/integrations/onnx/kernels.h"
#include "berth/runtime/host/host_device.h"

namespace {

// The host device's memory is ordinary memory.
std::span<float> Floats(const berth::Block& block) {
  return {berth::PointerTo<float>(block.address()), block.bytes() / sizeof(float)};
}

absl::Status Classify(const char* path) {
  const auto memory = berth::DeviceMemory::Create(std::make_shared<berth::HostDevice>());

  BERTH_ASSIGN_OR_RETURN(const auto ort, berth::onnx::Ort::Open());
  BERTH_ASSIGN_OR_RETURN(const auto compiled, berth::onnx::Compile(*ort, path, {.streams = 2}));
  berth::KernelRegistry kernels;
  berth::onnx::RegisterKernels(ort, kernels);
  BERTH_ASSIGN_OR_RETURN(const auto model, berth::Model::Load(compiled, memory, kernels));

  BERTH_ASSIGN_OR_RETURN(const berth::Stream stream, memory->timeline().CreateStream());
  const auto allocate = [&](const berth::Plan::Tensor& tensor) {
    return memory->allocator().Allocate(tensor.region.bytes, stream);
  };
  BERTH_ASSIGN_OR_RETURN(const berth::Block image, allocate(model->plan().inputs[0]));
  BERTH_ASSIGN_OR_RETURN(const berth::Block probabilities, allocate(model->plan().outputs[0]));
  std::ranges::fill(Floats(image), 0.5f);

  BERTH_ASSIGN_OR_RETURN(const auto context, berth::Context::Create(model));
  BERTH_RETURN_IF_ERROR(context->BindInput(0, image));
  BERTH_RETURN_IF_ERROR(context->BindOutput(0, probabilities));
  BERTH_RETURN_IF_ERROR(context->Run(stream).status());
  BERTH_RETURN_IF_ERROR(context->Wait());
  for (const float probability : Floats(probabilities)) std::println("{:g}", probability);
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Classify(argc > 1 ? argv[1] : "examples/tiny_net/model.onnx");
  if (!status.ok()) std::println(stderr, "{}", status.ToString());
  return status.ok() ? 0 : 1;
}
