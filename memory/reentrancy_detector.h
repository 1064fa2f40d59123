#ifndef BERTH_MEMORY_REENTRANCY_DETECTOR_H_
#define BERTH_MEMORY_REENTRANCY_DETECTOR_H_

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "absl/status/status.h"

namespace berth::internal {

// Detects that a callback, which runs under a lock, has called back into the lock's owner.
// Thread-safe, provided that the lock serialises the scopes.
class ReentrancyDetector {
 public:
  // While it lives, the calling thread is in a callback.
  class Scope {
   public:
    explicit Scope(ReentrancyDetector& detector) : detector_(detector) {
      detector_.callback_thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { detector_.callback_thread_.store({}, std::memory_order_relaxed); }

   private:
    ReentrancyDetector& detector_;
  };

  bool IsReentered() const {
    const std::thread::id thread = callback_thread_.load(std::memory_order_relaxed);
    return thread != std::thread::id() && thread == std::this_thread::get_id();
  }
  absl::Status Check(const char* message) const {
    if (IsReentered()) return MakeError(message);
    return absl::OkStatus();
  }
  // For a call that cannot return an error. Continuing would deadlock or break mutual exclusion.
  void AbortIfReentered(const char* message) const {
    if (IsReentered()) Abort(message);
  }

 private:
  // Out of line, so that the checks are small enough to inline.
  [[gnu::cold, gnu::noinline]] static absl::Status MakeError(const char* message) {
    return absl::FailedPreconditionError(message);
  }
  [[noreturn, gnu::cold, gnu::noinline]] static void Abort(const char* message) {
    std::fputs((std::string("berth: ") + message + "\n").c_str(), stderr);
    std::abort();
  }

  std::atomic<std::thread::id> callback_thread_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_REENTRANCY_DETECTOR_H_
