#include "berth/integrations/onnx/importer.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/crash_note.h"
#include "berth/integrations/onnx/flatten.h"
#include "berth/integrations/onnx/input_types.h"
#include "berth/integrations/onnx/lowering.h"
#include "berth/integrations/onnx/messages.h"
#include "berth/integrations/onnx/operators.h"

namespace berth::onnx {
namespace {

constexpr int kMaxNodeOperands = 16'384;
constexpr uint64_t kMaxPayloadBytes = 256 * kMiB;
// Folding may make this much and twice the weights. After that it makes only what shapes need.
constexpr uint64_t kFoldAllowance = 256 * kMiB;
constexpr uint64_t kAlwaysFoldedBytes = kKiB;

void DropUnusedNodes(Graph& graph) {
  std::vector<bool> used(graph.values.size());
  for (const Graph::Tensor& output : graph.outputs) used[output.value] = true;
  const auto is_unused = [&](const Graph::Node& node) {
    return std::ranges::none_of(node.outputs, [&](size_t value) -> bool { return used[value]; });
  };
  for (const Graph::Node& node : std::views::reverse(graph.nodes)) {
    if (is_unused(node)) continue;
    for (const Graph::ValueIndex input : node.inputs) used[input] = true;
  }
  std::erase_if(graph.nodes, is_unused);
}

class Importer {
 public:
  Importer(Lowerer lowerer, const CompileOptions& options)
      : lowerer_(std::move(lowerer)), options_(options) {}

  absl::StatusOr<Graph> Run(pb::GraphProto& graph, std::span<pb::NodeProto> nodes) {
    graph_.name = Printable(graph.name());
    BERTH_RETURN_IF_ERROR(AddInitializers(graph));
    BERTH_RETURN_IF_ERROR(AddInputs(graph));
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (options_.progress) options_.progress(i, nodes.size());
      const std::string label = Label(nodes[i]);
      const CrashNote note(label);
      BERTH_RETURN_IF_ERROR(At(label, AddNode(nodes[i])));
    }
    if (graph.output().empty()) return absl::InvalidArgumentError("it has no outputs");
    for (const pb::ValueInfoProto& output : graph.output()) {
      BERTH_RETURN_IF_ERROR(At(Label("output", output.name()), AddOutput(output)));
    }
    DropUnusedNodes(graph_);
    return std::move(graph_);
  }

 private:
  absl::Status Name(const std::string& name, const TensorType& type, Graph::ValueIndex value) {
    if (tensors_.try_emplace(name, Graph::Tensor{Printable(name), type, value}).second) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(absl::StrCat(Label("tensor", name), " is defined twice"));
  }

  // An empty tensor has no values to wait for, so it is a constant.
  absl::Status Define(const std::string& name, const TensorType& type,
                      std::optional<std::string> constant = std::nullopt) {
    if (type.bytes() == 0) constant = "";
    graph_.values.push_back({Printable(name), type.bytes(), std::move(constant)});
    return Name(name, type, graph_.values.size() - 1);
  }

  absl::Status AddWeights(const std::string& name, pb::TensorProto& proto) {
    BERTH_ASSIGN_OR_RETURN(Tensor tensor, TakeTensor(proto));
    fold_allowance_ += 2 * tensor.bytes.size();
    return Define(name, tensor.type, std::move(tensor.bytes));
  }

  absl::Status AddInitializers(pb::GraphProto& graph) {
    if (!graph.sparse_initializer().empty()) {
      return At(Label("initializer", graph.sparse_initializer(0).values().name()), NotATensor());
    }
    for (pb::TensorProto& proto : *graph.mutable_initializer()) {
      BERTH_RETURN_IF_ERROR(
          At(Label("initializer", proto.name()), AddWeights(proto.name(), proto)));
    }
    return absl::OkStatus();
  }

  // An input that has an initializer is a constant.
  absl::Status AddInputs(const pb::GraphProto& graph) {
    std::vector<const pb::ValueInfoProto*> inputs;
    for (const pb::ValueInfoProto& input : graph.input()) {
      if (!tensors_.contains(input.name())) inputs.push_back(&input);
    }
    BERTH_ASSIGN_OR_RETURN(const auto types, GetInputTypes(inputs, options_));
    for (size_t i = 0; i < inputs.size(); ++i) {
      BERTH_RETURN_IF_ERROR(Define(inputs[i]->name(), types[i]));
      graph_.inputs.push_back(tensors_.at(inputs[i]->name()));
    }
    return absl::OkStatus();
  }

  absl::Status AddOutput(const pb::ValueInfoProto& output) {
    const auto found = tensors_.find(output.name());
    if (found == tensors_.end()) return absl::InvalidArgumentError("nothing produces it");
    const int32_t declared = output.type().tensor_type().elem_type();
    if (declared != pb::TensorProto::UNDEFINED && declared != found->second.type.element()) {
      return absl::InvalidArgumentError(absl::StrCat("it is declared as ", ElementName(declared),
                                                     ", but is ", found->second.type.ToString()));
    }
    graph_.outputs.push_back(found->second);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::optional<Argument>>> ArgumentsOf(
      const pb::NodeProto& node) const {
    std::vector<std::optional<Argument>> arguments;
    for (const std::string& name : node.input()) {
      std::optional<Argument>& argument = arguments.emplace_back();
      if (name.empty()) continue;
      const auto found = tensors_.find(name);
      if (found == tensors_.end()) {
        return absl::InvalidArgumentError(
            absl::StrCat("nothing produces its ", Label("input", name)));
      }
      const std::optional<std::string>& constant = graph_.values[found->second.value].constant;
      argument = Argument{found->second.type, constant ? &*constant : nullptr};
    }
    return arguments;
  }

  absl::Status AddNode(pb::NodeProto& node) {
    if (node.input_size() + node.output_size() > kMaxNodeOperands) {
      return absl::InvalidArgumentError(
          absl::StrCat("it has more than ", kMaxNodeOperands, " inputs and outputs"));
    }
    std::vector<std::string> outputs(std::from_range, node.output());
    std::erase(outputs, "");
    if (outputs.empty()) return absl::OkStatus();
    if (Is(node, "Constant") && node.attribute_size() == 1 && node.attribute(0).has_t()) {
      return AddWeights(outputs[0], *node.mutable_attribute(0)->mutable_t());
    }

    BERTH_ASSIGN_OR_RETURN(const auto arguments, ArgumentsOf(node));
    BERTH_ASSIGN_OR_RETURN(
        Lowered lowered,
        lowerer_.Lower(node, arguments, std::max(fold_allowance_, kAlwaysFoldedBytes)));
    return std::visit([&](auto& form) { return Add(node, outputs, form); }, lowered);
  }

  absl::Status Add(const pb::NodeProto&, std::span<const std::string> outputs, Folded& folded) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor& tensor = folded.outputs[i];
      fold_allowance_ -= std::min(fold_allowance_, tensor.type.bytes());
      BERTH_RETURN_IF_ERROR(Define(outputs[i], tensor.type, std::move(tensor.bytes)));
    }
    return absl::OkStatus();
  }

  absl::Status Add(const pb::NodeProto& node, std::span<const std::string> outputs, View& view) {
    return Name(outputs[0], view.type, tensors_.at(node.input(0)).value);
  }

  absl::Status Add(const pb::NodeProto& node, std::span<const std::string> outputs,
                   Computed& computed) {
    if ((payload_bytes_ += computed.payload.size()) > kMaxPayloadBytes) {
      return absl::InvalidArgumentError(absl::StrCat("the nodes up to this one take more than ",
                                                     FormatBytes(kMaxPayloadBytes),
                                                     " to describe"));
    }
    Graph::Node task = {.name = Printable(node.name()), .payload = std::move(computed.payload)};
    std::vector<Graph::ValueIndex> preserved;
    for (const int input : computed.operands) {
      const Graph::Tensor& tensor = tensors_.at(node.input(input));
      const bool fits = tensor.type.HasSameElements(computed.outputs[0]);
      task.inputs.push_back(tensor.value);
      (fits && MayOverwrite(node, input) ? task.overwritable : preserved).push_back(tensor.value);
    }
    for (const Graph::ValueIndex value : preserved) std::erase(task.overwritable, value);
    for (size_t i = 0; i < outputs.size(); ++i) {
      task.outputs.push_back(graph_.values.size());
      BERTH_RETURN_IF_ERROR(Define(outputs[i], computed.outputs[i]));
    }
    // A node with nothing to write needs no task.
    const auto is_empty = [](const TensorType& type) { return type.bytes() == 0; };
    if (!std::ranges::all_of(computed.outputs, is_empty)) graph_.nodes.push_back(std::move(task));
    return absl::OkStatus();
  }

  Lowerer lowerer_;
  const CompileOptions& options_;
  Graph graph_;
  absl::flat_hash_map<std::string, Graph::Tensor> tensors_;
  uint64_t fold_allowance_ = kFoldAllowance;
  uint64_t payload_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Graph> Import(const Ort& ort, pb::ModelProto& model, const CompileOptions& options) {
  BERTH_ASSIGN_OR_RETURN(std::vector<pb::NodeProto> nodes, Flatten(model));
  for (const pb::NodeProto& node : nodes) {
    BERTH_RETURN_IF_ERROR(At(Label(node), CheckSupported(node)));
  }
  return Importer(Lowerer(ort, model), options).Run(*model.mutable_graph(), nodes);
}

}  // namespace berth::onnx
