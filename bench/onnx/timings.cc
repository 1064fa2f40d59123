#include "berth/bench/onnx/timings.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

namespace berth::bench {

absl::Status Timings::Time(absl::FunctionRef<absl::Status()> run) {
  const onnx::Stopwatch stopwatch;
  absl::Status status = run();
  Add(stopwatch.Read());
  return status;
}

double Timings::MedianMs(double onnx::Elapsed::* clock) const {
  auto timed = times_ | std::views::drop(kWarmUps) | std::ranges::to<std::vector>();
  std::ranges::sort(timed, {}, clock);
  return 1e3 * (timed[(timed.size() - 1) / 2].*clock + timed[timed.size() / 2].*clock) / 2;
}

void AddComparison(const Timings& berth, const Timings& onnx_runtime, cli::Summary& summary) {
  const auto add = [&](const std::string& name, double onnx::Elapsed::* clock) {
    const double ours = berth.MedianMs(clock);
    const double theirs = onnx_runtime.MedianMs(clock);
    summary.Number("berth_" + name + "_ms", "Berth, " + name + " ms", ours)
        .Number("onnxruntime_" + name + "_ms", "ONNX Runtime, " + name + " ms", theirs)
        .Number(name + "_ratio", name + " ratio", ours / theirs, 3);
  };
  add("wall", &onnx::Elapsed::seconds);
  add("cpu", &onnx::Elapsed::cpu_seconds);
}

}  // namespace berth::bench
