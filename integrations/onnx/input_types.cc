#include "berth/integrations/onnx/input_types.h"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/messages.h"

namespace berth::onnx {
namespace {

struct DynamicAxis {
  int index = 0;
  std::string positional_name;  // "INPUT:AXIS".
  std::string declared_name;    // The model's name for it, or else `positional_name`.
  std::string suggested_name;   // The one of those two that messages give.
};

// Converters give one placeholder name, such as "?", to unrelated axes. Messages therefore suggest
// a declared name only if no other axis of the input has it.
std::vector<DynamicAxis> FindDynamicAxes(const pb::ValueInfoProto& input) {
  std::vector<DynamicAxis> axes;
  std::map<std::string, int> axis_counts;  // By declared name.
  const pb::TensorShapeProto& shape = input.type().tensor_type().shape();
  for (int index = 0; index < shape.dim_size(); ++index) {
    const pb::TensorShapeProto::Dimension& dim = shape.dim(index);
    // Some exporters write a dynamic dimension as -1.
    if (dim.has_dim_value() && dim.dim_value() != -1) continue;
    DynamicAxis& axis = axes.emplace_back(index, Printable(absl::StrCat(input.name(), ":", index)));
    axis.declared_name =
        dim.dim_param().empty() ? axis.positional_name : Printable(dim.dim_param());
    ++axis_counts[axis.declared_name];
  }
  for (DynamicAxis& axis : axes) {
    axis.suggested_name =
        axis_counts[axis.declared_name] == 1 ? axis.declared_name : axis.positional_name;
  }
  return axes;
}

absl::Status CheckNamesExist(std::span<const pb::ValueInfoProto* const> inputs,
                             const Dimensions& dimensions) {
  std::set<std::string> accepted_names;
  std::set<std::string> suggested_names;
  for (const pb::ValueInfoProto* input : inputs) {
    for (const DynamicAxis& axis : FindDynamicAxes(*input)) {
      accepted_names.insert({axis.positional_name, axis.declared_name});
      suggested_names.insert(axis.suggested_name);
    }
  }
  for (const auto& [name, size] : dimensions) {
    if (accepted_names.contains(name)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("no input has the ", Label("dynamic dimension", name), "; the model has ",
                     suggested_names.empty() ? "none" : absl::StrJoin(suggested_names, ", ")));
  }
  return absl::OkStatus();
}

std::optional<int64_t> FindSize(const DynamicAxis& axis, const Dimensions& dimensions) {
  for (const std::string& name : {axis.positional_name, axis.declared_name}) {
    if (const auto found = dimensions.find(name); found != dimensions.end()) return found->second;
  }
  return std::nullopt;
}

absl::Status MakeMissingSizeError(std::span<const DynamicAxis> axes) {
  std::set<std::string> names;
  for (const DynamicAxis& axis : axes) names.insert(axis.suggested_name);
  return absl::InvalidArgumentError(
      absl::StrCat("a dynamic dimension has no size; set it with --dim ",
                   absl::StrJoin(names, "=N --dim "), "=N"));
}

absl::StatusOr<TensorType> GetInputType(const pb::ValueInfoProto& input, size_t input_index,
                                        const CompileOptions& options) {
  pb::TypeProto type = input.type();
  const auto set_size = [&](const DynamicAxis& axis, int64_t size) {
    type.mutable_tensor_type()->mutable_shape()->mutable_dim(axis.index)->set_dim_value(size);
  };
  std::vector<DynamicAxis> unsized_axes;
  for (const DynamicAxis& axis : FindDynamicAxes(input)) {
    const std::optional<int64_t> size = FindSize(axis, options.dimensions);
    set_size(axis, size.value_or(1));
    if (!size) unsized_axes.push_back(axis);
  }
  // An unsupported type is reported before a missing size.
  BERTH_ASSIGN_OR_RETURN(TensorType declared_type, TypeOf(type));
  if (unsized_axes.empty()) return declared_type;
  if (!options.get_sample_shape) return MakeMissingSizeError(unsized_axes);

  BERTH_ASSIGN_OR_RETURN(const std::vector<int64_t> sample, options.get_sample_shape(input_index));
  if (sample.size() != declared_type.dims().size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it has ", declared_type.dims().size(), " dimensions, but its data has ", sample.size()));
  }
  for (const DynamicAxis& axis : unsized_axes) set_size(axis, sample[axis.index]);
  return TypeOf(type);
}

}  // namespace

absl::StatusOr<std::vector<TensorType>> GetInputTypes(
    std::span<const pb::ValueInfoProto* const> inputs, const CompileOptions& options) {
  BERTH_RETURN_IF_ERROR(CheckNamesExist(inputs, options.dimensions));
  std::vector<TensorType> types;
  for (const pb::ValueInfoProto* input : inputs) {
    BERTH_ASSIGN_OR_RETURN(TensorType type, At(Label("input", input->name()),
                                               GetInputType(*input, types.size(), options)));
    types.push_back(std::move(type));
  }
  return types;
}

}  // namespace berth::onnx
