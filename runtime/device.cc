#include "berth/runtime/device.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace berth {

absl::StatusOr<bool> Device::SynchronizeEventUntil(EventHandle event,
                                                   std::chrono::steady_clock::time_point deadline) {
  constexpr std::chrono::nanoseconds kMaxBackoff = std::chrono::microseconds(200);
  for (std::chrono::nanoseconds backoff = std::chrono::microseconds(1);;
       backoff = std::min(2 * backoff, kMaxBackoff)) {
    // Read before the query, so that a timeout means that the event was incomplete at the deadline.
    const auto now = std::chrono::steady_clock::now();
    absl::StatusOr<bool> complete = IsEventComplete(event);
    if (!complete.ok() || *complete || now >= deadline) return complete;
    std::this_thread::sleep_until(std::min(now + backoff, deadline));
  }
}

}  // namespace berth
