#ifndef BERTH_EXECUTOR_PREFIX_STATUS_H_
#define BERTH_EXECUTOR_PREFIX_STATUS_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace berth::internal {

// Returns `error` with the message "PREFIX: MESSAGE", and with its code and payloads.
inline absl::Status PrefixStatus(std::string_view prefix, const absl::Status& error) {
  absl::Status prefixed(error.code(), absl::StrCat(prefix, ": ", error.message()));
  error.ForEachPayload(
      [&](auto type_url, const auto& payload) { prefixed.SetPayload(type_url, payload); });
  return prefixed;
}

}  // namespace berth::internal

#endif  // BERTH_EXECUTOR_PREFIX_STATUS_H_
