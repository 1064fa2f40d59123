#include "berth/integrations/onnx/values.h"

#include <string>
#include <utility>

#include "berth/base/status_macros.h"

namespace berth::onnx {
namespace {

absl::StatusOr<Tensor> CopyOf(const Ort& ort, OrtValue* value) {
  if (value == nullptr) return absl::InvalidArgumentError("an output is not computed");
  BERTH_ASSIGN_OR_RETURN(const TensorType type, ort.GetTensorType(*value));
  if (type.bytes() == 0) return Tensor{type, ""};
  void* data = nullptr;
  BERTH_RETURN_IF_ERROR(ort.Check(ort.api().GetTensorMutableData(value, &data)));
  return Tensor{type, std::string(static_cast<const char*>(data), type.bytes())};
}

}  // namespace

Values::~Values() {
  for (OrtValue* value : values_) ort_.api().ReleaseValue(value);
}

absl::Status Values::Add(const TensorType& type, const void* data) {
  BERTH_ASSIGN_OR_RETURN(Owned<OrtValue> value, ort_.Wrap(type, data));
  values_.push_back(value.release());
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Values::Copy() const {
  std::vector<Tensor> tensors;
  for (OrtValue* value : values_) {
    BERTH_ASSIGN_OR_RETURN(Tensor tensor, CopyOf(ort_, value));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace berth::onnx
