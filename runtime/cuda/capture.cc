#include "berth/runtime/cuda/capture.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <span>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "berth/base/status_macros.h"
#include "berth/runtime/common/checks.h"

namespace berth::cuda {
namespace {

// The driver's own ids count up from small numbers, so these meet none of them.
constexpr uint64_t kMadeUp = uint64_t{1} << 63;
constexpr StreamId kDefaultStreamId{kMadeUp};
constexpr uint64_t kBrokenCapture = std::numeric_limits<uint64_t>::max();

// The per-thread handle names another stream on each thread.
uint64_t KeyOf(StreamHandle stream) {
  thread_local char this_thread;
  return stream == kPerThreadStream ? Bits(AddressOf(&this_thread)) : std::to_underlying(stream);
}

using Flag = std::shared_ptr<std::atomic<bool>>;

void RaiseAndDelete(void* flag) {
  std::unique_ptr<Flag>(static_cast<Flag*>(flag))->get()->store(true);
}

// Raises `destroyed` once nothing can replay the graph.
absl::Status AttachUserObject(const Driver& driver, Graph graph, const Flag& destroyed) {
  auto flag = std::make_unique<Flag>(destroyed);
  UserObject object{};
  BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(driver, cuUserObjectCreate, &object, flag.get(),
                                        RaiseAndDelete, 1, kNoDestructorSync));
  std::ignore = flag.release();
  absl::Status status =
      BERTH_CUDA_CALL(driver, cuGraphRetainUserObject, graph, object, 1, kMoveUserObject);
  if (!status.ok()) BERTH_CUDA_CALL(driver, cuUserObjectRelease, object, 1).IgnoreError();
  return status;
}

}  // namespace

class CaptureObserver::GraphWatch final : public CaptureWatch {
 public:
  GraphWatch(std::shared_ptr<CaptureObserver> observer, uint64_t id, StreamHandle witness,
             Flag destroyed)
      : observer_(std::move(observer)), id_(id), witness_(witness), destroyed_(destroyed) {}

  State state() override {
    if (*destroyed_) return State::kDestroyed;
    if (!ended_) {
      const absl::StatusOr<Query> query = observer_->Ask(witness_);
      ended_ = query.ok() && (query->status == kNotCapturing ||
                              (query->status == kCaptureActive && query->id != id_));
    }
    if (!ended_) return State::kCapturing;
    const std::scoped_lock lock(mutex_);
    ancestors_.clear();
    return State::kReplayable;
  }

  // A dependency that carries edge data, as a programmatic launch's does, need not have finished
  // when its successor starts. The driver fails both queries below for such an edge.
  absl::StatusOr<CapturePosition> GetPosition(StreamHandle stream) override {
    CaptureStatus status = kNotCapturing;
    uint64_t id = 0;
    const Node* nodes = nullptr;
    size_t node_count = 0;
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*observer_->driver_, cuStreamGetCaptureInfo_v2, stream,
                                          &status, &id, nullptr, &nodes, &node_count));
    if (status != kCaptureActive || id != id_) return NotCapturing();
    CapturePosition position;
    for (const Node node : std::span(nodes, node_count)) {
      position.push_back(std::to_underlying(node));
    }
    return position;
  }

  bool HasPassed(StreamHandle stream, const CapturePosition& position) override {
    CapturePosition unvisited = GetPosition(stream).value_or(CapturePosition());
    const std::scoped_lock lock(mutex_);
    std::unordered_set<uint64_t>& ancestors = ancestors_[KeyOf(stream)];
    while (!unvisited.empty()) {
      const uint64_t node = unvisited.back();
      unvisited.pop_back();
      if (!ancestors.insert(node).second) continue;
      for (const Node dependency : GetDependencies(Node{node}).value_or(std::vector<Node>())) {
        unvisited.push_back(std::to_underlying(dependency));
      }
    }
    return std::ranges::all_of(position, [&](uint64_t node) { return ancestors.contains(node); });
  }

 private:
  absl::StatusOr<std::vector<Node>> GetDependencies(Node node) const {
    const Driver& driver = *observer_->driver_;
    size_t count = 0;
    BERTH_RETURN_IF_ERROR(
        BERTH_CUDA_CALL(driver, cuGraphNodeGetDependencies, node, nullptr, &count));
    std::vector<Node> dependencies(count);
    if (count == 0) return dependencies;
    BERTH_RETURN_IF_ERROR(
        BERTH_CUDA_CALL(driver, cuGraphNodeGetDependencies, node, dependencies.data(), &count));
    return dependencies;
  }

  const std::shared_ptr<CaptureObserver> observer_;
  const uint64_t id_;
  const StreamHandle witness_;
  const Flag destroyed_;
  std::atomic<bool> ended_ = false;
  std::mutex mutex_;
  // For each stream, the nodes that precede its next one. They only accumulate, so a capture
  // visits each node once for each stream.
  std::unordered_map<uint64_t, std::unordered_set<uint64_t>> ancestors_;
};

CaptureObserver::~CaptureObserver() {
  for (StreamHandle witness : witnesses_) {
    const absl::StatusOr<Query> query = Ask(witness);
    if (!query.ok() || query->status != kNotCapturing) continue;  // Leave it to its capture.
    BERTH_CUDA_CALL(*driver_, cuStreamDestroy_v2, witness).IgnoreError();
  }
  if (event_ != EventHandle{}) BERTH_CUDA_CALL(*driver_, cuEventDestroy_v2, event_).IgnoreError();
}

absl::StatusOr<CaptureObserver::Query> CaptureObserver::Ask(StreamHandle stream,
                                                            const Driver::Scope&) const {
  Query query;
  BERTH_RETURN_IF_ERROR(
      driver_->Check("cuStreamGetCaptureInfo_v2",
                     driver_->api().cuStreamGetCaptureInfo_v2(stream, &query.status, &query.id,
                                                              &query.graph, nullptr, nullptr)));
  return query;
}

absl::StatusOr<StreamInfo> CaptureObserver::Describe(StreamHandle stream) {
  if (IsDefault(stream)) return StreamInfo{kDefaultStreamId};  // Never destroyed or captured.
  const Driver::Scope scope(*driver_);  // One for both calls: this runs for every allocation.
  BERTH_ASSIGN_OR_RETURN(const Query query, Ask(stream, scope));
  const uint64_t key = KeyOf(stream);
  if (query.status != kNotCapturing) {  // cuStreamGetId would break the capture.
    std::lock_guard lock(ids_mutex_);
    return StreamInfo{last_ids_.try_emplace(key, StreamId{kMadeUp | key}).first->second,
                      query.status == kCaptureActive ? kMadeUp | query.id : kBrokenCapture};
  }
  uint64_t id = 0;
  BERTH_RETURN_IF_ERROR(driver_->Check("cuStreamGetId", driver_->api().cuStreamGetId(stream, &id)));
  std::lock_guard lock(ids_mutex_);
  const auto last = last_ids_.find(key);
  if (last == last_ids_.end() || last->second != StreamId{id}) {
    BERTH_RETURN_IF_ERROR(driver_->CheckOwnStream(stream));
    last_ids_[key] = StreamId{id};
  }
  return StreamInfo{StreamId{id}};
}

absl::StatusOr<StreamHandle> CaptureObserver::SendWitness(StreamHandle stream) {
  std::lock_guard lock(mutex_);
  if (event_ == EventHandle{}) {
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuEventCreate, &event_, kUntimedEvent));
  }
  StreamHandle witness{};
  for (StreamHandle candidate : witnesses_) {
    BERTH_ASSIGN_OR_RETURN(const Query query, Ask(candidate));
    if (query.status == kNotCapturing) witness = candidate;
  }
  if (witness == StreamHandle{}) {
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuStreamCreate, &witness, kNonBlockingStream));
    witnesses_.push_back(witness);
  }
  for (const auto& [from, to] : {std::pair(stream, witness), std::pair(witness, stream)}) {
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuEventRecord, event_, from));
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuStreamWaitEvent, to, event_, 0));
  }
  return witness;
}

absl::StatusOr<std::shared_ptr<CaptureWatch>> CaptureObserver::Watch(StreamHandle stream) {
  BERTH_ASSIGN_OR_RETURN(const Query query, Ask(stream));
  if (query.status == kNotCapturing) return NotCapturing();
  // A broken capture yields no graph, and can come to no more harm.
  const Flag destroyed = std::make_shared<std::atomic<bool>>(query.status == kCaptureBroken);
  StreamHandle witness{};
  if (!*destroyed) {
    BERTH_RETURN_IF_ERROR(AttachUserObject(*driver_, query.graph, destroyed));
    BERTH_ASSIGN_OR_RETURN(witness, SendWitness(stream));
  }
  return std::make_shared<GraphWatch>(shared_from_this(), query.id, witness, destroyed);
}

absl::Status CaptureObserver::CheckUsable(StreamHandle stream) const {
  return IsDefault(stream) ? Ask(stream).status() : absl::OkStatus();
}

absl::Status CaptureObserver::CheckNoneOpen() {
  BERTH_RETURN_IF_ERROR(CheckUsable(StreamHandle{}));
  std::lock_guard lock(mutex_);
  for (StreamHandle witness : witnesses_) {
    BERTH_ASSIGN_OR_RETURN(const Query query, Ask(witness));
    if (query.status != kNotCapturing) {
      return absl::FailedPreconditionError("a graph capture is open on this device");
    }
  }
  return absl::OkStatus();
}

}  // namespace berth::cuda
