#ifndef BERTH_EXECUTOR_CONTEXT_H_
#define BERTH_EXECUTOR_CONTEXT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/executor/bindings.h"
#include "berth/executor/buffer.h"
#include "berth/executor/feature_arena.h"
#include "berth/executor/model.h"
#include "berth/executor/owned_memory.h"
#include "berth/executor/run_handle.h"
#include "berth/executor/run_observer.h"
#include "berth/executor/run_order.h"
#include "berth/executor/run_report.h"
#include "berth/executor/run_time_memory.h"
#include "berth/executor/run_tracker.h"
#include "berth/executor/task_graph.h"
#include "berth/executor/task_queuer.h"
#include "berth/executor/work_builder.h"
#include "berth/model_args/argument_tables.h"
#include "berth/model_args/remap.h"

namespace berth {

// How tasks reach the device.
enum class Distribution : uint8_t {
  kAutomatic,  // A graph where one is possible, unless the CPU would run its streams in turn.
  kEachRun,    // Every run launches every task.
  kGraph,      // Once. Needs the capability, no run-time allocation and no observer.
};

struct ContextOptions {
  RefreshPath refresh = RefreshPath::kAutomatic;
  Distribution distribution = Distribution::kAutomatic;
  uint32_t staging_buffers = RefreshOptions().staging_buffers;
  // Takes the place of the context's own movable feature memory.
  std::shared_ptr<FeatureArena> arena;
  RunObserver* observer = nullptr;  // Must outlive the context.
  bool time_stages = false;
  StageTimer::Clock clock = std::chrono::steady_clock::now;  // Read only with time_stages.
  // For debugging: each run waits for its refresh and checks the device's tables.
  bool verify_tables = false;
};

// One instance of a model: argument tables, feature memory and bindings. Contexts of a model run
// side by side. The runs of one context queue behind each other, on any streams, each with the
// bindings it was queued with. Not thread-safe.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Create(std::shared_ptr<const Model> model,
                                                         const ContextOptions& options = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();  // Waits for its runs.

  const Model& model() const { return *model_; }
  RefreshPath refresh_path() const { return tables_->path(); }
  Distribution distribution() const {
    return graph_.has_value() ? Distribution::kGraph : Distribution::kEachRun;
  }

  // A binding lasts until the next. A buffer that is refused leaves the tensor unbound.
  // After the first run a frozen input keeps its buffer, and its block alive; another is refused.
  absl::Status BindInput(size_t index, const Buffer& buffer) {
    return bindings_.BindInput(index, buffer);
  }
  absl::Status BindOutput(size_t index, const Buffer& buffer) {
    return bindings_.BindOutput(index, buffer);
  }
  // Moves one segment of feature memory to a buffer that no other context uses.
  absl::Status BindFeatures(AllocationId segment, const Buffer& buffer) {
    return bindings_.BindFeatures(segment, buffer);
  }
  // Moves all segments in HBM to a shared arena.
  absl::Status UseArena(std::shared_ptr<FeatureArena> arena);
  absl::Status SetDimension(size_t index, uint64_t value);

  // Queues a run, which is over when `stream` gets past it. Bad bindings are refused before
  // anything is queued. Blocks only when the staging ring is full. After any error the context
  // is still usable. If a task fails, the run's tasks that have not started are skipped, and Wait
  // returns the error.
  absl::StatusOr<RunReport> Run(StreamRef stream) {
    return QueueRun(stream, RunMode::kQueued, nullptr);
  }
  // The same, but the run's status belongs to the handle, which can also poll and cancel the run.
  absl::StatusOr<RunHandle> SubmitRun(StreamRef stream);
  // Runs on the context's own stream, after all work queued so far on the streams that use the
  // bound blocks. Stages any host buffers, and returns this run's error only.
  absl::StatusOr<RunReport> RunAndWait();
  // Blocks until every run has finished. Returns, once, the first error that no RunHandle owns.
  absl::Status Wait();

  // An output in a run-time allocation may be left unbound. This then hands over the block that
  // the last run wrote it to, in use on that run's stream. Otherwise the next run frees it.
  absl::StatusOr<Block> TakeOutput(size_t index);

  // By the addresses of the last run. Changes nothing.
  RemapAnswer QueryRemap(AddressRange range) const {
    return berth::QueryRemap(plan_, bases_, range);
  }

 private:
  enum class RunMode : uint8_t {
    kQueued,    // The caller orders the stream behind the other users of the bound buffers.
    kBlocking,  // RunAndWait.
  };

  Context(std::shared_ptr<const Model> model, ContextOptions options, Stream stream, Event event);

  absl::Status AllocateMemory();
  absl::Status PrepareDistribution();
  absl::Status CheckDimensions() const;
  // Blocks until every run has finished. Returns only the device's errors.
  absl::Status SynchronizeRuns();

  // Each of these steps is called by the one before. `handle` may be null.
  absl::StatusOr<RunReport> QueueRun(StreamRef stream, RunMode mode, RunHandle* handle);
  absl::Status TrackAndQueue(StreamRef stream, StreamId id, RunMode mode, RunHandle* handle,
                             StageTimer& timer, RunReport& report);
  absl::Status RunInArena(StreamRef stream, StreamId id, StageTimer& timer, RunReport& report);
  absl::Status RunInOrder(StreamRef stream, StreamId id, StageTimer& timer, RunReport& report);
  absl::Status Queue(StreamRef stream, StageTimer& timer, RunReport& report);
  absl::Status Refresh(StreamRef stream, StageTimer& timer, RunReport& report);
  absl::Status QueueTasks(StreamRef stream);

  const std::shared_ptr<const Model> model_;
  const Plan& plan_;
  DeviceMemory& memory_;
  ContextOptions options_;
  OwnedMemory owned_;
  RunOrder order_;
  const std::shared_ptr<internal::RunTracker> runs_;  // Shared with the handles.
  Bases bases_;
  Bindings bindings_;
  RunTimeMemory run_time_memory_;
  std::vector<Block> outputs_;  // For TakeOutput. Empty without run-time allocations.
  std::unique_ptr<ArgumentTables> tables_;
  std::optional<WorkBuilder> work_;
  // Exactly one of these.
  std::unique_ptr<TaskQueuer> queuer_;
  std::optional<TaskGraph> graph_;
};

}  // namespace berth

#endif  // BERTH_EXECUTOR_CONTEXT_H_
