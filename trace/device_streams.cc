#include "berth/trace/device_streams.h"

#include "berth/base/status_macros.h"

namespace berth {

absl::StatusOr<std::unique_ptr<DeviceStreams>> DeviceStreams::Create(Device& device,
                                                                     const Trace& trace) {
  std::unique_ptr<DeviceStreams> made(new DeviceStreams(device));
  while (made->streams_.size() < trace.stream_ids.size()) {
    BERTH_ASSIGN_OR_RETURN(made->streams_.emplace_back(), device.CreateStream());
  }
  while (made->events_.size() < trace.event_slots) {
    BERTH_ASSIGN_OR_RETURN(made->events_.emplace_back(), device.CreateEvent());
  }
  return made;
}

DeviceStreams::~DeviceStreams() {
  for (const EventHandle event : events_) device_.DestroyEvent(event).IgnoreError();
  for (const StreamHandle stream : streams_) device_.DestroyStream(stream).IgnoreError();
}

absl::Status DeviceStreams::Play(const TraceOp& op) {
  switch (op.action) {
    case TraceAction::kRecord:
      return device_.RecordEvent(events_[op.slot], streams_[op.stream]);
    case TraceAction::kWait:
      return device_.WaitEvent(streams_[op.stream], events_[op.slot]);
    case TraceAction::kSynchronize:
      return device_.SynchronizeStream(streams_[op.stream]);
    default:
      return absl::OkStatus();
  }
}

}  // namespace berth
