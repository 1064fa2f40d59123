#include "berth/memory/internal/stream/stream_registry.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"

namespace berth::internal {
namespace {

// Shared by all devices, so that a key of one never matches a stream of another.
constinit std::atomic<uint64_t> last_generation = 0;

}  // namespace

void StreamRecord::AdvanceClock(const VectorClock& other) {
  clock.Advance(other);
  clock.Forget(*this);
  clock.ForgetComplete();
  ++clock_version;
}

StreamRegistry::StreamRegistry() {
  StreamRecord& unknown = AddSlot();
  unknown.kind = StreamKind::kForeign;
  unknown.id = kUnknownId;
  unknown.epoch = 1;
  unknown.pin_count = 1;
}

StreamRecord& StreamRegistry::AddSlot() {
  StreamRecord& record = records_.emplace_back();
  record.slot = StreamState::kFirstSlot + records_.size() - 1;
  return record;
}

absl::StatusOr<StreamRecord*> StreamRegistry::Occupy(StreamKind kind, StreamHandle handle,
                                                     const Identity& identity) {
  const bool owned = kind == StreamKind::kOwned;
  std::vector<StreamRecord*>& vacant = owned && !vacant_owned_.empty() ? vacant_owned_ : vacant_;
  if (vacant.empty()) {
    if (records_.size() > kMaxStreams) {
      return absl::ResourceExhaustedError(
          absl::StrCat("all ", kMaxStreams,
                       " slots hold streams or graphs that are open or have unfinished work; "
                       "destroy some, and synchronise the device"));
    }
    vacant.push_back(&AddSlot());
  }
  StreamRecord* const record = vacant.back();
  vacant.pop_back();
  record->kind = kind;
  record->owned_slot = owned;
  record->handle = handle;
  record->id = identity.id;
  record->reuse_policy = identity.reuse_policy;
  record->group = identity.group;
  ++record->epoch;
  return record;
}

absl::StatusOr<StreamRecord*> StreamRegistry::AddOwned(StreamHandle handle, StreamId id) {
  return Occupy(StreamKind::kOwned, handle, {id});
}

absl::StatusOr<StreamRecord*> StreamRegistry::FindOrAddForeign(StreamHandle handle,
                                                               const Identity& identity) {
  const IndexKey key(identity.id, identity.reuse_policy, identity.group);
  if (const auto found = foreign_index_.find(key); found != foreign_index_.end()) {
    found->second->handle = handle;
    return found->second;
  }
  const StreamKind kind = identity.group != nullptr                        ? StreamKind::kCapture
                          : identity.reuse_policy == ReusePolicy::kPyTorch ? StreamKind::kDeviceWide
                                                                           : StreamKind::kForeign;
  BERTH_ASSIGN_OR_RETURN(StreamRecord* const record, Occupy(kind, handle, identity));
  foreign_index_.emplace(key, record);
  return record;
}

void StreamRegistry::Remove(StreamRecord& record) {
  if (!record.owned_slot) {
    foreign_index_.erase(IndexKey(record.id.load(), record.reuse_policy.load(), record.group));
  }
  record.kind = StreamKind::kVacant;
  record.group = nullptr;
  record.clock = {};
  ++record.clock_version;
  (record.owned_slot ? vacant_owned_ : vacant_).push_back(&record);
}

void StreamRegistry::AddDriver(StreamRecord& record) {
  if (record.driver_count++ > 0) return;
  record.key = ++last_generation * StreamState::kSlotLimit + record.slot;
}

void StreamRegistry::RemoveDriver(StreamRecord& record) {
  if (--record.driver_count == 0) record.key = 0;
}

absl::StatusOr<StreamRecord*> StreamRegistry::FindDriven(uint64_t key) {
  const uint32_t slot = StreamState::GetSlot(key);
  if (slot < StreamState::kFirstSlot) {
    return absl::InvalidArgumentError("the Stream is empty: default-constructed or moved from");
  }
  const size_t index = slot - StreamState::kFirstSlot;
  if (index < records_.size() && records_[index].key == key) return &records_[index];
  return absl::InvalidArgumentError(
      "the StreamRef's Stream has been destroyed, or belongs to another device's timeline");
}

}  // namespace berth::internal
