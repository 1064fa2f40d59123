#include "berth/runtime/standin/machine.h"

#include <cstring>
#include <utility>

#include "berth/base/status_macros.h"
#include "berth/runtime/standin/ptx_program.h"

namespace berth::standin {
namespace {

// Travels in front of the arguments, since a host function gets nothing else.
struct Grid {
  uint32_t blocks;
  uint32_t threads;
};

constexpr uint32_t kMaxThreadsPerBlock = 1024;

}  // namespace

uint64_t Machine::LoadModule(std::string text) {
  modules_[++modules_loaded_].text = std::move(text);
  return modules_loaded_;
}

absl::Status Machine::UnloadModule(uint64_t module) {
  if (!modules_.contains(module)) return absl::InvalidArgumentError("no such module");
  for (auto& functions = modules_[module].functions; !functions.empty(); functions.pop_back()) {
    BERTH_RETURN_IF_ERROR(sim_.UnloadKernel(functions.back()));
    parameter_bytes_.erase(functions.back());
  }
  modules_.erase(module);
  return absl::OkStatus();
}

absl::StatusOr<KernelHandle> Machine::GetFunction(uint64_t module, std::string_view name) {
  if (!modules_.contains(module)) return absl::InvalidArgumentError("no such module");
  BERTH_ASSIGN_OR_RETURN(const PtxProgram program, PtxProgram::Parse(modules_[module].text, name));
  const auto run = [this, program](std::span<const std::byte> arguments) {
    Grid grid;
    std::memcpy(&grid, arguments.data(), sizeof(grid));
    return program.Run(sim_, grid.blocks, grid.threads, arguments.subspan(sizeof(grid)));
  };
  BERTH_ASSIGN_OR_RETURN(const KernelHandle kernel, sim_.LoadKernel({.host_function = run}));
  modules_[module].functions.push_back(kernel);
  parameter_bytes_[kernel] = program.parameter_bytes();
  return kernel;
}

absl::StatusOr<PackedLaunch> Machine::Pack(KernelHandle kernel, uint32_t blocks, uint32_t threads,
                                           std::span<const std::byte> arguments) const {
  const auto expected = parameter_bytes_.find(kernel);
  if (expected == parameter_bytes_.end() || expected->second != arguments.size() || blocks == 0 ||
      threads == 0 || threads > kMaxThreadsPerBlock) {
    return absl::InvalidArgumentError("a launch has a bad function, shape or argument size");
  }
  const Grid grid = {blocks, threads};
  PackedLaunch launch = {kernel, std::vector<std::byte>(sizeof(grid))};
  std::memcpy(launch.arguments.data(), &grid, sizeof(grid));
  launch.arguments.append_range(arguments);
  return launch;
}

absl::Status Machine::CopyNow(const MemoryCopy& copy) {
  if (IsPageable(copy.from)) {
    return sim_.Write(copy.to, {PointerTo<const std::byte>(copy.from), copy.bytes});
  }
  if (!IsPageable(copy.to)) return absl::UnimplementedError("a blocking copy within the device");
  return sim_.Read({PointerTo<std::byte>(copy.to), copy.bytes}, copy.from);
}

}  // namespace berth::standin
