#ifndef BERTH_INTEGRATIONS_ONNX_OPERAND_ALIASING_H_
#define BERTH_INTEGRATIONS_ONNX_OPERAND_ALIASING_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/integrations/onnx/ort.h"
#include "berth/integrations/onnx/tensor_proto.h"

namespace berth::onnx {

// in_place_test.cc has verified InPlaceRules() on every release from 1.24 to this one.
inline constexpr OrtVersion kNewestVerifiedVersion = {1, 32};

// Makes a task correct when its plan puts an output over an input. ONNX Runtime does not promise
// that any operator tolerates that, and a saved plan may run on any release. So an overwritten
// input is passed as it is only where that has been verified, and is otherwise copied first.
class OperandAliasing {
 public:
  using InputCopies = std::vector<std::unique_ptr<std::byte[]>>;

  // `graph` is that of a task's payload, which ONNX Runtime `version` will compute.
  static absl::StatusOr<OperandAliasing> Create(const pb::GraphProto& graph, OrtVersion version);

  // `addresses` has those of the inputs, then those of the outputs. Redirects each input that must
  // not be overwritten, but would be, to a copy. The result must outlive the computation.
  [[nodiscard]] InputCopies CopyUnsafeInputs(std::span<const void*> addresses) const;

 private:
  struct Input {
    uint64_t bytes = 0;
    bool may_share_output_address = false;
  };

  OperandAliasing() = default;

  std::vector<Input> inputs_;
  std::vector<uint64_t> output_bytes_;
};

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_OPERAND_ALIASING_H_
