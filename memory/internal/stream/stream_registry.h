#ifndef BERTH_MEMORY_INTERNAL_STREAM_STREAM_REGISTRY_H_
#define BERTH_MEMORY_INTERNAL_STREAM_STREAM_REGISTRY_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "berth/memory/internal/stream/vector_clock.h"

namespace berth::internal {

class GraphGroup;

// A StreamState that occupies a slot, with the fields that StreamTracker's lock guards.
struct StreamRecord : StreamState {
  // `state` must have a slot.
  static StreamRecord& From(StreamState& state) { return static_cast<StreamRecord&>(state); }
  // Orders the stream's next work after `other`.
  void AdvanceClock(const VectorClock& other);

  StreamHandle handle{};
  VectorClock clock;            // What its next work is ordered after.
  int pin_count = 0;            // Allocators that hold memory or uses under this slot.
  int driver_count = 0;         // Stream objects that drive it.
  GraphGroup* group = nullptr;  // For kCapture.
  bool owned_slot = false;
};

// Assigns one device's streams to slots, and finds them again. Not thread-safe.
//
// A block records the slot of the stream that allocated it, and can outlive that stream. So an
// allocator pins every slot that it uses, except those of owned streams. Such a slot is only ever
// reused for another owned stream, and attributing a block to that stream merely delays its reuse.
class StreamRegistry {
 public:
  // One further slot stands for every stream that could not be identified.
  static constexpr size_t kMaxStreams = StreamState::kSlotLimit - StreamState::kFirstSlot - 1;
  static constexpr StreamId kUnknownId{~uint64_t{0}};

  struct Identity {
    StreamId id{};
    ReusePolicy reuse_policy = ReusePolicy::kStreamOrdered;
    GraphGroup* group = nullptr;  // Not null for the stream within that group's captures.
  };

  StreamRegistry();

  // Both return ResourceExhausted if no slot is free.
  absl::StatusOr<StreamRecord*> AddOwned(StreamHandle handle, StreamId id);
  absl::StatusOr<StreamRecord*> FindOrAddForeign(StreamHandle handle, const Identity& identity);
  // The record's epochs must be complete.
  void Remove(StreamRecord& record);
  StreamRecord& unknown_stream() { return records_.front(); }

  // Counts one more or one fewer Stream object. The record has a key while the count is not zero.
  void AddDriver(StreamRecord& record);
  void RemoveDriver(StreamRecord& record);
  // Returns InvalidArgument unless `key` is that of a stream that is driven on this device now.
  absl::StatusOr<StreamRecord*> FindDriven(uint64_t key);

  std::deque<StreamRecord>& records() { return records_; }  // Including the vacant ones.
  size_t occupied_count() const {
    return records_.size() - 1 - vacant_owned_.size() - vacant_.size();
  }

 private:
  using IndexKey = std::tuple<StreamId, ReusePolicy, const GraphGroup*>;

  absl::StatusOr<StreamRecord*> Occupy(StreamKind kind, StreamHandle handle,
                                       const Identity& identity);
  StreamRecord& AddSlot();

  std::deque<StreamRecord> records_;
  std::vector<StreamRecord*> vacant_owned_;
  std::vector<StreamRecord*> vacant_;
  absl::flat_hash_map<IndexKey, StreamRecord*> foreign_index_;
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_STREAM_REGISTRY_H_
