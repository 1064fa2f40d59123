#include "berth/memory/planner/priority.h"

#include <algorithm>
#include <cmath>

#include "berth/memory/planner/segment_tree.h"

namespace berth::planner {
namespace {

// Products and square roots round alike on every machine, which pow and log do not.
double EighthRoot(double value) { return std::sqrt(std::sqrt(std::sqrt(value))); }

void FavourCrowded(const Instance& instance, std::vector<double>& priorities) {
  constexpr double kLeastShare = 0.1;  // Keeps the power far from underflow.
  const std::vector<uint64_t> peaks = PeakDuringLifetimes(instance, SectionLoads(instance));
  const auto highest = static_cast<double>(std::ranges::max(peaks));
  for (size_t index = 0; index < peaks.size(); ++index) {
    double share = std::max(kLeastShare, static_cast<double>(peaks[index]) / highest);
    for (int squarings = 0; squarings < 7; ++squarings) share *= share;
    priorities[index] *= share;
  }
}

double BasePriority(const Item& item, Rule rule) {
  const auto size = static_cast<double>(item.size);
  const double lifetime = item.upper - item.lower;
  if (rule == Rule::kLifetime) return lifetime * EighthRoot(size);
  if (rule == Rule::kSize) return size * EighthRoot(lifetime);
  return rule == Rule::kSizeAlone ? size : size * lifetime;
}

}  // namespace

std::vector<double> Priorities(const Instance& instance, Rule rule) {
  std::vector<double> priorities;
  for (const Item& item : instance.items) priorities.push_back(BasePriority(item, rule));
  if (rule == Rule::kCrowdedArea) FavourCrowded(instance, priorities);
  return priorities;
}

std::vector<uint64_t> PeakDuringLifetimes(const Instance& instance,
                                          std::span<const uint64_t> values) {
  const auto leaves = static_cast<uint32_t>(values.size());
  std::vector<uint64_t> tree(leaves);
  tree.append_range(values);
  for (size_t node = leaves - 1; node > 0; --node) {
    tree[node] = std::max(tree[2 * node], tree[2 * node + 1]);
  }
  std::vector<uint64_t> peaks;
  for (const Item& item : instance.items) {
    uint64_t& peak = peaks.emplace_back();
    ForEachCover(leaves, item.lower, item.upper,
                 [&](uint32_t node) { peak = std::max(peak, tree[node]); });
  }
  return peaks;
}

}  // namespace berth::planner
