#ifndef BERTH_RUNTIME_HOST_WORKER_H_
#define BERTH_RUNTIME_HOST_WORKER_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <limits>
#include <mutex>
#include <thread>

#include "berth/runtime/common/command.h"
#include "berth/runtime/host/command_queue.h"
#include "berth/runtime/host/failures.h"

namespace berth::host {

// The thread behind one stream, started by its first entry. Thread-safe.
class Worker {
 public:
  Worker(const KernelTable& kernels, Failures& failures) : kernels_(kernels), failures_(failures) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();  // Finishes what is queued.

  void Push(const CommandQueue::Entry& entry);
  void PushWait(Point point) {
    if (point.worker != nullptr && point.worker != this) Push(point);
  }
  // The point after everything queued so far.
  Point end() { return {this, queue_.pushed()}; }

  static bool HasPassed(Point point) {
    return point.worker == nullptr || point.worker->queue_.done() >= point.ticket;
  }
  static void Await(Point point);
  // Returns whether `point` has passed.
  static bool AwaitUntil(Point point, std::chrono::steady_clock::time_point deadline);

 private:
  static constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

  // Requires mutex_. Asks for a notification at `ticket`, and returns whether it has passed.
  bool RequestNotification(uint64_t ticket);
  void Run();
  bool AwaitEntry();  // False once stopped and drained.
  void Perform(const CommandQueue::Entry& entry, Point self);

  const KernelTable& kernels_;
  Failures& failures_;
  CommandQueue queue_;
  std::atomic<uint64_t> awaited_ = kNever;  // The earliest ticket that a thread sleeps for.

  alignas(64) std::mutex mutex_;  // Serialises producers, and guards the rest.
  std::condition_variable pushed_;
  std::condition_variable passed_;
  bool sleeping_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace berth::host

#endif  // BERTH_RUNTIME_HOST_WORKER_H_
