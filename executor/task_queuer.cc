#include "berth/executor/task_queuer.h"

#include <optional>

#include "absl/memory/memory.h"
#include "berth/base/status_macros.h"
#include "berth/executor/prefix_status.h"

namespace berth {

absl::StatusOr<std::unique_ptr<TaskQueuer>> TaskQueuer::Create(const Parts& parts) {
  auto queuer = absl::WrapUnique(new TaskQueuer(parts));
  Timeline& timeline = parts.memory.timeline();
  queuer->side_streams_.resize(parts.plan.stream_count - 1);
  for (Stream& stream : queuer->side_streams_) {
    BERTH_ASSIGN_OR_RETURN(stream, timeline.CreateStream());
    queuer->side_refs_.push_back(stream);
  }
  queuer->events_.resize(parts.plan.event_count + (parts.plan.stream_count > 1 ? 1 : 0));
  for (Event& event : queuer->events_) {
    BERTH_ASSIGN_OR_RETURN(event, timeline.CreateEvent());
  }
  return queuer;
}

absl::Status TaskQueuer::Queue(StreamRef stream) {
  Timeline& timeline = parts_.memory.timeline();
  if (!side_refs_.empty()) BERTH_RETURN_IF_ERROR(timeline.Record(events_.back(), stream));
  for (const StreamRef side : side_refs_) {
    BERTH_RETURN_IF_ERROR(timeline.Wait(side, events_.back()));
  }
  for (uint32_t task = 0; task < parts_.plan.tasks.size(); ++task) {
    const uint32_t index = parts_.plan.tasks[task].stream;
    const absl::Status status = QueueTask(task, index == 0 ? stream : side_refs_[index - 1]);
    if (!status.ok()) [[unlikely]] {
      return internal::PrefixStatus(parts_.plan.TaskLabel(task), status);
    }
  }
  return absl::OkStatus();
}

absl::Status TaskQueuer::Join(StreamRef stream) {
  return side_refs_.empty() ? absl::OkStatus() : parts_.memory.timeline().Join(stream, side_refs_);
}

absl::Status TaskQueuer::QueueTask(uint32_t task, StreamRef stream) {
  const Plan::Task& planned = parts_.plan.tasks[task];
  Timeline& timeline = parts_.memory.timeline();
  if (planned.kind == TaskKind::kRecord) return timeline.Record(events_[planned.event], stream);
  if (planned.kind == TaskKind::kWait) return timeline.Wait(stream, events_[planned.event]);
  BERTH_RETURN_IF_ERROR(parts_.run_time_memory.Before(task, stream));
  BERTH_RETURN_IF_ERROR(QueueWork(task, stream));
  return parts_.run_time_memory.After(task, stream);
}

absl::Status TaskQueuer::QueueWork(uint32_t task, StreamRef stream) {
  const bool launches = parts_.plan.tasks[task].kind == TaskKind::kLaunch;
  const KernelLaunch launch = launches ? parts_.work.Launch(task) : KernelLaunch{};
  std::optional<TaskView> view;
  if (parts_.observer != nullptr) [[unlikely]] {
    BERTH_ASSIGN_OR_RETURN(const auto blocks, parts_.tables.Dump(task, parts_.bases));
    view = TaskView{task, stream, parts_.work.Operands(task), launch.arguments, blocks};
    BERTH_RETURN_IF_ERROR(parts_.observer->BeforeTask(*view));
  }
  Device& device = parts_.memory.device();
  if (launches) {
    BERTH_RETURN_IF_ERROR(device.Launch(stream.handle(), launch));
  } else if (const MemoryCopy copy = parts_.work.Copy(task); copy.bytes != 0) {
    BERTH_RETURN_IF_ERROR(device.Copy(stream.handle(), copy));
  }
  return view.has_value() ? parts_.observer->AfterTask(*view) : absl::OkStatus();
}

}  // namespace berth
