// ONNX Runtime's C API, opened at run time so that a program starts without it.

#ifndef BERTH_INTEGRATIONS_ONNX_ORT_H_
#define BERTH_INTEGRATIONS_ONNX_ORT_H_

#include <compare>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/integrations/onnx/tensor.h"
#include "onnxruntime_c_api.h"

namespace berth::onnx {

// An ONNX Runtime object with the function that releases it.
template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// What ONNX Runtime refuses to load or run has a fault in its model or its data.
inline constexpr absl::StatusCode kRefused = absl::StatusCode::kInvalidArgument;

// A release of ONNX Runtime, without the patch number.
struct OrtVersion {
  // Accepts "1.24" and "1.24.2".
  static absl::StatusOr<OrtVersion> Parse(std::string_view text);

  friend auto operator<=>(const OrtVersion&, const OrtVersion&) = default;

  int major = 0;
  int minor = 0;
};

// The library, its environment and its threads. Thread-safe.
class Ort {
 public:
  // Opens the file that BERTH_ONNXRUNTIME_LIBRARY names. Without that it looks in ../lib from the
  // program, then where the build found it, then on the loader's path.
  // `threads` work on each operator. ONNX Runtime has one environment in a process, so for more
  // than one thread this must be what creates it.
  // Sets ORT_DISABLE_TELEMETRY=1 unless the variable is set already, because ONNX Runtime's
  // official builds otherwise upload usage data. Its API cannot turn all of that off.
  static absl::StatusOr<std::shared_ptr<const Ort>> Open(uint32_t threads = 1);

  const OrtApi& api() const { return api_; }
  // Of the library that was opened, which may be newer than the headers.
  OrtVersion version() const { return version_; }
  OrtEnv* env() const { return env_.get(); }
  const OrtMemoryInfo* host_memory() const { return host_memory_.get(); }

  // Releases `status`. A missing kernel is Unimplemented, and any other failure `code`.
  absl::Status Check(OrtStatus* status, absl::StatusCode code = absl::StatusCode::kInternal) const;

  // Options for a session on this object's threads.
  absl::StatusOr<Owned<OrtSessionOptions>> NewOptions(GraphOptimizationLevel level) const;

  // A value that refers to `data`, without copying it.
  absl::StatusOr<Owned<OrtValue>> Wrap(const TensorType& type, const void* data) const;

  absl::StatusOr<TensorType> GetTensorType(const OrtValue& value) const;
  // The TensorProto.DataType and the dimensions, which are -1 where unknown.
  absl::StatusOr<int32_t> ElementOf(const OrtTensorTypeAndShapeInfo& info) const;
  absl::StatusOr<std::vector<int64_t>> DimsOf(const OrtTensorTypeAndShapeInfo& info) const;

 private:
  Ort(const OrtApi& api, OrtVersion version, uint32_t threads);
  absl::Status Start();
  absl::Status DetectElementNumbering();
  ONNXTensorElementDataType ToElementArgument(int32_t element) const;

  const OrtApi& api_;
  const OrtVersion version_;
  const uint32_t threads_;
  Owned<OrtEnv> env_;
  Owned<OrtMemoryInfo> host_memory_;
  bool takes_onnx_element_numbers_ = true;
};

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_ORT_H_
