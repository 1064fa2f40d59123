#ifndef BERTH_MODEL_ARGS_STAGE_TIMER_H_
#define BERTH_MODEL_ARGS_STAGE_TIMER_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <utility>

namespace berth {

// The host's work on a run's arguments.
enum class Stage : uint8_t {
  kPrepare,  // Checking the bindings.
  kPolicy,
  kHostPatch,  // Includes any wait for a staging buffer.
  kBaseUpload,
  kLaunch,  // Of the refresh or scatter kernel.
  kTableUpload,
  kNodeUpdate,  // Patching a graph's by-value nodes.
};
inline constexpr int kStageCount = 7;

constexpr std::string_view Name(Stage stage) {
  constexpr std::string_view kNames[] = {"prepare", "policy",       "host patch", "base upload",
                                         "launch",  "table upload", "node update"};
  return kNames[std::to_underlying(stage)];
}

using StageTimes = std::array<std::chrono::nanoseconds, kStageCount>;

// Shares out elapsed time among the stages. Without a clock it does nothing.
class StageTimer {
 public:
  using Clock = std::chrono::steady_clock::time_point (*)();

  explicit StageTimer(Clock clock = nullptr) : clock_(clock) {
    if (clock_ != nullptr) last_ = clock_();
  }

  // Charges the time since the previous call to `stage`.
  void Charge(Stage stage) {
    if (clock_ == nullptr) return;
    const auto now = clock_();
    times_[std::to_underlying(stage)] += now - std::exchange(last_, now);
  }
  // Charges it to none.
  void Skip() {
    if (clock_ != nullptr) last_ = clock_();
  }

  const StageTimes& times() const { return times_; }

 private:
  Clock clock_;
  std::chrono::steady_clock::time_point last_;
  StageTimes times_ = {};
};

}  // namespace berth

#endif  // BERTH_MODEL_ARGS_STAGE_TIMER_H_
