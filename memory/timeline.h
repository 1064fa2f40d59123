// Streams and events whose ordering the allocators can see.

#ifndef BERTH_MEMORY_TIMELINE_H_
#define BERTH_MEMORY_TIMELINE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/observer.h"
#include "berth/memory/stream_ref.h"
#include "berth/runtime/device.h"

namespace berth {

namespace internal {
class StreamTracker;
struct EventState;
struct StreamState;
}  // namespace internal

// A stream that Berth drives. Destroying it does not wait; its queued work still runs.
// While it is being captured, pass it as StreamRef::Foreign(handle()).
class Stream {
 public:
  Stream() = default;
  Stream(Stream&& other) noexcept { Swap(other); }
  Stream& operator=(Stream other) noexcept {
    Swap(other);
    return *this;
  }
  ~Stream();

  StreamHandle handle() const { return handle_; }
  StreamId id() const { return id_; }
  operator StreamRef() const { return {key_, handle_}; }  // NOLINT(google-explicit-constructor)

 private:
  friend class Timeline;
  void Swap(Stream& other);

  std::shared_ptr<internal::StreamTracker> tracker_;
  internal::StreamState* state_ = nullptr;
  uint64_t key_ = StreamRef::kEmptyKey;
  StreamId id_{};
  StreamHandle handle_{};
};

class Event {
 public:
  Event();
  Event(Event&& other) noexcept;
  Event& operator=(Event other) noexcept {
    Swap(other);
    return *this;
  }
  ~Event();

  EventHandle handle() const { return handle_; }

 private:
  friend class Timeline;
  void Swap(Event& other);

  std::shared_ptr<internal::StreamTracker> tracker_;
  std::unique_ptr<internal::EventState> state_;
  EventHandle handle_{};
};

// Makes one device's ordering calls, and remembers what each proves. Memory freed on one stream
// can then go to any stream that is already ordered behind it, with no event added. Ordering done
// behind the timeline's back is safe; it only goes unused.
//
// Thread-safe. Streams and events must come from this timeline, and may outlive it.
class Timeline {
 public:
  explicit Timeline(std::shared_ptr<internal::StreamTracker> tracker)
      : tracker_(std::move(tracker)) {}

  absl::StatusOr<Stream> CreateStream();
  // Drives a stream that the caller owns and keeps alive for as long as the result. Its blocks
  // may outlive the result: it is then a foreign stream again.
  absl::StatusOr<Stream> Adopt(StreamHandle handle);
  absl::StatusOr<Event> CreateEvent();

  absl::Status Record(Event& event, StreamRef stream);
  absl::Status Wait(StreamRef stream, const Event& event);
  // Makes `into` wait for everything queued on `others`.
  absl::Status Join(StreamRef into, std::span<const StreamRef> others);

  absl::StatusOr<bool> IsComplete(const Event& event);
  absl::Status Synchronize(const Event& event);
  absl::Status Synchronize(StreamRef stream);
  absl::Status SynchronizeDevice();

  void AddObserver(TimelineObserver& observer);
  void RemoveObserver(TimelineObserver& observer);  // No call reaches it after this returns.

 private:
  absl::StatusOr<Stream> Drive(StreamHandle handle, bool owned);
  absl::Status CheckOurs(const Event& event) const;

  std::shared_ptr<internal::StreamTracker> tracker_;
};

}  // namespace berth

#endif  // BERTH_MEMORY_TIMELINE_H_
