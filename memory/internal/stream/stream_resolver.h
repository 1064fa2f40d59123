#ifndef BERTH_MEMORY_INTERNAL_STREAM_STREAM_RESOLVER_H_
#define BERTH_MEMORY_INTERNAL_STREAM_STREAM_RESOLVER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/internal/stream/capture_families.h"
#include "berth/memory/internal/stream/event_batcher.h"
#include "berth/memory/internal/stream/stream_tracker.h"
#include "berth/memory/internal/stream/vector_clock.h"
#include "berth/memory/stream_ref.h"

namespace berth::internal {

// The stream that a call passed.
struct ResolvedStream {
  StreamState* stream = nullptr;
  // It is foreign and stream-ordered, so this call may record an event on it.
  bool foreign = false;
  // During a graph capture `stream` is the state within the graph, and this is the state outside
  // it.
  StreamState* outside_capture = nullptr;
  uint64_t capture = 0;
};

// Resolves the foreign and adopted streams that are passed to one allocator, and pins their slots
// for as long as that allocator refers to them. Not thread-safe.
class StreamResolver {
 public:
  StreamResolver(StreamTracker& tracker, EventBatcher& batcher)
      : tracker_(tracker), batcher_(batcher) {}
  StreamResolver(const StreamResolver&) = delete;
  StreamResolver& operator=(const StreamResolver&) = delete;
  ~StreamResolver();

  // False rules out a cache hit. True does not prove one, because drivers reuse handles.
  bool MayBeCached(StreamRef stream) const { return stream == cached_ref_; }
  // The previous result of ResolveForeign, if it was for the same arguments.
  const ResolvedStream* FindCached(StreamRef stream, StreamInfo info) const {
    const bool same =
        MayBeCached(stream) && info.id == cached_id_ && info.capture == cached_.capture;
    return same && cached_.stream != nullptr ? &cached_ : nullptr;
  }
  absl::StatusOr<ResolvedStream> ResolveForeign(StreamRef stream, StreamInfo info);
  // The cached stream within its capture alone, whatever family that is in.
  absl::StatusOr<StreamState*> ResolveCachedWithoutFamily();

  // Whether `driven` is an adopted stream that PinAdopted has not been called for.
  bool NeedsPin(const StreamState& driven) const {
    return driven.kind != StreamKind::kOwned && !IsPinned(driven);
  }
  void PinAdopted(StreamState& adopted);

  CaptureFamilies& families() { return families_; }

  // Foreign streams are destroyed unannounced, so the unused ones are unpinned periodically.
  bool IsSweepDue() const { return pinned_count_ >= sweep_at_pinned_count_; }
  void Sweep(const std::vector<bool>& slots_in_use);
  // The pinned foreign streams, outside captures.
  auto uncaptured_streams() const { return std::views::values(uncaptured_); }

 private:
  bool IsPinned(const StreamState& stream) const {
    return stream.slot < pinned_.size() && pinned_[stream.slot] != nullptr;
  }
  // Takes over one of the tracker's pins on `stream`.
  void KeepPin(StreamState& stream);
  absl::StatusOr<StreamState*> Pin(StreamRef stream, StreamInfo info,
                                   const std::shared_ptr<GraphGroup>& family);

  StreamTracker& tracker_;
  EventBatcher& batcher_;
  StreamRef cached_ref_ = StreamRef::Foreign({});
  StreamId cached_id_{};
  ResolvedStream cached_;
  std::vector<StreamState*> pinned_;  // By slot; null where there is no pin.
  size_t pinned_count_ = 0;
  size_t sweep_at_pinned_count_ = 64;
  absl::flat_hash_map<std::pair<StreamId, ReusePolicy>, StreamState*> uncaptured_;
  CaptureFamilies families_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_STREAM_RESOLVER_H_
