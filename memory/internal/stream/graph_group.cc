#include "berth/memory/internal/stream/graph_group.h"

#include <algorithm>
#include <utility>

namespace berth::internal {

void GraphGroup::EnterCapture(StreamRecord& record, uint64_t sequence,
                              std::shared_ptr<CaptureWatch> watch) {
  Member& member = members_[record.slot];
  if (member.sequence == sequence) return;
  member.record = &record;
  member.sequence = sequence;
  member.watch = std::move(watch);
  member.positions.clear();
  live_graphs_.insert(sequence);

  const Epoch closed = StreamTimestamp::CloseEpoch(record).epoch;
  if (!member.periods.empty()) {
    member.periods.back().last_epoch = closed;
    sequence = std::max(sequence, member.periods.back().sequence);
  }
  // The period of a destroyed graph merges into the next, which bounds their number.
  std::erase_if(member.periods,
                [&](const Period& period) { return !live_graphs_.contains(period.sequence); });
  member.periods.push_back({sequence});
  PassEarlierCaptures(member);
}

bool GraphGroup::MayLend(const Member& lender, const Member& borrower) {
  return &lender != &borrower && lender.record->reuse_policy == ReusePolicy::kStreamOrdered &&
         !lender.periods.empty() && !borrower.periods.empty() &&
         lender.periods.back().sequence <= borrower.periods.back().sequence;
}

void GraphGroup::PassEarlierCaptures(Member& member) {
  VectorClock passed;
  for (auto& [slot, lender] : members_) {
    if (MayLend(lender, member) && lender.watch->state() != CaptureWatch::State::kCapturing) {
      passed.Advance(StreamTimestamp::CloseEpoch(*lender.record));
    }
  }
  member.record->AdvanceClock(passed);
}

void GraphGroup::RemoveGraph(uint64_t sequence, ProgressTracker& progress) {
  live_graphs_.erase(sequence);
  const auto is_in_use = [&](const Period& period) {
    return !live_graphs_.empty() && *live_graphs_.begin() <= period.sequence;
  };
  for (auto& [slot, member] : members_) {
    const auto first_in_use = std::ranges::find_if(member.periods, is_in_use);
    if (first_in_use == member.periods.begin()) continue;
    progress.Complete(first_in_use == member.periods.end()
                          ? StreamTimestamp::Now(*member.record)
                          : StreamTimestamp{member.record, first_in_use[-1].last_epoch});
    member.periods.erase(member.periods.begin(), first_in_use);
  }
}

void GraphGroup::RecordPosition(StreamRecord& record) {
  Member& member = members_.at(record.slot);
  if (member.periods.empty()) return;  // The capture has been invalidated.
  const Epoch epoch = StreamTimestamp::CloseEpoch(record).epoch;
  absl::StatusOr<CapturePosition> nodes = member.watch->GetPosition(record.handle);
  if (!nodes.ok()) return;
  if (member.positions.size() == kMaxPositions) member.positions.pop_front();
  member.positions.push_back({*std::move(nodes), epoch});
}

void GraphGroup::UpdateClock(StreamRecord& record) {
  const Member& member = members_.at(record.slot);
  VectorClock passed;
  for (const auto& [slot, lender] : members_) {
    if (lender.sequence != member.sequence || !MayLend(lender, member)) continue;
    const auto first_not_passed =
        std::ranges::partition_point(lender.positions, [&](const Position& position) {
          return record.clock.Covers({lender.record, position.epoch}) ||
                 member.watch->HasPassed(record.handle, position.nodes);
        });
    if (first_not_passed != lender.positions.begin()) {
      passed.Advance({lender.record, first_not_passed[-1].epoch});
    }
  }
  if (!passed.empty()) record.AdvanceClock(passed);
}

}  // namespace berth::internal
