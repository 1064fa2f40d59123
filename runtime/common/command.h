// Queued work, for the devices that run it in software.

#ifndef BERTH_RUNTIME_COMMON_COMMAND_H_
#define BERTH_RUNTIME_COMMON_COMMAND_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/common/handle_table.h"
#include "berth/runtime/work.h"

namespace berth {

using Command = std::variant<KernelLaunch, MemoryCopy, RefreshLaunch, ScatterLaunch>;
using KernelTable = HandleTable<KernelHandle, HostFunction>;

Command CommandOf(const GraphNode& node);
inline Command UploadCommand(DeviceAddress to, std::span<const std::byte> from) {
  return RefreshLaunch{.payload = from, .payload_to = to};
}

// The room that Detach needs, a multiple of 16.
size_t AttachedBytes(const Command& command);
// Copies what the command's spans refer to into `storage`, aligned to 16, and points them there.
void Detach(Command& command, std::byte* storage);

// A command with its own copy of what it refers to.
class OwnedCommand {
 public:
  OwnedCommand() = default;
  explicit OwnedCommand(const Command& command) { Assign(command); }
  OwnedCommand(OwnedCommand&&) = default;
  OwnedCommand& operator=(OwnedCommand&&) = default;

  void Assign(const Command& command);
  const Command& get() const { return command_; }
  // For each launch of a graph: tags the command with its monitor's current run, and returns it.
  const Command& TagWithCurrentRun();

 private:
  Command command_;
  std::vector<std::byte> storage_;
};

// Device::UpdateGraph, for a graph kept as commands.
absl::Status UpdateNode(std::span<OwnedCommand> nodes, uint32_t index, const GraphNode& node);

// Carries out commands. `Memory` has Read, Write and Copy, each returning a status.
template <class Memory>
class CommandRunner {
 public:
  CommandRunner(const KernelTable& kernels, Memory& memory) : kernels_(kernels), memory_(memory) {}

  absl::Status Run(const Command& command) const { return std::visit(*this, command); }

  absl::Status operator()(const KernelLaunch& launch) const {
    return RunMonitored(launch.tag, [&]() -> absl::Status {
      BERTH_ASSIGN_OR_RETURN(const HostFunction* function, kernels_.Get(launch.kernel));
      return (*function)(launch.arguments);
    });
  }

  absl::Status operator()(const MemoryCopy& copy) const {
    return RunMonitored(copy.tag, [&] { return memory_.Copy(copy); });
  }

  absl::Status operator()(const RefreshLaunch& launch) const {
    for (uint64_t i = 0; i < launch.word_count; ++i) {
      RefreshWord word;
      BERTH_RETURN_IF_ERROR(Load(launch.words, i, word));
      uint64_t low = 0;
      uint64_t high = 0;
      BERTH_RETURN_IF_ERROR(LoadBase(launch, word.low_base, low));
      BERTH_RETURN_IF_ERROR(LoadBase(launch, word.high_base, high));
      const uint64_t value = Half(low + word.low_offset, word.halves & 1) |
                             Half(high + word.high_offset, word.halves & 2) << 32;
      BERTH_RETURN_IF_ERROR(Store(launch.table, word.word, value));
    }
    return memory_.Write(launch.payload_to, launch.payload);
  }

  absl::Status operator()(const ScatterLaunch& launch) const {
    for (uint64_t i = 0; i < launch.word_count; ++i) {
      ScatterWord word;
      BERTH_RETURN_IF_ERROR(Load(launch.words, i, word));
      BERTH_RETURN_IF_ERROR(Store(launch.table, word.word, word.value));
    }
    return absl::OkStatus();
  }

 private:
  template <class Work>
  static absl::Status RunMonitored(const WorkTag& tag, Work work) {
    if (tag.monitor == nullptr) return work();
    if (!tag.monitor->ShouldExecute(tag)) return absl::OkStatus();
    if (const absl::Status status = work(); !status.ok()) [[unlikely]] {
      tag.monitor->ReportError(tag, status);
    }
    return absl::OkStatus();
  }

  static uint64_t Half(uint64_t value, bool upper) {
    return upper ? value >> 32 : static_cast<uint32_t>(value);
  }

  template <class T>
  absl::Status Load(DeviceAddress array, uint64_t index, T& value) const {
    return memory_.Read(std::as_writable_bytes(std::span(&value, 1)), array + index * sizeof(T));
  }

  absl::Status Store(DeviceAddress table, uint64_t word, uint64_t value) const {
    return memory_.Write(table + word * sizeof(value), std::as_bytes(std::span(&value, 1)));
  }

  absl::Status LoadBase(const RefreshLaunch& launch, uint32_t index, uint64_t& base) const {
    const bool uploaded = launch.inline_bases.empty();
    if (index >= (uploaded ? launch.base_count : launch.inline_bases.size())) [[unlikely]] {
      return absl::OutOfRangeError("a refresh word names a base that the launch does not have");
    }
    if (uploaded) return Load(launch.bases, index, base);
    base = launch.inline_bases[index];
    return absl::OkStatus();
  }

  const KernelTable& kernels_;
  Memory& memory_;
};

}  // namespace berth

#endif  // BERTH_RUNTIME_COMMON_COMMAND_H_
