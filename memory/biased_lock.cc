#include "berth/memory/biased_lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <limits>
#include <thread>

namespace berth::internal {
namespace {

// Deposing costs microseconds, so each time it happens the next favourite must earn more.
constexpr uint64_t kFirstStreak = 64;
constexpr uint64_t kLongestStreak = 4096;
constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();
constexpr int kMaxSeats = 256;
// An upper bound on how long a store stays in a processor's store buffer. The buffer drains in
// microseconds, and at the latest on the next timer interrupt or context switch: 10 ms at HZ=100.
constexpr std::chrono::milliseconds kStoreVisibilityDelay{20};

bool Membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Looks rarely, which leaves the holder's cache lines alone, then sleeps. A release wakes nobody:
// that is what lets it be a plain store.
template <class Predicate>
void Await(Predicate ready) {
  using std::chrono::microseconds;
  for (microseconds nap{20};; nap = std::min(2 * nap, microseconds{500})) {
    for (int look = 0; look < 4; ++look) {
      if (ready()) return;
      for (int i = 0; i < 32 << look; ++i) Relax();
    }
    std::this_thread::sleep_for(nap);
  }
}

}  // namespace

BiasedLock::BiasedLock()
    : streak_needed_(Membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) ? kFirstStreak
                                                                           : kNever) {}

std::atomic<bool>* BiasedLock::AcquireShared() {
  if (held_.exchange(true, std::memory_order_acquire)) {
    Await([this] {
      return !held_.load(std::memory_order_relaxed) &&
             !held_.exchange(true, std::memory_order_acquire);
    });
  }
  if (favourite_.load(std::memory_order_relaxed) != &nobody_) Depose();

  const void* const thread = __builtin_thread_pointer();
  streak_ = thread == last_thread_ ? streak_ + 1 : 0;
  last_thread_ = thread;
  if (streak_ == streak_needed_) Favour(thread);
  return &held_;
}

void BiasedLock::Depose() {
  const Seat* const seat = favourite_.exchange(&nobody_);
  if (Membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    streak_needed_ = std::min(2 * streak_needed_, kLongestStreak);
  } else {
    // A seccomp filter was installed after the bias was granted. If the owner is in the critical
    // section, it stored `inside` before the exchange above, so wait until that store is visible.
    const auto deadline = std::chrono::steady_clock::now() + kStoreVisibilityDelay;
    Await([deadline] { return std::chrono::steady_clock::now() >= deadline; });
    streak_needed_ = kNever;
  }
  Await([seat] { return !seat->inside.load(std::memory_order_acquire); });
}

void BiasedLock::Favour(const void* thread) {
  auto seat = std::ranges::find(seats_, thread, &Seat::thread);
  if (seat == seats_.end()) {
    if (std::ranges::distance(seats_) == kMaxSeats) return;
    seats_.emplace_front(thread);
    seat = seats_.begin();
  }
  favourite_.store(&*seat, std::memory_order_release);
}

}  // namespace berth::internal
