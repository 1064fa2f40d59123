#ifndef BERTH_RUNTIME_DEVICE_H_
#define BERTH_RUNTIME_DEVICE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/runtime/types.h"
#include "berth/runtime/work.h"

namespace berth {

// What only some devices have. A call that needs an absent capability returns Unimplemented.
struct Capabilities {
  bool virtual_memory = false;    // For HBM.
  bool refresh_kernel = false;    // LaunchRefresh.
  bool scatter_kernel = false;    // LaunchScatter.
  bool graphs = false;            // Work distributed once, and its nodes updated in place.
  bool translation = false;       // Rewritten argument tables must go through Translate.
  bool host_addressable = false;  // The host can dereference every address.
  bool checks_accesses = false;   // KernelLaunch::accesses is worth filling in.
  bool host_svm = true;           // MemoryType::kHostSvm.
  // With virtual_memory: a physical allocation may be mapped at several addresses, and keeps its
  // contents while it is unmapped. Otherwise Map accepts each physical allocation only once.
  bool page_aliasing = true;
  bool device_events = false;   // RecordDeviceEvent.
  bool lists_captures = false;  // WatchOpenCaptures returns every open capture.
};

struct DeviceProperties {
  std::string name;
  int ordinal = 0;
  Capabilities capabilities;
  uint64_t alignment = 256;               // Of what Allocate returns, and of pieces cut from it.
  uint64_t tail_padding = 0;              // How far past a buffer's end a kernel may read.
  uint64_t page_bytes = 2 << 20;          // The granularity of virtual memory.
  uint64_t max_inline_refresh_bytes = 0;  // See RefreshLaunch.
};

struct MemoryInfo {
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;
};

struct StreamInfo {
  // A driver may not tell this during a capture. It is then the id last seen for the handle, which
  // may be a destroyed stream's, or else a new one. So it must not bring memory into the capture.
  StreamId id{};
  uint64_t capture = 0;  // Identifies the graph capture that the stream is in; zero for none.
};

// Identifies the nodes that a capturing stream's next node would depend on. Only the CaptureWatch
// that returned it can interpret it.
using CapturePosition = std::vector<uint64_t>;

// Follows a graph that somebody else captures. Never disturbs the capture, and may outlive it.
class CaptureWatch {
 public:
  enum class State {
    kCapturing,   // The capture may still be open, so the device must not be synchronised.
    kReplayable,  // The graph, or a launch of it, may still use its addresses.
    kDestroyed,
  };

  virtual ~CaptureWatch() = default;
  virtual State state() = 0;

  // Optional. For both, `stream` must be in this capture. After an error, callers assume no order
  // between the capture's streams.
  virtual absl::StatusOr<CapturePosition> GetPosition(StreamHandle /*stream*/) {
    return absl::UnimplementedError("the device does not report a capture's dependencies");
  }
  // Whether the next node of `stream` depends, directly or not, on every node of `position`.
  virtual bool HasPassed(StreamHandle /*stream*/, const CapturePosition& /*position*/) {
    return false;
  }
};

struct OpenCapture {
  uint64_t capture = 0;  // As in StreamInfo.
  std::shared_ptr<CaptureWatch> watch;
};

// One accelerator, as thin as its driver: it caches nothing and orders nothing by itself.
// Thread-safe. Lack of device memory is ResourceExhausted, and nothing else is.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceProperties& properties() const = 0;

  // Plain memory, which comes with its tail padding. Free does not wait: no unfinished work may use
  // the range.
  virtual absl::StatusOr<MemoryInfo> GetMemoryInfo(MemoryType type) = 0;
  virtual absl::StatusOr<DeviceAddress> Allocate(MemoryType type, uint64_t bytes) = 0;
  virtual absl::Status Free(MemoryType type, DeviceAddress address) = 0;

  // Virtual memory, in multiples of page_bytes. A mapping covers one whole physical allocation and
  // is usable after EnableAccess. EnableAccess and Unmap take any run of whole mappings.
  // Unmap does not wait: no unfinished work may use those addresses. Physical memory and address
  // ranges are unmapped before they are given back.
  virtual absl::StatusOr<DeviceAddress> ReserveAddresses(uint64_t bytes) = 0;
  virtual absl::Status FreeAddresses(AddressRange range) = 0;
  virtual absl::StatusOr<PhysicalHandle> CreatePhysical(uint64_t bytes) = 0;
  virtual absl::Status ReleasePhysical(PhysicalHandle physical) = 0;
  virtual absl::Status Map(AddressRange range, PhysicalHandle physical) = 0;
  virtual absl::Status EnableAccess(AddressRange range) = 0;
  virtual absl::Status Unmap(AddressRange range) = 0;

  // Streams. Work queued on a destroyed stream still runs.
  virtual absl::StatusOr<StreamHandle> CreateStream() = 0;
  virtual absl::Status DestroyStream(StreamHandle stream) = 0;
  virtual absl::Status SynchronizeStream(StreamHandle stream) = 0;
  virtual absl::Status SynchronizeDevice() = 0;
  // Cheap enough to call for every allocation, and allowed during a capture.
  virtual absl::StatusOr<StreamInfo> DescribeStream(StreamHandle stream) = 0;
  // The stream must be capturing.
  virtual absl::StatusOr<std::shared_ptr<CaptureWatch>> WatchCapture(StreamHandle stream) = 0;
  // Empty on a device whose driver can report a capture only for a given stream.
  virtual std::vector<OpenCapture> WatchOpenCaptures() { return {}; }

  // Events. A wait or query refers to the latest record; an event never recorded is complete.
  // An event may be recorded again or destroyed while earlier waits on it are still queued.
  virtual absl::StatusOr<EventHandle> CreateEvent() = 0;
  virtual absl::Status DestroyEvent(EventHandle event) = 0;
  virtual absl::Status RecordEvent(EventHandle event, StreamHandle stream) = 0;
  // Records `event` after the work queued so far on all streams, without blocking. Like
  // SynchronizeDevice, it invalidates any open capture.
  virtual absl::Status RecordDeviceEvent(EventHandle /*event*/) {
    return absl::UnimplementedError("the device has no device-wide events");
  }
  virtual absl::Status WaitEvent(StreamHandle stream, EventHandle event) = 0;
  virtual absl::StatusOr<bool> IsEventComplete(EventHandle event) = 0;
  virtual absl::Status SynchronizeEvent(EventHandle event) = 0;
  // Blocks until the event is complete or `deadline` has passed, and then answers as
  // IsEventComplete does. The default implementation polls that method.
  virtual absl::StatusOr<bool> SynchronizeEventUntil(
      EventHandle event, std::chrono::steady_clock::time_point deadline);

  // Blocking copies from and to ordinary host memory. They are not ordered with any stream.
  virtual absl::Status Write(DeviceAddress to, std::span<const std::byte> from) = 0;
  virtual absl::Status Read(std::span<std::byte> to, DeviceAddress from) = 0;
  virtual absl::Status Copy(StreamHandle stream, const MemoryCopy& copy) = 0;
  // A queued copy to memory on the device. It is staged, so `from` may change once the call
  // returns.
  virtual absl::Status Upload(StreamHandle stream, DeviceAddress to,
                              std::span<const std::byte> from) = 0;

  // Kernels. One may be unloaded once no unfinished work and no graph uses it.
  virtual absl::StatusOr<KernelHandle> LoadKernel(const KernelSource& source) = 0;
  virtual absl::Status UnloadKernel(KernelHandle kernel) = 0;
  virtual absl::Status Launch(StreamHandle stream, const KernelLaunch& launch) = 0;
  virtual absl::Status LaunchRefresh(StreamHandle stream, const RefreshLaunch& launch) = 0;
  virtual absl::Status LaunchScatter(StreamHandle stream, const ScatterLaunch& launch) = 0;
  // Queues the virtual-to-physical translation of the addresses stored in `range`.
  virtual absl::Status Translate(StreamHandle stream, AddressRange range) = 0;

  // Graphs. An update keeps the node's kind and edges, and affects later launches only.
  // Launches of one graph never overlap, and one that is queued survives the graph's destruction.
  virtual absl::StatusOr<GraphHandle> CreateGraph(std::span<const GraphNode> nodes) = 0;
  virtual absl::Status UpdateGraph(GraphHandle graph, uint32_t index, const GraphNode& node) = 0;
  virtual absl::Status LaunchGraph(StreamHandle stream, GraphHandle graph) = 0;
  virtual absl::Status DestroyGraph(GraphHandle graph) = 0;
};

}  // namespace berth

#endif  // BERTH_RUNTIME_DEVICE_H_
