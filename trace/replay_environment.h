#ifndef BERTH_TRACE_REPLAY_ENVIRONMENT_H_
#define BERTH_TRACE_REPLAY_ENVIRONMENT_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/memory/config.h"
#include "berth/memory/device_memory.h"
#include "berth/runtime/sim/sim_device.h"
#include "berth/trace/allocator_player.h"
#include "berth/trace/player.h"
#include "berth/trace/trace.h"

namespace berth {

// A new sim device, an allocator for each of a trace's pools, and a player on them.
struct ReplayEnvironment {
  static absl::StatusOr<ReplayEnvironment> Create(const Trace& trace, uint64_t capacity,
                                                  AllocatorConfig config,
                                                  const PlayerOptions& options);

  std::shared_ptr<SimDevice> device;
  // By pool. Pools of one DeviceMemory would take each other's idle memory under pressure, whereas
  // a captured graph or a MemPool keeps its own.
  std::vector<std::shared_ptr<DeviceMemory>> memories;
  std::unique_ptr<Player> player;
};

}  // namespace berth

#endif  // BERTH_TRACE_REPLAY_ENVIRONMENT_H_
