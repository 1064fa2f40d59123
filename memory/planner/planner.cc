#include "berth/memory/planner/planner.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <queue>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/memory/planner/bound.h"
#include "berth/memory/planner/greedy.h"
#include "berth/memory/planner/instance.h"
#include "berth/memory/planner/search.h"
#include "berth/memory/planner/shape_fit.h"
#include "berth/memory/planner/validator.h"

namespace berth::planner {
namespace {

bool HasHints(const Instance& instance) {
  return instance.shape_set != nullptr &&
         std::ranges::any_of(instance.shape_set->shapes,
                             [](const Shape& shape) { return shape.hint.has_value(); });
}

// Copies `item_offsets` into `buffer_offsets`, which is indexed by buffer.
void StoreOffsets(const Instance& instance, const std::vector<uint64_t>& item_offsets,
                  std::vector<uint64_t>& buffer_offsets) {
  for (size_t index = 0; index < item_offsets.size(); ++index) {
    buffer_offsets[instance.items[index].buffer] = item_offsets[index];
  }
}

// An independent part of the problem, and the best that is known about it.
class Part {
 public:
  // Keeps its best packing in `offsets`, which is indexed by buffer.
  Part(Instance instance, std::vector<uint64_t>& offsets)
      : instance_(std::move(instance)),
        offsets_(offsets),
        greedy_(instance_),
        search_(instance_),
        least_search_height_(instance_.HasGaps() ? LowerBound(instance_) : 0) {}

  uint64_t height() const { return height_; }
  // The search has shown that no packing is lower than this.
  uint64_t least() const { return instance_.HasGaps() ? 0 : least_search_height_; }

  void RunHeuristic(uint64_t goal) {
    uint64_t work = 0;
    if (HasHints(instance_)) Consider(FitShapesAroundHints(instance_, UINT64_MAX, work));
    for (size_t pass = 0; pass < Greedy::kQuickPasses && height_ > goal; ++pass) {
      if (pass >= kLeastPasses && work > kWorkPerSecond) break;
      Consider(greedy_.Pass(goal, work));
    }
  }

  // Makes one more try for `goal`, which must be below height() and not known to be impossible. If
  // `any_gain`, heights between the two are worth having too. Returns the work done.
  uint64_t Improve(uint64_t goal, bool any_gain, uint64_t allowance) {
    // Only gaps can put the goal below what the search can reach.
    const uint64_t search_goal = std::max(goal, least_search_height_);
    const bool searchable = instance_.streams == 1 && instance_.items.size() <= Search::kMaxItems &&
                            search_goal < height_ && (any_gain || search_goal == goal);
    uint64_t work = 0;
    if (!searchable || kSearchShare * greedy_work_ < search_work_) {
      Consider(greedy_.Pass(goal, work));
      greedy_work_ += work;
    } else {
      const uint64_t capacity = any_gain ? NextTarget(search_goal) : goal;
      const Search::Result result = search_.Attempt(capacity, allowance, work);
      if (result.impossible) least_search_height_ = NextPossibleHeight(capacity);
      if (!result.offsets.empty()) Consider(result.offsets);
      search_work_ += work;
    }
    // The last few bytes of padding are worth only a little of the budget.
    const bool all_but_padding = any_gain && height_ <= RoundUp(goal, instance_.granule);
    return all_but_padding ? kPaddingSurcharge * work : work;
  }

 private:
  static constexpr size_t kLeastPasses = 2;    // For parts so large that passes take seconds.
  static constexpr uint64_t kSearchShare = 4;  // The search's work for each unit of greedy work.
  static constexpr uint64_t kPaddingSurcharge = 32;

  // Cycles from the goal itself to ever smaller steps below the best height.
  uint64_t NextTarget(uint64_t goal) {
    constexpr uint64_t kDivisors[] = {1, 2, 1, 4, 16};
    const uint64_t divisor = kDivisors[targets_++ % std::size(kDivisors)];
    return height_ - std::max<uint64_t>(1, (height_ - goal) / divisor);
  }

  uint64_t NextPossibleHeight(uint64_t height) const {
    uint64_t next = UINT64_MAX;
    for (const Item& item : instance_.items) {
      next = std::min(next, RoundUp(height + 1 + item.padding, instance_.granule) - item.padding);
    }
    return next;
  }

  void Consider(const std::vector<uint64_t>& offsets) {
    const uint64_t height = Height(instance_, offsets);
    if (height >= height_) return;
    height_ = height;
    StoreOffsets(instance_, offsets, offsets_);
  }

  const Instance instance_;
  std::vector<uint64_t>& offsets_;
  uint64_t height_ = UINT64_MAX;
  Greedy greedy_;
  Search search_;
  uint64_t least_search_height_;  // No packing that ignores gaps is lower.
  uint64_t greedy_work_ = 0;
  uint64_t search_work_ = 0;
  uint64_t targets_ = 0;
};

// Empty buffers belong to no part. Those without a fixed offset stay at 0.
void PlaceEmptyBuffers(const Problem& problem, Plan& plan) {
  for (size_t index = 0; index < problem.constraints.size(); ++index) {
    if (problem.buffers[index].size > 0) continue;
    plan.offsets[index] = problem.constraints[index].fixed_offset.value_or(0);
    plan.height = std::max(plan.height, plan.offsets[index]);
  }
}

// Replaces the packing of each part with one that follows its hints, if that fits `max_height`.
void ApplyHints(const Problem& problem, uint64_t max_height, Plan& plan) {
  ForEachPart(problem, [&](const Instance& part) {
    if (!HasHints(part)) return;
    uint64_t work = 0;
    const std::vector<uint64_t> offsets = FitShapesAroundHints(part, max_height, work);
    if (Height(part, offsets) <= max_height) StoreOffsets(part, offsets, plan.offsets);
  });
  plan.height = 0;
  for (size_t index = 0; index < problem.buffers.size(); ++index) {
    plan.height = std::max(plan.height, plan.offsets[index] + problem.buffers[index].size);
  }
}

}  // namespace

absl::StatusOr<uint64_t> LowerBound(const Problem& problem) {
  BERTH_RETURN_IF_ERROR(CheckProblem(problem));
  uint64_t bound = 0;
  for (size_t index = 0; index < problem.constraints.size(); ++index) {
    const uint64_t offset = problem.constraints[index].fixed_offset.value_or(0);
    bound = std::max(bound, offset + problem.buffers[index].size);
  }
  ForEachPart(problem, [&](const Instance& part) {
    bound = std::max(bound, part.HasGaps() ? ComputePeakLoad(*part.shape_set) : LowerBound(part));
  });
  return bound;
}

absl::StatusOr<Plan> Solve(const Problem& problem, const Options& options) {
  BERTH_ASSIGN_OR_RETURN(const uint64_t bound, LowerBound(problem));
  if (const std::optional<Overlap> overlap = FindFixedOverlap(problem)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "buffers ", overlap->first_buffer, " and ", overlap->second_buffer,
        " are live together, and their fixed offsets make them share byte ", overlap->offset));
  }
  Plan plan = {.offsets = std::vector<uint64_t>(problem.buffers.size()), .lower_bound = bound};
  if (options.capacity && *options.capacity < plan.lower_bound) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "no plan fits in ", *options.capacity, " bytes: the lower bound is ", plan.lower_bound,
        " bytes, which can all be live at once",
        problem.constraints.empty() ? "" : " or are required by one buffer's offset and size"));
  }
  PlaceEmptyBuffers(problem, plan);

  uint64_t least = plan.lower_bound;
  const auto goal = [&] { return options.capacity.value_or(least); };
  std::vector<std::unique_ptr<Part>> parts;
  std::priority_queue<std::pair<uint64_t, size_t>> highest;  // Heights, and indices in `parts`.
  ForEachPart(problem, [&](Instance instance) {
    auto part = std::make_unique<Part>(std::move(instance), plan.offsets);
    part->RunHeuristic(goal());
    if (part->height() <= goal()) {
      plan.height = std::max(plan.height, part->height());
    } else {
      highest.emplace(part->height(), parts.size());
      parts.push_back(std::move(part));
    }
  });

  for (uint64_t work = 0; !highest.empty() && highest.top().first > goal() && least <= goal() &&
                          work < options.budget;) {
    if (options.progress) options.progress(work, highest.top().first);
    const size_t index = highest.top().second;
    highest.pop();
    work += parts[index]->Improve(goal(), /*any_gain=*/!options.capacity, options.budget - work);
    least = std::max(least, parts[index]->least());
    highest.emplace(parts[index]->height(), index);
  }
  if (!highest.empty()) plan.height = std::max(plan.height, highest.top().first);
  if (CountHints(problem) > 0) ApplyHints(problem, options.capacity.value_or(plan.height), plan);
  plan.optimal = plan.height == least;

  if (!options.capacity || plan.height <= *options.capacity) return plan;
  const std::string known = absl::StrCat("the lower bound is ", plan.lower_bound,
                                         " bytes and the best plan found needs ", plan.height);
  if (least > *options.capacity) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "no plan fits in ", *options.capacity, " bytes, as an exhaustive search shows; ", known));
  }
  return absl::DeadlineExceededError(
      absl::StrCat("the search ran out of budget before it found a plan within ", *options.capacity,
                   " bytes, though one may exist; ", known));
}

}  // namespace berth::planner
