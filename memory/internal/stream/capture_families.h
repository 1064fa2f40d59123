#ifndef BERTH_MEMORY_INTERNAL_STREAM_CAPTURE_FAMILIES_H_
#define BERTH_MEMORY_INTERNAL_STREAM_CAPTURE_FAMILIES_H_

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "berth/memory/internal/stream/capture_tracker.h"
#include "berth/memory/internal/stream/graph_group.h"

namespace berth::internal {

// Decides, for one allocator, which family each capture belongs to. Zero is no family. A capture's
// family is fixed by the first call that passes one of its streams. Not thread-safe.
class CaptureFamilies {
 public:
  // For the next capture that is first seen on the calling thread, and no later one.
  void SetNextFamily(uint64_t family) { next_families_[std::this_thread::get_id()] = family; }
  // For every capture that is first seen between these calls. While scopes of two different
  // families are open, a capture could belong to either, so it gets none.
  void OpenScope(uint64_t family) { scopes_.insert(family); }
  void CloseScope(uint64_t family) { scopes_.extract(family); }

  bool IsAssigned(uint64_t capture) const { return assigned_.contains(capture); }
  // Assigns a family to `capture`, and forgets the captures that are not among `open`.
  void Assign(uint64_t capture, std::span<const CaptureInProgress> open);
  // Null for no family. `capture` must have been assigned.
  const std::shared_ptr<GraphGroup>& GetGroup(uint64_t capture) const {
    return assigned_.at(capture);
  }

 private:
  uint64_t TakeFamily();

  absl::flat_hash_map<std::thread::id, uint64_t, std::hash<std::thread::id>> next_families_;
  std::multiset<uint64_t> scopes_;
  absl::flat_hash_map<uint64_t, std::weak_ptr<GraphGroup>> groups_;      // By family.
  absl::flat_hash_map<uint64_t, std::shared_ptr<GraphGroup>> assigned_;  // By capture.
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_CAPTURE_FAMILIES_H_
