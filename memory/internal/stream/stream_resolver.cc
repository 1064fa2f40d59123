#include "berth/memory/internal/stream/stream_resolver.h"

#include "berth/base/status_macros.h"

namespace berth::internal {

StreamResolver::~StreamResolver() {
  if (tracker_.IsDriverUnavailable()) return;
  for (StreamState* const stream : pinned_) {
    if (stream != nullptr) tracker_.Unpin(*stream);
  }
}

void StreamResolver::KeepPin(StreamState& stream) {
  if (IsPinned(stream)) {
    tracker_.Unpin(stream);
    return;
  }
  if (stream.slot >= pinned_.size()) pinned_.resize(stream.slot + 1);
  pinned_[stream.slot] = &stream;
  ++pinned_count_;
  batcher_.AddStream(stream);
}

absl::StatusOr<StreamState*> StreamResolver::Pin(StreamRef stream, StreamInfo info,
                                                 const std::shared_ptr<GraphGroup>& family) {
  BERTH_ASSIGN_OR_RETURN(StreamState* const state,
                         tracker_.Pin(stream.handle(), info, stream.reuse_policy(), family));
  KeepPin(*state);
  return state;
}

void StreamResolver::PinAdopted(StreamState& adopted) {
  tracker_.Pin(adopted);
  KeepPin(adopted);
}

absl::StatusOr<ResolvedStream> StreamResolver::ResolveForeign(StreamRef stream, StreamInfo info) {
  if (info.capture != 0 || (cached_.stream != nullptr && info.id != cached_id_)) {
    batcher_.ResetEventBudget();
  }
  ResolvedStream resolved{.foreign = stream.reuse_policy() == ReusePolicy::kStreamOrdered,
                          .capture = info.capture};
  const std::pair key(info.id, stream.reuse_policy());
  if (const auto found = uncaptured_.find(key); found != uncaptured_.end()) {
    resolved.stream = found->second;
  } else {
    BERTH_ASSIGN_OR_RETURN(resolved.stream, Pin(stream, {info.id}, nullptr));
    uncaptured_.emplace(key, resolved.stream);
  }
  if (info.capture != 0) {
    if (!families_.IsAssigned(info.capture)) {
      families_.Assign(info.capture, tracker_.ListOpenCaptures());
    }
    resolved.outside_capture = resolved.stream;
    BERTH_ASSIGN_OR_RETURN(resolved.stream, Pin(stream, info, families_.GetGroup(info.capture)));
  }
  cached_ref_ = stream;
  cached_id_ = info.id;
  return cached_ = resolved;
}

absl::StatusOr<StreamState*> StreamResolver::ResolveCachedWithoutFamily() {
  return Pin(cached_ref_, {cached_id_, cached_.capture}, nullptr);
}

void StreamResolver::Sweep(const std::vector<bool>& slots_in_use) {
  absl::erase_if(uncaptured_, [&](const auto& entry) { return !slots_in_use[entry.second->slot]; });
  for (StreamState*& stream : pinned_) {
    if (stream == nullptr || slots_in_use[stream->slot]) continue;
    tracker_.Unpin(*std::exchange(stream, nullptr));
    --pinned_count_;
  }
  cached_ = {};
  sweep_at_pinned_count_ = 2 * pinned_count_ + 64;
}

}  // namespace berth::internal
