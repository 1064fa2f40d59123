#include "berth/trace/measure.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <thread>

#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth {
namespace {

constexpr uint64_t kCapacityStep = 2 * kMiB;
constexpr uint64_t kMaxCapacity = uint64_t{1} << 56;  // Above every AmpleCapacity.

uint64_t DivideUp(uint64_t value, uint64_t divisor) { return RoundUp(value, divisor) / divisor; }

double Nanoseconds(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

}  // namespace

double ThreadCpuNanoseconds() { return Nanoseconds(CLOCK_THREAD_CPUTIME_ID); }
double WallNanoseconds() { return Nanoseconds(CLOCK_MONOTONIC); }

void BecomeMultithreaded() {
  std::thread([] {}).join();
}

absl::StatusOr<WarmFigures> TimeWarmPasses(const Trace& trace, const SimDevice& device,
                                           Player& player) {
  const auto play = [&](uint64_t passes) {
    for (; passes > 0; --passes) BERTH_RETURN_IF_ERROR(player.Play(trace.ops));
    return absl::OkStatus();
  };
  BecomeMultithreaded();
  BERTH_RETURN_IF_ERROR(play(2));

  const SimCounters before = device.counters();
  constexpr uint64_t kOpsPerTrim = 1000;
  const uint64_t trim_count = std::ranges::count(trace.ops, TraceAction::kTrim, &TraceOp::action);
  const uint64_t passes = DivideUp(200'000, trace.ops.size() + kOpsPerTrim * trim_count);
  const double ops = passes * trace.allocator_calls;
  WarmFigures figures = {.ns_per_op = HUGE_VAL, .wall_ns_per_op = HUGE_VAL};
  uint64_t samples = 0;
  const double start = ThreadCpuNanoseconds();
  for (; ThreadCpuNanoseconds() - start < (samples < 7 ? 3e9 : 1.5e8); ++samples) {
    const double wall = WallNanoseconds();
    const double cpu = ThreadCpuNanoseconds();
    BERTH_RETURN_IF_ERROR(play(passes));
    figures.ns_per_op = std::min(figures.ns_per_op, (ThreadCpuNanoseconds() - cpu) / ops);
    figures.wall_ns_per_op = std::min(figures.wall_ns_per_op, (WallNanoseconds() - wall) / ops);
  }

  const SimCounters after = device.counters();
  figures.driver_calls = DivideUp(after.driver_calls() - before.driver_calls(), passes * samples);
  const uint64_t syncs = DivideUp(after.syncs() - before.syncs(), passes * samples);
  const uint64_t own_syncs =
      std::ranges::count(trace.ops, TraceAction::kSynchronize, &TraceOp::action);
  figures.host_syncs = syncs - std::min(syncs, own_syncs);
  return figures;
}

uint64_t AmpleCapacity(const Trace& trace) {
  const uint64_t required_bytes = trace.peak_live_bytes + trace.idle_private_bytes;
  return std::max(80 * kGiB, RoundDown(8 * required_bytes, kCapacityStep) + kCapacityStep);
}

absl::StatusOr<uint64_t> FindMinCapacity(const Trace& trace,
                                         absl::FunctionRef<absl::Status(uint64_t capacity)> play) {
  const uint64_t ample = AmpleCapacity(trace) / kCapacityStep;
  BERTH_RETURN_IF_ERROR(play(ample * kCapacityStep));

  // In steps. `enough` is the least that has succeeded, and `short_of` the most that failed below
  // it.
  const uint64_t peak = trace.peak_live_bytes / kCapacityStep;
  uint64_t short_of = (trace.peak_live_bytes - 1) / kCapacityStep;
  uint64_t enough = ample;
  while (enough - short_of > 1) {
    const uint64_t stride = std::max({uint64_t{1}, peak / 100, (short_of + 1 - peak) / 25});
    const uint64_t trial = short_of + stride < enough ? short_of + stride : (short_of + enough) / 2;
    const absl::Status status = play(trial * kCapacityStep);
    if (!status.ok() && !absl::IsResourceExhausted(status)) return status;
    (status.ok() ? enough : short_of) = trial;
  }
  return enough * kCapacityStep;
}

absl::StatusOr<uint64_t> FindStableCapacity(
    uint64_t min_capacity, uint64_t ample_reserved_bytes,
    absl::FunctionRef<absl::Status(uint64_t capacity)> play) {
  constexpr uint64_t kMinCheckedSteps = 32;
  constexpr uint64_t kConsecutiveSteps = 128;
  // All in steps. Every trial from `stable` up has succeeded.
  const uint64_t ample_reserved = DivideUp(ample_reserved_bytes, kCapacityStep);
  uint64_t stable = min_capacity / kCapacityStep;
  uint64_t last_success = stable;
  for (uint64_t trial = stable + 1; trial <= std::max(ample_reserved, stable + kMinCheckedSteps);) {
    const absl::Status status = play(trial * kCapacityStep);
    if (status.ok()) {
      last_success = trial;
      trial += trial - stable < kConsecutiveSteps ? 1 : (trial - stable) / 4;
    } else if (absl::IsResourceExhausted(status) && trial <= kMaxCapacity / kCapacityStep) {
      // The stride grows through a long run of failures.
      stable = trial += 1 + (trial - last_success) / 16;
    } else {
      return status;
    }
  }
  return stable * kCapacityStep;
}

}  // namespace berth
