#ifndef BERTH_MEMORY_INTERNAL_STREAM_CAPTURE_TRACKER_H_
#define BERTH_MEMORY_INTERNAL_STREAM_CAPTURE_TRACKER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/internal/stream/graph_group.h"
#include "berth/memory/internal/stream/progress_tracker.h"
#include "berth/memory/internal/stream/stream_registry.h"
#include "berth/runtime/device.h"

namespace berth::internal {

enum class PollScope : uint8_t {
  kBounded,  // Polls a few graphs in rotation, so its cost does not depend on their number.
  kExhaustive,
};

// A capture that may still be open.
struct CaptureInProgress {
  uint64_t capture;  // As in StreamInfo. Zero if it has been announced but not yet detected.
  uint64_t sequence;
  StreamTimestamp graph_lifetime;  // Completes when the graph has been destroyed.
};

// Follows one device's captures, from their announcement or detection to the destruction of their
// graphs. Not thread-safe, except for the two accessors.
class CaptureTracker {
 public:
  CaptureTracker(Device& device, StreamRegistry& registry, ProgressTracker& progress)
      : device_(device), registry_(registry), progress_(progress) {}

  // False if no capture is known to be open. UpdateOpenCaptures resets it.
  bool may_be_capturing() const { return may_be_capturing_.load(std::memory_order_acquire); }
  bool needs_polling() const { return needs_polling_.load(std::memory_order_acquire); }

  // An announcement counts as an open capture until it ends. It stands for the graphs of the
  // captures that are detected meanwhile. BeginAnnouncement returns the argument for the other.
  uint64_t BeginAnnouncement();
  void EndAnnouncement(uint64_t sequence);
  bool has_announcement() const { return !announcements_.empty(); }
  // Follows those of `captures` that are new.
  void AddCaptures(std::span<const OpenCapture> captures);
  // Forgets the captures that have ended, and returns whether a detected one is still open.
  bool UpdateOpenCaptures();
  std::vector<CaptureInProgress> ListOpenCaptures();
  // The open capture that `stream` is in, or zero.
  uint64_t GetOpenCapture(const StreamState& stream);

  // The record of a capturing stream, as a member of `family` or, for null, of its graph alone.
  absl::StatusOr<StreamRecord*> FindOrAddStream(StreamHandle handle, StreamInfo info,
                                                ReusePolicy reuse_policy,
                                                std::shared_ptr<GraphGroup> family);
  // Call it before a kCapture record is removed from the registry.
  void RemoveStream(const StreamRecord& record);

  void Poll(PollScope scope);

 private:
  class AnnouncementWatch;
  struct Graph {
    uint64_t capture = 0;
    uint64_t sequence = 0;
    std::shared_ptr<CaptureWatch> watch;
    StreamState* lifetime = nullptr;
    std::vector<std::shared_ptr<GraphGroup>> groups;  // The first is its own.
  };
  struct Announcement {
    std::shared_ptr<Graph> graph;
    std::shared_ptr<AnnouncementWatch> watch;
  };
  struct Membership {
    std::shared_ptr<GraphGroup> group;
    uint64_t sequence = 0;  // Of the latest capture that the stream entered.
  };

  static constexpr size_t kBoundedPollCount = 8;

  std::shared_ptr<Graph> AddGraph(uint64_t capture, std::shared_ptr<CaptureWatch> watch);
  Graph& AddOpenCapture(const OpenCapture& capture);
  Graph* FindOpenCapture(uint64_t capture) const;

  // Every allocation and free reads it, so it is apart from what they write.
  alignas(64) std::atomic<bool> may_be_capturing_ = false;
  std::atomic<bool> needs_polling_ = false;

  Device& device_;
  StreamRegistry& registry_;
  ProgressTracker& progress_;
  uint64_t last_sequence_ = 0;
  std::vector<Announcement> announcements_;
  std::vector<std::shared_ptr<Graph>> open_captures_;      // As of the latest UpdateOpenCaptures.
  std::deque<std::shared_ptr<Graph>> live_graphs_;         // In the order to poll them.
  absl::flat_hash_map<uint32_t, Membership> memberships_;  // By slot.
  std::deque<StreamState> lifetimes_;
  std::vector<StreamState*> vacant_lifetimes_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_CAPTURE_TRACKER_H_
