// Allocates on two streams, and shows when memory passes from one to the other.

#include <memory>
#include <print>

#include "berth/base/status_macros.h"
#include "berth/memory/device_memory.h"
#include "berth/memory/registry.h"
#include "berth/runtime/sim/sim_device.h"

namespace {

std::shared_ptr<berth::Device> OpenDevice(int ordinal) {
  return std::make_shared<berth::SimDevice>(berth::SimOptions{.ordinal = ordinal});
}

absl::Status ShareBetweenStreams(berth::DeviceMemory& memory) {
  berth::Timeline& timeline = memory.timeline();
  BERTH_ASSIGN_OR_RETURN(const berth::Stream producer, timeline.CreateStream());
  BERTH_ASSIGN_OR_RETURN(const berth::Stream consumer, timeline.CreateStream());
  BERTH_ASSIGN_OR_RETURN(berth::Event ready, timeline.CreateEvent());

  BERTH_ASSIGN_OR_RETURN(berth::Block tensor, memory.allocator().Allocate(64 << 20, producer));
  // Queue the kernel that writes it, then hand it over.
  BERTH_RETURN_IF_ERROR(tensor.UseOn(consumer));
  BERTH_RETURN_IF_ERROR(tensor.DoneOn(producer));
  BERTH_RETURN_IF_ERROR(timeline.Record(ready, producer));
  BERTH_RETURN_IF_ERROR(timeline.Wait(consumer, ready));
  // Queue the kernel that reads it, then let go. The consumer may reuse the bytes at once.
  tensor.Reset();

  BERTH_ASSIGN_OR_RETURN(const berth::Block next, memory.allocator().Allocate(64 << 20, consumer));
  const uint64_t reserved = memory.allocator().stats().reserved_bytes.all.current;
  std::println("two tensors of 64 MiB took {} MiB", reserved >> 20);
  return reserved == 64 << 20 ? absl::OkStatus() : absl::InternalError("the bytes were not reused");
}

absl::Status UsePool(berth::DeviceMemory& memory) {
  BERTH_ASSIGN_OR_RETURN(const berth::Stream stream, memory.timeline().CreateStream());
  BERTH_ASSIGN_OR_RETURN(const auto pool, memory.CreatePool({.name = "decoder",
                                                             .config = {.limit_bytes = 1 << 30},
                                                             .parent = &memory.allocator()}));
  return pool->Allocate(100 << 20, stream).status();
}

absl::Status Run() {
  BERTH_ASSIGN_OR_RETURN(const berth::ParsedConfig settings, berth::ConfigFromEnvironment());
  berth::Registry registry(OpenDevice, settings.config);
  BERTH_ASSIGN_OR_RETURN(const auto memory, registry.GetDevice(0));

  BERTH_RETURN_IF_ERROR(ShareBetweenStreams(*memory));
  return UsePool(*memory);
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::println(stderr, "{}", status.message());
  return status.ok() ? 0 : 1;
}
