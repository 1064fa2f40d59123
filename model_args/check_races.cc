// Finds two unordered tasks that access the same bytes, at least one of them writing.
//
// A sweep over addresses keeps the accesses that cover the current address, in task order. While
// they are free of races, their writes form a happens-before chain, and each read lies between two
// links of it. So by transitivity a new access needs comparing only with the nearest write on each
// side and, if it is a write, with each stream's nearest read on each side. The time is
// O(n log n + n * stream_count) for n operands, however they overlap.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "berth/model_args/index_set.h"
#include "berth/model_args/stages.h"

namespace berth::planning {
namespace {

struct MemoryAccess {
  Plan::Region region;
  uint32_t task = 0;
  bool writes = false;
};

// In task order, the accesses to each allocation that is written and that several streams use.
std::vector<MemoryAccess> ListSharedAccesses(const Plan& plan) {
  std::vector<uint64_t> stream_masks(plan.allocations.size());
  for (const Plan::Task& task : plan.tasks) {
    for (const Plan::Operand& operand : task.operands.Of(plan.operands)) {
      stream_masks[Index(operand.region.allocation)] |= uint64_t{1} << task.stream;
    }
  }
  std::vector<MemoryAccess> accesses;
  for (uint32_t task = 0; task < plan.tasks.size(); ++task) {
    for (const Plan::Operand& operand : plan.tasks[task].operands.Of(plan.operands)) {
      const AllocationId id = operand.region.allocation;
      if (operand.region.bytes == 0 || !plan[id].written ||
          std::has_single_bit(stream_masks[Index(id)])) {
        continue;
      }
      accesses.push_back({operand.region, task, operand.role != OperandRole::kInput});
    }
  }
  return accesses;
}

// The accesses that cover one address, by their indexes in `accesses`.
class ActiveAccesses {
 public:
  ActiveAccesses(const std::vector<MemoryAccess>& accesses, const TaskOrder& order,
                 uint32_t stream_count)
      : accesses_(accesses),
        order_(order),
        writes_(accesses.size()),
        reads_by_stream_(stream_count, writes_) {}

  void Insert(uint32_t index) { GetSet(index).Insert(index); }
  void Erase(uint32_t index) { GetSet(index).Erase(index); }

  // An active access that races with access `index`.
  std::optional<uint32_t> FindRace(uint32_t index) const {
    if (const std::optional<uint32_t> write = FindUnordered(writes_, index)) return write;
    if (!accesses_[index].writes) return std::nullopt;
    for (const IndexSet& reads : reads_by_stream_) {
      if (const std::optional<uint32_t> read = FindUnordered(reads, index)) return read;
    }
    return std::nullopt;
  }

 private:
  IndexSet& GetSet(uint32_t index) {
    const MemoryAccess& access = accesses_[index];
    return access.writes ? writes_ : reads_by_stream_[order_.GetStream(access.task)];
  }

  bool AreOrdered(uint32_t earlier_index, uint32_t later_index) const {
    const uint32_t earlier = accesses_[earlier_index].task;
    const uint32_t later = accesses_[later_index].task;
    return earlier == later || order_.HappensBefore(earlier, later);
  }

  // The elements of `chain` are totally ordered by happens-before.
  std::optional<uint32_t> FindUnordered(const IndexSet& chain, uint32_t index) const {
    if (chain.empty()) return std::nullopt;
    const std::optional<uint32_t> predecessor = chain.FindPredecessor(index);
    if (predecessor.has_value() && !AreOrdered(*predecessor, index)) return predecessor;
    const std::optional<uint32_t> successor = chain.FindSuccessor(index);
    if (successor.has_value() && !AreOrdered(index, *successor)) return successor;
    return std::nullopt;
  }

  const std::vector<MemoryAccess>& accesses_;
  const TaskOrder& order_;
  IndexSet writes_;
  std::vector<IndexSet> reads_by_stream_;
};

absl::Status MakeRaceError(const Plan& plan, const MemoryAccess& earlier,
                           const MemoryAccess& later) {
  const auto describe = [&](const MemoryAccess& access) {
    return absl::StrCat(plan.TaskLabel(access.task), " on stream ", plan.tasks[access.task].stream,
                        access.writes ? " writes" : " reads");
  };
  const AllocationId id = earlier.region.allocation;
  return BadModel("data race: ", describe(earlier), ", and ", describe(later), ", bytes [",
                  std::max(earlier.region.offset, later.region.offset), ", ",
                  std::min(earlier.region.end(), later.region.end()), ") of allocation ", Index(id),
                  " '", plan[id].name, "'; order the two tasks with a record and a wait");
}

// Where an access begins or ends, with all allocations laid end to end.
struct Endpoint {
  uint64_t address = 0;
  uint32_t access_index = 0;
};

}  // namespace

absl::Status CheckRaces(const Plan& plan, const TaskOrder& order) {
  const std::vector<MemoryAccess> accesses = ListSharedAccesses(plan);
  if (accesses.empty()) return absl::OkStatus();

  std::vector<uint64_t> base_addresses = {0};
  for (const Plan::Allocation& allocation : plan.allocations) {
    base_addresses.push_back(base_addresses.back() + allocation.bytes);
  }
  std::vector<Endpoint> begins(accesses.size());
  std::vector<Endpoint> ends(accesses.size());
  for (uint32_t index = 0; index < accesses.size(); ++index) {
    const Plan::Region& region = accesses[index].region;
    begins[index] = {base_addresses[Index(region.allocation)] + region.offset, index};
    ends[index] = {begins[index].address + region.bytes, index};
  }
  // A stable sort keeps equal addresses in task order, which the sweep accesses sequentially.
  std::ranges::stable_sort(begins, {}, &Endpoint::address);
  std::ranges::stable_sort(ends, {}, &Endpoint::address);

  ActiveAccesses active(accesses, order, plan.stream_count);
  auto next_end = ends.begin();
  for (const auto [address, index] : begins) {
    for (; next_end->address <= address; ++next_end) active.Erase(next_end->access_index);
    if (const std::optional<uint32_t> other = active.FindRace(index)) {
      return MakeRaceError(plan, accesses[std::min(index, *other)],
                           accesses[std::max(index, *other)]);
    }
    active.Insert(index);
  }
  return absl::OkStatus();
}

}  // namespace berth::planning
