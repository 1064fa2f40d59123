// Descriptions of the work that a device can queue. Calls copy what they need before returning.

#ifndef BERTH_RUNTIME_WORK_H_
#define BERTH_RUNTIME_WORK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "berth/runtime/types.h"

namespace berth {

// Runs on the stream with the launch's arguments. It reaches memory through the device's Read and
// Write, or directly where the host can dereference the address, and makes no other device call.
// Its error goes to the launch's WorkMonitor. Without one, the error is reported once, by the next
// synchronisation that waits for the launch, and later work still runs.
using HostFunction = std::function<absl::Status(std::span<const std::byte> arguments)>;

// One kernel, in the forms that the caller has. Each back end takes the form it can run.
struct KernelSource {
  std::string name;            // The entry point in `image`.
  HostFunction host_function;  // For the host and sim devices.
  std::string image;           // For an accelerator: PTX, or a compiled binary.
};

class WorkMonitor;

// Ties a launch or a copy to the run that it belongs to. The devices that execute work on the host
// honour it; an accelerator's driver can neither skip queued work nor attribute an error to it.
struct WorkTag {
  WorkMonitor* monitor = nullptr;  // Must outlive the work. Null for work of no run.
  uint64_t run_id = 0;             // In a graph, each launch replaces it by GetCurrentRunId().
  uint32_t task_index = 0;
};

// Decides whether tagged work executes, and receives its errors in place of any synchronisation.
// Its methods make no device call.
class WorkMonitor {
 public:
  // The run that is being queued. Called on the thread that launches a graph.
  virtual uint64_t GetCurrentRunId() const = 0;
  // These are called on the thread that executes the work: just before it, and if it fails.
  virtual bool ShouldExecute(const WorkTag& tag) = 0;
  virtual void ReportError(const WorkTag& tag, const absl::Status& error) = 0;

 protected:
  ~WorkMonitor() = default;
};

struct Access {
  AddressRange range;
  bool writes = true;
};

struct LaunchShape {
  std::array<uint32_t, 3> blocks = {1, 1, 1};
  std::array<uint32_t, 3> threads = {1, 1, 1};
  uint32_t shared_bytes = 0;
};

// Arguments travel by value. A kernel that reads a table takes the table's address as its argument.
struct KernelLaunch {
  KernelHandle kernel{};
  std::span<const std::byte> arguments;
  LaunchShape shape;
  // What the kernel touches. Optional; only a device that reports `checks_accesses` looks.
  std::span<const Access> accesses;
  WorkTag tag;
};

// Both ends are memory of the device, pinned host memory included. The source is read when the
// stream gets there.
struct MemoryCopy {
  DeviceAddress to{};
  DeviceAddress from{};
  uint64_t bytes = 0;
  WorkTag tag;
};

// One step of a graph. It runs after the earlier nodes whose indexes are in `after`.
struct GraphNode {
  std::variant<KernelLaunch, MemoryCopy> work;
  std::span<const uint32_t> after;
};

// How the refresh kernel computes one 8-byte word of a table. Each half is independent:
//   low  32 bits = Half(bases[low_base]  + low_offset,  halves & 1)
//   high 32 bits = Half(bases[high_base] + high_offset, halves & 2)
// where Half(value, upper) is the value's upper 32 bits if `upper`, else its lower 32.
struct RefreshWord {
  uint64_t low_offset = 0;
  uint64_t high_offset = 0;
  uint32_t low_base = 0;
  uint32_t high_base = 0;
  uint32_t halves = 2;
  uint32_t word = 0;  // The index of the word to write.
};

// Rewrites words of a table on the device from base addresses.
struct RefreshLaunch {
  DeviceAddress table{};
  DeviceAddress words{};  // RefreshWord[word_count], in device memory.
  uint64_t word_count = 0;
  // The bases travel in `inline_bases`, or if that is empty are read from `bases`.
  std::span<const uint64_t> inline_bases;
  DeviceAddress bases{};
  uint32_t base_count = 0;
  // Also written, to `payload_to`. With inline_bases, at most `max_inline_refresh_bytes`.
  std::span<const std::byte> payload;
  DeviceAddress payload_to{};
  uint64_t table_bytes = 0;  // Optional, like KernelLaunch::accesses.
};

struct ScatterWord {
  uint64_t word = 0;
  uint64_t value = 0;
};

// Stores each value in that 8-byte word of a table.
struct ScatterLaunch {
  DeviceAddress table{};
  DeviceAddress words{};  // ScatterWord[word_count], in device memory.
  uint64_t word_count = 0;
  uint64_t table_bytes = 0;  // Optional, like KernelLaunch::accesses.
};

}  // namespace berth

#endif  // BERTH_RUNTIME_WORK_H_
