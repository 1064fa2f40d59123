// How a pool resolves the streams that callers pass, and follows their captures and progress.

#include <algorithm>

#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/memory/pool.h"

namespace berth::internal {
namespace {

// More foreign streams than this, all holding freed memory, are worth a synchronisation.
constexpr size_t kMaxForeignStreams = 512;
// A device-wide event is recorded at most once for each 1/kDeviceEventShare of the heap freed.
constexpr uint64_t kDeviceEventShare = 16;
// Growth is checked for stranded memory once the heap is this large, and this multiple of the most
// that has been live.
constexpr uint64_t kMinStrandedCheckBytes = 256 * kMiB;
constexpr uint64_t kStrandedCheckRatio = 8;

// The idle bytes of the foreign streams of one `kind`, except the caller's. It visits no graph.
uint64_t CountIdleBytesOfOtherStreams(const StreamResolver& resolver,
                                      const BorrowAllocator& borrower, const ResolvedStream& caller,
                                      StreamKind kind) {
  uint64_t bytes = 0;
  for (const StreamState* const stream : resolver.uncaptured_streams()) {
    if (stream != caller.stream && stream->kind == kind) {
      bytes += borrower.CountIdleBytes(stream->slot);
    }
  }
  return bytes;
}

}  // namespace

absl::Status Pool::SweepForeignStreams(Guard& guard, bool may_block) {
  BERTH_RETURN_IF_ERROR(borrower_.Retire(nullptr, /*thorough=*/true));
  if (may_block && resolver_.uncaptured_streams().size() > kMaxForeignStreams) {
    BERTH_RETURN_IF_ERROR(FinishIdleWork(guard, nullptr));
  }
  if (calls_in_progress_ > 0) return absl::OkStatus();
  std::vector<bool> in_use(StreamState::kSlotLimit);
  borrower_.ForEachIdle([&](const Span& span) { in_use[SlotOf(span.idle_class())] = true; });
  const auto mark_in_use = [&](const StreamState& stream) {
    if (stream.has_slot()) in_use[stream.slot] = true;
  };
  for (const StreamTimestamp use : supply_.Obstacles()) mark_in_use(*use.stream);
  for (const SpanId id : LiveBlocks()) mark_in_use(borrower_.GetStream(heap_[id].home));
  for (const FreedBlock& block : borrower_.pending()) mark_in_use(borrower_.HomeOf(block));
  for (const auto& [id, extra] : extras_) {
    for (const StreamTimestamp use : extra.uses) mark_in_use(*use.stream);
    if (extra.captured.capture != 0) mark_in_use(*extra.captured.outside_capture);
  }
  resolver_.Sweep(in_use);
  return absl::OkStatus();
}

absl::StatusOr<ResolvedStream> Pool::ResolveUncached(Guard& guard, StreamRef stream,
                                                     StreamInfo info) {
  if (resolver_.IsSweepDue()) BERTH_RETURN_IF_ERROR(SweepForeignStreams(guard, info.capture == 0));
  ResolvedStream caller;
  if (stream.is_foreign()) {
    BERTH_ASSIGN_OR_RETURN(caller, resolver_.ResolveForeign(stream, info));
  } else {
    BERTH_ASSIGN_OR_RETURN(caller.stream, tracker_->FindDriven(stream));
    if (resolver_.NeedsPin(*caller.stream)) resolver_.PinAdopted(*caller.stream);
  }
  borrower_.AddLane(*caller.stream);
  if (caller.capture != 0) borrower_.AddLane(*caller.outside_capture);
  return caller;
}

absl::Status Pool::Resolve(Guard& guard, StreamRef stream, ResolvedStream& caller) {
  if (!stream.is_foreign()) {
    caller = {borrower_.FindDrivenStream(stream)};
    if (caller.stream == nullptr || resolver_.NeedsPin(*caller.stream)) {
      BERTH_ASSIGN_OR_RETURN(caller, ResolveUncached(guard, stream, {}));
    }
    if (!tracker_->may_be_capturing()) return absl::OkStatus();
    return tracker_->CheckNotCapturing(stream);
  }
  if (ProcessIsExiting()) return ExitingError();
  // Read in place: a 16-byte copy of the result would stall on the device's two 8-byte stores.
  const absl::StatusOr<StreamInfo> info = device().DescribeStream(stream.handle());
  if (!info.ok()) return info.status();
  if (const ResolvedStream* const cached = resolver_.FindCached(stream, *info)) {
    caller = *cached;
    return absl::OkStatus();
  }
  BERTH_ASSIGN_OR_RETURN(caller, ResolveUncached(guard, stream, *info));
  return absl::OkStatus();
}

absl::Status Pool::ResolveForBlock(Guard& guard, BlockName name, StreamRef stream,
                                   ResolvedStream& caller) {
  BERTH_RETURN_IF_ERROR(Resolve(guard, stream, caller));
  if (!has_pytorch_blocks_) return absl::OkStatus();
  // Only the allocating stream's uses fall under a block's reuse policy.
  const SpanId id = FindSpan(name);
  if (id == kNoSpan) return absl::OkStatus();
  const StreamState& home = borrower_.GetStream(heap_[id].home);
  const ReusePolicy policy =
      home.id == caller.stream->id ? home.reuse_policy.load() : ReusePolicy::kStreamOrdered;
  if (policy == stream.reuse_policy()) return absl::OkStatus();
  return Resolve(guard, StreamRef::Foreign(stream.handle(), policy), caller);
}

absl::Status Pool::ResolveForFree(Guard& guard, BlockName name, StreamRef stream,
                                  ResolvedStream& caller) {
  const absl::Status status = ResolveForBlock(guard, name, stream, caller);
  if (status.ok() || ResolveForBlock(guard, name, stream, caller).ok()) return status;
  const bool exiting = ProcessIsExiting();
  // A stale StreamRef's handle must not reach the driver.
  const bool is_valid = stream.is_foreign() || borrower_.FindDrivenStream(stream) != nullptr;
  const bool capturing =
      !exiting && is_valid &&
      device().DescribeStream(stream.handle()).value_or(StreamInfo{}).capture != 0;
  caller = {capturing ? nullptr : &tracker_->unknown_stream()};
  if (!capturing) borrower_.AddLane(*caller.stream);
  return exiting ? absl::OkStatus() : status;
}

ResolvedStream Pool::FindCapturingHome(SpanId id) {
  if ((heap_[id].state & kExtraBit) == 0) return {};
  const ResolvedStream& allocated_on = extras_.at(id).captured;
  if (allocated_on.capture == 0) return {};
  const uint64_t capture = tracker_->GetOpenCapture(*allocated_on.stream);
  if (capture == 0) return {};
  return {.stream = allocated_on.stream,
          .outside_capture = allocated_on.outside_capture,
          .capture = capture};
}

void Pool::HoldForOpenCaptures(SpanId id, const ResolvedStream& caller) {
  // A family of graphs may reuse what one of them allocated.
  if (caller.capture != 0 && caller.stream == &borrower_.GetStream(heap_[id].home)) return;
  const std::vector<CaptureInProgress> open = tracker_->ListOpenCaptures();
  absl::erase_if(serials_at_capture_, [&](const auto& entry) {
    return !std::ranges::contains(open, entry.first, &CaptureInProgress::sequence);
  });
  const uint64_t own_capture = heap_[id].state & kExtraBit ? extras_.at(id).captured.capture : 0;
  // Serials wrap, so compare ages.
  const uint32_t block_age = serial_ - heap_[id].taken.serial;
  for (const auto& [capture, sequence, graph_lifetime] : open) {
    const uint32_t capture_age =
        serial_ - serials_at_capture_.try_emplace(sequence, serial_).first->second;
    if (block_age >= capture_age && (own_capture == 0 || capture != own_capture)) {
      ExtraOf(id).uses.Advance(graph_lifetime);
    }
  }
}

absl::Status Pool::CloseBatch(const ResolvedStream& caller) {
  BERTH_RETURN_IF_ERROR(tracker_->Fence(*caller.stream));
  batcher_.StartBatch(*caller.stream);
  return absl::OkStatus();
}

absl::Status Pool::PrepareForMiss(const ResolvedStream& caller) {
  if (caller.capture != 0) {
    tracker_->UpdateCaptureClock(*caller.stream);
    return absl::OkStatus();
  }
  if (!caller.foreign) batcher_.ResetEventBudget();
  if (!has_pytorch_blocks_) return absl::OkStatus();
  // Under ReusePolicy::kPyTorch, only a device-wide event passes memory to another stream.
  const uint64_t threshold_bytes = std::max(ledger_.reserved_bytes() / kDeviceEventShare, kMiB);
  if (ledger_.bytes_ever_freed() - freed_bytes_at_device_event_ < threshold_bytes) {
    return absl::OkStatus();
  }
  const uint64_t withheld_bytes =
      ledger_.pending_bytes() +
      CountIdleBytesOfOtherStreams(resolver_, borrower_, caller, StreamKind::kDeviceWide);
  if (withheld_bytes < threshold_bytes) return absl::OkStatus();
  freed_bytes_at_device_event_ = ledger_.bytes_ever_freed();
  return tracker_->FenceDevice();
}

absl::StatusOr<bool> Pool::ReclaimStrandedMemory(Guard& guard, const ResolvedStream& caller) {
  const uint64_t reserved_bytes = ledger_.reserved_bytes();
  if (reserved_bytes < std::max({kMinStrandedCheckBytes, next_stranded_check_bytes_,
                                 kStrandedCheckRatio * ledger_.peak_live_bytes()})) {
    return false;
  }
  const uint64_t max_stranded_bytes =
      ledger_.pending_bytes() +
      CountIdleBytesOfOtherStreams(resolver_, borrower_, caller, StreamKind::kForeign);
  if (caller.capture != 0 || max_stranded_bytes < reserved_bytes / 2) return false;

  VectorClock work;
  uint64_t stranded_bytes = 0;
  for (const BorrowAllocator::Holder& holder : borrower_.Holders()) {
    if (!tracker_->NeedsDeviceSynchronization(holder.until)) continue;
    if (holder.until.stream == caller.stream) continue;
    work.Advance(holder.until);
    stranded_bytes += holder.bytes;
  }
  if (stranded_bytes < reserved_bytes / 2) {
    next_stranded_check_bytes_ = reserved_bytes + reserved_bytes / 8;
    return false;
  }
  next_stranded_check_bytes_ = 0;
  BERTH_RETURN_IF_ERROR(Finish(guard, work, nullptr));
  BERTH_RETURN_IF_ERROR(borrower_.Retire(caller.stream, /*thorough=*/true));
  return true;
}

void Pool::SetCaptureFamily(uint64_t family) {
  if (forked()) return;
  const Guard guard(lock_);
  resolver_.families().SetNextFamily(family);
}

uint64_t Pool::BeginCaptureScope(uint64_t family) {
  {
    const Guard guard(lock_);
    resolver_.families().OpenScope(family);
  }
  return tracker_->BeginAnnouncement();
}

void Pool::EndCaptureScope(uint64_t family, uint64_t announcement) {
  if (forked()) return;
  tracker_->EndAnnouncement(announcement);
  const Guard guard(lock_);
  resolver_.families().CloseScope(family);
}

void Pool::AssumeCapturesAnnounced() {
  if (!forked()) tracker_->AssumeCapturesAnnounced();
}

bool Pool::IsHeldByGraph() {
  const Guard guard(lock_);
  borrower_.Retire(nullptr, /*thorough=*/true).IgnoreError();  // The caller asks again.
  return std::ranges::any_of(supply_.Obstacles(),
                             [](StreamTimestamp use) { return use.stream->is_graph(); });
}

}  // namespace berth::internal
