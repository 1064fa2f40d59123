// Plans every CSV file in some folders, beside the usual method: first fit, largest first.

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <numeric>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "berth/base/status_macros.h"
#include "berth/cli/command_line.h"
#include "berth/cli/plan_command.h"
#include "berth/cli/summary.h"
#include "berth/memory/planner/csv.h"
#include "berth/memory/planner/first_fit.h"
#include "berth/memory/planner/instance.h"
#include "berth/memory/planner/planner.h"
#include "berth/memory/planner/validator.h"

namespace berth::planner {
namespace {

struct Flags {
  std::vector<std::string> folders;
  cli::PlannerFlags planner;
  bool json = false;
};

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

uint64_t GreedyBySize(const Problem& problem) {
  uint64_t height = 0;
  ForEachPart(problem, [&](const Instance& part) {
    std::vector<uint32_t> order(part.items.size());
    std::ranges::iota(order, 0);
    std::ranges::sort(order, {},
                      [&](uint32_t index) { return std::pair(~part.items[index].size, index); });
    uint64_t work = 0;
    height = std::max(height, Height(part, FirstFit(part, order, work)));
  });
  return height;
}

absl::StatusOr<cli::Summary> Measure(const std::filesystem::path& file, const Options& options,
                                     double& total_seconds) {
  BERTH_ASSIGN_OR_RETURN(const BufferTable table, ReadCsv(file));
  const double start = CpuSeconds();
  BERTH_ASSIGN_OR_RETURN(const Plan quick, Solve(table.problem, {.budget = 0}));
  const double quick_end = CpuSeconds();
  BERTH_ASSIGN_OR_RETURN(const Plan plan, Solve(table.problem, options));
  const double plan_end = CpuSeconds();
  const uint64_t greedy = GreedyBySize(table.problem);
  const double greedy_end = CpuSeconds();
  BERTH_RETURN_IF_ERROR(Validate(table.problem, quick.offsets, quick.height));
  BERTH_RETURN_IF_ERROR(Validate(table.problem, plan.offsets, plan.height));
  total_seconds += plan_end - quick_end;

  const auto excess = [&](uint64_t height) {
    return 100.0 * (height - plan.lower_bound) / std::max<uint64_t>(plan.lower_bound, 1);
  };
  return cli::Summary()
      .Text("set", "set", file.stem().string())
      .Count("buffers", "buffers", table.ids.size())
      .Count("lower_bound", "bound", plan.lower_bound)
      .Count("height", "height", plan.height)
      .Number("excess_percent", "% over", excess(plan.height), 3)
      .Number("seconds", "s", plan_end - quick_end, 3)
      .Number("heuristic_excess_percent", "heuristic %", excess(quick.height), 3)
      .Number("heuristic_seconds", "s", quick_end - start, 3)
      .Number("greedy_excess_percent", "by size %", excess(greedy), 3)
      .Number("greedy_seconds", "s", greedy_end - plan_end, 3);
}

absl::Status Run(const Flags& flags) {
  BERTH_ASSIGN_OR_RETURN(const Options options, flags.planner.ToOptions());
  std::vector<std::filesystem::path> files;
  for (const std::string& folder : flags.folders) {
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
      if (entry.path().extension() == ".csv") files.push_back(entry.path());
    }
    if (error) return absl::NotFoundError(folder + ": " + error.message());
  }
  std::ranges::sort(files);

  std::vector<cli::Summary> rows;
  double seconds = 0;
  for (const std::filesystem::path& file : files) {
    BERTH_ASSIGN_OR_RETURN(rows.emplace_back(), Measure(file, options, seconds));
  }
  cli::Summary()
      .Table("sets", "Plans", std::move(rows))
      .Number("seconds", "CPU seconds of full planning", seconds)
      .Print(flags.json);
  return absl::OkStatus();
}

}  // namespace
}  // namespace berth::planner

int main(int argc, char** argv) {
  namespace cli = berth::cli;
  berth::planner::Flags flags;
  cli::Command command = {.name = "planner_benchmark",
                          .summary = "Measure the static planner",
                          .flags = {{"FOLDER", "", "Folders of CSV buffer sets", &flags.folders},
                                    cli::JsonFlag(&flags.json)},
                          .run = [&] { return berth::planner::Run(flags); }};
  flags.planner.AddTo(command.flags);
  return cli::RunCommand(command, {argv, argv + argc});
}
