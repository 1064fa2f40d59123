// The calls that Timeline makes, and what each proves about the order of streams.

#include "berth/base/status_macros.h"
#include "berth/memory/internal/stream/stream_tracker.h"

namespace berth::internal {
namespace {

// A slot that an owned stream has had is lost to foreign streams and graphs. Beyond this many
// destroyed streams with unfinished work, the device is synchronised before another slot is taken.
constexpr size_t kMaxUnfinishedDestroyedStreams = 1024;

}  // namespace

absl::StatusOr<StreamState*> StreamTracker::Open(StreamHandle handle, bool owned) {
  BERTH_ASSIGN_OR_RETURN(const StreamInfo info, device_->DescribeStream(handle));
  if (info.capture != 0) {
    return absl::FailedPreconditionError("a stream cannot be adopted while it is being captured");
  }
  Lock lock = AcquireLock();
  BERTH_RETURN_IF_ERROR(CollectSlots());
  CollectDestroyedStreams();
  if (destroyed_streams_.size() > kMaxUnfinishedDestroyedStreams ||
      registry_.occupied_count() == StreamRegistry::kMaxStreams) {
    lock.unlock();
    const absl::Status status = SynchronizeDevice(Initiator::kAllocator);
    if (!absl::IsFailedPrecondition(status)) BERTH_RETURN_IF_ERROR(status);
    lock.lock();
    BERTH_RETURN_IF_ERROR(CollectSlots(/*force=*/true));
  }
  // An adopted stream shares the state of the foreign stream that it is before and afterwards.
  BERTH_ASSIGN_OR_RETURN(StreamRecord* const record,
                         owned ? registry_.AddOwned(handle, info.id)
                               : FindOrAddForeign(handle, info, ReusePolicy::kStreamOrdered, {}));
  registry_.AddDriver(*record);
  return record;
}

void StreamTracker::Close(StreamState& stream) {
  if (IsDriverUnavailable()) return;
  const Lock lock = AcquireLock();
  StreamRecord& record = StreamRecord::From(stream);
  const bool owned = record.kind == StreamKind::kOwned;
  // Without this marker the stream's memory waits for a device synchronisation.
  if (!IsCapturing(record).value_or(true)) {
    progress_.RecordMarker(record, /*is_last=*/owned).IgnoreError();
  }
  registry_.RemoveDriver(record);
  if (!owned) return;
  record.kind = StreamKind::kDestroyed;
  destroyed_streams_.push_back(&record);
  if (!device_->DestroyStream(record.handle).ok()) undestroyed_streams_.push_back(record.handle);
}

void StreamTracker::DestroyEvent(EventHandle event) {
  if (IsDriverUnavailable() || device_->DestroyEvent(event).ok()) return;
  const Lock lock = AcquireLock();
  events_.Release(event);
}

absl::StatusOr<StreamRecord*> StreamTracker::Resolve(StreamRef stream) {
  if (stream.is_foreign()) {
    BERTH_ASSIGN_OR_RETURN(const StreamInfo info, device_->DescribeStream(stream.handle()));
    return FindOrAddForeign(stream.handle(), info, ReusePolicy::kStreamOrdered, {});
  }
  BERTH_ASSIGN_OR_RETURN(StreamRecord* const record, registry_.FindDriven(stream.key()));
  BERTH_RETURN_IF_ERROR(CheckNotCapturing(stream));
  return record;
}

absl::Status StreamTracker::Record(EventState& event, StreamRef stream) {
  const Lock lock = AcquireLock();
  BERTH_ASSIGN_OR_RETURN(StreamRecord* const record, Resolve(stream));
  // The epoch closes first: a free on another thread that still saw it open had queued its work.
  const StreamTimestamp closed = StreamTimestamp::CloseEpoch(*record);
  BERTH_RETURN_IF_ERROR(device_->RecordEvent(event.handle, stream.handle()));
  record->clock.ForgetComplete();
  event.clock = record->clock;
  event.clock.Advance(closed);
  event.captured = record->is_graph();
  ++event.record_count;
  observers_.Notify(
      [&](TimelineObserver& observer) { observer.OnRecord(event.handle, record->id); });
  return absl::OkStatus();
}

absl::Status StreamTracker::Wait(StreamRef stream, const EventState& event) {
  const Lock lock = AcquireLock();
  BERTH_ASSIGN_OR_RETURN(StreamRecord* const record, Resolve(stream));
  // Such a wait adds the stream to the capture, and proves nothing about its work outside it.
  const bool joins_capture = event.captured && !record->is_graph();
  if (joins_capture && !stream.is_foreign()) {
    return absl::FailedPreconditionError(
        "a stream that Berth drives cannot join a graph capture; pass it as a foreign stream");
  }
  BERTH_RETURN_IF_ERROR(device_->WaitEvent(stream.handle(), event.handle));
  if (!joins_capture) record->AdvanceClock(event.clock);
  observers_.Notify([&](TimelineObserver& observer) { observer.OnWait(event.handle, record->id); });
  return absl::OkStatus();
}

absl::Status StreamTracker::Join(StreamRef into, std::span<const StreamRef> others) {
  EventState event;
  {
    const Lock lock = AcquireLock();
    BERTH_ASSIGN_OR_RETURN(event.handle, events_.Acquire());
  }
  absl::Status status;
  for (const StreamRef other : others) {
    if (status.ok() && other != into) status = Record(event, other);
    if (status.ok() && other != into) status = Wait(into, event);
  }
  const Lock lock = AcquireLock();
  events_.Release(event.handle);
  return status;
}

absl::StatusOr<bool> StreamTracker::AwaitEvent(const EventState& event, bool block) {
  Lock lock = AcquireLock();
  const uint64_t record_count = event.record_count;
  lock.unlock();
  if (block) {
    BERTH_RETURN_IF_ERROR(device_->SynchronizeEvent(event.handle));
  } else {
    BERTH_ASSIGN_OR_RETURN(const bool complete, device_->IsEventComplete(event.handle));
    if (!complete) return false;
  }
  lock.lock();
  if (event.record_count != record_count) return true;  // The answer may be about either record.
  progress_.Complete(event.clock);
  observers_.Notify([&](TimelineObserver& observer) { observer.OnEventComplete(event.handle); });
  return true;
}

absl::Status StreamTracker::Synchronize(StreamRef stream) {
  Lock lock = AcquireLock();
  BERTH_ASSIGN_OR_RETURN(StreamRecord* const record, Resolve(stream));
  const StreamId id = record->id;
  VectorClock finished = record->clock;
  finished.Advance(StreamTimestamp::CloseEpoch(*record));
  lock.unlock();
  BERTH_RETURN_IF_ERROR(device_->SynchronizeStream(stream.handle()));
  lock.lock();
  progress_.Complete(finished);
  observers_.Notify([&](TimelineObserver& observer) { observer.OnSynchronize(id); });
  return absl::OkStatus();
}

void StreamTracker::SetObserving(TimelineObserver& observer, bool observing) {
  if (forked()) return;
  const Lock lock = AcquireLock();
  observers_.SetObserving(observer, observing);
}

}  // namespace berth::internal
