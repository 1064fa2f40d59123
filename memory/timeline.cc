#include "berth/memory/timeline.h"

#include "berth/base/status_macros.h"
#include "berth/memory/internal/stream/stream_tracker.h"

namespace berth {

Stream::~Stream() {
  if (state_ != nullptr) tracker_->Close(*state_);
}

void Stream::Swap(Stream& other) {
  std::swap(tracker_, other.tracker_);
  std::swap(state_, other.state_);
  std::swap(key_, other.key_);
  std::swap(id_, other.id_);
  std::swap(handle_, other.handle_);
}

Event::Event() = default;

Event::Event(Event&& other) noexcept { Swap(other); }

Event::~Event() {
  if (tracker_ != nullptr) tracker_->DestroyEvent(handle_);
}

void Event::Swap(Event& other) {
  std::swap(tracker_, other.tracker_);
  std::swap(state_, other.state_);
  std::swap(handle_, other.handle_);
}

absl::StatusOr<Stream> Timeline::CreateStream() {
  BERTH_RETURN_IF_ERROR(tracker_->CheckCallable());
  BERTH_ASSIGN_OR_RETURN(const StreamHandle handle, tracker_->device().CreateStream());
  absl::StatusOr<Stream> stream = Drive(handle, /*owned=*/true);
  if (!stream.ok()) tracker_->device().DestroyStream(handle).IgnoreError();
  return stream;
}

absl::StatusOr<Stream> Timeline::Adopt(StreamHandle handle) {
  BERTH_RETURN_IF_ERROR(tracker_->CheckCallable());
  return Drive(handle, /*owned=*/false);
}

absl::StatusOr<Stream> Timeline::Drive(StreamHandle handle, bool owned) {
  Stream stream;
  BERTH_ASSIGN_OR_RETURN(stream.state_, tracker_->Open(handle, owned));
  stream.key_ = stream.state_->key;
  stream.id_ = stream.state_->id;
  stream.tracker_ = tracker_;
  stream.handle_ = handle;
  return stream;
}

absl::StatusOr<Event> Timeline::CreateEvent() {
  BERTH_RETURN_IF_ERROR(tracker_->CheckCallable());
  Event event;
  BERTH_ASSIGN_OR_RETURN(event.handle_, tracker_->device().CreateEvent());
  event.state_ = std::make_unique<internal::EventState>(internal::EventState{event.handle_});
  event.tracker_ = tracker_;
  return event;
}

absl::Status Timeline::CheckOurs(const Event& event) const {
  if (event.tracker_ == tracker_) return tracker_->CheckCallable();
  return absl::InvalidArgumentError("the event is empty or belongs to another timeline");
}

absl::Status Timeline::Record(Event& event, StreamRef stream) {
  BERTH_RETURN_IF_ERROR(CheckOurs(event));
  return tracker_->Record(*event.state_, stream);
}

absl::Status Timeline::Wait(StreamRef stream, const Event& event) {
  BERTH_RETURN_IF_ERROR(CheckOurs(event));
  return tracker_->Wait(stream, *event.state_);
}

absl::Status Timeline::Join(StreamRef into, std::span<const StreamRef> others) {
  BERTH_RETURN_IF_ERROR(tracker_->CheckCallable());
  return tracker_->Join(into, others);
}

absl::StatusOr<bool> Timeline::IsComplete(const Event& event) {
  BERTH_RETURN_IF_ERROR(CheckOurs(event));
  return tracker_->AwaitEvent(*event.state_, /*block=*/false);
}

absl::Status Timeline::Synchronize(const Event& event) {
  BERTH_RETURN_IF_ERROR(CheckOurs(event));
  return tracker_->AwaitEvent(*event.state_, /*block=*/true).status();
}

absl::Status Timeline::Synchronize(StreamRef stream) {
  BERTH_RETURN_IF_ERROR(tracker_->CheckCallable());
  return tracker_->Synchronize(stream);
}

absl::Status Timeline::SynchronizeDevice() {
  BERTH_RETURN_IF_ERROR(tracker_->CheckCallable());
  return tracker_->SynchronizeDevice();
}

void Timeline::AddObserver(TimelineObserver& observer) { tracker_->SetObserving(observer, true); }

void Timeline::RemoveObserver(TimelineObserver& observer) {
  tracker_->SetObserving(observer, false);
}

}  // namespace berth
