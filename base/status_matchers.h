// Test assertions on absl::Status and absl::StatusOr.

#ifndef BERTH_BASE_STATUS_MATCHERS_H_
#define BERTH_BASE_STATUS_MATCHERS_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/base/status_macros.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace berth {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <class T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches an error with this code whose message contains `text`.
MATCHER_P2(StatusIs, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && status.message().contains(text);
}

}  // namespace berth

#define EXPECT_OK(...) EXPECT_EQ(::berth::StatusOf(__VA_ARGS__), absl::OkStatus())
#define ASSERT_OK(...) ASSERT_EQ(::berth::StatusOf(__VA_ARGS__), absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, ...) \
  BERTH_ASSERT_OK_AND_ASSIGN_VIA(BERTH_UNIQUE_NAME(__COUNTER__), target, __VA_ARGS__)
#define BERTH_ASSERT_OK_AND_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                              \
  ASSERT_OK(result);                                        \
  target = *std::move(result)

#endif  // BERTH_BASE_STATUS_MATCHERS_H_
