// Replays a trace through Berth's allocator. Each call starts on a new sim device.

#ifndef BERTH_TRACE_REPLAY_H_
#define BERTH_TRACE_REPLAY_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/base/bytes.h"
#include "berth/memory/config.h"
#include "berth/trace/allocator_player.h"
#include "berth/trace/checked_pass.h"
#include "berth/trace/history.h"
#include "berth/trace/measure.h"
#include "berth/trace/replay_log.h"
#include "berth/trace/trace.h"

namespace berth {

struct ReplayOptions {
  uint64_t capacity = 80 * kGiB;
  AllocatorConfig config;
  PlayerOptions player;
  // Told what is being done, often enough to show progress.
  std::function<void(const std::string&)> progress = [](const std::string&) {};
};

struct FirstPass {
  absl::Status out_of_memory;  // The allocator's own message, if the pass stopped short.
  PassFigures figures;
  ReplayLog log;
  // If asked for, one for each pool: where the trace ends, or where memory ran out.
  std::vector<MemorySnapshot> snapshots;
};

// One checked pass from cold. Running out of memory is a result, not an error.
absl::StatusOr<FirstPass> ReplayFirstPass(const Trace& trace, const ReplayOptions& options,
                                          bool take_snapshot = false);

absl::StatusOr<WarmFigures> ReplayWarm(const Trace& trace, const ReplayOptions& options);

// The smallest device that completes the trace, with no larger one found to fail; see
// FindStableCapacity. Ignores options.capacity.
absl::StatusOr<uint64_t> ReplayMinCapacity(const Trace& trace, const ReplayOptions& options);

// The live blocks that share a label, or one block that has none.
struct Holder {
  std::string name;
  uint64_t blocks = 0;
  uint64_t bytes = 0;
};

// Those with the most bytes where the pass stopped, largest first.
std::vector<Holder> LargestHolders(const Trace& trace, const ReplayLog& log, size_t count);

}  // namespace berth

#endif  // BERTH_TRACE_REPLAY_H_
