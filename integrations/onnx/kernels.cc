#include "berth/integrations/onnx/kernels.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/crash_note.h"
#include "berth/integrations/onnx/kernel_name.h"
#include "berth/integrations/onnx/messages.h"
#include "berth/integrations/onnx/node_session.h"
#include "berth/integrations/onnx/operand_aliasing.h"
#include "berth/integrations/onnx/operators.h"

namespace berth::onnx {
namespace {

// ONNX Runtime goes by the payload, so it must not say more than the task's operands allow.
absl::Status CheckOperands(const pb::GraphProto& graph,
                           std::span<const KernelRequest::Operand> operands) {
  const size_t inputs = graph.input_size();
  if (operands.size() != inputs + graph.output_size()) {
    return absl::InvalidArgumentError(absl::StrCat("it has ", operands.size(),
                                                   " operands, but its payload has ",
                                                   inputs + graph.output_size()));
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool is_input = i < inputs;
    const pb::ValueInfoProto& value = is_input ? graph.input(i) : graph.output(i - inputs);
    BERTH_ASSIGN_OR_RETURN(const TensorType type, At("its payload", TypeOf(value.type())));
    if (operands[i].bytes != type.bytes() ||
        operands[i].role != (is_input ? OperandRole::kInput : OperandRole::kOutput)) {
      return absl::InvalidArgumentError(
          absl::StrCat("operand ", i, " is not the ", is_input ? "input " : "output ",
                       type.ToString(), " that its payload describes"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<pb::ModelProto> ParsePayload(const KernelRequest& request) {
  pb::ModelProto model;
  if (!model.ParseFromArray(request.payload.data(), static_cast<int>(request.payload.size()))) {
    return absl::InvalidArgumentError("its payload is not an ONNX model");
  }
  BERTH_RETURN_IF_ERROR(CheckOperands(model.graph(), request.operands));
  return model;
}

// Whether a task gains from a session of its own. One with a matrix of weights does, as ONNX
// Runtime may prepack it, and a random operator's session holds its generator.
bool NeedsOwnSession(const pb::GraphProto& graph, NodeSession::Addresses weights) {
  for (int i = 0; i < graph.input_size(); ++i) {
    if (weights[i] && graph.input(i).type().tensor_type().shape().dim_size() > 1) return true;
  }
  return !std::ranges::all_of(graph.node(), IsDeterministic);
}

// Makes the tasks' sessions. Those with the same payload share one where they can, and give it
// their weights at each run. That saves memory, and keeps the session in the processor's cache.
class Sessions {
 public:
  explicit Sessions(std::shared_ptr<const Ort> ort) : ort_(std::move(ort)) {}

  const Ort& ort() const { return *ort_; }

  // `model` is the request's payload.
  absl::StatusOr<std::shared_ptr<const NodeSession>> For(const KernelRequest& request,
                                                         pb::ModelProto model) {
    std::vector<const void*> weights;
    for (const auto& input : request.operands.first(model.graph().input_size())) {
      weights.push_back(PointerTo(input.weights));
    }
    if (NeedsOwnSession(model.graph(), weights)) return Create(std::move(model), weights);
    std::ranges::fill(weights, nullptr);
    const std::scoped_lock lock(mutex_);
    std::weak_ptr<const NodeSession>& shared = by_payload_[request.payload];
    if (auto session = shared.lock()) return session;
    BERTH_ASSIGN_OR_RETURN(auto session, Create(std::move(model), weights));
    shared = session;
    return session;
  }

 private:
  // The result keeps ONNX Runtime open.
  absl::StatusOr<std::shared_ptr<const NodeSession>> Create(pb::ModelProto model,
                                                            NodeSession::Addresses weights) const {
    BERTH_ASSIGN_OR_RETURN(auto session, NodeSession::Create(*ort_, std::move(model), weights,
                                                             NodeSession::Use::kRepeated));
    return std::shared_ptr<const NodeSession>(
        session.release(), [ort = ort_](const NodeSession* done) { delete done; });
  }

  const std::shared_ptr<const Ort> ort_;
  std::mutex mutex_;  // Guards `by_payload_`.
  absl::flat_hash_map<std::string, std::weak_ptr<const NodeSession>> by_payload_;
};

struct NodeTask {
  absl::Status Run(std::span<const DeviceAddress> operands) const {
    absl::FixedArray<const void*> pointers(operands.size());
    std::ranges::transform(operands, pointers.begin(), PointerTo<const void>);
    const std::span addresses(pointers.data(), pointers.size());
    const OperandAliasing::InputCopies copies = aliasing.CopyUnsafeInputs(addresses);
    const CrashNote note(label);
    return At(label, session->Run(addresses));
  }

  std::string label;
  OperandAliasing aliasing;
  std::shared_ptr<const NodeSession> session;
};

absl::StatusOr<Kernel> MakeKernel(Sessions& sessions, const KernelRequest& request) {
  BERTH_ASSIGN_OR_RETURN(pb::ModelProto model, ParsePayload(request));
  BERTH_ASSIGN_OR_RETURN(OperandAliasing aliasing,
                         OperandAliasing::Create(model.graph(), sessions.ort().version()));
  const auto task =
      std::make_shared<NodeTask>(Label("task", request.task_name), std::move(aliasing));
  // The kernel comes first, because it refuses a device whose weights a session could not read.
  BERTH_ASSIGN_OR_RETURN(Kernel kernel, HostKernel(request, std::bind_front(&NodeTask::Run, task)));
  const CrashNote note(task->label);
  BERTH_ASSIGN_OR_RETURN(task->session, sessions.For(request, std::move(model)));
  return kernel;
}

}  // namespace

void RegisterKernels(std::shared_ptr<const Ort> ort, KernelRegistry& registry) {
  registry.RegisterFactory(
      kKernelName, [sessions = std::make_shared<Sessions>(std::move(ort))](
                       const KernelRequest& request) { return MakeKernel(*sessions, request); });
}

}  // namespace berth::onnx
