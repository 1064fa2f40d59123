#include "berth/trace/checked_pass.h"

#include <algorithm>
#include <format>
#include <iterator>

#include "berth/base/status_macros.h"

namespace berth {

CheckedPass::CheckedPass(const Trace& trace, SimDevice& device, Player& player)
    : device_(device), player_(player), blocks_(trace.block_slots) {}

absl::Status CheckedPass::Play(std::span<const TraceOp> ops) {
  for (const TraceOp& op : ops) BERTH_RETURN_IF_ERROR(PlayOne(op));
  if (device_.counters().violations == 0) return absl::OkStatus();
  return absl::InternalError("the allocator broke a rule of the device's API");
}

PassFigures CheckedPass::figures() const {
  const SimCounters counters = device_.counters();
  return {.peak_reserved_bytes = counters.peak_reserved_bytes,
          .driver_calls = counters.driver_calls(),
          .inserted_waits = counters.count(SimCall::kWaitEvent) - own_waits_,
          .host_syncs = counters.syncs() - own_syncs_};
}

absl::Status CheckedPass::PlayOne(const TraceOp& op) {
  switch (op.action) {
    case TraceAction::kAllocate:
      BERTH_RETURN_IF_ERROR(player_.Play({&op, 1}));
      return CheckNewBlock(op);
    case TraceAction::kFree: {
      const LiveBlock& block = blocks_[op.slot];
      for (const uint16_t user : block.users) BERTH_RETURN_IF_ERROR(QueueUse(block, user));
      live_ends_.erase(block.range.address);
      break;
    }
    case TraceAction::kUse:
    case TraceAction::kDone: {
      auto& users = blocks_[op.slot].users;
      users.erase(std::ranges::remove(users, op.stream).begin(), users.end());
      if (op.action == TraceAction::kUse) users.push_back(op.stream);
      BERTH_RETURN_IF_ERROR(QueueUse(blocks_[op.slot], op.stream));
      break;
    }
    case TraceAction::kWait:
    case TraceAction::kSynchronize:
    case TraceAction::kTrim:
      return PlayOrdering(op);
    case TraceAction::kRecord:
    case TraceAction::kMark:
    case TraceAction::kSelectPool:
    case TraceAction::kReserve:
      break;
  }
  return player_.Play({&op, 1});
}

absl::Status CheckedPass::PlayOrdering(const TraceOp& op) {
  const SimCounters before = device_.counters();
  BERTH_RETURN_IF_ERROR(player_.Play({&op, 1}));
  const SimCounters after = device_.counters();
  // A trim accounts for all of its synchronisations. Any other op accounts for one call, if it made
  // any, and the allocator added the rest.
  if (op.action == TraceAction::kTrim) {
    own_syncs_ += after.syncs() - before.syncs();
  } else if (op.action == TraceAction::kWait) {
    own_waits_ += after.count(SimCall::kWaitEvent) > before.count(SimCall::kWaitEvent);
  } else {
    own_syncs_ += after.syncs() > before.syncs();
  }
  return absl::OkStatus();
}

absl::Status CheckedPass::CheckNewBlock(const TraceOp& op) {
  const AddressRange range = {player_.address(op.slot), op.bytes};
  const auto fault = [&](const char* what) {
    return absl::InternalError(std::format("the allocator's block of {} bytes at {:#x} {}",
                                           range.bytes, Bits(range.address), what));
  };
  const auto next = live_ends_.lower_bound(range.address);
  if ((next != live_ends_.end() && next->first < range.end()) ||
      (next != live_ends_.begin() && std::prev(next)->second > range.address)) {
    return fault("overlaps a live block");
  }
  live_ends_.emplace_hint(next, range.address, range.end());
  blocks_[op.slot] = {range, {op.stream}};

  const uint64_t races = device_.counters().races;
  if (!device_.Touch(player_.stream(op.stream), range).ok()) return fault("is not backed");
  if (device_.counters().races > races) return fault("is still in use on another stream");
  return absl::OkStatus();
}

// Order among the users of one block is the trace's business, so a race here is not looked at.
absl::Status CheckedPass::QueueUse(const LiveBlock& block, uint16_t stream) {
  if (device_.Touch(player_.stream(stream), block.range, /*writes=*/false).ok()) {
    return absl::OkStatus();
  }
  return absl::InternalError(
      std::format("the allocator took away the live block at {:#x}", Bits(block.range.address)));
}

}  // namespace berth
