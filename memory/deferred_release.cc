#include "berth/memory/deferred_release.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

#include "berth/memory/pool.h"
#include "berth/memory/process.h"

namespace berth::internal {
namespace {

// A driver reports a graph's destruction in a callback that must not call it, hence the polling.
void PollUntilReleased(const std::shared_ptr<Pool>& pool) {
  using std::chrono::milliseconds;
  for (milliseconds backoff{1};; backoff = std::min(2 * backoff, milliseconds{500})) {
    std::this_thread::sleep_for(backoff);
    if (ProcessIsExiting()) return;
    if (!pool->IsHeldByGraph()) break;
  }
  pool->Trim(0).IgnoreError();
}

}  // namespace

void ReleaseWhenUnused(std::shared_ptr<Pool> pool) {
  if (pool->tracker().IsDriverUnavailable()) return;
  pool->DrainAndTrim().IgnoreError();
  if (pool->IsEmpty() || !pool->IsHeldByGraph()) return;
  try {
    std::thread(PollUntilReleased, std::move(pool)).detach();
  } catch (const std::system_error&) {
    // Destructors call this. With no thread the memory stays reserved, so the graph stays valid.
  }
}

}  // namespace berth::internal
