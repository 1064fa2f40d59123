#include "berth/runtime/common/command.h"

#include <cstring>

#include "berth/base/bytes.h"
#include "berth/runtime/common/checks.h"

namespace berth {
namespace {

constexpr size_t kSpanAlignment = 16;

template <class MaybeConstCommand, class Visitor>
void ForEachSpan(MaybeConstCommand& command, Visitor visit) {
  if (auto* launch = std::get_if<KernelLaunch>(&command)) {
    visit(launch->arguments);
    visit(launch->accesses);
  } else if (auto* refresh = std::get_if<RefreshLaunch>(&command)) {
    visit(refresh->inline_bases);
    visit(refresh->payload);
  }
}

}  // namespace

Command CommandOf(const GraphNode& node) {
  return std::visit([](const auto& work) { return Command(work); }, node.work);
}

size_t AttachedBytes(const Command& command) {
  size_t bytes = 0;
  ForEachSpan(command, [&](auto span) { bytes += RoundUp(span.size_bytes(), kSpanAlignment); });
  return bytes;
}

void Detach(Command& command, std::byte* storage) {
  ForEachSpan(command, [&]<class T>(std::span<const T>& span) {
    if (span.empty()) return;
    std::memcpy(storage, span.data(), span.size_bytes());
    span = {reinterpret_cast<const T*>(storage), span.size()};
    storage += RoundUp(span.size_bytes(), kSpanAlignment);
  });
}

void OwnedCommand::Assign(const Command& command) {
  command_ = command;
  storage_.resize(AttachedBytes(command));
  Detach(command_, storage_.data());
}

const Command& OwnedCommand::TagWithCurrentRun() {
  std::visit(
      [](auto& work) {
        if constexpr (requires { work.tag; }) {
          if (work.tag.monitor != nullptr) work.tag.run_id = work.tag.monitor->GetCurrentRunId();
        }
      },
      command_);
  return command_;
}

absl::Status UpdateNode(std::span<OwnedCommand> nodes, uint32_t index, const GraphNode& node) {
  BERTH_RETURN_IF_ERROR(CheckNodeIndex(index, nodes.size()));
  const Command command = CommandOf(node);
  if (command.index() != nodes[index].get().index()) return NodeKindChanged(index);
  nodes[index].Assign(command);
  return absl::OkStatus();
}

}  // namespace berth
