#include "berth/trace/trace_builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth {
namespace {

template <class Limit>
absl::Status PastLimit(const Limit& limit, std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("more than the limit of ", limit, " ", what));
}

absl::Status NotLive(uint64_t id) {
  return absl::InvalidArgumentError(absl::StrCat("block ", id, " is not live"));
}

uint32_t TakeSlot(std::vector<uint32_t>& spare, uint32_t& slots) {
  if (spare.empty()) return slots++;
  const uint32_t slot = spare.back();
  spare.pop_back();
  return slot;
}

}  // namespace

absl::Status TraceBuilder::Allocate(uint64_t id, uint64_t bytes, uint64_t stream, uint32_t label) {
  if (frees_.size() == kMaxTraceLiveBlocks) return PastLimit(kMaxTraceLiveBlocks, "live blocks");
  if (bytes > kMaxTraceLiveBytes - live_bytes_) {
    return PastLimit(FormatBytes(kMaxTraceLiveBytes), "is live");
  }
  const auto [entry, is_new] = frees_.try_emplace(id);
  if (!is_new) return absl::InvalidArgumentError(absl::StrCat("block ", id, " is already live"));
  trace_.allocations.push_back({id, bytes, label});
  if (bytes == 0) return absl::OkStatus();

  const uint32_t slot = TakeSlot(spare_slots_, trace_.block_slots);
  BERTH_RETURN_IF_ERROR(AddOnStream(TraceAction::kAllocate, slot, stream, bytes));
  entry->second = {bytes, slot, trace_.ops.back().stream, TraceAction::kFree};
  live_bytes_ += bytes;
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
  trace_.allocator_calls += 2;
  return absl::OkStatus();
}

absl::Status TraceBuilder::AddRefusedRequest(uint64_t id, uint64_t bytes, uint64_t stream,
                                             uint32_t label) {
  ++trace_.refused_request_count;
  if (options_.skip_refused_requests) return absl::OkStatus();
  BERTH_RETURN_IF_ERROR(
      Allocate(id, std::min(bytes, kMaxTraceLiveBytes - live_bytes_), stream, label));
  trace_.allocations.back().was_refused = true;
  return Free(id);
}

absl::Status TraceBuilder::Use(uint64_t id, uint64_t stream) {
  return AddUse(TraceAction::kUse, id, stream);
}

absl::Status TraceBuilder::Done(uint64_t id, uint64_t stream) {
  return AddUse(TraceAction::kDone, id, stream);
}

absl::Status TraceBuilder::Free(uint64_t id) {
  const auto entry = frees_.extract(id);
  if (entry.empty()) return NotLive(id);
  if (const TraceOp& op = entry.mapped(); op.bytes != 0) {
    trace_.ops.push_back(op);
    spare_slots_.push_back(op.slot);
    live_bytes_ -= op.bytes;
  }
  return absl::OkStatus();
}

absl::Status TraceBuilder::Record(uint64_t event, uint64_t stream) {
  const uint32_t record = latest_records_[event] = waits_per_record_.size();
  waits_per_record_.push_back(0);
  return AddOnStream(TraceAction::kRecord, record, stream);
}

absl::Status TraceBuilder::Wait(uint64_t event, uint64_t stream) {
  const auto latest = latest_records_.find(event);
  if (latest == latest_records_.end()) {
    return absl::InvalidArgumentError(absl::StrCat("event ", event, " has not been recorded"));
  }
  ++waits_per_record_[latest->second];
  return AddOnStream(TraceAction::kWait, latest->second, stream);
}

absl::Status TraceBuilder::Synchronize(uint64_t stream) {
  return AddOnStream(TraceAction::kSynchronize, 0, stream);
}

absl::Status TraceBuilder::Mark(std::string_view phase) {
  const auto* known = std::ranges::find(kTracePhases, phase);
  if (known == std::end(kTracePhases)) {
    return absl::InvalidArgumentError(absl::StrCat("unknown phase '",
                                                   absl::CHexEscape(phase.substr(0, 40)), "'; use ",
                                                   absl::StrJoin(kTracePhases, ", ")));
  }
  trace_.ops.push_back(
      {.slot = static_cast<uint32_t>(known - kTracePhases), .action = TraceAction::kMark});
  return absl::OkStatus();
}

void TraceBuilder::Trim(uint64_t keep_bytes) {
  const TraceOp op = {.bytes = keep_bytes, .action = TraceAction::kTrim};
  if (trace_.ops.empty() || trace_.ops.back() != op) trace_.ops.push_back(op);
}

void TraceBuilder::SelectPool(uint16_t pool) {
  if (std::exchange(selected_pool_, pool) == pool) return;
  trace_.ops.push_back({.slot = pool, .action = TraceAction::kSelectPool});
  trace_.pool_count = std::max(trace_.pool_count, pool + 1U);
}

absl::Status TraceBuilder::Reserve(uint64_t bytes, uint64_t stream) {
  if (bytes > kMaxTraceLiveBytes - trace_.idle_private_bytes) {
    return PastLimit(FormatBytes(kMaxTraceLiveBytes), "is idle in private pools");
  }
  trace_.idle_private_bytes += bytes;
  return AddOnStream(TraceAction::kReserve, 0, stream, bytes);
}

absl::StatusOr<Trace> TraceBuilder::Finish() && {
  if (trace_.allocator_calls == 0) return absl::InvalidArgumentError("nothing is allocated");
  BERTH_RETURN_IF_ERROR(PackEvents());
  AddClosingOps();
  trace_.labels = labels_.All();
  return std::move(trace_);
}

absl::Status TraceBuilder::AddOnStream(TraceAction action, uint32_t slot, uint64_t stream,
                                       uint64_t bytes) {
  const auto [entry, is_new] = streams_.try_emplace(stream, streams_.size());
  if (is_new) trace_.stream_ids.push_back(stream);
  if (streams_.size() > kMaxTraceStreams) return PastLimit(kMaxTraceStreams, "streams");
  trace_.ops.push_back({bytes, slot, entry->second, action});
  return absl::OkStatus();
}

absl::Status TraceBuilder::AddUse(TraceAction action, uint64_t id, uint64_t stream) {
  const auto live = frees_.find(id);
  if (live == frees_.end()) return NotLive(id);
  if (live->second.bytes == 0) return absl::OkStatus();
  return AddOnStream(action, live->second.slot, stream);
}

// A record holds a slot until its last wait.
absl::Status TraceBuilder::PackEvents() {
  std::vector<uint32_t> slots(waits_per_record_.size());
  std::vector<uint32_t> spare;
  for (TraceOp& op : trace_.ops) {
    const uint32_t record = op.slot;
    if (op.action == TraceAction::kRecord) {
      slots[record] = TakeSlot(spare, trace_.event_slots);
    } else if (op.action == TraceAction::kWait) {
      --waits_per_record_[record];
    } else {
      continue;
    }
    op.slot = slots[record];
    if (waits_per_record_[record] == 0) spare.push_back(op.slot);
  }
  return trace_.event_slots > kMaxTraceAwaitedEvents
             ? PastLimit(kMaxTraceAwaitedEvents, "events are recorded and not yet waited for")
             : absl::OkStatus();
}

void TraceBuilder::AddClosingOps() {
  trace_.closing_op = trace_.ops.size();
  SelectPool(0);
  std::vector<std::pair<uint64_t, TraceOp>> left_live(std::from_range, frees_);
  std::ranges::sort(left_live, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [id, op] : left_live) {
    if (op.bytes != 0) trace_.ops.push_back(op);
  }
  if (streams_.size() == 1) return;
  for (uint16_t stream = 0; stream < static_cast<uint16_t>(streams_.size()); ++stream) {
    trace_.ops.push_back({.stream = stream, .action = TraceAction::kSynchronize});
  }
}

}  // namespace berth
