#include "berth/integrations/onnx/division.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

#include "berth/integrations/onnx/operators.h"

namespace berth::onnx {
namespace {

template <class T>
bool Contains(const TensorType& type, const void* data, T value) {
  return std::ranges::contains(std::span(static_cast<const T*>(data), type.count()), value);
}

template <class Signed>
absl::Status Check(const TensorType& dividend_type, const void* dividend,
                   const TensorType& divisor_type, const void* divisor) {
  if (Contains<Signed>(divisor_type, divisor, 0)) {
    return absl::InvalidArgumentError("integer division by zero");
  }
  // Narrower types are promoted first.
  const int32_t element = divisor_type.element();
  if ((element == pb::TensorProto::INT32 || element == pb::TensorProto::INT64) &&
      Contains<Signed>(divisor_type, divisor, -1) &&
      Contains(dividend_type, dividend, std::numeric_limits<Signed>::min())) {
    return absl::InvalidArgumentError("integer division of the lowest value by -1");
  }
  return absl::OkStatus();
}

}  // namespace

bool DividesIntegers(const pb::NodeProto& node, const TensorType& operand) {
  return (Is(node, "Div") || Is(node, "Mod")) && operand.is_integer();
}

absl::Status CheckDivision(const TensorType& dividend_type, const void* dividend,
                           const TensorType& divisor_type, const void* divisor) {
  const uint32_t bits = divisor_type.element_bits();
  const auto check = bits == 8    ? Check<int8_t>
                     : bits == 16 ? Check<int16_t>
                     : bits == 32 ? Check<int32_t>
                                  : Check<int64_t>;
  return check(dividend_type, dividend, divisor_type, divisor);
}

}  // namespace berth::onnx
