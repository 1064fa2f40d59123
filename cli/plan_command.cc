#include "berth/cli/plan_command.h"

#include <format>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_join.h"
#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "berth/cli/output_file.h"
#include "berth/cli/progress.h"
#include "berth/cli/summary.h"
#include "berth/memory/planner/csv.h"
#include "berth/memory/planner/validator.h"

namespace berth::cli {
namespace {

struct PlanFlags {
  std::string input;
  std::string output;
  PlannerFlags planner;
  bool json = false;
};

absl::StatusOr<planner::Plan> SolveWithProgress(const planner::Problem& problem,
                                                planner::Options options) {
  Progress progress("searching");
  options.progress = [&](uint64_t work, uint64_t height) {
    progress.Update(std::format("{:.0f}% of the budget, height {}", 100.0 * work / options.budget,
                                FormatCount(height)));
  };
  return planner::Solve(problem, options);
}

std::string Verdict(const planner::Plan& plan, const planner::Options& options) {
  if (plan.height == plan.lower_bound) return "reached the lower bound";
  const uint64_t excess = plan.height - plan.lower_bound;
  return std::format("{} bytes ({:.2f}%) above the lower bound; {}", FormatCount(excess),
                     100.0 * excess / plan.lower_bound,
                     plan.optimal       ? "no plan is lower"
                     : options.capacity ? "stopped once it fitted the capacity"
                                        : "the search ran out of budget");
}

// Repeats the planner's check of fixed offsets, to name the buffers by their IDs.
absl::Status CheckFixedOffsets(const planner::BufferTable& table, const std::string& path) {
  if (table.problem.constraints.empty()) return absl::OkStatus();
  BERTH_RETURN_IF_ERROR(planner::CheckProblem(table.problem));
  const std::optional<planner::Overlap> overlap = planner::FindFixedOverlap(table.problem);
  if (!overlap) return absl::OkStatus();
  return absl::InvalidArgumentError(std::format(
      "{}: buffers {} and {} are live together, and the offset column makes them share byte {}; "
      "clear one offset, or rename the column to hint",
      path, planner::QuoteCell(table.ids[overlap->first_buffer]),
      planner::QuoteCell(table.ids[overlap->second_buffer]), overlap->offset));
}

void DescribeConstraints(const planner::Problem& problem, const planner::Plan& plan,
                         Summary& summary) {
  uint64_t fixed_count = 0;
  uint64_t kept_hint_count = 0;
  for (size_t index = 0; index < problem.constraints.size(); ++index) {
    if (problem.constraints[index].fixed_offset) ++fixed_count;
    if (problem.constraints[index].hint == plan.offsets[index]) ++kept_hint_count;
  }
  if (fixed_count > 0) summary.Count("fixed_offsets", "Fixed offsets", fixed_count);
  if (const uint64_t hint_count = planner::CountHints(problem); hint_count > 0) {
    summary.Count("hints", "Hints", hint_count).Count("hints_kept", "Hints kept", kept_hint_count);
  }
}

absl::Status Plan(const PlanFlags& flags) {
  BERTH_ASSIGN_OR_RETURN(const planner::Options options, flags.planner.ToOptions());
  BERTH_RETURN_IF_ERROR(CheckOutput(flags.output, flags.input));
  BERTH_ASSIGN_OR_RETURN(const planner::BufferTable table, planner::ReadCsv(flags.input));
  if (!table.ignored_columns.empty()) {
    PrintNotice(std::format(
        "{}: ignored {}; the columns read are id, lower, upper, size, alignment, offset, hint and "
        "gaps",
        flags.input, absl::StrJoin(table.ignored_columns, ", ")));
  }
  BERTH_RETURN_IF_ERROR(CheckFixedOffsets(table, flags.input));
  Summary summary;
  summary.Count("buffers", "Buffers", table.ids.size());

  const absl::StatusOr<planner::Plan> plan = SolveWithProgress(table.problem, options);
  if (!plan.ok()) {
    if (!flags.json) return plan.status();
    BERTH_ASSIGN_OR_RETURN(const uint64_t bound, planner::LowerBound(table.problem));
    summary.Count("lower_bound", "", bound)
        .Boolean("impossible", "", absl::IsResourceExhausted(plan.status()))
        .Text("error", "", std::string(plan.status().message()))
        .Print(flags.json);
    return plan.status();
  }
  if (const absl::Status valid = planner::Validate(table.problem, plan->offsets, plan->height);
      !valid.ok()) {
    return absl::InternalError(std::format("the plan is wrong: {}", valid.message()));
  }
  BERTH_RETURN_IF_ERROR(WriteFile(flags.output, planner::FormatCsv(table, plan->offsets)));

  DescribeConstraints(table.problem, *plan, summary);
  summary.Count("height", "Height", plan->height)
      .Note(FormatBytes(plan->height))
      .Count("lower_bound", "Lower bound", plan->lower_bound)
      .Note(FormatBytes(plan->lower_bound))
      .Boolean("reached_bound", "", plan->height == plan->lower_bound)
      .Boolean("optimal", "", plan->optimal)
      .Text("", "Result", Verdict(*plan, options))
      .Print(flags.json);
  return absl::OkStatus();
}

}  // namespace

void PlannerFlags::AddTo(std::vector<Flag>& flags) {
  flags.push_back({"--capacity", "SIZE",
                   "Stop at the first plan that fits, and fail if none is found", &capacity_});
  flags.push_back({"--budget", "SECONDS", "Roughly how long to search; 0 runs only the heuristic",
                   &budget_seconds_});
}

absl::StatusOr<planner::Options> PlannerFlags::ToOptions() const {
  constexpr double kMaxSeconds = 1e6;
  if (budget_seconds_ < 0 || budget_seconds_ > kMaxSeconds) {
    return absl::InvalidArgumentError(
        std::format("--budget must be from 0 to {:.0f} seconds", kMaxSeconds));
  }
  return planner::Options{
      .capacity = capacity_.bytes,
      .budget = static_cast<uint64_t>(budget_seconds_ * planner::kWorkPerSecond)};
}

Command PlanCommand() {
  const auto flags = std::make_shared<PlanFlags>();
  Command command = {
      .name = "plan",
      .summary = "Pack buffers with known lifetimes into one range",
      .details =
          "The input has the columns id, lower, upper and size, and optionally MiniMalloc's\n"
          "alignment, offset (fixed), hint and gaps. A buffer is live during [lower, upper). The\n"
          "output has every offset. The budget is counted in work, not on a clock, so the same\n"
          "command always gives the same plan.",
      .flags = {{"BUFFERS", "", "The buffers, as CSV", &flags->input},
                {"-o,--output", "OUT.csv", "Where to write the plan", &flags->output, true}},
      .run = [flags] { return Plan(*flags); }};
  flags->planner.AddTo(command.flags);
  command.flags.push_back(JsonFlag(&flags->json));
  return command;
}

}  // namespace berth::cli
