#include "berth/memory/planner/instance.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <tuple>
#include <utility>

namespace berth::planner {
namespace {

void SortItems(std::vector<Item>& items) {
  std::ranges::sort(items, {}, [](const Item& item) {
    return std::tie(item.lower, item.upper, item.size, item.buffer);
  });
}

void ChooseGranule(const Problem& problem, Instance& instance) {
  uint64_t common_alignment = 0;
  for (const Item& item : instance.items) {
    common_alignment = std::gcd(common_alignment, item.alignment);
  }
  uint64_t granule = 0;
  for (Item& item : instance.items) {
    item.padding = RoundUp(item.size, common_alignment) - item.size;
    item.size += item.padding;
    granule = std::gcd(granule, item.size);
    if (item.is_fixed) {
      granule = std::gcd(granule, problem.constraints[item.buffer].fixed_offset.value_or(0));
    }
  }
  // One item that must move off the sizes' grid takes those above it along.
  const bool constrained = std::ranges::any_of(
      instance.items, [&](const Item& item) { return granule % item.alignment != 0; });
  instance.granule = constrained ? common_alignment : granule;
  for (Item& item : instance.items) {
    if (instance.granule % item.alignment == 0) item.alignment = 1;
  }
}

void AddShapesIfConstrained(const Problem& problem, Instance& instance) {
  const auto is_constrained = [&](const Item& item) {
    const Constraints& constraints = problem.constraints[item.buffer];
    return constraints.fixed_offset || constraints.hint || !constraints.gaps.empty();
  };
  if (problem.constraints.empty() || std::ranges::none_of(instance.items, is_constrained)) return;
  const std::vector<uint32_t> buffers(std::from_range,
                                      std::views::transform(instance.items, &Item::buffer));
  instance.shape_set = std::make_unique<ShapeSet>(MakeShapes(problem, buffers));
}

void CutSequence(const Problem& problem, std::vector<Item> items,
                 absl::FunctionRef<void(Instance)> visit) {
  // At equal times, ends sort before starts.
  std::vector<std::tuple<int64_t, bool, uint32_t>> events;
  for (uint32_t index = 0; index < items.size(); ++index) {
    const Buffer& buffer = problem.buffers[items[index].buffer];
    events.emplace_back(buffer.lower, true, index);
    events.emplace_back(buffer.upper, false, index);
  }
  std::ranges::sort(events);

  Instance part;
  size_t live = 0;
  bool growing = false;
  for (const auto& [time, starts, index] : events) {
    if (growing && !starts) ++part.sections;
    growing = starts;
    if (starts) {
      items[index].lower = part.sections;
      ++live;
      continue;
    }
    items[index].upper = part.sections;
    part.items.push_back(items[index]);
    if (--live > 0) continue;

    ChooseGranule(problem, part);
    SortItems(part.items);
    for (const Item& item : part.items) {
      part.births.push_back({Birth{.section = item.lower}});
      part.releases.push_back(item.upper);
    }
    AddShapesIfConstrained(problem, part);
    visit(std::exchange(part, {}));
  }
}

// Element [step * streams + s] is the first step of stream s that is ordered after `step`, or the
// number of steps if none is.
std::vector<int32_t> FirstSuccessors(const std::vector<Step>& schedule, size_t streams) {
  const auto steps = static_cast<int32_t>(schedule.size());
  std::vector<int32_t> first(schedule.size() * streams, steps);
  const auto precede = [&](int64_t earlier, int32_t later) {
    int32_t* row = &first[earlier * streams];
    for (size_t s = 0; s < streams; ++s) row[s] = std::min(row[s], first[later * streams + s]);
    row[schedule[later].stream] = std::min(row[schedule[later].stream], later);
  };
  std::vector<int32_t> next_on_stream(streams, steps);
  for (int32_t step = steps - 1; step >= 0; --step) {
    int32_t& next = next_on_stream[schedule[step].stream];
    if (next < steps) precede(step, next);
    next = step;
    for (int64_t earlier : schedule[step].after) precede(earlier, step);
  }
  return first;
}

Instance CutSchedule(const Problem& problem, std::vector<Item> items, size_t streams) {
  for (Item& item : items) {
    item.lower = static_cast<int32_t>(problem.buffers[item.buffer].lower);
    item.upper = static_cast<int32_t>(problem.buffers[item.buffer].upper);
  }
  Instance instance = {.items = std::move(items),
                       .sections = static_cast<int32_t>(problem.schedule.size()),
                       .streams = static_cast<uint32_t>(streams)};
  ChooseGranule(problem, instance);
  SortItems(instance.items);

  const std::vector<int32_t> successors = FirstSuccessors(problem.schedule, streams);
  instance.births.resize(instance.items.size());
  instance.releases.resize(instance.items.size() * streams);
  for (size_t index = 0; index < instance.items.size(); ++index) {
    const Buffer& buffer = problem.buffers[instance.items[index].buffer];
    std::vector<int64_t> uses = buffer.uses;
    uses.insert(uses.end(), {buffer.lower, buffer.upper - 1});
    std::ranges::sort(uses);
    uses.erase(std::ranges::unique(uses).begin(), uses.end());

    std::vector<int32_t> after_some_use(streams, instance.sections);
    int32_t* after_every_use = &instance.releases[index * streams];
    for (int64_t use : uses) {
      const uint32_t stream = problem.schedule[use].stream;
      if (use < after_some_use[stream]) {
        instance.births[index].push_back({stream, static_cast<int32_t>(use)});
      }
      for (size_t s = 0; s < streams; ++s) {
        after_some_use[s] = std::min(after_some_use[s], successors[use * streams + s]);
        after_every_use[s] = std::max(after_every_use[s], successors[use * streams + s]);
      }
    }
  }
  return instance;
}

}  // namespace

void ForEachPart(const Problem& problem, absl::FunctionRef<void(Instance)> visit) {
  std::vector<Item> items;
  for (uint32_t index = 0; index < problem.buffers.size(); ++index) {
    const Buffer& buffer = problem.buffers[index];
    if (buffer.size == 0) continue;
    const bool is_fixed = !problem.constraints.empty() && problem.constraints[index].fixed_offset;
    items.push_back({.buffer = index,
                     .is_fixed = is_fixed,
                     .size = buffer.size,
                     .alignment = buffer.alignment});
  }
  uint32_t streams = 1;
  for (const Step& step : problem.schedule) streams = std::max(streams, step.stream + 1);
  if (streams == 1) {
    CutSequence(problem, std::move(items), visit);
  } else if (!items.empty()) {
    visit(CutSchedule(problem, std::move(items), streams));
  }
}

std::vector<uint64_t> SectionLoads(const Instance& instance) {
  std::vector<uint64_t> loads(instance.sections + 1);
  for (const Item& item : instance.items) {
    loads[item.lower] += item.size;
    loads[item.upper] -= item.size;
  }
  loads.pop_back();
  std::partial_sum(loads.begin(), loads.end(), loads.begin());
  return loads;
}

uint64_t Height(const Instance& instance, const std::vector<uint64_t>& offsets) {
  uint64_t height = 0;
  for (size_t index = 0; index < offsets.size(); ++index) {
    height = std::max(height, instance.items[index].End(offsets[index]));
  }
  return height;
}

}  // namespace berth::planner
