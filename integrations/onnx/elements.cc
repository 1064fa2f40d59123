#include "berth/integrations/onnx/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <format>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "onnx/onnx.pb.h"

namespace berth::onnx {
namespace {

using ::onnx::TensorProto;

// A sign, an exponent and a mantissa.
struct FloatFormat {
  enum class Specials { kIeee, kNanIsAllOnes, kNanIsNegativeZero, kNone };

  int exponent_bits = 0;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::kIeee;

  uint32_t bits() const { return 1 + exponent_bits + mantissa_bits; }
  uint64_t sign() const { return uint64_t{1} << (bits() - 1); }
  uint64_t one() const { return uint64_t{1} << mantissa_bits; }

  double Decode(uint64_t code) const {
    if (bits() == 64) return std::bit_cast<double>(code);
    if (bits() == 32) return std::bit_cast<float>(static_cast<uint32_t>(code));
    const uint64_t magnitude = code & (sign() - 1);
    const uint64_t mantissa = code & (one() - 1);
    const auto exponent = static_cast<int>(magnitude >> mantissa_bits);
    const bool extreme = specials == Specials::kIeee && exponent == (1 << exponent_bits) - 1;
    if ((extreme && mantissa != 0) ||
        (specials == Specials::kNanIsAllOnes && magnitude == sign() - 1) ||
        (specials == Specials::kNanIsNegativeZero && code == sign())) {
      return std::numeric_limits<double>::quiet_NaN();
    }
    const double value = extreme ? std::numeric_limits<double>::infinity()
                                 : std::ldexp(mantissa + (exponent > 0 ? one() : 0),
                                              std::max(exponent, 1) - bias - mantissa_bits);
    return code & sign() ? -value : value;
  }

  // Each exponent is half as likely as the one above it, as among uniform numbers.
  uint64_t Random(std::mt19937_64& random) const {
    const uint64_t noise = random();
    const uint64_t exponent = std::max(bias - 1 - std::countl_zero(random()), 0);
    const uint64_t magnitude = exponent << mantissa_bits | (noise & (one() - 1));
    return magnitude | (magnitude != 0 ? noise & sign() : 0);
  }
};

// For a complex type, that of its parts.
std::optional<FloatFormat> FormatOf(int32_t element) {
  using enum FloatFormat::Specials;
  switch (element) {
    case TensorProto::DOUBLE:
    case TensorProto::COMPLEX128:
      return FloatFormat{11, 52, 1023};
    case TensorProto::FLOAT:
    case TensorProto::COMPLEX64:
      return FloatFormat{8, 23, 127};
    case TensorProto::BFLOAT16:
      return FloatFormat{8, 7, 127};
    case TensorProto::FLOAT16:
      return FloatFormat{5, 10, 15};
    case TensorProto::FLOAT8E5M2:
      return FloatFormat{5, 2, 15};
    case TensorProto::FLOAT8E5M2FNUZ:
      return FloatFormat{5, 2, 16, kNanIsNegativeZero};
    case TensorProto::FLOAT8E4M3FN:
      return FloatFormat{4, 3, 7, kNanIsAllOnes};
    case TensorProto::FLOAT8E4M3FNUZ:
      return FloatFormat{4, 3, 8, kNanIsNegativeZero};
    case TensorProto::FLOAT4E2M1:
      return FloatFormat{2, 1, 1, kNone};
    default:
      return std::nullopt;
  }
}

// A tensor's bytes as a sequence of numbers.
struct Layout {
  explicit Layout(const TensorType& type)
      : format(FormatOf(type.element())),
        bits(format ? format->bits() : type.element_bits()),
        count(type.count() * (type.element_bits() / bits)) {}

  uint64_t Load(const std::string& bytes, uint64_t index) const {
    uint64_t code = 0;
    std::memcpy(&code, &bytes[index * bits / 8], std::max(bits / 8, 1u));
    return bits >= 8 ? code : (code >> index * bits % 8) & ((1 << bits) - 1);
  }

  // The number's place must hold zero.
  void Store(std::string& bytes, uint64_t index, uint64_t code) const {
    char* const place = &bytes[index * bits / 8];
    if (bits < 8) code = (code & ((1 << bits) - 1)) << index * bits % 8 | *place;
    std::memcpy(place, &code, std::max(bits / 8, 1u));
  }

  const std::optional<FloatFormat> format;
  const uint32_t bits;
  const uint64_t count;
};

std::string Show(const TensorType& type, const Layout& layout, uint64_t code) {
  if (layout.format) return std::format("{:.9g}", layout.format->Decode(code));
  const bool is_signed = ElementName(type.element()).starts_with("int");
  const uint32_t unused = 64 - layout.bits;
  return is_signed ? absl::StrCat(static_cast<int64_t>(code << unused) >> unused)
                   : absl::StrCat(code);
}

}  // namespace

Tensor RandomTensor(const TensorType& type, uint64_t seed) {
  const Layout layout(type);
  const bool binary = layout.bits > 8 || type.element() == TensorProto::BOOL;
  std::mt19937_64 random(seed);
  std::string bytes(type.bytes(), '\0');
  for (uint64_t i = 0; i < layout.count; ++i) {
    layout.Store(bytes, i,
                 layout.format ? layout.format->Random(random) : random() % (binary ? 2 : 256));
  }
  return {type, std::move(bytes)};
}

absl::StatusOr<double> Compare(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.type != expected.type) {
    return absl::AbortedError(absl::StrCat("it is ", actual.type.ToString(), ", but ",
                                           expected.type.ToString(), " was expected"));
  }
  if (actual.bytes == expected.bytes) return 0;
  const Layout layout(actual.type);
  double largest = 0;
  for (uint64_t i = 0; i < layout.count; ++i) {
    const uint64_t got = layout.Load(actual.bytes, i);
    const uint64_t wanted = layout.Load(expected.bytes, i);
    if (got == wanted) continue;
    if (layout.format) {
      const double x = layout.format->Decode(got);
      const double y = layout.format->Decode(wanted);
      if (std::isnan(x) && std::isnan(y)) continue;
      const double difference = std::abs(x - y);
      if (std::isfinite(y) && difference <= tolerance.absolute + tolerance.relative * std::abs(y)) {
        largest = std::max(largest, difference);
        continue;
      }
    }
    return absl::AbortedError(absl::StrCat("element ",
                                           i / (actual.type.element_bits() / layout.bits), " is ",
                                           Show(actual.type, layout, got), ", but ",
                                           Show(actual.type, layout, wanted), " was expected"));
  }
  return largest;
}

}  // namespace berth::onnx
