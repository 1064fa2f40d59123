#include "berth/bench/allocator/scoreboard.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <set>

namespace berth::bench {

void Scoreboard::Set(const std::string& trace, const std::string& allocator, const Column& column,
                     double value) {
  if (std::isnan(value)) return;
  const auto row = std::ranges::find_if(
      rows_, [&](const Row& each) { return each.trace == trace && each.allocator == allocator; });
  (row == rows_.end() ? rows_.emplace_back(Row{trace, allocator}) : *row).values[&column] = value;
}

double Scoreboard::Get(const std::string& trace, const std::string& allocator,
                       const Column& column) const {
  return Combine(trace, allocator, column, Aggregate::kMost);
}

double Scoreboard::Combine(const std::string& trace, const std::string& allocator,
                           const Column& column, Aggregate aggregate) const {
  double most = -HUGE_VAL;
  double log_sum = 0;
  int count = 0;
  for (const Row& row : rows_) {
    const auto value = row.values.find(&column);
    if (row.allocator != allocator || value == row.values.end()) continue;
    if (!trace.empty() && row.trace != trace) continue;
    most = std::max(most, value->second);
    log_sum += std::log(value->second);
    ++count;
  }
  if (count == 0 || aggregate == Aggregate::kNone) return NAN;
  return aggregate == Aggregate::kMost ? most : std::exp(log_sum / count);
}

std::vector<cli::Summary> Scoreboard::Rows(std::span<const Column* const> columns) const {
  std::set<const Column*> measured;
  std::set<std::string> traces;
  std::vector<std::string> allocators;
  for (const Row& row : rows_) {
    for (const auto& [column, value] : row.values) measured.insert(column);
    traces.insert(row.trace);
    if (std::ranges::count(allocators, row.allocator) == 0) allocators.push_back(row.allocator);
  }
  std::vector<cli::Summary> rows;
  const auto add = [&](const std::string& trace, const std::string& allocator) {
    cli::Summary& row = rows.emplace_back();
    row.Text("workload", "Workload", trace.empty() ? "all" : trace);
    row.Text("allocator", "Allocator", allocator);
    for (const Column* column : columns) {
      if (!measured.contains(column)) continue;
      const Aggregate aggregate = trace.empty() ? column->aggregate : Aggregate::kMost;
      row.Number(column->key, column->label, Combine(trace, allocator, *column, aggregate),
                 column->decimals);
    }
  };
  for (const Row& row : rows_) add(row.trace, row.allocator);
  const auto has_aggregate = [](const Column* each) { return each->aggregate != Aggregate::kNone; };
  if (traces.size() > 1 && std::ranges::any_of(measured, has_aggregate)) {
    for (const std::string& allocator : allocators) add("", allocator);
  }
  return rows;
}

std::vector<cli::Summary> Scoreboard::Verdicts(std::span<const Target> targets) const {
  std::vector<cli::Summary> rows;
  for (const Target& target : targets) {
    const double value = Combine(target.trace, target.allocator, *target.column, target.aggregate);
    if (std::isnan(value)) continue;
    const bool at_most = target.sense == Target::kAtMost;
    rows.emplace_back()
        .Text("measure", "Measure", target.description)
        .Number("value", "Berth", value, target.column->decimals)
        .Text("target", "Target",
              std::format("at {} {:g}", at_most ? "most" : "least", target.bound))
        .Boolean("met", "Met", at_most ? value <= target.bound : value >= target.bound);
  }
  return rows;
}

}  // namespace berth::bench
