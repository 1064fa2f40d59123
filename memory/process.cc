#include "berth/memory/process.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

namespace berth::internal {

std::atomic<uint32_t> fork_generation{0};
std::atomic<bool> exiting{false};

namespace {

struct ExitSentinel {
  ~ExitSentinel() { exiting = true; }
};

[[maybe_unused]] const bool kWatching = [] {
  pthread_atfork(nullptr, nullptr, [] { ++fork_generation; });
  // exit() destroys the calling thread's thread-locals before any static, whenever that was made.
  if (syscall(SYS_gettid) == getpid()) {
    thread_local ExitSentinel sentinel;
  }
  // When another thread calls exit(), this is the best notice there is.
  std::atexit([] { exiting = true; });
  return true;
}();

}  // namespace

absl::Status ForkedError() {
  return absl::FailedPreconditionError(
      "a forked child cannot use its parent's device; start the process with exec or spawn");
}

absl::Status ExitingError() { return absl::UnavailableError("the process is exiting"); }

}  // namespace berth::internal
