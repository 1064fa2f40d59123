#include "berth/executor/context.h"

#include <algorithm>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/debugging/leak_check.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth {
namespace {

absl::Status WriteZeros(Device& device, AddressRange range) {
  const std::vector<std::byte> zeros(std::min(range.bytes, kMiB));
  for (uint64_t done = 0; done < range.bytes; done += zeros.size()) {
    BERTH_RETURN_IF_ERROR(device.Write(
        range.address + done, std::span(zeros).first(std::min(zeros.size(), range.bytes - done))));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Context>> Context::Create(std::shared_ptr<const Model> model,
                                                         const ContextOptions& options) {
  Timeline& timeline = model->memory().timeline();
  BERTH_ASSIGN_OR_RETURN(Stream stream, timeline.CreateStream());
  BERTH_ASSIGN_OR_RETURN(Event event, timeline.CreateEvent());
  auto context =
      absl::WrapUnique(new Context(std::move(model), options, std::move(stream), std::move(event)));
  BERTH_RETURN_IF_ERROR(context->AllocateMemory());
  BERTH_RETURN_IF_ERROR(context->PrepareDistribution());
  return context;
}

Context::Context(std::shared_ptr<const Model> model, ContextOptions options, Stream stream,
                 Event event)
    : model_(std::move(model)),
      plan_(model_->plan()),
      memory_(model_->memory()),
      options_(std::move(options)),
      owned_(memory_, std::move(stream)),
      order_(memory_.timeline(), std::move(event)),
      runs_(std::make_shared<internal::RunTracker>(plan_, memory_)),
      bases_(model_->weight_bases()),
      bindings_(plan_, memory_.device(), bases_),
      run_time_memory_(plan_, memory_, bases_),
      outputs_(run_time_memory_.empty() ? 0 : plan_.outputs.size()) {}

Context::~Context() {
  // The error of untagged work is reported once, so only a failing driver fails twice.
  absl::Status status = SynchronizeRuns();
  if (!status.ok()) status = SynchronizeRuns();
  if (!status.ok()) {
    order_.Abandon();
    status = SynchronizeRuns();
  }
  if (!status.ok()) {
    // Work that may still be queued refers to the tracker, and to the blocks that it retains.
    runs_->AbortAllRuns(status);
    absl::IgnoreLeak(new auto(runs_));
  }
  bindings_.Retire(owned_.stream());
}

absl::Status Context::AllocateMemory() {
  if (options_.arena != nullptr) BERTH_RETURN_IF_ERROR(UseArena(options_.arena));
  const auto stays_put = [](AllocationKind kind) {
    return kind == AllocationKind::kFixedFeature || kind == AllocationKind::kPersistent ||
           kind == AllocationKind::kFixedStorage;
  };
  BERTH_RETURN_IF_ERROR(owned_.KeepPacked(plan_, stays_put, bases_));
  for (uint32_t i = 0; i < plan_.allocations.size(); ++i) {
    const AllocationId id{i};
    const Plan::Allocation& allocation = plan_[id];
    if (allocation.kind == AllocationKind::kPersistent) {
      BERTH_RETURN_IF_ERROR(
          WriteZeros(memory_.device(), bases_.Resolve({id, 0, allocation.bytes})));
    } else if (allocation.kind == AllocationKind::kFeature &&
               (options_.arena == nullptr || !FeatureArena::Holds(allocation))) {
      BERTH_ASSIGN_OR_RETURN(const Block block,
                             owned_.AllocateIdle(allocation.memory_type, allocation.bytes));
      BERTH_RETURN_IF_ERROR(bindings_.BindFeatures(id, block, block));
    }
  }
  const auto keep = [this](MemoryType type, uint64_t bytes) { return owned_.Keep(type, bytes); };
  BERTH_ASSIGN_OR_RETURN(
      tables_, ArgumentTables::Create(plan_, model_->custom_layout(), memory_.device(), keep,
                                      {options_.refresh, options_.staging_buffers}, bases_));
  return absl::OkStatus();
}

absl::Status Context::PrepareDistribution() {
  const Capabilities& device = memory_.device().properties().capabilities;
  const std::string_view obstacle = !device.graphs                 ? "the device has no graphs"
                                    : !run_time_memory_.empty()    ? "it allocates at run time"
                                    : options_.observer != nullptr ? "an observer needs each task"
                                                                   : "";
  if (options_.distribution == Distribution::kGraph && !obstacle.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("the model cannot be a graph: ", obstacle));
  }
  const bool prefers_graph = plan_.stream_count == 1 || !device.host_addressable;
  work_.emplace(*model_, bases_, *tables_, *runs_);
  if (options_.distribution == Distribution::kGraph ||
      (options_.distribution == Distribution::kAutomatic && obstacle.empty() && prefers_graph)) {
    graph_.emplace(plan_, memory_.device(), bases_, *work_);
    return absl::OkStatus();
  }
  BERTH_ASSIGN_OR_RETURN(queuer_, TaskQueuer::Create({plan_, memory_, bases_, *work_, *tables_,
                                                      run_time_memory_, options_.observer}));
  return absl::OkStatus();
}

absl::Status Context::UseArena(std::shared_ptr<FeatureArena> arena) {
  if (arena == nullptr || arena->memory_.get() != &memory_) {
    return absl::InvalidArgumentError("the feature arena is not of the model's device");
  }
  const uint64_t needed = FeatureArena::BytesNeeded(plan_, memory_.device());
  if (needed > arena->range().bytes) {
    return absl::InvalidArgumentError(absl::StrCat("the feature arena has ", arena->range().bytes,
                                                   " bytes, but the model needs ", needed));
  }
  // Dropping an arena in wrapped memory may release that memory at once.
  if (options_.arena != nullptr && options_.arena != arena &&
      options_.arena->block_.Weak().wrapped()) {
    BERTH_RETURN_IF_ERROR(SynchronizeRuns());
  }
  options_.arena = std::move(arena);
  DeviceAddress next = options_.arena->range().address;
  for (uint32_t i = 0; i < plan_.allocations.size(); ++i) {
    if (!FeatureArena::Holds(plan_.allocations[i])) continue;
    const uint64_t bytes = plan_.allocations[i].bytes;
    BERTH_RETURN_IF_ERROR(bindings_.BindFeatures(AllocationId{i}, AddressRange{next, bytes}));
    next = next + RoundUp(bytes, memory_.device().properties().alignment);
  }
  return absl::OkStatus();
}

absl::Status Context::SetDimension(size_t index, uint64_t value) {
  if (index >= plan_.dimensions.size()) {
    return absl::InvalidArgumentError(absl::StrCat("the model has no dimension ", index));
  }
  const Plan::Dimension& dimension = plan_.dimensions[index];
  const bool valid = value >= 1 && value <= dimension.max;
  bases_[dimension.allocation] = valid ? value : 0;
  if (valid) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("dimension '", plan_[dimension.allocation].name,
                                                 "' must be from 1 to ", dimension.max, ", not ",
                                                 value));
}

absl::Status Context::CheckDimensions() const {
  for (const Plan::Dimension& dimension : plan_.dimensions) {
    if (bases_[dimension.allocation] != 0) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("dimension '", plan_[dimension.allocation].name, "' is not set"));
  }
  return absl::OkStatus();
}

absl::Status Context::SynchronizeRuns() {
  BERTH_RETURN_IF_ERROR(order_.Wait());
  runs_->MarkAllFinished();
  return absl::OkStatus();
}

absl::Status Context::Wait() {
  BERTH_RETURN_IF_ERROR(SynchronizeRuns());
  return runs_->TakeUnownedError();
}

absl::StatusOr<RunHandle> Context::SubmitRun(StreamRef stream) {
  RunHandle handle;
  BERTH_ASSIGN_OR_RETURN(handle.report_, QueueRun(stream, RunMode::kQueued, &handle));
  return handle;
}

absl::StatusOr<RunReport> Context::RunAndWait() {
  BERTH_RETURN_IF_ERROR(SynchronizeRuns());  // An earlier run may still read a staged input.
  RunHandle handle;
  absl::StatusOr<RunReport> report = QueueRun(owned_.stream(), RunMode::kBlocking, &handle);
  absl::Status status = report.status();
  status.Update(SynchronizeRuns());  // A run that failed to queue may have queued some tasks.
  BERTH_RETURN_IF_ERROR(status);
  BERTH_RETURN_IF_ERROR(handle.Wait());
  BERTH_RETURN_IF_ERROR(bindings_.ReadStagedOutputs());
  report->io_bytes_copied = bindings_.copied_bytes();
  return report;
}

absl::StatusOr<RunReport> Context::QueueRun(StreamRef stream, RunMode mode, RunHandle* handle) {
  StageTimer timer(options_.time_stages ? options_.clock : nullptr);
  BERTH_RETURN_IF_ERROR(CheckDimensions());
  const absl::Cleanup release = [this] {
    bindings_.Release();
    run_time_memory_.Reset();
  };
  BERTH_RETURN_IF_ERROR(bindings_.Acquire(mode == RunMode::kBlocking ? &owned_ : nullptr));
  BERTH_ASSIGN_OR_RETURN(const StreamInfo info, memory_.device().DescribeStream(stream.handle()));
  if (info.capture != 0) {
    return absl::FailedPreconditionError(
        "a run cannot be captured, since a replay would reuse its bindings and staging buffers");
  }
  // A blocking run retains its blocks instead of adding its stream to their users. Otherwise the
  // blocking runs of contexts that share an input would wait for each other.
  BERTH_RETURN_IF_ERROR(mode == RunMode::kBlocking ? Block::SynchronizeUses(bindings_.held_blocks())
                                                   : bindings_.UseOn(stream));
  std::ranges::fill(outputs_, Block());

  RunReport report;
  BERTH_RETURN_IF_ERROR(TrackAndQueue(stream, info.id, mode, handle, timer, report));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (bindings_.has_output(i)) continue;
    outputs_[i] = run_time_memory_.Output(plan_.outputs[i].region.allocation);
  }
  bindings_.Freeze();
  report.io_bytes_copied = bindings_.copied_bytes();
  report.times = timer.times();
  return report;
}

absl::Status Context::TrackAndQueue(StreamRef stream, StreamId id, RunMode mode, RunHandle* handle,
                                    StageTimer& timer, RunReport& report) {
  runs_->BeginRun();
  internal::RunState* state = nullptr;
  if (handle != nullptr || bindings_.holds_wrapped_block()) {
    state = &runs_->TrackCurrentRun(/*has_handle=*/handle != nullptr);
    if (handle != nullptr) {
      handle->tracker_ = runs_;
      handle->state_ = state;
    }
    // The allocator delays the reuse of its own memory, but not the release of a wrapped block.
    if (mode == RunMode::kBlocking) {
      bindings_.TransferAllBlocks(state->retained_blocks);
    } else if (bindings_.holds_wrapped_block()) {
      bindings_.TransferWrappedBlocks(state->retained_blocks);
    }
  }
  BERTH_RETURN_IF_ERROR(options_.arena != nullptr ? RunInArena(stream, id, timer, report)
                                                  : RunInOrder(stream, id, timer, report));
  if (state == nullptr || mode == RunMode::kBlocking) return absl::OkStatus();
  return runs_->RecordEndOfRun(*state, stream);
}

absl::Status Context::RunInArena(StreamRef stream, StreamId id, StageTimer& timer,
                                 RunReport& report) {
  FeatureArena& arena = *options_.arena;
  if (arena.block_) BERTH_RETURN_IF_ERROR(arena.block_.UseOn(stream));
  const std::scoped_lock lock(arena.mutex_);
  BERTH_RETURN_IF_ERROR(arena.order_.Begin(stream, id));
  absl::Status status = RunInOrder(stream, id, timer, report);
  status.Update(arena.order_.End(stream, id));
  return status;
}

absl::Status Context::RunInOrder(StreamRef stream, StreamId id, StageTimer& timer,
                                 RunReport& report) {
  BERTH_RETURN_IF_ERROR(order_.Begin(stream, id));
  timer.Charge(Stage::kPrepare);
  absl::Status status = Queue(stream, timer, report);
  status.Update(order_.End(stream, id));
  return status;
}

absl::Status Context::Queue(StreamRef stream, StageTimer& timer, RunReport& report) {
  BERTH_RETURN_IF_ERROR(Refresh(stream, timer, report));
  const WorkTag copy_tag = runs_->MakeTag(internal::RunTracker::kTensorCopyIndex);
  BERTH_RETURN_IF_ERROR(bindings_.CopyInputs(stream.handle(), copy_tag));
  BERTH_RETURN_IF_ERROR(graph_.has_value() ? graph_->Launch(stream.handle()) : QueueTasks(stream));
  return bindings_.CopyOutputs(stream.handle(), copy_tag);
}

absl::Status Context::Refresh(StreamRef stream, StageTimer& timer, RunReport& report) {
  RunObserver* const observer = options_.observer;
  if (observer != nullptr) {
    BERTH_RETURN_IF_ERROR(observer->BeforeRefresh(stream));
    timer.Skip();
  }
  BERTH_ASSIGN_OR_RETURN(report.refresh,
                         tables_->Refresh(stream.handle(), bases_, bindings_.host_inputs(), timer));
  if (graph_.has_value()) {
    BERTH_ASSIGN_OR_RETURN(report.nodes_updated, graph_->Update());
    timer.Charge(Stage::kNodeUpdate);
  }
  if (observer != nullptr) BERTH_RETURN_IF_ERROR(observer->AfterRefresh(stream, report.refresh));
  if (!options_.verify_tables) return absl::OkStatus();
  BERTH_RETURN_IF_ERROR(memory_.timeline().Synchronize(stream));
  return tables_->Verify(bases_, bindings_.host_inputs());
}

absl::Status Context::QueueTasks(StreamRef stream) {
  absl::Status status = queuer_->Queue(stream);
  if (absl::Status joined = queuer_->Join(stream); !joined.ok()) {
    order_.Abandon();
    status.Update(std::move(joined));
  }
  return status.ok() ? run_time_memory_.PromoteOutputs(stream) : status;
}

absl::StatusOr<Block> Context::TakeOutput(size_t index) {
  if (index < outputs_.size() && outputs_[index]) return std::move(outputs_[index]);
  return absl::FailedPreconditionError(absl::StrCat(
      "output ", index, " was not left unbound in a run-time allocation, or is already taken"));
}

}  // namespace berth
