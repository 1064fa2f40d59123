#include "berth/integrations/onnx/tensor.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "berth/base/bytes.h"
#include "onnx/onnx.pb.h"

namespace berth::onnx {
namespace {

using ::onnx::TensorProto;

// Zero for what has no fixed size.
uint32_t BitsOf(int32_t element) {
  switch (element) {
    case TensorProto::UINT2:
    case TensorProto::INT2:
      return 2;
    case TensorProto::UINT4:
    case TensorProto::INT4:
    case TensorProto::FLOAT4E2M1:
      return 4;
    case TensorProto::BOOL:
    case TensorProto::UINT8:
    case TensorProto::INT8:
    case TensorProto::FLOAT8E4M3FN:
    case TensorProto::FLOAT8E4M3FNUZ:
    case TensorProto::FLOAT8E5M2:
    case TensorProto::FLOAT8E5M2FNUZ:
    case TensorProto::FLOAT8E8M0:
      return 8;
    case TensorProto::UINT16:
    case TensorProto::INT16:
    case TensorProto::FLOAT16:
    case TensorProto::BFLOAT16:
      return 16;
    case TensorProto::UINT32:
    case TensorProto::INT32:
    case TensorProto::FLOAT:
      return 32;
    case TensorProto::UINT64:
    case TensorProto::INT64:
    case TensorProto::DOUBLE:
    case TensorProto::COMPLEX64:
      return 64;
    case TensorProto::COMPLEX128:
      return 128;
    default:
      return 0;
  }
}

}  // namespace

absl::StatusOr<TensorType> TensorType::Create(int32_t element, std::vector<int64_t> dims) {
  if (element == TensorProto::STRING) return absl::UnimplementedError("strings are not supported");
  if (BitsOf(element) == 0) {
    if (element != TensorProto::UNDEFINED && TensorProto::DataType_IsValid(element)) {
      return absl::UnimplementedError(
          absl::StrCat("the element type ", ElementName(element), " is not supported"));
    }
    return absl::InvalidArgumentError(absl::StrCat("the element type ", element, " is unknown"));
  }
  if (dims.size() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", dims.size(), " dimensions, and the limit is ", kMaxRank));
  }
  TensorType type;
  type.element_ = element;
  type.dims_ = std::move(dims);
  // Kernels multiply any subset of the dimensions, so an empty tensor's must be in range too.
  uint64_t room = kMaxTensorBytes * 8 / BitsOf(element);
  type.count_ = 1;
  for (const int64_t dim : type.dims_) {
    if (dim < 0) {
      return absl::InvalidArgumentError(absl::StrCat(type.ToString(), " has a negative dimension"));
    }
    room /= std::max<uint64_t>(dim, 1);
    type.count_ *= dim;
  }
  if (room == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        type.ToString(), " is too large: a tensor is limited to ", FormatBytes(kMaxTensorBytes)));
  }
  return type;
}

uint32_t TensorType::element_bits() const { return BitsOf(element_); }

bool TensorType::is_integer() const {
  return (element_ >= TensorProto::UINT8 && element_ <= TensorProto::INT64) ||
         element_ == TensorProto::UINT32 || element_ == TensorProto::UINT64;
}

std::string TensorType::ToString() const {
  return absl::StrCat(ElementName(element_), "[", absl::StrJoin(dims_, ","), "]");
}

std::string ElementName(int32_t element) {
  if (!TensorProto::DataType_IsValid(element)) return absl::StrCat("type ", element);
  return absl::AsciiStrToLower(
      TensorProto::DataType_Name(static_cast<TensorProto::DataType>(element)));
}

}  // namespace berth::onnx
