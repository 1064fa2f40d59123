#ifndef BERTH_MEMORY_POOL_LOCK_H_
#define BERTH_MEMORY_POOL_LOCK_H_

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "berth/memory/biased_lock.h"
#include "berth/memory/process.h"
#include "berth/memory/reentrancy_detector.h"

namespace berth::internal {

// A pool's lock, and the two conditions under which it must not be taken: in a forked child, and
// in a callback that runs under it. The fast paths exclude both with one comparison.
class PoolLock {
 public:
  // For the fast paths. AllowsFastPath must have returned true.
  class FastGuard : public BiasedLock::Guard {
   public:
    explicit FastGuard(PoolLock& lock) : BiasedLock::Guard(lock.lock_) {}
  };
  // Aborts the process in a callback. A call that can return an error uses CheckCallable first.
  class Guard : public BiasedLock::Guard {
   public:
    explicit Guard(PoolLock& lock) : BiasedLock::Guard(lock.GetLockOrAbort()) {}
  };
  // While it lives, the calling thread holds the lock and runs a callback.
  class CallbackScope {
   public:
    explicit CallbackScope(PoolLock& lock) : lock_(lock), scope_(lock.reentrancy_) {
      lock_.fast_path_generation_.store(~lock_.fork_generation_, std::memory_order_relaxed);
    }
    ~CallbackScope() {
      lock_.fast_path_generation_.store(lock_.fork_generation_, std::memory_order_relaxed);
    }

   private:
    PoolLock& lock_;
    const ReentrancyDetector::Scope scope_;
  };

  explicit PoolLock(uint32_t fork_generation)
      : fork_generation_(fork_generation), fast_path_generation_(fork_generation) {}

  bool forked() const { return ForkGeneration() != fork_generation_; }
  bool IsInCallback() const { return reentrancy_.IsReentered(); }
  // False in a forked child, and while any thread is in a callback.
  bool AllowsFastPath() const {
    return ForkGeneration() == fast_path_generation_.load(std::memory_order_relaxed);
  }
  absl::Status CheckCallable() const {
    return forked() ? ForkedError() : reentrancy_.Check(kReentrancyMessage);
  }

 private:
  static constexpr char kReentrancyMessage[] =
      "an AllocatorObserver, or Snapshot's `in_step`, runs under the allocator's lock and must not "
      "call the allocator or copy or drop its blocks";

  BiasedLock& GetLockOrAbort() {
    reentrancy_.AbortIfReentered(kReentrancyMessage);
    return lock_;
  }

  const uint32_t fork_generation_;
  std::atomic<uint32_t> fast_path_generation_;
  BiasedLock lock_;
  ReentrancyDetector reentrancy_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_POOL_LOCK_H_
