#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <latch>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/bench/allocator/berth_contender.h"
#include "berth/bench/allocator/churn.h"
#include "berth/bench/allocator/commands.h"
#include "berth/bench/allocator/scoreboard.h"
#include "berth/bench/allocator/selection.h"
#include "berth/cli/progress.h"
#include "berth/trace/measure.h"
#include "berth/trace/trace_file.h"

namespace berth::bench {
namespace {

using enum Aggregate;
using enum Target::Sense;

constexpr uint64_t kCapacity = 80 * kGiB;

constexpr Column kMedian = {"p50_ns", "p50 ns", 0};
constexpr Column kP99 = {"p99_ns", "p99 ns", 0};
constexpr Column kWorst = {"worst_ns", "Worst ns", 0};
constexpr Column kThroughput = {"million_ops_per_second", "Million ops/s", 1};
constexpr Column kCaseSpeedUp = {"speed_up", "Speed-up", 2};
constexpr Column kCaseTime = {"ns_per_op", "ns/op", 1};
constexpr Column kSlowdown = {"over_a_thousand", "/a thousand", 2};
constexpr Column kMetadata = {"host_bytes_per_block", "Host bytes/block", 1};
constexpr Column kCaseOverLive = {"reserved_over_live", "Reserved/live", 3};
constexpr Column kCaseCalls = {"driver_calls", "Driver calls", 0};
constexpr const Column* kCaseColumns[] = {&kMedian,       &kP99,         &kWorst,    &kThroughput,
                                          &kCaseTime,     &kCaseSpeedUp, &kSlowdown, &kMetadata,
                                          &kCaseOverLive, &kCaseCalls};

struct Latency {
  double median = 0;
  double p99 = 0;
  double worst = 0;
};

// The time of each call in one pass, less the cost of timing it.
absl::Status TimeEachOp(Player& player, const Trace& trace, std::span<float> times) {
  const auto time = [&](std::span<const TraceOp> ops, absl::Status& status) {
    const double start = WallNanoseconds();
    status = player.Play(ops);
    return WallNanoseconds() - start;
  };
  absl::Status status;
  std::vector<double> empty(1001);
  for (double& sample : empty) sample = time({}, status);
  std::ranges::sort(empty);
  auto next = times.begin();
  for (const TraceOp& op : trace.ops) {
    const double elapsed = std::max(0.0, time({&op, 1}, status) - empty[empty.size() / 2]);
    BERTH_RETURN_IF_ERROR(status);
    if (op.action == TraceAction::kAllocate || op.action == TraceAction::kFree) *next++ = elapsed;
  }
  return absl::OkStatus();
}

// Percentiles are of all runs together. The worst is of each call's best run, so that it is the
// allocator's and not the scheduler's.
absl::StatusOr<Latency> MeasureLatency(const Contender& contender, const Trace& trace,
                                       int warming_passes) {
  constexpr int kRuns = 5;
  std::vector<float> all;
  std::vector<float> best(trace.allocator_calls, HUGE_VALF);
  std::vector<float> times(trace.allocator_calls);
  const auto run = [&](const Rig& rig) -> absl::Status {
    BecomeMultithreaded();
    std::ranges::fill(times, 0);  // Takes the page faults now.
    BERTH_ASSIGN_OR_RETURN(const std::unique_ptr<Player> player, rig.new_player(trace));
    for (int i = 0; i < warming_passes; ++i) BERTH_RETURN_IF_ERROR(player->Play(trace.ops));
    return TimeEachOp(*player, trace, times);
  };
  for (int i = 0; i < kRuns; ++i) {
    BERTH_RETURN_IF_ERROR(RunIsolated(contender, AmpleCapacity(trace),
                                      std::as_writable_bytes(std::span(times)), run));
    std::ranges::transform(best, times, best.begin(), std::ranges::min);
    all.append_range(times);
  }
  std::ranges::sort(all);
  return Latency{all[all.size() / 2], all[all.size() * 99 / 100], std::ranges::max(best)};
}

// Million ops a second of wall time, in the best of three rounds. Each thread has its own stream.
absl::StatusOr<double> MeasureThroughput(const Rig& rig, const Trace& trace, int thread_count) {
  const int passes = 4'000'000 / trace.allocator_calls / thread_count;
  std::vector<std::unique_ptr<Player>> players(thread_count);
  for (auto& player : players) {
    BERTH_ASSIGN_OR_RETURN(player, rig.new_player(trace));
  }
  double best = 0;
  for (int round = 0; round < 3; ++round) {
    std::vector<absl::Status> statuses(thread_count);
    std::latch ready(thread_count);
    const double start = WallNanoseconds();
    std::vector<std::jthread> threads;
    for (int i = 0; i < thread_count; ++i) {
      threads.emplace_back([&, i] {
        ready.arrive_and_wait();
        for (int pass = 0; pass < passes; ++pass) statuses[i].Update(players[i]->Play(trace.ops));
      });
    }
    threads.clear();
    best = std::max(
        best, 1e3 * passes * thread_count * trace.allocator_calls / (WallNanoseconds() - start));
    for (const absl::Status& status : statuses) BERTH_RETURN_IF_ERROR(status);
  }
  return best;
}

double ResidentBytes() {
  malloc_trim(0);
  uint64_t size = 0;
  uint64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

struct ChurnFigures {
  double ns_per_op = 0;  // Of the replacements.
  double host_bytes_per_block = 0;
  SimCounters counters;
};

// One pass from cold.
absl::StatusOr<ChurnFigures> MeasureChurn(const Contender& contender, const Trace& trace) {
  return Measure(contender, kCapacity, [&](const Rig& rig) -> absl::StatusOr<ChurnFigures> {
    BecomeMultithreaded();
    BERTH_ASSIGN_OR_RETURN(std::unique_ptr<Player> player, rig.new_player(trace));
    const auto ops = std::span(trace.ops).first(trace.closing_op);
    const double empty = ResidentBytes();
    BERTH_RETURN_IF_ERROR(player->Play(ops.first(trace.block_slots)));
    const double full = ResidentBytes();
    const auto replacements = ops.subspan(trace.block_slots);
    const double start = ThreadCpuNanoseconds();
    BERTH_RETURN_IF_ERROR(player->Play(replacements));
    return ChurnFigures{(ThreadCpuNanoseconds() - start) / replacements.size(),
                        (full - empty) / trace.block_slots, rig.device.counters()};
  });
}

class StressBenchmark {
 public:
  explicit StressBenchmark(PeerFactory peer) : selection_(peer, "latency,threads,blocks,random") {}

  std::vector<cli::Flag> Flags() {
    std::vector<cli::Flag> flags = selection_.Flags();
    flags.push_back({"--trace", "FILE", "For latency, instead of random sizes", &latency_trace_});
    return flags;
  }

  absl::Status Run() {
    BERTH_RETURN_IF_ERROR(selection_.Check());
    contenders_ = selection_.Peers();
    contenders_.push_back(BerthContender(kBerth, selection_.config(), selection_.player()));
    contenders_.push_back(BerthContender(kRaw, selection_.config(), selection_.player(true)));
    using Part = absl::Status (StressBenchmark::*)(Scoreboard&, std::vector<Target>&) const;
    const std::pair<const char*, Part> parts[] = {{"latency", &StressBenchmark::Latencies},
                                                  {"threads", &StressBenchmark::Threads},
                                                  {"blocks", &StressBenchmark::ManyBlocks},
                                                  {"random", &StressBenchmark::RandomSizes}};
    cli::Summary summary;
    std::vector<cli::Summary> verdicts;
    for (cli::Progress progress("measuring"); const auto& [name, part] : parts) {
      if (!selection_.Has(name)) continue;
      progress.Update(name);
      Scoreboard board;
      std::vector<Target> targets;
      BERTH_RETURN_IF_ERROR((this->*part)(board, targets));
      summary.Table(name, name, board.Rows(kCaseColumns));
      std::ranges::move(board.Verdicts(targets), std::back_inserter(verdicts));
    }
    summary.Table("targets", "targets", std::move(verdicts)).Print(selection_.json());
    return absl::OkStatus();
  }

 private:
  absl::Status Latencies(Scoreboard& board, std::vector<Target>&) const {
    BERTH_ASSIGN_OR_RETURN(const Trace trace, latency_trace_.empty()
                                                  ? Churn({.max_bytes = 64 * kMiB})
                                                  : ReadTrace(latency_trace_));
    for (const auto& [name, warming_passes] : {std::pair{"warm", 2}, {"from cold", 0}}) {
      for (const Contender& contender : contenders_) {
        BERTH_ASSIGN_OR_RETURN(const Latency latency,
                               MeasureLatency(contender, trace, warming_passes));
        board.Set(name, contender.name, kMedian, latency.median);
        board.Set(name, contender.name, kP99, latency.p99);
        board.Set(name, contender.name, kWorst, latency.worst);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Threads(Scoreboard& board, std::vector<Target>& targets) const {
    BERTH_ASSIGN_OR_RETURN(
        const Trace trace,
        Churn({.live_blocks = 100, .replacements = 9900, .max_bytes = 4 * kMiB}));
    for (const int threads : {1, 2, 8}) {
      const std::string name = absl::StrCat(threads, threads == 1 ? " thread" : " threads");
      const auto body = [&](const Rig& rig) { return MeasureThroughput(rig, trace, threads); };
      for (const Contender& contender : contenders_) {
        BERTH_ASSIGN_OR_RETURN(const double throughput, Measure(contender, kCapacity, body));
        board.Set(name, contender.name, kThroughput, throughput);
        board.Set(name, contender.name, kCaseSpeedUp,
                  throughput / board.Get(name, kPeer, kThroughput));
      }
      if (threads == 1) continue;
      targets.push_back({"Speed-up, " + name, kBerth, &kCaseSpeedUp, kMost, kAtLeast, 2, name});
    }
    return absl::OkStatus();
  }

  absl::Status ManyBlocks(Scoreboard& board, std::vector<Target>& targets) const {
    constexpr char kBase[] = "a thousand";
    const std::pair<std::string, ChurnOptions> workloads[] = {
        {kBase, {.replacements = 1'000'000}},
        {"a million, a thousand busy",
         {.live_blocks = 1'000'000, .busy_blocks = 1000, .replacements = 1'000'000}},
        {"a million, all busy", {.live_blocks = 1'000'000, .replacements = 1'000'000}}};
    for (const auto& [name, options] : workloads) {
      BERTH_ASSIGN_OR_RETURN(const Trace trace, Churn(options));
      for (const Contender& contender : contenders_) {
        BERTH_ASSIGN_OR_RETURN(const ChurnFigures figures, MeasureChurn(contender, trace));
        SetTime(board, name, contender, figures.ns_per_op);
        if (name == kBase) continue;
        board.Set(name, contender.name, kSlowdown,
                  figures.ns_per_op / board.Get(kBase, contender.name, kCaseTime));
        board.Set(name, contender.name, kMetadata, figures.host_bytes_per_block);
      }
      targets.push_back({"Slowdown, " + name, kBerth, &kSlowdown, kMost, kAtMost, 3, name});
    }
    targets.push_back({"Host bytes a block, by handle", kBerth, &kMetadata, kMost, kAtMost, 64});
    targets.push_back({"Host bytes a block, by raw pointer", kRaw, &kMetadata, kMost, kAtMost, 64});
    return absl::OkStatus();
  }

  absl::Status RandomSizes(Scoreboard& board, std::vector<Target>&) const {
    for (const uint64_t max_bytes : {kMiB, 256 * kMiB}) {
      const std::string name = "up to " + FormatBytes(max_bytes);
      BERTH_ASSIGN_OR_RETURN(const Trace trace,
                             Churn({.replacements = 500'000, .max_bytes = max_bytes}));
      for (const Contender& contender : contenders_) {
        BERTH_ASSIGN_OR_RETURN(const ChurnFigures figures, MeasureChurn(contender, trace));
        SetTime(board, name, contender, figures.ns_per_op);
        board.Set(name, contender.name, kCaseOverLive,
                  1.0 * figures.counters.peak_reserved_bytes / trace.peak_live_bytes);
        board.Set(name, contender.name, kCaseCalls, figures.counters.driver_calls());
      }
    }
    return absl::OkStatus();
  }

  static void SetTime(Scoreboard& board, const std::string& workload, const Contender& contender,
                      double ns_per_op) {
    board.Set(workload, contender.name, kCaseTime, ns_per_op);
    board.Set(workload, contender.name, kCaseSpeedUp,
              board.Get(workload, kPeer, kCaseTime) / ns_per_op);
  }

  Selection selection_;
  std::string latency_trace_;
  std::vector<Contender> contenders_;
};

}  // namespace

cli::Command StressCommand(PeerFactory peer) {
  const auto benchmark = std::make_shared<StressBenchmark>(peer);
  return {.name = "stress",
          .summary = "Latency, threads, a million live blocks and random sizes",
          .details = "Latency and threads use wall time, so they need an otherwise idle machine.",
          .flags = benchmark->Flags(),
          .run = [benchmark] { return benchmark->Run(); }};
}

}  // namespace berth::bench
