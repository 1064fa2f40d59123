#ifndef BERTH_RUNTIME_SIM_COUNTERS_H_
#define BERTH_RUNTIME_SIM_COUNTERS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

namespace berth {

// The methods of Device.
enum class SimCall : uint8_t {
  // The driver calls, kAllocate to kUnmap.
  kAllocate,
  kFree,
  kReserveAddresses,
  kFreeAddresses,
  kCreatePhysical,
  kReleasePhysical,
  kMap,
  kEnableAccess,
  kUnmap,
  // The synchronisations.
  kSynchronizeStream,
  kSynchronizeEvent,
  kSynchronizeDevice,
  // The launches.
  kLaunch,
  kLaunchRefresh,
  kLaunchScatter,
  kLaunchGraph,
  // The copies.
  kWrite,
  kRead,
  kUpload,
  kCopy,

  kGetMemoryInfo,
  kCreateStream,
  kDestroyStream,
  kDescribeStream,  // Can be made to fail, but is not counted, since it takes no lock.
  kWatchCapture,
  kCreateEvent,
  kDestroyEvent,
  kRecordEvent,
  kRecordDeviceEvent,
  kWaitEvent,
  kIsEventComplete,
  kLoadKernel,
  kUnloadKernel,
  kTranslate,
  kCreateGraph,
  kUpdateGraph,
  kDestroyGraph,
};

// What a sim device has been asked to do, failed calls included.
struct SimCounters {
  uint64_t count(SimCall call) const { return calls[std::to_underlying(call)]; }
  uint64_t driver_calls() const { return Sum(SimCall::kAllocate, SimCall::kUnmap); }
  uint64_t syncs() const { return Sum(SimCall::kSynchronizeStream, SimCall::kSynchronizeDevice); }
  uint64_t launches() const { return Sum(SimCall::kLaunch, SimCall::kLaunchGraph); }
  uint64_t copies() const { return Sum(SimCall::kWrite, SimCall::kCopy); }
  uint64_t total_calls() const { return Sum(SimCall::kAllocate, SimCall::kDestroyGraph); }

  std::array<uint64_t, std::to_underlying(SimCall::kDestroyGraph) + 1> calls = {};
  uint64_t refused = 0;         // Calls that met the capacity.
  uint64_t copied_bytes = 0;    // By Write, Read, Upload and Copy.
  uint64_t inline_bytes = 0;    // Of bases and payloads that travelled with refresh launches.
  uint64_t reserved_bytes = 0;  // Plain and physical memory of every type.
  uint64_t peak_reserved_bytes = 0;
  uint64_t races = 0;
  uint64_t violations = 0;  // Calls that broke a rule of the device API.

 private:
  uint64_t Sum(SimCall first, SimCall last) const {
    const auto counts = std::span(calls).first(std::to_underlying(last) + 1U);
    return std::ranges::fold_left(counts.subspan(std::to_underlying(first)), uint64_t{0},
                                  std::plus());
  }
};

// What has been created and not given back. The default stream does not count.
struct SimObjects {
  uint64_t total() const {
    return allocations + reservations + physicals + mappings + streams + events + kernels + graphs;
  }
  friend bool operator==(const SimObjects&, const SimObjects&) = default;

  uint64_t allocations = 0;
  uint64_t reservations = 0;
  uint64_t physicals = 0;
  uint64_t mappings = 0;
  uint64_t streams = 0;
  uint64_t events = 0;
  uint64_t kernels = 0;
  uint64_t graphs = 0;
};

}  // namespace berth

#endif  // BERTH_RUNTIME_SIM_COUNTERS_H_
