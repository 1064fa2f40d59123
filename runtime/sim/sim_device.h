#ifndef BERTH_RUNTIME_SIM_SIM_DEVICE_H_
#define BERTH_RUNTIME_SIM_SIM_DEVICE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/runtime/common/device_methods.h"
#include "berth/runtime/device.h"
#include "berth/runtime/sim/counters.h"

namespace berth {

namespace sim {
class Engine;
}

struct SimOptions {
  uint64_t capacity = uint64_t{80} << 30;  // Of HBM. Each other type has 80 GiB of its own.
  Capabilities capabilities = {.virtual_memory = true,
                               .refresh_kernel = true,
                               .scatter_kernel = true,
                               .graphs = true,
                               .checks_accesses = true,
                               .device_events = true,
                               .lists_captures = true};  // Never host_addressable.
  uint64_t alignment = 256;
  uint64_t tail_padding = 0;  // What a kernel declares must have this much memory after it.
  uint64_t page_bytes = 2 << 20;
  uint64_t max_inline_refresh_bytes = 2048;
  // With a seed, some work also finishes without being waited for.
  std::optional<uint64_t> seed;
  int ordinal = 0;
};

// A deterministic, strict device for tests and replays. It stores only the bytes written to it.
//
// Work, event records included, finishes only when something waits for it; host functions and
// copies run then, on the waiting thread. A new stream gets the handle destroyed last.
//
// A *race* is two accesses to the same physical bytes, one a write, that nothing orders: no stream,
// no event, and no synchronisation or successful query in between. The device sees the ranges of
// copies and those that launches declare. A race fails no call. A *violation* is a call that breaks
// a rule of the API, such as a free under unfinished work, and it fails. Check() reports both.
class SimDevice final : public Device {
 public:
  explicit SimDevice(const SimOptions& options = {});
  ~SimDevice() override;

  BERTH_DEVICE_METHODS;
  absl::StatusOr<bool> SynchronizeEventUntil(
      EventHandle event, std::chrono::steady_clock::time_point deadline) override;
  absl::Status RecordDeviceEvent(EventHandle event) override;

  // Nothing below counts as a call or can be made to fail.

  // The first race, or else the first violation.
  absl::Status Check() const;
  SimCounters counters() const;
  // Zeroes the counters, brings the peak down to the reserved bytes, and keeps what Check reports.
  void ResetCounters();
  SimObjects live_objects() const;
  bool IsBacked(AddressRange range) const;

  // Queues work that reads or writes `range` and runs nothing.
  absl::Status Touch(StreamHandle stream, AddressRange range, bool writes = true);
  // The work finishes, with what it waits for, but nobody has been told: it orders later work only
  // once a query or a synchronisation has seen it.
  absl::Status Finish(StreamHandle stream);
  void FinishAll();

  // Captures behave as CUDA's relaxed ones. A stream joins by waiting for a captured event, and
  // only events order the graph's streams. These are violations, and make EndCapture fail:
  // synchronising the device or a capturing stream, recording a device-wide event, querying a
  // captured event, and a capturing stream waiting for an uncaptured one.
  absl::Status BeginCapture(StreamHandle stream);
  absl::StatusOr<GraphHandle> EndCapture(StreamHandle stream);  // For LaunchGraph, DestroyGraph.
  std::vector<OpenCapture> WatchOpenCaptures() override;
  // Nodes are numbered from zero, in the order captured. Returns those that `node` of the stream's
  // capture depends on or, with no `node`, those that the stream's next node would depend on.
  absl::StatusOr<std::vector<uint32_t>> GetCaptureDependencies(
      StreamHandle stream, std::optional<uint32_t> node = std::nullopt) const;

  void SetCapacity(uint64_t bytes, MemoryType type = MemoryType::kHbm);
  // The nth call from now, counting from 1, fails once and has no effect. Replaces any set fault.
  void FailNthCall(uint64_t n, absl::Status error = InjectedError());
  // Likewise, counting calls of one kind; `times` of them fail in a row.
  void FailCall(SimCall call, absl::Status error = InjectedError(), uint64_t n = 1,
                uint64_t times = 1);
  // Returns whether the fault had still to happen.
  bool ClearFault();
  // Any later call aborts the process, as a driver may once it has been torn down.
  void ShutDown();

 private:
  struct Fault {
    std::optional<SimCall> call;
    absl::Status error;
    uint64_t skip = 0;
    uint64_t times = 0;
  };

  static absl::Status InjectedError() { return absl::InternalError("injected fault"); }
  void SetFault(Fault fault);
  absl::Status Inject(SimCall call);
  void NoteError(const absl::Status& error);
  // Locks, counts, injects the fault, runs `body` and notes how it went.
  template <class Body>
  auto Call(SimCall call, Body body) -> decltype(body());

  const DeviceProperties properties_;
  // Recursive, because a host function may call Read and Write.
  mutable std::recursive_mutex mutex_;
  const std::unique_ptr<sim::Engine> engine_;
  SimCounters counters_;
  uint64_t races_before_reset_ = 0;
  absl::Status first_violation_;
  Fault fault_;
  bool shut_down_ = false;
  std::atomic<bool> capturing_ = false;
  std::atomic<bool> armed_ = false;  // A fault is set, or the device is shut down.
};

}  // namespace berth

#endif  // BERTH_RUNTIME_SIM_SIM_DEVICE_H_
