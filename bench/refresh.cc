// Times a refresh of the argument tables beside a baseline that does what GE does.

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/bench/models/instant_device.h"
#include "berth/bench/models/measure.h"
#include "berth/bench/models/record_patcher.h"
#include "berth/cli/command_line.h"
#include "berth/model_args/argument_tables.h"
#include "berth/proto/model_file.h"

namespace berth::bench {
namespace {

struct Case {
  std::string name;
  size_t moved = 0;  // How many bases move, at most.
  RefreshPath path = RefreshPath::kHostPatch;
  bool scatter = false;
  bool queued = false;  // The host is so far ahead of the device that the staging ring is full.
};

const Case kAllMoved{.name = "all_moved", .moved = SIZE_MAX};
const Case kFewMoved{.name = "few_moved", .moved = 3};
const Case kFewScattered{.name = "few_moved", .moved = 3, .scatter = true};
const Case kNothingMoved{.name = "nothing_moved"};
const Case kDeviceKernel{
    .name = "device_kernel", .moved = SIZE_MAX, .path = RefreshPath::kDeviceKernel};
const Case kAllQueued{.name = "queued_all", .moved = SIZE_MAX, .queued = true};
const Case kFewQueued{.name = "queued_few", .moved = 3, .scatter = true, .queued = true};

constexpr int kSamples = 15;
constexpr double kMinSampleNs = 500'000;

// From the checkout's root, which is also where `bazel run` puts it.
constexpr char kNetworkTables[] = "bench/models/tables";

// Tasks of 16 words, of which a random four are not addresses.
absl::StatusOr<Plan> Synthetic(uint64_t sites, uint32_t allocations, bool scattered) {
  std::mt19937_64 random(sites + allocations);
  proto::CompiledModel model;
  model.set_format_version(kModelFormatVersion);
  model.set_name(scattered ? "scattered" : "clustered");
  for (uint32_t i = 0; i < allocations; ++i) {
    proto::Allocation& allocation = *model.add_allocations();
    allocation.set_kind(proto::Allocation::BOUND);
    allocation.set_bytes(kGiB);
    proto::Tensor& input = *model.add_inputs();
    input.set_allocation(i);
    input.set_bytes(kGiB);
  }
  std::array<uint32_t, 16> words;
  std::ranges::iota(words, 0);
  for (uint64_t site = 0; site < sites;) {
    proto::Task& task = *model.add_tasks();
    task.mutable_launch()->set_kernel("k");
    proto::ArgumentBlock& block = *task.mutable_launch()->add_blocks();
    block.set_bytes(8 * words.size());
    block.mutable_content()->resize(block.bytes());
    std::ranges::generate(*block.mutable_content(), [&] { return static_cast<char>(random()); });
    std::ranges::shuffle(words, random);
    for (uint32_t i = 0; i < 12 && site < sites; ++i, ++site) {
      proto::Operand& operand = *task.add_operands();
      operand.set_allocation(scattered ? random() % allocations : site * allocations / sites);
      operand.set_offset(RoundDown(random() % kGiB, 512));
      proto::Site& place = *block.add_sites();
      place.set_operand(i);
      place.set_position(8 * words[i]);
    }
  }
  return MakePlan(model);
}

// Runs go round these sets of bases, so that changing them costs neither side anything. Each of
// `steps` moves takes other bases, and as many more put them back.
std::vector<Bases> CycleOfBases(const Plan& plan, Bases bases, size_t moved, size_t steps) {
  std::vector<AllocationId> movable;
  for (uint32_t i = 0; i < plan.allocations.size(); ++i) {
    if (plan.allocations[i].slot >= plan.moving_slots) continue;
    bases[movable.emplace_back(AllocationId{i})] = uint64_t{i + 1} << 36;
  }
  std::ranges::shuffle(movable, std::mt19937(1));
  moved = std::min(moved, movable.size());
  std::vector<Bases> cycle;
  for (const int64_t direction : {1, -1}) {
    for (size_t step = 0; step < steps; ++step) {
      cycle.push_back(bases);
      for (size_t i = step * moved; i < (step + 1) * moved; ++i) {
        bases[movable[i % movable.size()]] += direction * (i + 1) * 4 * kKiB;
      }
    }
  }
  return cycle;
}

// Keeps the best time for one refresh, over samples that dwarf the cost of reading the clock.
template <class Refresh>
class Sampler {
 public:
  Sampler(std::span<const Bases> bases, Refresh refresh) : bases_(bases), refresh_(refresh) {}

  void Sample() {
    // This also takes the caches back from the other side.
    while (Time() < kMinSampleNs) cycles_ *= 2;
    best_ns_ = std::min(best_ns_, Time() / static_cast<double>(cycles_ * bases_.size()));
  }
  double best_ns() const { return best_ns_; }
  uint64_t refreshes() const { return refreshes_; }

 private:
  double Time() {
    refreshes_ += cycles_ * bases_.size();
    return Nanoseconds([&] {
      for (uint64_t cycle = 0; cycle < cycles_; ++cycle) {
        for (const Bases& set : bases_) refresh_(set);
      }
    });
  }

  const std::span<const Bases> bases_;
  Refresh refresh_;
  uint64_t cycles_ = 1;
  uint64_t refreshes_ = 0;
  double best_ns_ = INFINITY;
};

class Benchmark {
 public:
  absl::Status Measure(const Plan& plan, const Case& which) {
    InstantDevice device;
    device.capabilities().scatter_kernel = which.scatter;
    const CustomLayout custom(plan);
    const auto memory = [&](MemoryType type, uint64_t bytes) {
      return device.Allocate(type, bytes);
    };
    Bases fixed(plan);
    BERTH_ASSIGN_OR_RETURN(const auto tables, ArgumentTables::Create(plan, custom, device, memory,
                                                                     {.path = which.path}, fixed));
    const uint32_t buffers = which.queued ? RefreshOptions().staging_buffers : 1;
    const std::vector<Bases> bases = CycleOfBases(plan, fixed, which.moved, /*steps=*/buffers);
    RecordPatcher baseline(plan, bases[0], buffers);
    StageTimer timer;

    // With the device at work, both sides must give the same bytes.
    RefreshReport report;
    const auto check = [&]() -> absl::Status {
      std::vector<std::byte> table(baseline.table().size());
      for (const Bases& set : bases) {
        baseline.Refresh(set.moving());
        BERTH_ASSIGN_OR_RETURN(report, tables->Refresh({}, set, {}, timer));
        BERTH_RETURN_IF_ERROR(device.SynchronizeDevice());
        BERTH_RETURN_IF_ERROR(device.Read(table, tables->address(Placement::kHbm)));
        if (!std::ranges::equal(table, baseline.table())) {
          return absl::InternalError("the two tables differ");
        }
      }
      return absl::OkStatus();
    };
    BERTH_RETURN_IF_ERROR(check());

    uint64_t sites = 0;
    plan.ForEachMovingSite(Placement::kHbm, [&](const Plan::Site&, uint32_t) { ++sites; });
    absl::Status status;
    Sampler theirs(bases, [&](const Bases& set) { baseline.Refresh(set.moving()); });
    Sampler ours(bases, [&](const Bases& set) {
      const auto result = tables->Refresh({}, set, {}, timer);
      if (!result.ok()) status = result.status();
    });
    device.set_instant(true);
    device.set_lagging(which.queued);
    for (int sample = 0; sample < kSamples; ++sample) {
      theirs.Sample();
      ours.Sample();
    }
    device.set_instant(false);
    BERTH_RETURN_IF_ERROR(status);
    BERTH_RETURN_IF_ERROR(check());

    const double speedup = theirs.best_ns() / ours.best_ns();
    if (&which == &kAllMoved) all_moved_.push_back(speedup);
    rows_.emplace_back()
        .Text("case", "case", which.name)
        .Text("table", "table", plan.name)
        .Count("sites", "sites", sites)
        .Count("allocations", "bases", plan.moving_slots - 1)
        .Boolean("scatter_kernel", "scatter", which.scatter)
        .Number("baseline_ns", "baseline ns", theirs.best_ns(), 0)
        .Number("ns", "ns", ours.best_ns(), 0)
        .Number("speedup", "speedup", speedup)
        .Count("bytes_sent", "bytes sent", report.uploaded_bytes)
        .Count("transfers", "transfers", report.transfers)
        .Count("launches", "launches", report.launches)
        .Count("device_calls", "device calls",
               RoundUp(device.dropped_calls(), ours.refreshes()) / ours.refreshes());
    return absl::OkStatus();
  }

  absl::Status MeasureSynthetic(uint64_t sites, bool scattered) {
    for (const uint32_t allocations : {16, 256}) {
      BERTH_ASSIGN_OR_RETURN(const Plan plan, Synthetic(sites, allocations, scattered));
      BERTH_RETURN_IF_ERROR(Measure(plan, kAllMoved));
      if (!scattered) continue;
      BERTH_RETURN_IF_ERROR(Measure(plan, kAllQueued));
      BERTH_RETURN_IF_ERROR(Measure(plan, kDeviceKernel));
    }
    BERTH_ASSIGN_OR_RETURN(const Plan plan, Synthetic(sites, 200, scattered));
    BERTH_RETURN_IF_ERROR(Measure(plan, kFewMoved));
    BERTH_RETURN_IF_ERROR(Measure(plan, kFewScattered));
    if (!scattered) return absl::OkStatus();
    BERTH_RETURN_IF_ERROR(Measure(plan, kFewQueued));
    return Measure(plan, kNothingMoved);
  }

  absl::Status MeasureFile(const std::filesystem::path& path) {
    BERTH_ASSIGN_OR_RETURN(const proto::CompiledModel model, ReadModel(path));
    BERTH_ASSIGN_OR_RETURN(Plan plan, MakePlan(model));
    if (plan.table(Placement::kHbm).bytes() == 0 ||
        std::ranges::any_of(plan.inputs, &Plan::Tensor::host)) {
      return absl::InvalidArgumentError(
          absl::StrCat(path.string(), ": the baseline needs an HBM table and no host input"));
    }
    plan.name = path.stem();
    return Measure(plan, kAllMoved);
  }

  void Print(bool json) {
    PrintRows(std::move(rows_), json);
    if (json) return;
    double logs = 0;
    for (const double speedup : all_moved_) logs += std::log(speedup);
    cli::Summary()
        .Heading("Speedup with all bases moved")
        .Number("", "geometric mean", std::exp(logs / static_cast<double>(all_moved_.size())))
        .Number("", "least", std::ranges::min(all_moved_))
        .Print(false);
  }

 private:
  std::vector<cli::Summary> rows_;
  std::vector<double> all_moved_;
};

struct Options {
  std::vector<std::string> models;
  uint64_t max_sites = 1'000'000;
  bool json = false;
};

absl::StatusOr<std::vector<std::string>> NetworkTables() {
  std::error_code error;
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(kNetworkTables, error)) {
    paths.push_back(entry.path());
  }
  if (error) {
    return absl::NotFoundError(
        absl::StrCat("no ", kNetworkTables, " here: run from the checkout, or give --model"));
  }
  std::ranges::sort(paths);
  return paths;
}

absl::Status Run(Options options) {
  if (options.models.empty()) {
    BERTH_ASSIGN_OR_RETURN(options.models, NetworkTables());
  }
  Benchmark benchmark;
  for (const std::string& path : options.models) BERTH_RETURN_IF_ERROR(benchmark.MeasureFile(path));
  for (const uint64_t sites : {1'000, 100'000, 1'000'000}) {
    BERTH_RETURN_IF_ERROR(benchmark.MeasureSynthetic(sites, /*scattered=*/true));
    BERTH_RETURN_IF_ERROR(benchmark.MeasureSynthetic(sites, /*scattered=*/false));
    if (sites >= options.max_sites) break;
  }
  benchmark.Print(options.json);
  return absl::OkStatus();
}

}  // namespace
}  // namespace berth::bench

int main(int argc, char** argv) {
  berth::bench::Options options;
  return berth::cli::RunCommand(
      {.name = "refresh",
       .summary = "Times a refresh of the argument tables beside GE's method.",
       .flags = {{"--model", "FILE", "A compiled model to time in place of the networks.",
                  &options.models},
                 {"--max-sites", "N", "Stop after tables of this size.", &options.max_sites},
                 berth::cli::JsonFlag(&options.json)},
       .run = [&] { return berth::bench::Run(options); }},
      {argv, argv + argc});
}
