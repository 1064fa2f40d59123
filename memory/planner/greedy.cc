#include "berth/memory/planner/greedy.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

#include "berth/memory/planner/shape_fit.h"
#include "berth/memory/planner/skyline.h"

namespace berth::planner {
namespace {

constexpr int kPatience = 16;  // Fruitless revisions before a lineage returns to its best order.
constexpr uint64_t kLeaderShare = 4;  // How much more work the best lineage gets than each other.
constexpr uint32_t kPromotionPercent = 170;
constexpr uint64_t kWorkPerComparison = 6;

}  // namespace

Greedy::Greedy(const Instance& instance) : instance_(instance) {
  if (instance.shape_set != nullptr) {
    lineages_ = {
        {FitShapesAfterSkyline, Rule::kArea},     {FitShapes, Rule::kSizeAlone},
        {FitShapesAfterSkyline, Rule::kSize},     {FitShapesAfterSkyline, Rule::kCrowdedArea},
        {FitShapesAfterSkyline, Rule::kLifetime}, {FitShapes, Rule::kArea}};
  } else if (instance.streams == 1) {
    lineages_ = {{PackSkyline, Rule::kArea},
                 {PackSkyline, Rule::kSize},
                 {PackSkyline, Rule::kCrowdedArea},
                 {PackSkyline, Rule::kLifetime},
                 {FirstFit, Rule::kSizeAlone}};
  } else {
    lineages_ = {{FirstFit, Rule::kSizeAlone},
                 {FirstFit, Rule::kSizeAlone, /*by_stream=*/true},
                 {FirstFit, Rule::kSize},
                 {FirstFit, Rule::kCrowdedArea},
                 {FirstFit, Rule::kArea}};
  }
}

const std::vector<uint64_t>& Greedy::Pass(uint64_t goal, uint64_t& work) {
  Lineage& lineage = Choose();
  if (lineage.priorities.empty()) {
    lineage.priorities = Priorities(instance_, lineage.rule);
  } else {
    if (++lineage.passes_since_best % kPatience == 0) lineage.priorities = lineage.best_priorities;
    Promote(lineage, std::midpoint(goal, lineage.best_height));
  }

  std::vector<uint32_t> order(instance_.items.size());
  std::ranges::iota(order, 0U);
  std::ranges::sort(order, {}, [&](uint32_t index) {
    return std::tuple(lineage.by_stream ? instance_.births[index].front().stream : 0,
                      -lineage.priorities[index], index);
  });
  uint64_t effort =
      kWorkPerComparison * (order.size() * std::bit_width(order.size()) + instance_.sections);
  lineage.offsets = lineage.pack(instance_, order, effort);
  lineage.work += effort;
  work += effort;

  if (const uint64_t height = Height(instance_, lineage.offsets); height < lineage.best_height) {
    lineage.best_height = height;
    lineage.best_priorities = lineage.priorities;
    lineage.passes_since_best = 0;
  }
  return lineage.offsets;
}

Greedy::Lineage& Greedy::Choose() {
  const Lineage* leader = &*std::ranges::min_element(lineages_, {}, &Lineage::best_height);
  return *std::ranges::min_element(lineages_, {}, [&](const Lineage& lineage) {
    return &lineage == leader ? lineage.work / kLeaderShare : lineage.work;
  });
}

void Greedy::Promote(Lineage& lineage, uint64_t limit) {
  // Counts the items that end above the limit in each section.
  std::vector<uint64_t> excess(instance_.sections + 1);
  for (size_t index = 0; index < instance_.items.size(); ++index) {
    const Item& item = instance_.items[index];
    if (item.End(lineage.offsets[index]) <= limit) continue;
    ++excess[item.lower];
    --excess[item.upper];
  }
  std::partial_sum(excess.begin(), excess.end(), excess.begin());
  const std::vector<uint64_t> involved = PeakDuringLifetimes(instance_, excess);
  for (size_t index = 0; index < involved.size(); ++index) {
    if (involved[index] > 0) lineage.priorities[index] *= RandomFactor(random_, kPromotionPercent);
  }
}

}  // namespace berth::planner
