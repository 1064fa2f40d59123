// Tests the library in a process that uses the shared libstdc++, as PyTorch does.

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <stdexcept>

#include "berth/integrations/c/berth.h"
#include "gtest/gtest.h"

namespace {

TEST(SharedRuntimeTest, CaughtExceptionsLeaveNoneUncaught) {
  setenv("BERTH_CONF", "backend:sim", /*overwrite=*/1);
  EXPECT_THROW(berth_malloc(size_t{1} << 50, /*device=*/0, nullptr), std::bad_alloc);
  EXPECT_EQ(std::uncaught_exceptions(), 0);
  EXPECT_THROW(berth_malloc(1, /*device=*/-7, nullptr), std::runtime_error);
  EXPECT_EQ(std::uncaught_exceptions(), 0);
}

TEST(SharedRuntimeTest, NoticeToAFullStandardErrorDoesNotThrow) {
  // A child that is only forked cannot use the library once its parent has opened a device.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto configure = [] {
    if (std::freopen("/dev/full", "w", stderr) == nullptr) std::_Exit(EXIT_FAILURE);
    std::setvbuf(stderr, nullptr, _IONBF, 0);
    std::_Exit(berth_configure("backend:sim,release_lock_on_cudamalloc:True"));
  };
  EXPECT_EXIT(configure(), testing::ExitedWithCode(BERTH_OK), "");
}

}  // namespace
