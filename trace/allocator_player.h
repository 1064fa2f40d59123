#ifndef BERTH_TRACE_ALLOCATOR_PLAYER_H_
#define BERTH_TRACE_ALLOCATOR_PLAYER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "berth/memory/device_memory.h"
#include "berth/trace/player.h"
#include "berth/trace/trace.h"

namespace berth {

struct PlayerOptions {
  bool raw_pointers = false;     // Name blocks by address, not by handle.
  bool foreign_streams = false;  // Keep the trace's events and waits from the allocator.
  bool marks = true;             // Tell the allocator of phases.
};

// Plays on the HBM allocator of `memory`, which must outlive the player. It serves every pool.
absl::StatusOr<std::unique_ptr<Player>> NewAllocatorPlayer(DeviceMemory& memory, const Trace& trace,
                                                           const PlayerOptions& options = {});

}  // namespace berth

#endif  // BERTH_TRACE_ALLOCATOR_PLAYER_H_
