// Streams, events and kernels. Graphs and captures are in engine_graphs.cc.

#include "berth/runtime/sim/engine.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/common/checks.h"

namespace berth::sim {

Engine::Engine(const DeviceProperties& device, uint64_t capacity, std::optional<uint64_t> seed)
    : device_(device),
      scheduler_([this](const Command& command) { return Run(command); }, seed),
      memory_(device, capacity, scheduler_) {
  CreateStream();  // The default one.
}

SimObjects Engine::objects() {
  const MemoryLedger& ledger = memory_.ledger();
  const uint64_t plain = std::ranges::count_if(ledger.regions(), [](const auto& entry) {
    return entry.second.physical == PhysicalHandle{};
  });
  return {.allocations = plain,
          .reservations = ledger.reservations().size(),
          .physicals = ledger.physical_count(),
          .mappings = ledger.regions().size() - plain,
          .streams = streams_.size() - 1,
          .events = events_.size(),
          .kernels = kernels_.size(),
          .graphs = graphs_.size()};
}

void Engine::NoteRace(absl::Status race) {
  if (race.ok()) return;
  ++races_;
  first_race_.Update(std::move(race));
}

StreamHandle Engine::CreateStream() {
  auto [handle, stream] = streams_.Add();
  stream.id = StreamId{++streams_created_};
  stream.lane = scheduler_.Open(stream.id);
  return handle;
}

absl::Status Engine::DestroyStream(StreamHandle handle) {
  BERTH_RETURN_IF_ERROR(CheckNotDefault(handle));
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(handle));
  if (stream->capture) return Invalidate(*stream->capture, "destroying a capturing stream");
  scheduler_.Close(stream->lane);
  return streams_.Remove(handle);
}

absl::StatusOr<StreamInfo> Engine::DescribeStream(StreamHandle handle) const {
  BERTH_RETURN_IF_ERROR(streams_.Get(handle).status());
  return *FindStream(handle);
}

absl::Status Engine::Synchronize(const Clock& clock) {
  absl::Status status = scheduler_.Synchronize(clock);
  work_failed_ = !status.ok();
  RetireGraphs();
  return status;
}

absl::Status Engine::SynchronizeStream(StreamHandle handle) {
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(handle));
  if (stream->capture) return Invalidate(*stream->capture, "synchronising a capturing stream");
  return Synchronize(scheduler_.clock(stream->lane));
}

absl::Status Engine::SynchronizeDevice() {
  BERTH_RETURN_IF_ERROR(InvalidateOpenCaptures("synchronising the device"));
  return Synchronize(scheduler_.queued());
}

absl::Status Engine::Finish(StreamHandle handle) {
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(handle));
  scheduler_.Finish(scheduler_.clock(stream->lane));
  RetireGraphs();
  return absl::OkStatus();
}

void Engine::FinishAll() {
  scheduler_.Finish(scheduler_.queued());
  RetireGraphs();
}

EventHandle Engine::CreateEvent() {
  auto [handle, event] = events_.Add();
  event.clock.Clear();
  event.capture = nullptr;
  return handle;
}

absl::Status Engine::RecordEvent(EventHandle event_handle, StreamHandle stream_handle) {
  BERTH_ASSIGN_OR_RETURN(Event * event, events_.Get(event_handle));
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(stream_handle));
  event->capture = stream->capture;
  if (stream->capture) {
    BERTH_ASSIGN_OR_RETURN(event->position, stream->capture->GetPosition(stream_handle));
    return absl::OkStatus();
  }
  scheduler_.Mark(stream->lane);
  event->clock = scheduler_.clock(stream->lane);
  return absl::OkStatus();
}

absl::Status Engine::RecordDeviceEvent(EventHandle handle) {
  BERTH_ASSIGN_OR_RETURN(Event * event, events_.Get(handle));
  BERTH_RETURN_IF_ERROR(InvalidateOpenCaptures("recording a device-wide event"));
  event->capture = nullptr;
  event->clock = scheduler_.queued();
  return absl::OkStatus();
}

absl::Status Engine::WaitEvent(StreamHandle stream_handle, EventHandle event_handle) {
  BERTH_ASSIGN_OR_RETURN(Event * event, events_.Get(event_handle));
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(stream_handle));
  if (stream->capture) {
    if (event->capture != stream->capture) {
      return Invalidate(*stream->capture, "waiting for work outside the capture");
    }
  } else if (!event->capture) {
    scheduler_.Wait(stream->lane, event->clock);
  } else if (event->capture->state() == CaptureWatch::State::kCapturing) {
    JoinCapture(*stream, event->capture);
  } else {
    return Invalidate(*event->capture, "waiting for an event of an ended capture");
  }
  if (stream->capture) stream->capture->AdvanceStream(stream_handle, event->position);
  return absl::OkStatus();
}

absl::StatusOr<Engine::Event*> Engine::GetUncaptured(EventHandle handle) {
  BERTH_ASSIGN_OR_RETURN(Event * event, events_.Get(handle));
  if (event->capture) return Invalidate(*event->capture, "asking about a captured event");
  return event;
}

absl::StatusOr<bool> Engine::IsEventComplete(EventHandle handle) {
  BERTH_ASSIGN_OR_RETURN(const Event* event, GetUncaptured(handle));
  scheduler_.Drift(event->clock);
  RetireGraphs();
  return scheduler_.Poll(event->clock);
}

absl::Status Engine::SynchronizeEvent(EventHandle handle) {
  BERTH_ASSIGN_OR_RETURN(const Event* event, GetUncaptured(handle));
  return Synchronize(event->clock);
}

absl::StatusOr<bool> Engine::FinishEvent(EventHandle handle) {
  BERTH_ASSIGN_OR_RETURN(const Event* event, GetUncaptured(handle));
  scheduler_.Finish(event->clock);
  return IsEventComplete(handle);
}

KernelHandle Engine::LoadKernel(const KernelSource& source) {
  auto [handle, function] = kernels_.Add();
  function = source.host_function;
  return handle;
}

absl::Status Engine::UnloadKernel(KernelHandle handle) {
  BERTH_ASSIGN_OR_RETURN(HostFunction * function, kernels_.Get(handle));
  if (const absl::Status busy = scheduler_.CheckIdle(kernel_uses_[handle]); !busy.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("a kernel is unloaded under ", busy.message()));
  }
  kernel_uses_.erase(handle);
  const HostFunction unloaded = std::exchange(*function, nullptr);
  return kernels_.Remove(handle);
}

absl::Status Engine::Run(const Command& command) {
  running_kernel_ = true;
  absl::Status status = CommandRunner(kernels_, memory_).Run(command);
  running_kernel_ = false;
  return status;
}

absl::Status Engine::Submit(StreamHandle handle, const Command& command) {
  BERTH_ASSIGN_OR_RETURN(Stream * stream, streams_.Get(handle));
  if (stream->capture) {
    stream->capture->commands.emplace_back(command);
    stream->capture->AddNode(handle);
    return stream->capture->validity;
  }
  BERTH_RETURN_IF_ERROR(Queue(stream->lane, command));
  scheduler_.Drift(scheduler_.clock(stream->lane));
  return absl::OkStatus();
}

void Engine::ListAccesses(const Command& command) {
  if (const auto* launch = std::get_if<KernelLaunch>(&command)) {
    accesses_.assign_range(launch->accesses);
  } else if (const auto* copy = std::get_if<MemoryCopy>(&command)) {
    accesses_ = {{{copy->from, copy->bytes}, false}, {{copy->to, copy->bytes}, true}};
  } else if (const auto* scatter = std::get_if<ScatterLaunch>(&command)) {
    accesses_ = {{{scatter->words, scatter->word_count * sizeof(ScatterWord)}, false},
                 {{scatter->table, scatter->table_bytes}, true}};
  } else {
    const auto& refresh = std::get<RefreshLaunch>(command);
    const uint64_t uploaded_bases = refresh.inline_bases.empty() ? refresh.base_count : 0;
    accesses_ = {{{refresh.words, refresh.word_count * sizeof(RefreshWord)}, false},
                 {{refresh.bases, uploaded_bases * sizeof(uint64_t)}, false},
                 {{refresh.table, refresh.table_bytes}, true},
                 {{refresh.payload_to, refresh.payload.size()}, true}};
  }
  std::erase_if(accesses_, [](const Access& access) { return access.range.bytes == 0; });
}

absl::Status Engine::Queue(Lane lane, const Command& command) {
  const auto* launch = std::get_if<KernelLaunch>(&command);
  const HostFunction* function = nullptr;
  if (launch != nullptr && launch->kernel != KernelHandle{}) {
    BERTH_ASSIGN_OR_RETURN(function, kernels_.Get(launch->kernel));
  }
  ListAccesses(command);
  const uint64_t overrun = launch != nullptr ? device_.tail_padding : 0;
  for (const Access& access : accesses_) {
    const AddressRange reach = {access.range.address, access.range.bytes + overrun};
    BERTH_RETURN_IF_ERROR(memory_.ledger().FindAccessible(reach).status());
  }

  const Stamp stamp = scheduler_.Work(lane);
  for (const Access& access : accesses_) NoteRace(memory_.NoteAccess(access, stamp));
  if (function != nullptr) kernel_uses_[launch->kernel].Add(stamp);
  if (launch == nullptr || (function != nullptr && *function)) scheduler_.Attach(lane, command);
  return absl::OkStatus();
}

}  // namespace berth::sim
