// A checked allocation trace, in the form that replays fastest.

#ifndef BERTH_TRACE_TRACE_H_
#define BERTH_TRACE_TRACE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

enum class TraceAction : uint8_t {
  kAllocate,     // `stream` uses the new block.
  kFree,         // `bytes` and `stream` are those of the allocation.
  kUse,          // `stream` uses the block too.
  kDone,         // The last use of the block on `stream` has been queued.
  kRecord,       // The event is recorded on `stream`.
  kWait,         // `stream` waits for the event.
  kSynchronize,  // The host waits for `stream`.
  kMark,         // A phase starts.
  kTrim,         // The program releases idle memory until at most `bytes` are reserved.
  // Only a PyTorch snapshot with private pools has these two.
  kSelectPool,  // Later kAllocate, kTrim and kReserve ops apply to pool `slot`. The default is 0.
  kReserve,     // The pool acquires `bytes` of idle memory for `stream`.
};

// A kMark's slot is an index in here. The order is that of berth::Phase.
inline constexpr std::string_view kTracePhases[] = {"step", "forward", "backward", "optimizer",
                                                    "pinned"};

// Blocks and events are renumbered into slots that are used again as soon as possible, so that a
// replay's own tables stay out of the way of the allocator's.
struct TraceOp {
  uint64_t bytes = 0;
  uint32_t slot = 0;    // The block, event, phase or pool.
  uint16_t stream = 0;  // An index in Trace::stream_ids.
  TraceAction action = TraceAction::kAllocate;

  friend bool operator==(const TraceOp&, const TraceOp&) = default;
};

struct TraceAllocation {
  uint64_t id = 0;
  uint64_t bytes = 0;
  uint32_t label = 0;        // An index in Trace::labels.
  bool was_refused = false;  // The recorded allocator ran out of memory. Its kFree follows at once.
};

// What a PyTorch snapshot says of the allocator that it was taken from.
struct RecordedAllocator {
  uint64_t device = 0;
  uint64_t peak_reserved_bytes = 0;
  uint64_t initial_reserved_bytes = 0;  // Before the first event of the history.
  bool history_overflowed = false;      // The snapshot says that older events were overwritten.
};

struct TraceReadOptions {
  // Counts the requests that the recorded allocator refused, but gives them no ops.
  bool skip_refused_requests = false;
};

struct Trace {
  // The source's events, less those on empty blocks. Closing ops follow, so that one pass can
  // follow another: a free of each block left live and, given several streams, a wait for each.
  std::vector<TraceOp> ops;
  size_t closing_op = 0;
  std::vector<TraceAllocation> allocations;  // In order. An empty one has no op.
  std::vector<std::string> labels = {""};
  std::vector<uint64_t> stream_ids;
  uint32_t block_slots = 0;
  uint32_t event_slots = 0;
  uint64_t allocator_calls = 0;  // The kAllocate and kFree ops.
  uint64_t peak_live_bytes = 0;
  uint64_t refused_request_count = 0;
  uint32_t pool_count = 1;          // The default pool and the private pools.
  uint64_t idle_private_bytes = 0;  // The sum of the kReserve ops.
  std::optional<RecordedAllocator> recorded;
};

}  // namespace berth

#endif  // BERTH_TRACE_TRACE_H_
