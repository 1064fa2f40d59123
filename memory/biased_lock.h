#ifndef BERTH_MEMORY_BIASED_LOCK_H_
#define BERTH_MEMORY_BIASED_LOCK_H_

#include <atomic>
#include <cstdint>
#include <forward_list>

#include "absl/base/optimization.h"
#include "absl/cleanup/cleanup.h"

namespace berth::internal {

// A mutex that costs two plain stores for a thread that keeps taking it.
//
// It starts as a one-exchange lock whose waiters sleep. A thread that takes it many times in a row
// becomes the favourite, and from then on only raises a flag of its own. Another thread ends that
// with membarrier(2), which pays for the fence that the favourite skips:
//
//   favourite:  inside = true;    (no fence)     still the favourite?
//   other:      favourite = none;  membarrier    wait until !inside
//
// If membarrier is refused later, one revocation waits 20 ms instead, and the bias is never granted
// again.
//
// Not reentrant, and not fair.
class BiasedLock {
 public:
  class Guard {
   public:
    explicit Guard(BiasedLock& lock) : lock_(lock), flag_(lock.Acquire()) {}
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() { flag_->store(false, std::memory_order_release); }

    // Calls `function` with the lock released. It may throw.
    template <class Function>
    auto Unlocked(Function function) {
      flag_->store(false, std::memory_order_release);
      const absl::Cleanup relock = [this] { flag_ = lock_.Acquire(); };
      return function();
    }

   private:
    BiasedLock& lock_;
    std::atomic<bool>* flag_;
  };

  BiasedLock();

 private:
  // One for each thread that has been the favourite, so that a deposed thread that is slow to
  // notice writes only its own flag.
  struct Seat {
    explicit Seat(const void* owner) : thread(owner) {}
    const void* const thread;
    std::atomic<bool> inside{false};
  };

  // Returns the flag to lower on release.
  std::atomic<bool>* Acquire() {
    Seat* const seat = favourite_.load(std::memory_order_acquire);
    if (ABSL_PREDICT_TRUE(seat->thread == __builtin_thread_pointer())) {
      seat->inside.store(true, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      if (ABSL_PREDICT_TRUE(favourite_.load(std::memory_order_acquire) == seat)) {
        return &seat->inside;
      }
      seat->inside.store(false, std::memory_order_release);
    }
    return AcquireShared();
  }
  std::atomic<bool>* AcquireShared();
  void Depose();
  void Favour(const void* thread);

  Seat nobody_{nullptr};
  std::atomic<Seat*> favourite_{&nobody_};
  std::atomic<bool> held_{false};

  // Guarded by held_.
  const void* last_thread_ = nullptr;
  uint64_t streak_ = 0;
  uint64_t streak_needed_;
  std::forward_list<Seat> seats_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_BIASED_LOCK_H_
