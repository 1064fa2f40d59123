#include "berth/integrations/onnx/external_data.h"

#include <fstream>
#include <map>
#include <ranges>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/messages.h"
#include "berth/proto/weights_reader.h"

namespace berth::onnx {
namespace {

namespace fs = std::filesystem;
using Tensors = std::vector<pb::TensorProto*>;

// Tensors may share bytes of a file, but not so often that a small file fills memory.
constexpr uint64_t kMaxReadsOfFile = 4;

void Collect(pb::GraphProto& graph, Tensors& external);

void Collect(pb::TensorProto& tensor, Tensors& external) {
  if (tensor.data_location() == pb::TensorProto::EXTERNAL) external.push_back(&tensor);
}

void Collect(pb::SparseTensorProto& sparse, Tensors& external) {
  if (sparse.has_values()) Collect(*sparse.mutable_values(), external);
  if (sparse.has_indices()) Collect(*sparse.mutable_indices(), external);
}

void Collect(pb::AttributeProto& attribute, Tensors& external) {
  if (attribute.has_t()) Collect(*attribute.mutable_t(), external);
  if (attribute.has_sparse_tensor()) Collect(*attribute.mutable_sparse_tensor(), external);
  if (attribute.has_g()) Collect(*attribute.mutable_g(), external);
  for (auto& tensor : *attribute.mutable_tensors()) Collect(tensor, external);
  for (auto& sparse : *attribute.mutable_sparse_tensors()) Collect(sparse, external);
  for (auto& graph : *attribute.mutable_graphs()) Collect(graph, external);
}

void Collect(pb::NodeProto& node, Tensors& external) {
  for (auto& attribute : *node.mutable_attribute()) Collect(attribute, external);
}

void Collect(pb::GraphProto& graph, Tensors& external) {
  for (auto& tensor : *graph.mutable_initializer()) Collect(tensor, external);
  for (auto& sparse : *graph.mutable_sparse_initializer()) Collect(sparse, external);
  for (auto& node : *graph.mutable_node()) Collect(node, external);
}

Tensors ExternalTensors(pb::ModelProto& model) {
  Tensors external;
  Collect(*model.mutable_graph(), external);
  for (pb::FunctionProto& function : *model.mutable_functions()) {
    for (auto& attribute : *function.mutable_attribute_proto()) Collect(attribute, external);
    for (auto& node : *function.mutable_node()) Collect(node, external);
  }
  return external;
}

struct Reference {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = 0;
};

absl::StatusOr<Reference> ReferenceOf(const pb::TensorProto& tensor) {
  BERTH_ASSIGN_OR_RETURN(const TensorType type, TypeOf(tensor));
  Reference reference = {.length = type.bytes()};
  for (const pb::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") reference.location = entry.value();
    uint64_t* number = entry.key() == "offset"   ? &reference.offset
                       : entry.key() == "length" ? &reference.length
                                                 : nullptr;
    if (number != nullptr && !absl::SimpleAtoi(entry.value(), number)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the ", Label(entry.key(), entry.value()), " is not a count of bytes"));
    }
  }
  if (reference.length != type.bytes()) {
    return absl::InvalidArgumentError(absl::StrCat(type.ToString(), " needs ", type.bytes(),
                                                   " bytes, but its length is ", reference.length));
  }
  return reference;
}

class Reader {
 public:
  explicit Reader(const fs::path& model_path) {
    std::error_code ignored;  // An empty folder admits nothing.
    folder_ = fs::canonical(fs::absolute(model_path, ignored).parent_path(), ignored);
    target_folder_ = fs::canonical(model_path, ignored).parent_path();
  }

  absl::Status Fill(pb::TensorProto& tensor) {
    BERTH_ASSIGN_OR_RETURN(const Reference reference, ReferenceOf(tensor));
    BERTH_ASSIGN_OR_RETURN(const fs::path path, Resolve(reference.location));
    BERTH_RETURN_IF_ERROR(At(Label("external data", reference.location),
                             Read(path, reference, *tensor.mutable_raw_data())));
    tensor.clear_external_data();
    tensor.clear_data_location();
    return absl::OkStatus();
  }

  std::vector<fs::path> ListFilesRead() const {
    return {std::from_range, std::views::keys(bytes_read_)};
  }

 private:
  absl::StatusOr<fs::path> Resolve(const fs::path& location) const {
    absl::StatusOr<fs::path> beside_model = FindWeightsFile(folder_, location);
    if (beside_model.ok()) return beside_model;
    std::error_code error;
    const fs::path from_target = fs::relative(folder_ / location, target_folder_, error);
    absl::StatusOr<fs::path> beside_target = FindWeightsFile(target_folder_, from_target);
    return !error && beside_target.ok() ? beside_target : beside_model;
  }

  absl::Status Read(const fs::path& path, const Reference& reference, std::string& bytes) {
    std::error_code error;
    const uint64_t size = fs::file_size(path, error);
    if (error) return absl::InvalidArgumentError("is not a regular file");
    if (reference.offset > size || reference.length > size - reference.offset) {
      return absl::InvalidArgumentError(absl::StrCat("has ", size, " bytes, but ", reference.length,
                                                     " are needed at offset ", reference.offset));
    }
    if ((bytes_read_[path] += reference.length) / kMaxReadsOfFile > size) {
      return absl::InvalidArgumentError(
          absl::StrCat("tensors cover it more than ", kMaxReadsOfFile, " times over"));
    }
    std::ifstream file(path, std::ios::binary);
    bytes.resize(reference.length);
    file.seekg(static_cast<std::streamoff>(reference.offset));
    if (!file.read(bytes.data(), std::ssize(bytes))) return absl::DataLossError("cannot be read");
    return absl::OkStatus();
  }

  fs::path folder_;
  fs::path target_folder_;
  std::map<fs::path, uint64_t> bytes_read_;
};

}  // namespace

absl::StatusOr<std::vector<fs::path>> ReadExternalData(const fs::path& model_path,
                                                       pb::ModelProto& model) {
  Reader reader(model_path);
  for (pb::TensorProto* tensor : ExternalTensors(model)) {
    BERTH_RETURN_IF_ERROR(At(Label("tensor", tensor->name()), reader.Fill(*tensor)));
  }
  return reader.ListFilesRead();
}

absl::Status CheckNoExternalData(pb::ModelProto& model) {
  if (ExternalTensors(model).empty()) return absl::OkStatus();
  return absl::InvalidArgumentError("it names external data");
}

}  // namespace berth::onnx
