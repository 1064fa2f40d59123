#include "berth/memory/internal/stream/capture_families.h"

#include <algorithm>

namespace berth::internal {

uint64_t CaptureFamilies::TakeFamily() {
  if (const auto next = next_families_.extract(std::this_thread::get_id())) return next.mapped();
  return !scopes_.empty() && *scopes_.begin() == *scopes_.rbegin() ? *scopes_.begin() : 0;
}

void CaptureFamilies::Assign(uint64_t capture, std::span<const CaptureInProgress> open) {
  absl::erase_if(assigned_, [&](const auto& entry) {
    return !std::ranges::contains(open, entry.first, &CaptureInProgress::capture);
  });
  std::shared_ptr<GraphGroup>& group = assigned_[capture];
  const uint64_t family = TakeFamily();
  if (family == 0) return;
  group = groups_[family].lock();
  if (group != nullptr) return;
  // Before the table grows, so that the cost is amortised.
  if (groups_.size() >= groups_.capacity() / 2) {
    absl::erase_if(groups_, [](const auto& entry) { return entry.second.expired(); });
    groups_.reserve(4 * groups_.size());
  }
  groups_[family] = group = std::make_shared<GraphGroup>();
}

}  // namespace berth::internal
