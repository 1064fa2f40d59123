// An allocator's speed on a trace, and the smallest device on which it completes the trace.

#ifndef BERTH_TRACE_MEASURE_H_
#define BERTH_TRACE_MEASURE_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/runtime/sim/sim_device.h"
#include "berth/trace/player.h"
#include "berth/trace/trace.h"

namespace berth {

// The calling thread's CPU time, which other load on the machine disturbs least.
double ThreadCpuNanoseconds();
double WallNanoseconds();

// The C and C++ libraries skip their atomic instructions until a process has had a second thread.
// One that drives an accelerator always has, so call this before timing.
void BecomeMultithreaded();

struct WarmFigures {
  double ns_per_op = 0;       // CPU time for each allocation or free, in the fastest sample.
  double wall_ns_per_op = 0;  // The same, with the time spent blocked.
  uint64_t driver_calls = 0;  // For each pass, rounded up.
  uint64_t host_syncs = 0;    // Likewise, beyond the trace's own.
};

// Two passes to warm up, then samples of at least 200,000 ops, where a trim counts as 1,000: for
// 0.15 s, and at least seven of them unless that takes over 3 s.
absl::StatusOr<WarmFigures> TimeWarmPasses(const Trace& trace, const SimDevice& device,
                                           Player& player);

// 80 GiB, or eight times the peak live bytes and the private pools' idle bytes if that is more.
uint64_t AmpleCapacity(const Trace& trace);

// The smallest capacity found, to 2 MiB, for which `play` does not run out of memory. Success is
// not monotonic in capacity, so this climbs from the peak live bytes in steps of 1% and bisects
// only the step that succeeds. ResourceExhausted if an ample device is not enough.
absl::StatusOr<uint64_t> FindMinCapacity(const Trace& trace,
                                         absl::FunctionRef<absl::Status(uint64_t capacity)> play);

// The least capacity from `min_capacity` up such that no larger one that is tried runs out of
// memory. It tries the next 128 sizes, 2 MiB apart, then sizes ever further apart, and starts again
// above any that fails. It stops at `ample_reserved_bytes`, the peak reserved on an ample device,
// but not within 32 sizes of the result. `play` must succeed for `min_capacity`.
absl::StatusOr<uint64_t> FindStableCapacity(
    uint64_t min_capacity, uint64_t ample_reserved_bytes,
    absl::FunctionRef<absl::Status(uint64_t capacity)> play);

}  // namespace berth

#endif  // BERTH_TRACE_MEASURE_H_
