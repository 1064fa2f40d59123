#ifndef BERTH_RUNTIME_SIM_CAPTURE_GRAPH_H_
#define BERTH_RUNTIME_SIM_CAPTURE_GRAPH_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/runtime/device.h"

namespace berth::sim {

// The dependencies between the nodes of one capture, and the state of its graph. Thread-safe.
//
// A position has one element for each stream, in the order that they joined: the number of that
// stream's latest node that precedes the position, plus one, or zero if none does.
class CaptureGraph : public CaptureWatch {
 public:
  struct Node {
    uint32_t stream_index = 0;
    std::vector<uint32_t> dependencies;
  };

  State state() override { return state_; }
  void set_state(State state) { state_ = state; }
  absl::StatusOr<CapturePosition> GetPosition(StreamHandle stream) override;
  bool HasPassed(StreamHandle stream, const CapturePosition& position) override;

  // Adds `stream` to the capture if it is new, and makes its next node depend on `position`.
  void AdvanceStream(StreamHandle stream, const CapturePosition& position);
  // For these two, `stream` must have been added.
  void AddNode(StreamHandle stream);
  // As SimDevice::GetCaptureDependencies.
  absl::StatusOr<std::vector<uint32_t>> GetDependencies(StreamHandle stream,
                                                        std::optional<uint32_t> node);
  // Call it once, when the capture has ended.
  std::vector<Node> TakeNodes();

 private:
  struct Member {
    uint32_t index = 0;
    CapturePosition position;
  };

  std::atomic<State> state_ = State::kCapturing;
  std::mutex mutex_;
  std::map<StreamHandle, Member> streams_;
  std::vector<Node> nodes_;
};

}  // namespace berth::sim

#endif  // BERTH_RUNTIME_SIM_CAPTURE_GRAPH_H_
