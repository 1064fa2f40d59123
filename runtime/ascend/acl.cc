#include "berth/runtime/ascend/acl.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/common/driver_library.h"

namespace berth::ascend {
namespace {

absl::StatusCode CodeOf(Result result) {
  switch (result) {
    case kOutOfMemory:
    case kDeviceOutOfMemory:
      return absl::StatusCode::kResourceExhausted;
    case kInvalidParameter:
    case kInvalidRuntimeParameter:
    case kMisaligned:
    case kBadHandle:
      return absl::StatusCode::kInvalidArgument;
    case kUnsupportedApi:
    case kUnsupportedFeature:
    case kUnsupported:
      return absl::StatusCode::kUnimplemented;
    default:
      return absl::StatusCode::kInternal;
  }
}

}  // namespace

absl::StatusOr<Acl> Acl::Open(std::span<const std::string> libraries, int ordinal) {
  BERTH_ASSIGN_OR_RETURN(const DriverLibrary library,
                         DriverLibrary::Open("the Ascend runtime", libraries));
  Acl acl;
  absl::Status status;
#define BERTH_ACL_REQUIRE(symbol, ...) status.Update(library.Require(#symbol, acl.api_.symbol));
#define BERTH_ACL_FIND(symbol, ...) found &= library.Find(#symbol, acl.api_.symbol);
  BERTH_ACL_FUNCTIONS(BERTH_ACL_REQUIRE)
  BERTH_ACL_REQUIRE(aclGetRecentErrMsg)
  bool found = true;
  BERTH_ACL_VIRTUAL_MEMORY_FUNCTIONS(BERTH_ACL_FIND)
  acl.has_virtual_memory_functions_ = found;
  BERTH_ACL_KERNEL_FUNCTIONS(BERTH_ACL_FIND)
  BERTH_ACL_CAPTURE_FUNCTIONS(BERTH_ACL_FIND)
#undef BERTH_ACL_FIND
#undef BERTH_ACL_REQUIRE
  if (status.ok()) status = acl.Attach(ordinal);
  if (status.ok()) return acl;
  return absl::UnavailableError(
      absl::StrCat("cannot open Ascend device ", ordinal, ": ", status.message()));
}

absl::Status Acl::Attach(int ordinal) {
  const Result initialized = api_.aclInit(nullptr);
  if (initialized != kInitializedTwice) BERTH_RETURN_IF_ERROR(Check("aclInit", initialized));
  const Context previous = Current();
  BERTH_RETURN_IF_ERROR(Check("aclrtSetDevice", api_.aclrtSetDevice(ordinal)));
  absl::Status status = Check("aclrtGetCurrentContext", api_.aclrtGetCurrentContext(&context_));
  Leave(previous);
  return status;
}

Context Acl::Current() const {
  Context current{};
  return api_.aclrtGetCurrentContext(&current) == kSuccess ? current : Context{};
}

// A failure here fails the call that follows too, and that one is reported.
Context Acl::Enter() const {
  const Context previous = Current();
  if (previous != context_) api_.aclrtSetCurrentContext(context_);
  return previous;
}

void Acl::Leave(Context previous) const {
  if (previous != context_ && previous != Context{}) api_.aclrtSetCurrentContext(previous);
}

absl::Status Acl::Check(std::string_view symbol, Result result) const {
  if (result == kSuccess) return absl::OkStatus();
  const char* text = api_.aclGetRecentErrMsg();
  return {CodeOf(result), absl::StrCat(symbol, ": ", text != nullptr ? text : "error", " (",
                                       std::to_underlying(result), ")")};
}

}  // namespace berth::ascend
