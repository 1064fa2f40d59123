#include "berth/runtime/sim/capture_graph.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/runtime/common/checks.h"

namespace berth::sim {
namespace {

std::vector<uint32_t> ListNodes(const CapturePosition& position) {
  std::vector<uint32_t> nodes;
  for (const uint64_t element : position) {
    if (element != 0) nodes.push_back(element - 1);
  }
  return nodes;
}

CapturePosition MergePositions(CapturePosition first, const CapturePosition& second) {
  first.resize(std::max(first.size(), second.size()));
  for (size_t index = 0; index < second.size(); ++index) {
    first[index] = std::max(first[index], second[index]);
  }
  return first;
}

}  // namespace

absl::StatusOr<CapturePosition> CaptureGraph::GetPosition(StreamHandle stream) {
  const std::scoped_lock lock(mutex_);
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return NotCapturing();
  return found->second.position;
}

bool CaptureGraph::HasPassed(StreamHandle stream, const CapturePosition& position) {
  const absl::StatusOr<CapturePosition> current = GetPosition(stream);
  return current.ok() && ListNodes(MergePositions(*current, position)) == ListNodes(*current);
}

void CaptureGraph::AdvanceStream(StreamHandle stream, const CapturePosition& position) {
  const std::scoped_lock lock(mutex_);
  const Member added{.index = static_cast<uint32_t>(streams_.size())};
  Member& entry = streams_.try_emplace(stream, added).first->second;
  entry.position = MergePositions(std::move(entry.position), position);
  entry.position.resize(streams_.size());
}

void CaptureGraph::AddNode(StreamHandle stream) {
  const std::scoped_lock lock(mutex_);
  auto& [index, position] = streams_.at(stream);
  nodes_.push_back({index, ListNodes(position)});
  position[index] = nodes_.size();
}

absl::StatusOr<std::vector<uint32_t>> CaptureGraph::GetDependencies(StreamHandle stream,
                                                                    std::optional<uint32_t> node) {
  const std::scoped_lock lock(mutex_);
  if (!node.has_value()) return ListNodes(streams_.at(stream).position);
  if (*node < nodes_.size()) return nodes_[*node].dependencies;
  return absl::InvalidArgumentError(absl::StrCat("node ", *node, " has not been captured"));
}

std::vector<CaptureGraph::Node> CaptureGraph::TakeNodes() {
  const std::scoped_lock lock(mutex_);
  streams_.clear();
  return std::exchange(nodes_, {});
}

}  // namespace berth::sim
