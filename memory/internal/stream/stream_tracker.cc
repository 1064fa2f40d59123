// The slots, captures and progress that allocators ask about.

#include "berth/memory/internal/stream/stream_tracker.h"

#include <algorithm>
#include <optional>

#include "absl/debugging/leak_check.h"
#include "berth/base/status_macros.h"

namespace berth::internal {

std::shared_ptr<StreamTracker> StreamTracker::Create(std::shared_ptr<Device> device) {
  const auto destroy = [](StreamTracker* tracker) {
    if (tracker->IsDriverUnavailable()) {
      absl::IgnoreLeak(tracker);
    } else {
      delete tracker;
    }
  };
  return {new StreamTracker(std::move(device)), destroy};
}

StreamTracker::~StreamTracker() {
  for (const StreamHandle stream : undestroyed_streams_) {
    device_->DestroyStream(stream).IgnoreError();
  }
}

StreamTracker::Lock StreamTracker::AcquireLock() {
  observers_.AbortIfReentered();
  return Lock(mutex_);
}

void StreamTracker::CollectDestroyedStreams() {
  std::erase_if(destroyed_streams_, [&](StreamRecord* record) {
    if (!StreamTimestamp::Now(*record).complete()) return false;
    registry_.Remove(*record);
    return true;
  });
}

absl::Status StreamTracker::CollectSlots(bool force) {
  if (!force && registry_.occupied_count() < collect_at_occupied_count_) return absl::OkStatus();
  BERTH_RETURN_IF_ERROR(progress_.Poll());
  CollectDestroyedStreams();
  for (StreamRecord& record : registry_.records()) {
    if (record.kind == StreamKind::kVacant || record.owned_slot) continue;
    if (record.pin_count + record.driver_count > 0) continue;
    // Its work concerns only the allocators that pin it.
    progress_.Complete(StreamTimestamp::Now(record));
    if (record.kind == StreamKind::kCapture) captures_.RemoveStream(record);
    registry_.Remove(record);
  }
  collect_at_occupied_count_ = 2 * registry_.occupied_count() + 16;
  return absl::OkStatus();
}

absl::StatusOr<StreamRecord*> StreamTracker::FindOrAddForeign(
    StreamHandle handle, StreamInfo info, ReusePolicy reuse_policy,
    const std::shared_ptr<GraphGroup>& family) {
  const auto find_or_add = [&] {
    return info.capture != 0 ? captures_.FindOrAddStream(handle, info, reuse_policy, family)
                             : registry_.FindOrAddForeign(handle, {info.id, reuse_policy});
  };
  BERTH_RETURN_IF_ERROR(CollectSlots());
  absl::StatusOr<StreamRecord*> record = find_or_add();
  if (!absl::IsResourceExhausted(record.status())) return record;
  BERTH_RETURN_IF_ERROR(CollectSlots(/*force=*/true));
  return find_or_add();
}

absl::StatusOr<StreamState*> StreamTracker::FindDriven(StreamRef stream) {
  const Lock lock = AcquireLock();
  return registry_.FindDriven(stream.key());
}

absl::Status StreamTracker::CheckNotCapturing(StreamRef driven) {
  if (ProcessIsExiting()) return absl::OkStatus();
  BERTH_ASSIGN_OR_RETURN(const StreamInfo info, device_->DescribeStream(driven.handle()));
  if (info.capture == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a stream that Berth drives is being captured; during a capture, pass it as "
      "StreamRef::Foreign(stream.handle())");
}

absl::StatusOr<StreamState*> StreamTracker::Pin(StreamHandle handle, StreamInfo info,
                                                ReusePolicy reuse_policy,
                                                const std::shared_ptr<GraphGroup>& family) {
  const Lock lock = AcquireLock();
  BERTH_ASSIGN_OR_RETURN(StreamRecord* const record,
                         FindOrAddForeign(handle, info, reuse_policy, family));
  ++record->pin_count;
  return record;
}

void StreamTracker::Pin(StreamState& adopted) {
  const Lock lock = AcquireLock();
  ++StreamRecord::From(adopted).pin_count;
}

void StreamTracker::Unpin(StreamState& stream) {
  const Lock lock = AcquireLock();
  --StreamRecord::From(stream).pin_count;
}

uint64_t StreamTracker::BeginAnnouncement() {
  const std::scoped_lock synchronizations_finished(synchronization_mutex_);
  const Lock lock = AcquireLock();
  // The last chance to cover what was freed before the capture, so that the graph can reuse it.
  // After an error that memory merely stays with its streams.
  RecordDeviceMarker().IgnoreError();
  return captures_.BeginAnnouncement();
}

void StreamTracker::EndAnnouncement(uint64_t announcement) {
  if (IsDriverUnavailable()) return;
  const Lock lock = AcquireLock();
  captures_.EndAnnouncement(announcement);
}

void StreamTracker::AssumeCapturesAnnounced() {
  const Lock lock = AcquireLock();
  knows_all_captures_ = true;
}

void StreamTracker::DetectCaptures() {
  if (ProcessIsExiting()) return;
  const std::vector<OpenCapture> open = device_->WatchOpenCaptures();
  if (open.empty()) return;
  const Lock lock = AcquireLock();
  captures_.AddCaptures(open);
}

std::vector<CaptureInProgress> StreamTracker::ListOpenCaptures() {
  if (ProcessIsExiting()) return {};
  const Lock lock = AcquireLock();
  return captures_.ListOpenCaptures();
}

uint64_t StreamTracker::GetOpenCapture(const StreamState& stream) {
  if (ProcessIsExiting()) return 0;
  const Lock lock = AcquireLock();
  return captures_.GetOpenCapture(stream);
}

absl::StatusOr<bool> StreamTracker::IsCapturing(const StreamRecord& driven) {
  BERTH_ASSIGN_OR_RETURN(const StreamInfo info, device_->DescribeStream(driven.handle));
  return info.capture != 0;
}

absl::StatusOr<bool> StreamTracker::IsAnyCaptureOpen(Initiator initiator) {
  captures_.AddCaptures(device_->WatchOpenCaptures());
  if (captures_.UpdateOpenCaptures()) return true;
  // The program knows whether the capture that it announced has begun.
  if (initiator == Initiator::kAllocator && captures_.has_announcement()) return true;
  for (const StreamRecord& record : registry_.records()) {
    if (record.driver_count == 0) continue;
    BERTH_ASSIGN_OR_RETURN(const bool capturing, IsCapturing(record));
    if (capturing) return true;
  }
  return false;
}

VectorClock StreamTracker::CloseAllEpochs() {
  CollectDestroyedStreams();
  VectorClock closed;
  for (StreamRecord& record : registry_.records()) {
    if (record.kind == StreamKind::kVacant || record.is_graph()) continue;
    // A destroyed stream's epoch stays open, so that its blocks are idle as soon as they are freed.
    closed.Advance(record.kind == StreamKind::kDestroyed ? StreamTimestamp::Now(record)
                                                         : StreamTimestamp::CloseEpoch(record));
  }
  return closed;
}

absl::Status StreamTracker::SynchronizeDevice(Initiator initiator) {
  const std::shared_lock synchronizing(synchronization_mutex_);
  Lock lock = AcquireLock();
  BERTH_ASSIGN_OR_RETURN(const bool capturing, IsAnyCaptureOpen(initiator));
  if (capturing) {
    return absl::FailedPreconditionError("cannot synchronise the device during a graph capture");
  }
  const VectorClock closed = CloseAllEpochs();
  lock.unlock();
  BERTH_RETURN_IF_ERROR(device_->SynchronizeDevice());
  lock.lock();
  progress_.Complete(closed);
  if (initiator == Initiator::kAllocator) return absl::OkStatus();
  observers_.Notify([&](TimelineObserver& observer) {
    for (const StreamTimestamp timestamp : closed) {
      if (timestamp.stream != &unknown_stream_) observer.OnSynchronize(timestamp.stream->id);
    }
  });
  return absl::OkStatus();
}

bool StreamTracker::ListCompletedSlots(uint64_t since, std::vector<uint32_t>& slots) {
  const Lock lock = AcquireLock();
  return progress_.ListCompletedSlots(since, slots);
}

void StreamTracker::CopyClock(const StreamState& stream, VectorClock& clock) {
  const Lock lock = AcquireLock();
  clock = static_cast<const StreamRecord&>(stream).clock;
}

void StreamTracker::UpdateCaptureClock(StreamState& stream) {
  const Lock lock = AcquireLock();
  StreamRecord& record = StreamRecord::From(stream);
  record.group->UpdateClock(record);
}

absl::Status StreamTracker::RecordDrivenMarker(StreamRecord& driven) {
  BERTH_ASSIGN_OR_RETURN(const bool capturing, IsCapturing(driven));
  return capturing ? absl::OkStatus() : progress_.RecordMarker(driven);
}

absl::Status StreamTracker::RecordDeviceMarker() {
  if (!has_device_events_ || !knows_all_captures_) return absl::OkStatus();
  BERTH_ASSIGN_OR_RETURN(const bool capturing, IsAnyCaptureOpen(Initiator::kAllocator));
  if (capturing) return absl::OkStatus();
  const absl::Status status = progress_.RecordDeviceMarker(CloseAllEpochs());
  if (absl::IsUnimplemented(status)) has_device_events_ = false;
  // A device refuses, harmlessly, during a capture that only it knows of.
  return !has_device_events_ || absl::IsFailedPrecondition(status) ? absl::OkStatus() : status;
}

absl::Status StreamTracker::Fence(StreamState& stream) {
  if (ProcessIsExiting()) return absl::OkStatus();
  const Lock lock = AcquireLock();
  StreamRecord& record = StreamRecord::From(stream);
  if (record.driver_count > 0) return RecordDrivenMarker(record);
  if (record.kind == StreamKind::kForeign) return progress_.RecordMarker(record);
  if (record.kind == StreamKind::kDeviceWide) return RecordDeviceMarker();
  if (record.kind == StreamKind::kCapture) record.group->RecordPosition(record);
  return absl::OkStatus();
}

absl::Status StreamTracker::FenceDriven(StreamState& stream) {
  if (ProcessIsExiting() || !stream.has_slot()) return absl::OkStatus();
  const Lock lock = AcquireLock();
  StreamRecord& record = StreamRecord::From(stream);
  return record.driver_count > 0 ? RecordDrivenMarker(record) : absl::OkStatus();
}

absl::Status StreamTracker::FenceDevice() {
  const Lock lock = AcquireLock();
  return RecordDeviceMarker();
}

bool StreamTracker::NeedsDeviceSynchronization(StreamTimestamp target) {
  const Lock lock = AcquireLock();
  return target.stream->kind == StreamKind::kForeign &&
         StreamRecord::From(*target.stream).driver_count == 0 &&
         !progress_.HasCoveringMarker(target);
}

absl::Status StreamTracker::Poll(PollScope scope) {
  if (!progress_.needs_polling() && !captures_.needs_polling()) return absl::OkStatus();
  const Lock lock = AcquireLock();
  BERTH_RETURN_IF_ERROR(progress_.Poll());
  captures_.Poll(scope);
  if (captures_.may_be_capturing()) captures_.UpdateOpenCaptures();
  return absl::OkStatus();
}

absl::Status StreamTracker::CoverWithMarker(StreamTimestamp target) {
  if (progress_.HasCoveringMarker(target)) return absl::OkStatus();
  StreamRecord& record = StreamRecord::From(*target.stream);
  if (record.driver_count > 0) return RecordDrivenMarker(record);
  return record.kind == StreamKind::kDeviceWide ? RecordDeviceMarker() : absl::OkStatus();
}

absl::StatusOr<bool> StreamTracker::InsertWait(StreamState& waiter, StreamTimestamp target) {
  const Lock lock = AcquireLock();
  StreamRecord& record = StreamRecord::From(waiter);
  // A capturing stream may not wait for work outside its capture.
  if (record.is_graph() || target.stream->is_graph() || target.complete() ||
      record.clock.Covers(target)) {
    return false;
  }
  BERTH_RETURN_IF_ERROR(CoverWithMarker(target));
  const std::optional<ProgressTracker::Marker> marker = progress_.FindMarker(target);
  const auto is_passed = [&](StreamTimestamp timestamp) { return record.clock.Covers(timestamp); };
  if (!marker.has_value() || std::ranges::all_of(marker->covered, is_passed)) return false;
  BERTH_RETURN_IF_ERROR(device_->WaitEvent(record.handle, marker->event));
  record.AdvanceClock(marker->covered);
  return true;
}

absl::StatusOr<int> StreamTracker::Finish(const VectorClock& work) {
  BERTH_RETURN_IF_ERROR(Poll(PollScope::kExhaustive));
  int blocking_call_count = 0;
  for (const StreamTimestamp target : work) {
    Lock lock = AcquireLock();
    if (target.complete() || target.stream->is_graph()) continue;
    BERTH_RETURN_IF_ERROR(CoverWithMarker(target));
    if (!progress_.HasCoveringMarker(target)) {
      lock.unlock();
      const absl::Status status = SynchronizeDevice(Initiator::kAllocator);
      if (status.ok()) {
        ++blocking_call_count;
        continue;
      }
      if (!absl::IsFailedPrecondition(status)) return status;
      // A capture is open. Wait for the part of the work that an event covers.
      lock.lock();
    }
    const std::optional<ProgressTracker::Marker> awaited = progress_.FindMarker(target);
    if (!awaited.has_value()) continue;
    events_.BeginWait(awaited->event);
    lock.unlock();
    ++blocking_call_count;
    // Meanwhile the event can only be re-recorded later on its stream.
    const absl::Status status = device_->SynchronizeEvent(awaited->event);
    lock.lock();
    events_.EndWait(awaited->event);
    BERTH_RETURN_IF_ERROR(status);
    progress_.Complete(awaited->covered);
  }
  return blocking_call_count;
}

}  // namespace berth::internal
