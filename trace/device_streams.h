#ifndef BERTH_TRACE_DEVICE_STREAMS_H_
#define BERTH_TRACE_DEVICE_STREAMS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/runtime/device.h"
#include "berth/trace/trace.h"

namespace berth {

// A trace's streams and events, driven straight on the device, where no allocator sees them.
class DeviceStreams {
 public:
  static absl::StatusOr<std::unique_ptr<DeviceStreams>> Create(Device& device, const Trace& trace);

  DeviceStreams(const DeviceStreams&) = delete;
  DeviceStreams& operator=(const DeviceStreams&) = delete;
  ~DeviceStreams();

  // Plays a kRecord, kWait or kSynchronize, and ignores other ops.
  absl::Status Play(const TraceOp& op);

  StreamHandle stream(uint16_t index) const { return streams_[index]; }

 private:
  explicit DeviceStreams(Device& device) : device_(device) {}

  Device& device_;
  std::vector<StreamHandle> streams_;
  std::vector<EventHandle> events_;
};

}  // namespace berth

#endif  // BERTH_TRACE_DEVICE_STREAMS_H_
