// What a PyTorch snapshot says of one device, and its conversion to a trace.

#ifndef BERTH_TRACE_SNAPSHOT_HISTORY_H_
#define BERTH_TRACE_SNAPSHOT_HISTORY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "berth/trace/pickle_reader.h"
#include "berth/trace/trace.h"

namespace berth {

// The frames of a call stack. Events of one allocator call share the same list.
using StackFrames = std::span<const Pickle::Ref>;

struct SnapshotEvent {
  enum class Kind : uint8_t {
    kAllocate,
    kFree,
    kRefusal,         // A request that ran out of memory.
    kReserveSegment,  // A whole segment came from the driver.
    kReservePages,    // An expandable segment grew.
    kRelease,         // A segment, or pages of one, went back to the driver.
  };

  Kind kind = Kind::kAllocate;
  bool is_automatic = false;  // For kRelease: the allocator chose it; the program did not ask.
  // 0 is the default pool, and private pools count from 1. Older PyTorch versions omit it.
  std::optional<uint16_t> pool;
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint64_t stream = 0;
  StackFrames frames;
};

struct SnapshotSegment {
  uint64_t bytes = 0;
  uint64_t stream = 0;
  uint16_t pool = 0;
};

struct SnapshotHistory {
  uint64_t device = 0;
  bool overflowed = false;
  std::vector<SnapshotEvent> events;  // Oldest first.
  // The state after the last event.
  std::multimap<uint64_t, SnapshotSegment> final_segments;  // By address.
  std::vector<SnapshotEvent> final_blocks;                  // A kAllocate for each.
};

// Whether a block or a refused request has any bytes.
bool HasRequests(const SnapshotHistory& history, const TraceReadOptions& options);

absl::StatusOr<Trace> ConvertToTrace(SnapshotHistory history, const TraceReadOptions& options,
                                     absl::FunctionRef<std::string(StackFrames)> make_label);

}  // namespace berth

#endif  // BERTH_TRACE_SNAPSHOT_HISTORY_H_
