// Records an allocator as a trace for `berth replay`, then as a snapshot for PyTorch's viewer.

#include <memory>
#include <print>

#include "berth/base/status_macros.h"
#include "berth/memory/device_memory.h"
#include "berth/runtime/sim/sim_device.h"
#include "berth/trace/history_ring.h"
#include "berth/trace/labels.h"
#include "berth/trace/snapshot_file.h"
#include "berth/trace/trace_recorder.h"

namespace {

absl::Status Work(berth::CachingAllocator& allocator, const berth::Stream& stream) {
  berth::SetAllocationLabel("activations");
  BERTH_ASSIGN_OR_RETURN(const berth::Block activations, allocator.Allocate(64 << 20, stream));
  berth::SetAllocationLabel("scratch");
  return allocator.Allocate(8 << 20, stream).status();
}

absl::Status Record(const char* trace_path, const char* snapshot_path) {
  const auto memory = berth::DeviceMemory::Create(std::make_shared<berth::SimDevice>());
  berth::CachingAllocator& allocator = memory->allocator();
  BERTH_ASSIGN_OR_RETURN(const berth::Stream stream, memory->timeline().CreateStream());

  BERTH_ASSIGN_OR_RETURN(const auto recorder,
                         berth::TraceRecorder::Start(allocator, memory->timeline(), trace_path));
  BERTH_RETURN_IF_ERROR(Work(allocator, stream));
  BERTH_RETURN_IF_ERROR(recorder->Stop());

  const berth::HistoryRing ring(allocator, /*max_events=*/100'000);
  BERTH_RETURN_IF_ERROR(Work(allocator, stream));
  const berth::MemorySnapshot snapshot = ring.Snapshot();
  return berth::WriteSnapshot(snapshot_path, {&snapshot, 1});
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 3 ? Record(argv[1], argv[2])
                : absl::InvalidArgumentError("usage: record OUT.trace OUT.pickle");
  if (!status.ok()) std::println(stderr, "{}", status.message());
  return status.ok() ? 0 : 1;
}
