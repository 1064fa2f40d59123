#include "berth/trace/replay_environment.h"

#include <algorithm>
#include <utility>

#include "berth/base/status_macros.h"
#include "berth/trace/private_pool_player.h"

namespace berth {

absl::StatusOr<ReplayEnvironment> ReplayEnvironment::Create(const Trace& trace, uint64_t capacity,
                                                            AllocatorConfig config,
                                                            const PlayerOptions& options) {
  if (trace.pool_count > 1) {
    // The limits cover all pools together, so the device enforces them.
    const double allowed_bytes = static_cast<double>(capacity) * config.memory_fraction;
    if (config.memory_fraction < 1) capacity = static_cast<uint64_t>(allowed_bytes);
    capacity = std::min(capacity, config.limit_bytes);
    config.memory_fraction = 1;
  }
  ReplayEnvironment environment = {
      .device = std::make_shared<SimDevice>(SimOptions{.capacity = capacity})};
  std::vector<CachingAllocator*> allocators;
  while (allocators.size() < trace.pool_count) {
    environment.memories.push_back(DeviceMemory::Create(environment.device, config));
    allocators.push_back(&environment.memories.back()->allocator());
  }
  BERTH_ASSIGN_OR_RETURN(environment.player,
                         NewAllocatorPlayer(*environment.memories.front(), trace, options));
  if (trace.pool_count == 1) return environment;

  for (CachingAllocator* const private_pool : std::span(allocators).subspan(1)) {
    private_pool->SetOutOfMemoryCallback(
        [default_pool = allocators.front()](uint64_t, const absl::Status&) {
          return default_pool->Trim().value_or(0) > 0;
        });
  }
  environment.player =
      NewPrivatePoolPlayer(trace, std::move(environment.player), std::move(allocators));
  return environment;
}

}  // namespace berth
