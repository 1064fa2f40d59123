#include "berth/runtime/cuda/driver.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/common/driver_library.h"

namespace berth::cuda {
namespace {

absl::StatusCode CodeOf(Result result) {
  if (result >= kCaptureUnsupported && result <= kCaptureWrongThread) {
    return absl::StatusCode::kFailedPrecondition;
  }
  switch (result) {
    case kOutOfMemory:
      return absl::StatusCode::kResourceExhausted;
    case kInvalidValue:
    case kInvalidHandle:
    case kInvalidPtx:
    case kNotFound:
      return absl::StatusCode::kInvalidArgument;
    case kNotSupported:
      return absl::StatusCode::kUnimplemented;
    default:
      return absl::StatusCode::kInternal;
  }
}

}  // namespace

// A failure here fails the call that follows too, and that one is reported.
Driver::Scope::Scope(const Driver& driver) : api_(driver.api_) {
  Context current{};
  api_.cuCtxGetCurrent(&current);
  pushed_ = current != driver.context_ && api_.cuCtxPushCurrent_v2(driver.context_) == kSuccess;
  relaxed_ = api_.cuThreadExchangeStreamCaptureMode(&mode_) == kSuccess;
}

Driver::Scope::~Scope() {
  if (relaxed_) api_.cuThreadExchangeStreamCaptureMode(&mode_);
  if (Context popped; pushed_) api_.cuCtxPopCurrent_v2(&popped);
}

absl::StatusOr<std::shared_ptr<const Driver>> Driver::Open(const std::string& library,
                                                           int ordinal) {
  BERTH_ASSIGN_OR_RETURN(const DriverLibrary opened,
                         DriverLibrary::Open("the CUDA driver", {&library, 1}));
  std::shared_ptr<Driver> driver(new Driver);
  absl::Status status;
#define BERTH_CUDA_LOAD(symbol, ...) status.Update(opened.Require(#symbol, driver->api_.symbol));
  BERTH_CUDA_FUNCTIONS(BERTH_CUDA_LOAD)
  BERTH_CUDA_FRAMEWORK_FUNCTIONS(BERTH_CUDA_LOAD)
#undef BERTH_CUDA_LOAD
#define BERTH_CUDA_FIND(symbol, ...) opened.Find(#symbol, driver->api_.symbol);
  BERTH_CUDA_OPTIONAL_FUNCTIONS(BERTH_CUDA_FIND)
#undef BERTH_CUDA_FIND
  if (status.ok()) status = driver->Attach(ordinal);
  if (status.ok()) return driver;
  return absl::UnavailableError(
      absl::StrCat("cannot open CUDA device ", ordinal, ": ", status.message()));
}

absl::Status Driver::Attach(int ordinal) {
  BERTH_RETURN_IF_ERROR(Check("cuInit", api_.cuInit(0)));
  BERTH_RETURN_IF_ERROR(Check("cuDeviceGet", api_.cuDeviceGet(&device_, ordinal)));
  return Check("cuDevicePrimaryCtxRetain", api_.cuDevicePrimaryCtxRetain(&context_, device_));
}

Driver::~Driver() {
  if (context_ != Context{}) api_.cuDevicePrimaryCtxRelease_v2(device_);
}

absl::StatusOr<int> Driver::GetStreamDevice(StreamHandle stream) const {
  Context context{};
  BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*this, cuStreamGetCtx, stream, &context));
  if (context == context_) return device_;
  int owner = 0;
  BERTH_RETURN_IF_ERROR(Check("cuCtxPushCurrent_v2", api_.cuCtxPushCurrent_v2(context)));
  const Result result = api_.cuCtxGetDevice(&owner);
  api_.cuCtxPopCurrent_v2(&context);
  BERTH_RETURN_IF_ERROR(Check("cuCtxGetDevice", result));
  return owner;
}

absl::Status Driver::CheckOwnStream(StreamHandle stream) const {
  BERTH_ASSIGN_OR_RETURN(const int owner, GetStreamDevice(stream));
  if (owner == device_) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "a stream of CUDA device ", owner, " cannot be used with device ", device_, "'s memory"));
}

absl::Status Driver::Error(std::string_view symbol, Result result) const {
  const char* text = nullptr;
  api_.cuGetErrorString(result, &text);
  return {CodeOf(result), absl::StrCat(symbol, ": ", text != nullptr ? text : "unknown error", " (",
                                       std::to_underlying(result), ")")};
}

}  // namespace berth::cuda
