#include "berth/memory/shortage.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/memory/zone.h"

namespace berth::internal {
namespace {

// In whole MiB, the unit of limit_mb. FormatBytes could round down to the present limit.
std::string SuggestLimit(std::string_view scope, uint64_t bytes) {
  return absl::StrCat("\n  a limit of at least ", RoundUp(bytes, kMiB) / kMiB, " MiB for the ",
                      scope, " would fit this request");
}

uint64_t GetOtherPoolsBytes(const Shortage& shortage) {
  return shortage.device.charged_bytes - (shortage.pool.charged_bytes - shortage.arena_bytes);
}

std::string DescribeRemedy(const Shortage& shortage) {
  if (shortage.device_free_bytes) {
    const uint64_t obtainable_bytes = shortage.pool.charged_bytes + *shortage.device_free_bytes;
    if (shortage.required_bytes > obtainable_bytes) {
      return absl::StrCat("\n  no limit would fit this request: the pool needs at least ",
                          FormatBytes(shortage.required_bytes), ", which is ",
                          FormatBytes(shortage.required_bytes - obtainable_bytes),
                          " more than the device can supply");
    }
  }
  std::string text;
  const uint64_t device_required_bytes =
      shortage.required_bytes - shortage.arena_bytes + GetOtherPoolsBytes(shortage);
  if (device_required_bytes > shortage.device.limit_bytes) {
    text += SuggestLimit("device", device_required_bytes);
  }
  // The device's HBM allocator has no separate limit.
  if (shortage.required_bytes > shortage.pool.limit_bytes &&
      shortage.pool.limit_bytes != shortage.device.limit_bytes) {
    text += SuggestLimit("pool", shortage.required_bytes);
  }
  return text;
}

}  // namespace

std::string DescribeShortage(const Shortage& shortage) {
  if (shortage.request_bytes > kLargestRegionBytes) {
    return absl::StrCat("\n  one request may be at most ", FormatBytes(kLargestRegionBytes));
  }
  std::string text;
  if (const uint64_t other_bytes = GetOtherPoolsBytes(shortage); other_bytes != 0) {
    absl::StrAppend(&text, "\n  the device's other allocators and pools reserve ",
                    FormatBytes(other_bytes));
  }
  text += DescribeRemedy(shortage);
  if (!shortage.refusal.ok()) {
    absl::StrAppend(&text, "\n  the last attempt to grow failed: ", shortage.refusal.message());
  }
  return text;
}

}  // namespace berth::internal
