#include "berth/integrations/onnx/tensor_proto.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"

namespace berth::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX data is little-endian");

// Each number holds one element, or a byte of packed ones, in its low bytes.
template <class Number>
std::string Narrow(const google::protobuf::RepeatedField<Number>& numbers, const TensorType& type) {
  const size_t width = std::clamp<size_t>(type.element_bits() / 8, 1, sizeof(Number));
  std::string bytes(numbers.size() * width, '\0');
  for (int i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * width], &numbers[i], width);
  return bytes;
}

std::string TakeBytes(pb::TensorProto& proto, const TensorType& type) {
  if (proto.has_raw_data()) return std::move(*proto.mutable_raw_data());
  switch (type.element()) {
    case pb::TensorProto::FLOAT:
    case pb::TensorProto::COMPLEX64:
      return Narrow(proto.float_data(), type);
    case pb::TensorProto::DOUBLE:
    case pb::TensorProto::COMPLEX128:
      return Narrow(proto.double_data(), type);
    case pb::TensorProto::INT64:
      return Narrow(proto.int64_data(), type);
    case pb::TensorProto::UINT32:
    case pb::TensorProto::UINT64:
      return Narrow(proto.uint64_data(), type);
    default:
      return Narrow(proto.int32_data(), type);
  }
}

}  // namespace

absl::StatusOr<TensorType> TypeOf(const pb::TensorProto& proto) {
  return TensorType::Create(proto.data_type(), {std::from_range, proto.dims()});
}

absl::StatusOr<Tensor> TakeTensor(pb::TensorProto& proto) {
  BERTH_ASSIGN_OR_RETURN(TensorType type, TypeOf(proto));
  std::string bytes = TakeBytes(proto, type);
  if (bytes.size() != type.bytes()) {
    return absl::InvalidArgumentError(absl::StrCat(type.ToString(), " needs ", type.bytes(),
                                                   " bytes of data, but has ", bytes.size()));
  }
  return Tensor{std::move(type), std::move(bytes)};
}

void Describe(std::string_view name, const TensorType& type, pb::TensorProto& proto) {
  proto.set_name(std::string(name));
  proto.set_data_type(type.element());
  proto.mutable_dims()->Assign(type.dims().begin(), type.dims().end());
}

absl::StatusOr<TensorType> TypeOf(const pb::TypeProto& type) {
  if (type.value_case() == pb::TypeProto::VALUE_NOT_SET) {
    return absl::InvalidArgumentError("it has no type");
  }
  if (!type.has_tensor_type()) return NotATensor();
  if (!type.tensor_type().has_shape()) return absl::InvalidArgumentError("it has no shape");
  std::vector<int64_t> dims;
  for (const pb::TensorShapeProto::Dimension& dim : type.tensor_type().shape().dim()) {
    dims.push_back(dim.has_dim_value() ? dim.dim_value() : -1);
  }
  return TensorType::Create(type.tensor_type().elem_type(), std::move(dims));
}

void Describe(const TensorType& type, pb::TypeProto& proto) {
  pb::TypeProto::Tensor& tensor = *proto.mutable_tensor_type();
  tensor.set_elem_type(type.element());
  pb::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t dim : type.dims()) shape.add_dim()->set_dim_value(dim);
}

absl::Status NotATensor() {
  return absl::UnimplementedError(
      "sequences, maps, optionals and sparse tensors are not supported");
}

}  // namespace berth::onnx
