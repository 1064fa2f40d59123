#include "berth/integrations/onnx/harness.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/elements.h"
#include "berth/integrations/onnx/messages.h"
#include "berth/proto/model.pb.h"

namespace berth::onnx {
namespace {

constexpr size_t kMaxRetiredRuns = 1024;
constexpr uint64_t kMaxRetiredBytes = 256 * kMiB;

absl::Status SetDimensions(const Plan& plan, Dimensions dimensions, Context& context) {
  for (size_t i = 0; i < plan.dimensions.size(); ++i) {
    const std::string& name = plan[plan.dimensions[i].allocation].name;
    const auto given = dimensions.extract(name);
    if (given.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          Label("dimension", name), " has no size; set it with --dim ", Printable(name), "=N"));
    }
    BERTH_RETURN_IF_ERROR(context.SetDimension(i, given.mapped()));
  }
  if (dimensions.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the compiled model has no open ",
                                                 Label("dimension", dimensions.begin()->first)));
}

// An opaque tensor is bytes. The dimensions that scale a tensor come first in its shape.
absl::StatusOr<std::vector<Port>> Ports(const Plan& plan, std::span<const Plan::Tensor> tensors,
                                        const Dimensions& dimensions) {
  std::vector<Port> ports;
  for (const Plan::Tensor& tensor : tensors) {
    std::vector<int64_t> dims;
    if (plan.CoversAllocation(tensor.region)) {
      for (const AllocationId scale : plan[tensor.region.allocation].scaled_by) {
        dims.push_back(dimensions.at(plan[scale].name));
      }
    }
    const bool opaque = tensor.element_type == proto::OPAQUE;
    if (opaque) {
      dims.push_back(static_cast<int64_t>(tensor.region.bytes));
    } else {
      dims.append_range(tensor.shape);
    }
    BERTH_ASSIGN_OR_RETURN(
        TensorType type, At(Label("tensor", tensor.name),
                            TensorType::Create(opaque ? proto::UINT8 : tensor.element_type, dims)));
    ports.push_back({tensor.name, std::move(type)});
  }
  return ports;
}

}  // namespace

absl::StatusOr<Harness> Harness::Create(std::shared_ptr<const Model> model,
                                        const ContextOptions& options,
                                        const Dimensions& dimensions) {
  Harness harness;
  const Plan& plan = model->plan();
  BERTH_ASSIGN_OR_RETURN(harness.stream_, model->memory().timeline().CreateStream());
  BERTH_ASSIGN_OR_RETURN(harness.context_, Context::Create(model, options));
  BERTH_RETURN_IF_ERROR(SetDimensions(plan, dimensions, *harness.context_));
  BERTH_ASSIGN_OR_RETURN(harness.inputs_, Ports(plan, plan.inputs, dimensions));
  BERTH_ASSIGN_OR_RETURN(harness.outputs_, Ports(plan, plan.outputs, dimensions));
  harness.frozen_.resize(plan.inputs.size());
  harness.model_ = std::move(model);
  return harness;
}

std::vector<Tensor> Harness::RandomInputs(uint64_t seed) const {
  std::vector<Tensor> tensors;
  for (const Port& port : inputs_) tensors.push_back(RandomTensor(port.type, seed++));
  return tensors;
}

// Every run has been waited for, so the host may write to whatever the allocator gives.
absl::StatusOr<Block> Harness::Upload(const Plan::Tensor& tensor, const std::string& bytes,
                                      Block block) {
  DeviceMemory& memory = model_->memory();
  const MemoryType type = model_->plan()[tensor.region.allocation].memory_type;
  if (!block) {
    BERTH_ASSIGN_OR_RETURN(block, memory.allocator(type).Allocate(bytes.size(), stream_));
  }
  if (!bytes.empty()) {
    BERTH_RETURN_IF_ERROR(memory.device().Write(block.address(), std::as_bytes(std::span(bytes))));
  }
  return block;
}

// Returns the outputs' blocks, then the inputs'.
absl::StatusOr<std::vector<Block>> Harness::Bind(std::span<const Tensor> inputs,
                                                 std::span<const Tensor> outputs) {
  const Plan& plan = model_->plan();
  std::vector<Block> blocks;
  for (size_t i = 0; i < outputs.size(); ++i) {
    BERTH_ASSIGN_OR_RETURN(blocks.emplace_back(), Upload(plan.outputs[i], outputs[i].bytes, {}));
    BERTH_RETURN_IF_ERROR(context_->BindOutput(i, blocks.back()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (plan.inputs[i].host) {
      const Buffer host = Buffer::Host(std::as_bytes(std::span(inputs[i].bytes)));
      BERTH_RETURN_IF_ERROR(context_->BindInput(i, host));
      continue;
    }
    BERTH_ASSIGN_OR_RETURN(blocks.emplace_back(),
                           Upload(plan.inputs[i], inputs[i].bytes, frozen_[i]));
    BERTH_RETURN_IF_ERROR(context_->BindInput(i, blocks.back()));
    if (plan.inputs[i].frozen) frozen_[i] = blocks.back();
  }
  return blocks;
}

void Harness::Retire(std::vector<Block> blocks) {
  uint64_t bytes = 1;
  for (const Block& block : blocks) bytes += block.bytes();
  retired_.push_back(std::move(blocks));
  if (retired_.size() > std::clamp<uint64_t>(kMaxRetiredBytes / bytes, 1, kMaxRetiredRuns)) {
    retired_.pop_front();
  }
}

absl::StatusOr<Harness::Result> Harness::Run(std::span<const Tensor> inputs) {
  Result result;
  for (const Port& port : outputs_) {
    result.outputs.push_back({port.type, std::string(port.type.bytes(), '\xff')});
  }
  BERTH_ASSIGN_OR_RETURN(std::vector<Block> blocks, Bind(inputs, result.outputs));

  const Stopwatch stopwatch;
  BERTH_ASSIGN_OR_RETURN(result.report, context_->Run(stream_));
  BERTH_RETURN_IF_ERROR(context_->Wait());
  result.time = stopwatch.Read();

  for (size_t i = 0; i < outputs_.size(); ++i) {
    const std::span bytes = std::as_writable_bytes(std::span(result.outputs[i].bytes));
    if (bytes.empty()) continue;
    BERTH_RETURN_IF_ERROR(model_->memory().device().Read(bytes, blocks[i].address()));
  }
  if (!outputs_.empty()) result.first_output = blocks.front().address();
  Retire(std::move(blocks));
  return result;
}

}  // namespace berth::onnx
