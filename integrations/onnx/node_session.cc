#include "berth/integrations/onnx/node_session.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/division.h"
#include "berth/integrations/onnx/external_data.h"
#include "berth/integrations/onnx/operators.h"
#include "onnxruntime_session_options_config_keys.h"

namespace berth::onnx {
namespace {

// Not in the headers of 1.24.
constexpr char kUseFileBuffersDirectly[] = "session.use_external_initializer_file_buffers_directly";

// Payloads come from files, so this trusts nothing of them.
absl::Status CheckNodeModel(pb::ModelProto& model) {
  if (model.graph().node_size() != 1 || !model.functions().empty() ||
      !model.training_info().empty()) {
    return absl::InvalidArgumentError("not an ONNX model of one node");
  }
  BERTH_RETURN_IF_ERROR(CheckSupported(model.graph().node(0)));
  return CheckNoExternalData(model);
}

}  // namespace

absl::StatusOr<std::unique_ptr<const NodeSession>> NodeSession::Create(const Ort& ort,
                                                                       pb::ModelProto node_model,
                                                                       Addresses weights, Use use) {
  BERTH_RETURN_IF_ERROR(CheckNodeModel(node_model));
  std::unique_ptr<NodeSession> session(new NodeSession(ort));
  BERTH_RETURN_IF_ERROR(session->DescribeOperands(node_model.graph(), weights));
  BERTH_RETURN_IF_ERROR(session->Start(node_model, weights, use));
  return session;
}

NodeSession::NodeSession(const Ort& ort)
    : ort_(ort), lent_(ort), session_(nullptr, ort.api().ReleaseSession) {}

absl::Status NodeSession::DescribeOperands(const pb::GraphProto& graph, Addresses weights) {
  for (const pb::ValueInfoProto& input : graph.input()) {
    BERTH_ASSIGN_OR_RETURN(TensorType type, TypeOf(input.type()));
    inputs_.push_back({input.name(), std::move(type), weights[inputs_.size()] != nullptr});
  }
  for (const pb::ValueInfoProto& output : graph.output()) {
    outputs_.push_back(output.name());
    if (!output.has_type()) continue;
    BERTH_ASSIGN_OR_RETURN(TensorType type, TypeOf(output.type()));
    output_types_.push_back(std::move(type));
  }
  for (const Input& input : inputs_) {
    if (!input.lent) fed_names_.push_back(input.name.c_str());
  }
  for (const std::string& output : outputs_) output_names_.push_back(output.c_str());

  const pb::NodeProto& node = graph.node(0);
  divides_integers_ = !inputs_.empty() && DividesIntegers(node, inputs_[0].type);
  if (divides_integers_ &&
      !(inputs_.size() == 2 && std::ranges::equal(node.input(), inputs_, {}, {}, &Input::name))) {
    return absl::InvalidArgumentError("a division takes two operands");
  }
  return absl::OkStatus();
}

// Turns those inputs into initializers, which alone ONNX Runtime will prepack.
absl::Status NodeSession::Lend(Addresses weights, pb::GraphProto& graph,
                               OrtSessionOptions& options) {
  graph.clear_input();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    if (input.lent) {
      BERTH_RETURN_IF_ERROR(AddInitializer(input, weights[i], graph, options));
    } else {
      pb::ValueInfoProto& fed = *graph.add_input();
      fed.set_name(input.name);
      Describe(input.type, *fed.mutable_type());
    }
  }
  return absl::OkStatus();
}

// The graph gets an initializer with external data, whose file is `data` itself, in memory. A
// release that ignores kUseFileBuffersDirectly copies that file while it creates the session.
// OrtApi::AddInitializer makes it drop the copy, and compute from `data`.
absl::Status NodeSession::AddInitializer(const Input& input, const void* data,
                                         pb::GraphProto& graph, OrtSessionOptions& options) {
  const std::string file_name = absl::StrCat("weights", lent_.size());
  pb::TensorProto& initializer = *graph.add_initializer();
  Describe(input.name, input.type, initializer);
  initializer.set_data_location(pb::TensorProto::EXTERNAL);
  pb::StringStringEntryProto& location = *initializer.add_external_data();
  location.set_key("location");
  location.set_value(file_name);

  const OrtApi& api = ort_.api();
  const char* const file_names[] = {file_name.c_str()};
  char* const file_buffers[] = {static_cast<char*>(const_cast<void*>(data))};
  const size_t file_sizes[] = {input.type.bytes()};
  BERTH_RETURN_IF_ERROR(ort_.Check(api.AddExternalInitializersFromFilesInMemory(
                                       &options, file_names, file_buffers, file_sizes, 1),
                                   kRefused));
  BERTH_RETURN_IF_ERROR(lent_.Add(input.type, data));
  const OrtValue* value = lent_.data()[lent_.size() - 1];
  return ort_.Check(api.AddInitializer(&options, input.name.c_str(), value), kRefused);
}

absl::Status NodeSession::Start(pb::ModelProto& model, Addresses weights, Use use) {
  const OrtApi& api = ort_.api();
  BERTH_ASSIGN_OR_RETURN(const Owned<OrtSessionOptions> options, ort_.NewOptions(ORT_DISABLE_ALL));
  // With an arena each, sessions would all keep their kernels' scratch memory.
  BERTH_RETURN_IF_ERROR(ort_.Check(api.DisableCpuMemArena(options.get())));
  BERTH_RETURN_IF_ERROR(ort_.Check(api.DisableMemPattern(options.get())));
  BERTH_RETURN_IF_ERROR(ort_.Check(
      api.AddSessionConfigEntry(options.get(), kOrtSessionOptionsConfigLoadModelFormat, "ONNX")));
  BERTH_RETURN_IF_ERROR(ort_.Check(api.AddSessionConfigEntry(
      options.get(), kOrtSessionOptionsConfigDisablePrepacking, use == Use::kOnce ? "1" : "0")));
  BERTH_RETURN_IF_ERROR(
      ort_.Check(api.AddSessionConfigEntry(options.get(), kUseFileBuffersDirectly, "1")));
  BERTH_RETURN_IF_ERROR(Lend(weights, *model.mutable_graph(), *options));

  const std::string bytes = model.SerializeAsString();
  OrtSession* session = nullptr;
  BERTH_RETURN_IF_ERROR(ort_.Check(
      api.CreateSessionFromArray(ort_.env(), bytes.data(), bytes.size(), options.get(), &session),
      kRefused));
  session_.reset(session);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<TensorType>> NodeSession::InferOutput(size_t index) const {
  const OrtApi& api = ort_.api();
  OrtTypeInfo* type = nullptr;
  BERTH_RETURN_IF_ERROR(
      ort_.Check(api.SessionGetOutputTypeInfo(session_.get(), index, &type), kRefused));
  const Owned<OrtTypeInfo> owner(type, api.ReleaseTypeInfo);
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  BERTH_RETURN_IF_ERROR(ort_.Check(api.GetOnnxTypeFromTypeInfo(type, &kind)));
  if (kind != ONNX_TYPE_TENSOR) return NotATensor();
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  BERTH_RETURN_IF_ERROR(ort_.Check(api.CastTypeInfoToTensorInfo(type, &tensor)));
  BERTH_ASSIGN_OR_RETURN(const int32_t element, ort_.ElementOf(*tensor));
  BERTH_ASSIGN_OR_RETURN(std::vector<int64_t> dims, ort_.DimsOf(*tensor));

  const bool known = api.TensorTypeAndShape_HasShape(tensor) &&
                     std::ranges::all_of(dims, [](int64_t dim) { return dim >= 0; });
  if (!known) dims.clear();  // The element type must still be a supported one.
  BERTH_ASSIGN_OR_RETURN(TensorType result, TensorType::Create(element, std::move(dims)));
  return known ? std::optional(std::move(result)) : std::nullopt;
}

absl::Status NodeSession::Compute(Addresses inputs, Values& outputs) const {
  if (divides_integers_) {
    BERTH_RETURN_IF_ERROR(CheckDivision(inputs_[0].type, inputs[0], inputs_[1].type, inputs[1]));
  }
  Values fed(ort_);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].lent) BERTH_RETURN_IF_ERROR(fed.Add(inputs_[i].type, inputs[i]));
  }
  return ort_.Check(
      ort_.api().Run(session_.get(), nullptr, fed_names_.data(), fed.data(), fed_names_.size(),
                     output_names_.data(), output_names_.size(), outputs.data()),
      kRefused);
}

absl::StatusOr<std::vector<Tensor>> NodeSession::Evaluate(Addresses inputs) const {
  Values outputs(ort_, outputs_.size());
  BERTH_RETURN_IF_ERROR(Compute(inputs, outputs));
  return outputs.Copy();
}

absl::Status NodeSession::Run(Addresses operands) const {
  Values outputs(ort_);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    BERTH_RETURN_IF_ERROR(outputs.Add(output_types_[i], operands[inputs_.size() + i]));
  }
  return Compute(operands, outputs);
}

}  // namespace berth::onnx
