#include "berth/runtime/host/worker.h"

#include <algorithm>
#include <utility>

#include "berth/runtime/host/memory.h"

namespace berth::host {
namespace {

// Work comes in bursts, and waking a thread costs many launches, so look a few times before
// sleeping. Yielding keeps that harmless when threads outnumber cores.
constexpr int kLooksBeforeSleep = 20;

template <class Condition>
bool BecomesTrueSoon(Condition condition) {
  for (int look = 0; look < kLooksBeforeSleep; ++look) {
    if (condition()) return true;
    std::this_thread::yield();
  }
  return false;
}

}  // namespace

Worker::~Worker() {
  if (!thread_.joinable()) return;
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  pushed_.notify_one();
  thread_.join();
}

void Worker::Push(const CommandQueue::Entry& entry) {
  std::unique_lock lock(mutex_);
  queue_.Push(entry);
  if (!thread_.joinable()) [[unlikely]] {
    thread_ = std::thread(&Worker::Run, this);
  }
  if (!std::exchange(sleeping_, false)) return;
  lock.unlock();
  pushed_.notify_one();
}

void Worker::Await(Point point) {
  if (HasPassed(point)) return;
  Worker& worker = *point.worker;
  std::unique_lock lock(worker.mutex_);
  worker.passed_.wait(lock, [&] { return worker.RequestNotification(point.ticket); });
}

bool Worker::AwaitUntil(Point point, std::chrono::steady_clock::time_point deadline) {
  if (HasPassed(point)) return true;
  Worker& worker = *point.worker;
  std::unique_lock lock(worker.mutex_);
  return worker.passed_.wait_until(lock, deadline,
                                   [&] { return worker.RequestNotification(point.ticket); });
}

bool Worker::RequestNotification(uint64_t ticket) {
  // The worker stores its progress and then loads `awaited_`, so one of us sees the other.
  awaited_ = std::min(awaited_.load(), ticket);
  return queue_.done() >= ticket;
}

bool Worker::AwaitEntry() {
  const auto has_entry = [&] { return queue_.pushed() > queue_.done(); };
  if (BecomesTrueSoon(has_entry)) return true;
  std::unique_lock lock(mutex_);
  pushed_.wait(lock, [&] {
    sleeping_ = !has_entry() && !stopping_;
    return !sleeping_;
  });
  return has_entry();
}

void Worker::Perform(const CommandQueue::Entry& entry, Point self) {
  if (const auto* awaited = std::get_if<Point>(&entry)) {
    Await(*awaited);
    failures_.Spread(*awaited, self);
    return;
  }
  DirectAccess memory;
  absl::Status status = CommandRunner(kernels_, memory).Run(std::get<Command>(entry));
  if (!status.ok()) failures_.Add(self, std::move(status));
}

void Worker::Run() {
  for (uint64_t ticket = 1; AwaitEntry(); ++ticket) {
    Perform(queue_.Take(), {this, ticket});
    queue_.Done();
    if (ticket < awaited_) continue;
    {
      std::lock_guard lock(mutex_);
      awaited_ = kNever;
    }
    passed_.notify_all();
  }
}

}  // namespace berth::host
