#include "berth/memory/biased_lock.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <thread>

#include "gtest/gtest.h"

namespace berth::internal {
namespace {

// Makes membarrier(2) fail with EPERM, for the calling thread only. False without seccomp.
bool DenyMembarrier() {
  sock_filter instructions[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(instructions), instructions};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(BiasedLockTest, StaysExclusiveWhenMembarrierIsDeniedAfterTheBiasIsGranted) {
  constexpr uint64_t kIncrementCount = 10'000;  // More than enough to be granted the bias.
  BiasedLock lock;
  uint64_t counter = 0;
  const auto increment_counter = [&] {
    for (uint64_t index = 0; index < kIncrementCount; ++index) {
      const BiasedLock::Guard guard(lock);
      ++counter;
    }
  };
  increment_counter();

  bool denied = false;
  std::atomic<bool> finished = false;
  std::thread sandboxed_thread([&] {
    denied = DenyMembarrier();
    increment_counter();
    finished = true;
  });
  uint64_t batch_count = 2;
  for (; !finished; ++batch_count) increment_counter();
  sandboxed_thread.join();
  EXPECT_EQ(counter, batch_count * kIncrementCount);
  if (!denied) GTEST_SKIP() << "seccomp filters are unavailable";
}

}  // namespace
}  // namespace berth::internal
