// Dense tensors of fixed shape, in host memory.

#ifndef BERTH_INTEGRATIONS_ONNX_TENSOR_H_
#define BERTH_INTEGRATIONS_ONNX_TENSOR_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace berth::onnx {

inline constexpr size_t kMaxRank = 64;
inline constexpr uint64_t kMaxTensorBytes = uint64_t{1} << 40;

// An element type and a shape, always within the limits above.
class TensorType {
 public:
  // `element` is a TensorProto.DataType. Strings are Unimplemented.
  static absl::StatusOr<TensorType> Create(int32_t element, std::vector<int64_t> dims);

  int32_t element() const { return element_; }
  const std::vector<int64_t>& dims() const { return dims_; }
  uint64_t count() const { return count_; }
  // Elements narrower than a byte are packed, the first in the lowest bits.
  uint32_t element_bits() const;
  bool is_integer() const;  // Of whole bytes, and not bool.
  uint64_t bytes() const { return (count_ * element_bits() + 7) / 8; }

  // Whether the element type and the element count are equal. The shapes may differ.
  bool HasSameElements(const TensorType& other) const {
    return element_ == other.element_ && count_ == other.count_;
  }

  // "float[1,3,224,224]".
  std::string ToString() const;

  friend bool operator==(const TensorType&, const TensorType&) = default;

 private:
  TensorType() = default;

  int32_t element_ = 0;
  std::vector<int64_t> dims_;
  uint64_t count_ = 0;
};

// "float" for TensorProto::FLOAT.
std::string ElementName(int32_t element);

struct Tensor {
  TensorType type;
  std::string bytes;
};

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_TENSOR_H_
