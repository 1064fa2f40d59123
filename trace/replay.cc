#include "berth/trace/replay.h"

#include <algorithm>
#include <deque>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "berth/base/status_macros.h"
#include "berth/memory/observer.h"
#include "berth/trace/history_ring.h"
#include "berth/trace/labels.h"
#include "berth/trace/replay_environment.h"

namespace berth {
namespace {

absl::StatusOr<ReplayEnvironment> CreateEnvironment(const Trace& trace,
                                                    const ReplayOptions& options,
                                                    uint64_t capacity) {
  return ReplayEnvironment::Create(trace, capacity, options.config, options.player);
}

// The allocator knows the device's stream IDs, and the reader knows the trace's.
std::string RenameStreams(std::string_view message, const Trace& trace,
                          const ReplayEnvironment& environment) {
  std::vector<std::pair<std::string, std::string>> names;
  for (size_t i = 0; i < trace.stream_ids.size(); ++i) {
    const StreamId id =
        environment.device->DescribeStream(environment.player->stream(i)).value().id;
    names.emplace_back(absl::StrCat(" stream ", std::to_underlying(id)),
                       absl::StrCat(" stream ", trace.stream_ids[i]));
  }
  return absl::StrReplaceAll(message, names);  // The longest match wins.
}

// Plays the checked pass op by op, and notes what each did.
class LoggedPass final : private AllocatorObserver {
 public:
  LoggedPass(const Trace& trace, const ReplayEnvironment& environment, const ReplayOptions& options)
      : trace_(trace),
        environment_(environment),
        options_(options),
        checked_(trace, *environment.device, *environment.player),
        placement_of_slot_(trace.block_slots) {
    for (const auto& memory : environment_.memories) memory->allocator().AddObserver(*this);
  }
  LoggedPass(const LoggedPass&) = delete;
  LoggedPass& operator=(const LoggedPass&) = delete;
  ~LoggedPass() override {
    for (const auto& memory : environment_.memories) memory->allocator().RemoveObserver(*this);
  }

  absl::Status PlayUntil(size_t end) {
    for (; log_.ops_done < end; ++log_.ops_done) {
      if (log_.ops_done % 4096 == 0) {
        options_.progress(absl::StrCat("checking event ", log_.ops_done, " of ", end));
      }
      BERTH_RETURN_IF_ERROR(PlayOne(trace_.ops[log_.ops_done]));
    }
    return absl::OkStatus();
  }

  const TraceAllocation& last_request() const {
    return trace_.allocations[std::max(next_allocation_, 1u) - 1];
  }
  // Call after an op has run out of memory.
  std::string DescribeFailedRequest() const {
    if (trace_.ops[log_.ops_done].action == TraceAction::kReserve) {
      return "memory that a private pool held before the history began";
    }
    return absl::StrCat(
        "allocation ", last_request().id,
        last_request().was_refused ? ", which the recorded allocator refused too" : "");
  }
  PassFigures figures() const { return checked_.figures(); }
  ReplayLog TakeLog() { return std::move(log_); }

 private:
  // Comes during the allocation, so before its placement is logged.
  void OnEvent(const AllocatorEvent& event) override {
    if (event.kind != AllocatorEvent::Kind::kAllocate) return;
    uint64_t bytes_left = event.bytes;
    for (const AddressRange& piece : event.pieces) {
      const uint64_t bytes = std::min(piece.bytes, bytes_left);
      log_.pieces.push_back(
          {static_cast<uint32_t>(log_.placements.size()), Bits(piece.address), bytes});
      bytes_left -= bytes;
    }
  }

  absl::Status PlayOne(const TraceOp& op) {
    if (op.action == TraceAction::kAllocate) {
      while (trace_.allocations[next_allocation_++].bytes == 0) continue;
      SetAllocationLabel(trace_.labels[last_request().label]);
    }
    BERTH_RETURN_IF_ERROR(checked_.Play({&op, 1}));
    if (op.action == TraceAction::kAllocate) {
      const uint64_t borrows = environment_.memories.front()->allocator().quick_stats().borrows;
      placement_of_slot_[op.slot] = log_.placements.size();
      log_.placements.push_back({.allocation = next_allocation_ - 1,
                                 .allocated_at = log_.ops_done,
                                 .borrowed = std::exchange(borrows_, borrows) < borrows,
                                 .address = Bits(environment_.player->address(op.slot))});
    } else if (op.action == TraceAction::kFree) {
      log_.placements[placement_of_slot_[op.slot]].freed_at = log_.ops_done;
    }
    const uint64_t reserved = environment_.device->counters().reserved_bytes;
    if (log_.changes.empty() || log_.changes.back().reserved_bytes != reserved) {
      log_.changes.push_back({log_.ops_done, reserved});
    }
    return absl::OkStatus();
  }

  const Trace& trace_;
  const ReplayEnvironment& environment_;
  const ReplayOptions& options_;
  CheckedPass checked_;
  ReplayLog log_;
  std::vector<uint32_t> placement_of_slot_;
  uint32_t next_allocation_ = 0;
  uint64_t borrows_ = 0;
};

}  // namespace

absl::StatusOr<FirstPass> ReplayFirstPass(const Trace& trace, const ReplayOptions& options,
                                          bool take_snapshot) {
  BERTH_ASSIGN_OR_RETURN(const ReplayEnvironment environment,
                         CreateEnvironment(trace, options, options.capacity));
  std::deque<HistoryRing> histories;
  if (take_snapshot) {
    for (const auto& memory : environment.memories) histories.emplace_back(memory->allocator());
  }

  FirstPass result;
  LoggedPass pass(trace, environment, options);
  absl::Status status = pass.PlayUntil(trace.closing_op);
  SetAllocationLabel("");
  for (const HistoryRing& history : histories) result.snapshots.push_back(history.Snapshot());
  if (status.ok()) status = pass.PlayUntil(trace.ops.size());

  if (absl::IsResourceExhausted(status)) {
    result.out_of_memory = absl::ResourceExhaustedError(absl::StrCat(
        pass.DescribeFailedRequest(), ": ", RenameStreams(status.message(), trace, environment)));
  } else if (!status.ok()) {
    return absl::InternalError(
        absl::StrCat("at or after allocation ", pass.last_request().id, ": ", status.message()));
  }
  result.figures = pass.figures();
  result.log = pass.TakeLog();
  return result;
}

absl::StatusOr<WarmFigures> ReplayWarm(const Trace& trace, const ReplayOptions& options) {
  options.progress("timing");
  BERTH_ASSIGN_OR_RETURN(const ReplayEnvironment environment,
                         CreateEnvironment(trace, options, options.capacity));
  return TimeWarmPasses(trace, *environment.device, *environment.player);
}

absl::StatusOr<uint64_t> ReplayMinCapacity(const Trace& trace, const ReplayOptions& options) {
  uint64_t max_reserved_bytes = 0;
  const auto play = [&](uint64_t capacity) -> absl::Status {
    options.progress(absl::StrCat("trying a device of ", FormatBytes(capacity)));
    BERTH_ASSIGN_OR_RETURN(const ReplayEnvironment environment,
                           CreateEnvironment(trace, options, capacity));
    BERTH_RETURN_IF_ERROR(environment.player->Play(trace.ops));
    max_reserved_bytes =
        std::max(max_reserved_bytes, environment.device->counters().peak_reserved_bytes);
    return absl::OkStatus();
  };
  BERTH_ASSIGN_OR_RETURN(const uint64_t min_capacity, FindMinCapacity(trace, play));
  return FindStableCapacity(min_capacity, max_reserved_bytes, play);
}

std::vector<Holder> LargestHolders(const Trace& trace, const ReplayLog& log, size_t count) {
  std::vector<Holder> holders;
  std::map<uint32_t, Holder> labelled;
  for (const ReplayLog::Placement& placement : log.placements) {
    if (placement.freed_at != ReplayLog::kNever) continue;
    const TraceAllocation& block = trace.allocations[placement.allocation];
    Holder& holder = block.label == 0 ? holders.emplace_back() : labelled[block.label];
    holder.name = block.label == 0 ? absl::StrCat("block ", block.id) : trace.labels[block.label];
    holder.blocks += 1;
    holder.bytes += block.bytes;
  }
  for (auto& [label, holder] : labelled) holders.push_back(std::move(holder));
  std::ranges::stable_sort(holders, std::greater(), &Holder::bytes);
  holders.resize(std::min(holders.size(), count));
  return holders;
}

}  // namespace berth
