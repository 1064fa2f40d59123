#ifndef BERTH_TRACE_PRIVATE_POOL_PLAYER_H_
#define BERTH_TRACE_PRIVATE_POOL_PLAYER_H_

#include <memory>
#include <vector>

#include "berth/memory/caching_allocator.h"
#include "berth/trace/player.h"
#include "berth/trace/trace.h"

namespace berth {

// Plays the ops of private pool N on `allocators[N]`, and all other ops on `default_player`, whose
// allocator is `allocators[0]`. The allocators must outlive the result.
std::unique_ptr<Player> NewPrivatePoolPlayer(const Trace& trace,
                                             std::unique_ptr<Player> default_player,
                                             std::vector<CachingAllocator*> allocators);

}  // namespace berth

#endif  // BERTH_TRACE_PRIVATE_POOL_PLAYER_H_
