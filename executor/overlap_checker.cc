#include "berth/executor/overlap_checker.h"

#include <algorithm>
#include <iterator>

namespace berth::internal {

void OverlapChecker::AddBinding(const Plan::Tensor& tensor) {
  entries_.push_back({&tensor, plan_[tensor.region.allocation].written});
}

void OverlapChecker::SortWrittenBuffers() {
  written_buffers_.clear();
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    if (!entry.written || entry.range.bytes == 0) continue;
    written_buffers_.push_back({entry.range.address, entry.range.end(), index});
  }
  std::ranges::sort(written_buffers_, {}, &WrittenBuffer::begin);
  DeviceAddress max_end{};
  for (WrittenBuffer& buffer : written_buffers_) {
    buffer.max_end = max_end = std::max(max_end, buffer.max_end);
  }
}

std::optional<OverlapChecker::Conflict> OverlapChecker::FindConflictAfterMove() {
  if (written_buffers_moved_) SortWrittenBuffers();
  for (size_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    if ((!entry.moved && !written_buffers_moved_) || entry.range.bytes == 0) continue;
    // Visits the written buffers that begin before this one ends, while any of them can reach it.
    auto candidate = std::make_reverse_iterator(
        std::ranges::lower_bound(written_buffers_, entry.range.end(), {}, &WrittenBuffer::begin));
    for (; candidate != written_buffers_.rend() && candidate->max_end > entry.range.address;
         ++candidate) {
      const Entry& other = entries_[candidate->index];
      if (&other == &entry || other.range.end() <= entry.range.address) continue;
      if (!MayOverlap(entry, other)) return Conflict{index, candidate->index};
    }
    entry.moved = false;
  }
  any_buffer_moved_ = written_buffers_moved_ = false;
  return std::nullopt;
}

bool OverlapChecker::MayOverlap(const Entry& first, const Entry& second) {
  const Plan::Region& first_region = first.tensor->region;
  const Plan::Region& second_region = second.tensor->region;
  const bool same_bytes =
      first_region.allocation == second_region.allocation &&
      first.range.address + second_region.offset == second.range.address + first_region.offset;
  return same_bytes || EndsBefore(first, second) || EndsBefore(second, first);
}

bool OverlapChecker::EndsBefore(const Entry& earlier, const Entry& later) {
  // A frozen input is needed again by the next run.
  if (earlier.tensor->frozen || earlier.mode == AccessMode::kCopyOut ||
      later.mode == AccessMode::kCopyIn) {
    return false;
  }
  if (!lifetimes_.has_value()) lifetimes_.emplace(plan_);
  const AllocationId earlier_id = earlier.tensor->region.allocation;
  const AllocationId later_id = later.tensor->region.allocation;
  const bool earlier_in_place = earlier.mode == AccessMode::kInPlace;
  const bool later_in_place = later.mode == AccessMode::kInPlace;
  if (earlier_in_place && lifetimes_->IsLiveOut(earlier_id)) return false;
  if (later_in_place && lifetimes_->IsLiveIn(later_id)) return false;
  return !earlier_in_place || !later_in_place || lifetimes_->AreUsesOrdered(earlier_id, later_id);
}

}  // namespace berth::internal
