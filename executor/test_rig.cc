#include "berth/executor/test_rig.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/proto/model_file.h"

namespace berth {
namespace {

std::vector<uint8_t> Head(uint64_t bytes, uint8_t value = 0) {
  return std::vector<uint8_t>(std::min<uint64_t>(bytes, 4096), value);
}

absl::Status Sum(Device& device, std::span<const KernelRequest::Operand> operands,
                 std::span<const DeviceAddress> addresses) {
  std::vector<uint8_t> sum = Head(operands.back().bytes, 1);
  for (size_t i = 0; i + 1 < operands.size(); ++i) {
    std::vector<uint8_t> input = Head(operands[i].bytes);
    BERTH_RETURN_IF_ERROR(device.Read(std::as_writable_bytes(std::span(input)), addresses[i]));
    for (size_t k = 0; k < sum.size(); ++k) sum[k] += input[k % input.size()];
  }
  return device.Write(addresses.back(), std::as_bytes(std::span(sum)));
}

absl::StatusOr<Kernel> MakeSum(const KernelRequest& request) {
  auto run = [&device = request.device, operands = std::ranges::to<std::vector>(request.operands),
              by_value = request.arguments == KernelRequest::Arguments::kAddressesByValue](
                 std::span<const std::byte> arguments) {
    std::vector<DeviceAddress> addresses(operands.size());
    std::memcpy(addresses.data(), arguments.data(), arguments.size());
    if (!by_value) {
      BERTH_RETURN_IF_ERROR(
          device.Read(std::as_writable_bytes(std::span(addresses)), addresses.front()));
    }
    return Sum(device, operands, addresses);
  };
  return Kernel{std::make_shared<KernelSource>(KernelSource{.host_function = std::move(run)})};
}

}  // namespace

Rig::Rig(std::shared_ptr<Device> device)
    : memory(DeviceMemory::Create(std::move(device))), stream(NewStream()) {
  kernels.RegisterFactory("sum", MakeSum);
}

absl::StatusOr<std::shared_ptr<const Model>> Rig::Load(std::string_view text) const {
  BERTH_ASSIGN_OR_RETURN(const proto::CompiledModel message,
                         ParseModelText(absl::StrCat("format_version: 1 ", text)));
  return Model::Load(message, memory, kernels);
}

absl::StatusOr<std::unique_ptr<Context>> Rig::Instantiate(std::string_view text,
                                                          const ContextOptions& options) const {
  BERTH_ASSIGN_OR_RETURN(std::shared_ptr<const Model> model, Load(text));
  return Context::Create(std::move(model), options);
}

Block Rig::Filled(uint8_t value, uint64_t bytes) const {
  const Stream idle = NewStream();
  Block block = memory->allocator().Allocate(bytes, idle).value();
  const std::vector<uint8_t> head = Head(bytes, value);
  absl::Status status = memory->device().Write(block.address(), std::as_bytes(std::span(head)));
  status.Update(block.Promote(stream));
  return status.ok() ? block : Block();
}

int Rig::ValueOf(const Block& block) const {
  std::vector<uint8_t> head = Head(block.bytes());
  const absl::Status read =
      memory->device().Read(std::as_writable_bytes(std::span(head)), block.address());
  return read.ok() && !head.empty() && head == Head(head.size(), head[0]) ? head[0] : -1;
}

absl::Status BindBoth(Context& context, const Buffer& input, const Buffer& output) {
  BERTH_RETURN_IF_ERROR(context.BindInput(0, input));
  return context.BindOutput(0, output);
}

}  // namespace berth
