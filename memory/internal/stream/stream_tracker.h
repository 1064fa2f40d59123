#ifndef BERTH_MEMORY_INTERNAL_STREAM_STREAM_TRACKER_H_
#define BERTH_MEMORY_INTERNAL_STREAM_STREAM_TRACKER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/internal/stream/capture_tracker.h"
#include "berth/memory/internal/stream/event_pool.h"
#include "berth/memory/internal/stream/progress_tracker.h"
#include "berth/memory/internal/stream/stream_registry.h"
#include "berth/memory/internal/stream/timeline_observer_list.h"
#include "berth/memory/internal/stream/vector_clock.h"
#include "berth/memory/observer.h"
#include "berth/memory/process.h"
#include "berth/memory/stream_ref.h"
#include "berth/runtime/device.h"

namespace berth::internal {

struct EventState {
  EventHandle handle{};
  VectorClock clock;  // What has finished once the latest record has.
  uint64_t record_count = 0;
  bool captured = false;  // The latest record is a node of a graph.
};

// The lock around one device's StreamRegistry, ProgressTracker and CaptureTracker, and the
// operations that need several of them. It knows nothing of memory. Thread-safe, and never blocks
// on the device while holding its lock. stream_ordering.cc has the calls that Timeline makes.
class StreamTracker {
 public:
  // When the driver is unavailable, the tracker and its device are never destroyed.
  static std::shared_ptr<StreamTracker> Create(std::shared_ptr<Device> device);

  Device& device() const { return *device_; }
  uint32_t fork_generation() const { return fork_generation_; }
  bool forked() const { return ForkGeneration() != fork_generation_; }
  bool IsDriverUnavailable() const { return forked() || ProcessIsExiting(); }
  // Fails in a forked child, and in a TimelineObserver's callback.
  absl::Status CheckCallable() const {
    return forked() ? ForkedError() : observers_.CheckNotReentered();
  }

  // Timeline's calls, with its contracts. CheckCallable must have succeeded for all but Close,
  // DestroyEvent and SetObserving. Closing destroys an owned stream.
  absl::StatusOr<StreamState*> Open(StreamHandle handle, bool owned);
  void Close(StreamState& stream);
  void DestroyEvent(EventHandle event);
  absl::Status Record(EventState& event, StreamRef stream);
  absl::Status Wait(StreamRef stream, const EventState& event);
  absl::Status Join(StreamRef into, std::span<const StreamRef> others);
  absl::StatusOr<bool> AwaitEvent(const EventState& event, bool block);
  absl::Status Synchronize(StreamRef stream);
  absl::Status SynchronizeDevice() { return SynchronizeDevice(Initiator::kProgram); }
  void SetObserving(TimelineObserver& observer, bool observing);

  // The state of a driven stream. Fails if `stream` is stale or empty.
  absl::StatusOr<StreamState*> FindDriven(StreamRef stream);
  // Fails if that stream is being captured.
  absl::Status CheckNotCapturing(StreamRef driven);
  // The state of a foreign stream, which stays that stream's until it is unpinned. A capturing
  // stream has a state for each `family` or, where that is null, for each capture.
  absl::StatusOr<StreamState*> Pin(StreamHandle handle, StreamInfo info, ReusePolicy reuse_policy,
                                   const std::shared_ptr<GraphGroup>& family);
  void Pin(StreamState& adopted);
  void Unpin(StreamState& stream);
  // Stands for any stream that could not be identified. Only a device-wide call completes it.
  StreamState& unknown_stream() { return unknown_stream_; }

  // Captures; see CaptureTracker. Announcing waits for any device synchronisation in progress.
  bool may_be_capturing() const { return captures_.may_be_capturing(); }
  uint64_t BeginAnnouncement();
  void EndAnnouncement(uint64_t announcement);
  // From now on, no capture begins outside an announcement.
  void AssumeCapturesAnnounced();
  // Follows the open captures that the device can list.
  void DetectCaptures();
  std::vector<CaptureInProgress> ListOpenCaptures();
  uint64_t GetOpenCapture(const StreamState& stream);

  // Progress; see ProgressTracker. A foreign `stream` or `waiter` must be that of the current call.
  uint64_t completion_count() const { return progress_.completion_count(); }
  bool ListCompletedSlots(uint64_t since, std::vector<uint32_t>& slots);
  void CopyClock(const StreamState& stream, VectorClock& clock);
  // Adds to a capturing stream's clock what it depends on within its capture.
  void UpdateCaptureClock(StreamState& stream);
  // Closes the open epoch with whatever can later show that it has been passed: an event, a
  // device-wide event or a position in a capture. Does nothing if none can be recorded now.
  absl::Status Fence(StreamState& stream);
  // The same if `stream` is driven. It need not be that of the current call.
  absl::Status FenceDriven(StreamState& stream);
  // The same for all streams at once, with a device-wide event.
  absl::Status FenceDevice();
  // Whether only a device synchronisation could complete `target` now.
  bool NeedsDeviceSynchronization(StreamTimestamp target);
  absl::Status Poll(PollScope scope);
  // Makes `waiter` wait for as much of `target` as can be waited for. False if that is nothing new.
  absl::StatusOr<bool> InsertWait(StreamState& waiter, StreamTimestamp target);
  // Blocks until `work` is complete, except what a graph holds, and what needs a device
  // synchronisation during a capture. Returns the number of blocking calls made.
  absl::StatusOr<int> Finish(const VectorClock& work);

 private:
  using Lock = std::unique_lock<std::mutex>;
  enum class Initiator : uint8_t { kProgram, kAllocator };

  explicit StreamTracker(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  ~StreamTracker();

  Lock AcquireLock();
  absl::Status SynchronizeDevice(Initiator initiator);

  // All of these need mutex_.
  absl::StatusOr<StreamRecord*> FindOrAddForeign(StreamHandle handle, StreamInfo info,
                                                 ReusePolicy reuse_policy,
                                                 const std::shared_ptr<GraphGroup>& family);
  absl::StatusOr<StreamRecord*> Resolve(StreamRef stream);
  // Vacates the slots that no allocator and no unfinished work refers to, if enough have been
  // occupied since the last collection or `force` is set.
  absl::Status CollectSlots(bool force = false);
  // Vacates the slots of the destroyed streams whose work is known to have finished.
  void CollectDestroyedStreams();
  absl::StatusOr<bool> IsCapturing(const StreamRecord& driven);
  absl::StatusOr<bool> IsAnyCaptureOpen(Initiator initiator);
  // Closes the open epoch of every stream that is not a graph's.
  VectorClock CloseAllEpochs();
  // Both do nothing if the event could invalidate a capture, or be captured.
  absl::Status RecordDrivenMarker(StreamRecord& driven);
  absl::Status RecordDeviceMarker();
  // Records a marker that covers `target`, if none does and one can be recorded now.
  absl::Status CoverWithMarker(StreamTimestamp target);

  const std::shared_ptr<Device> device_;
  const uint32_t fork_generation_ = ForkGeneration();

  // Shared during a device synchronisation. Locked before mutex_.
  std::shared_mutex synchronization_mutex_;
  std::mutex mutex_;
  TimelineObserverList observers_;
  EventPool events_{*device_};
  StreamRegistry registry_;
  StreamState& unknown_stream_ = registry_.unknown_stream();
  ProgressTracker progress_{*device_, events_, observers_};
  CaptureTracker captures_{*device_, registry_, progress_};
  size_t collect_at_occupied_count_ = 16;
  std::vector<StreamRecord*> destroyed_streams_;  // Those of kind kDestroyed.
  bool has_device_events_ = device_->properties().capabilities.device_events;
  bool knows_all_captures_ = device_->properties().capabilities.lists_captures;
  std::vector<StreamHandle> undestroyed_streams_;  // The driver refused; retried at the end.
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_STREAM_TRACKER_H_
