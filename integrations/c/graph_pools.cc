#include "berth/integrations/c/graph_pools.h"

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"

namespace berth::c_api {
namespace {

absl::StatusOr<uint64_t> FamilyOf(uint64_t first, uint64_t second) {
  if ((first | second) != 0 && (first | second) >> 32 == 0) return first << 32 | second;
  return absl::InvalidArgumentError("a graph pool's numbers must be below 2^32, and not both zero");
}

}  // namespace

absl::Status GraphPools::Begin(uint64_t first, uint64_t second) {
  BERTH_ASSIGN_OR_RETURN(const uint64_t family, FamilyOf(first, second));
  std::lock_guard lock(mutex_);
  open_.emplace(family, allocator_.AnnounceCapture(family));
  return absl::OkStatus();
}

absl::Status GraphPools::End(uint64_t first, uint64_t second) {
  BERTH_ASSIGN_OR_RETURN(const uint64_t family, FamilyOf(first, second));
  std::lock_guard lock(mutex_);
  if (open_.extract(family).empty()) {
    return absl::NotFoundError(absl::StrCat("graph pool (", first, ", ", second, ") is not open"));
  }
  return absl::OkStatus();
}

}  // namespace berth::c_api
