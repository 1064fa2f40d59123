// Tasks, with their operands, argument blocks and sites.

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "berth/base/bytes.h"
#include "berth/model_args/stages.h"
#include "berth/proto/model.pb.h"

namespace berth::planning {
namespace {

constexpr int kMaxTasks = 4'000'000;
constexpr size_t kMaxOperands = 32'000'000;
constexpr uint32_t kMaxStreams = 64;
constexpr uint64_t kMaxByValueBytes = 32 * kKiB;

template <class Array>
Slice SliceFrom(size_t first, const Array& array) {
  return {static_cast<uint32_t>(first), static_cast<uint32_t>(array.size() - first)};
}

class TaskImporter {
 public:
  explicit TaskImporter(Plan& plan) : plan_(plan), read_only_(plan.allocations.size()) {
    for (const Plan::Tensor& input : plan.inputs) {
      if (input.zero_copy && !input.reference) read_only_[Index(input.region.allocation)] = true;
    }
  }

  absl::Status CheckWritable(const Plan::Region& region) const {
    const Plan::Allocation& home = plan_[region.allocation];
    if (home.kind == AllocationKind::kWeights) {
      return BadModel("writes to the weights '", home.name,
                      "', which all contexts share; use a persistent allocation");
    }
    if (!read_only_[Index(region.allocation)]) return absl::OkStatus();
    return BadModel("writes to the input in '", home.name, "', which is not marked as a reference");
  }

  absl::Status Import(const proto::Task& source) {
    Plan::Task& task = plan_.tasks.emplace_back();
    task.name = source.name();
    task.stream = source.stream();
    if (task.stream >= plan_.stream_count) {
      return BadModel("is on stream ", task.stream, ", but stream_count is ", plan_.stream_count);
    }
    const size_t first_operand = plan_.operands.size();
    for (const proto::Operand& operand : source.operands()) {
      if (absl::Status status = ImportOperand(operand); !status.ok()) {
        return BadModel("operand ", plan_.operands.size() - first_operand, ": ", status.message());
      }
    }
    task.operands = SliceFrom(first_operand, plan_.operands);
    switch (source.work_case()) {
      case proto::Task::kLaunch:
        return ImportLaunch(source.launch(), task);
      case proto::Task::kCopy:
        return ImportCopy(task);
      case proto::Task::kRecord:
      case proto::Task::kWait:
        return ImportEvent(source, task);
      default:
        return BadModel("has no launch, copy, record or wait");
    }
  }

 private:
  absl::Status ImportOperand(const proto::Operand& source) {
    if (!proto::Operand::Role_IsValid(source.role())) return BadModel("unknown role");
    BERTH_ASSIGN_OR_RETURN(const Plan::Region region,
                           MakeRegion(plan_, source.allocation(), source.offset(), source.bytes()));
    if (source.role() != proto::Operand::INPUT) BERTH_RETURN_IF_ERROR(CheckWritable(region));
    plan_.operands.push_back(
        {region, static_cast<OperandRole>(source.role()), source.fixed(), source.unremappable()});
    return absl::OkStatus();
  }

  absl::Status ImportCopy(Plan::Task& task) const {
    task.kind = TaskKind::kCopy;
    task.copies = true;
    const auto operands = task.operands.Of(plan_.operands);
    if (operands.size() != 2 || operands[0].role != OperandRole::kInput ||
        operands[1].role != OperandRole::kOutput) {
      return BadModel("a copy takes one input and then one output");
    }
    const Plan::Region& from = operands[0].region;
    const Plan::Region& to = operands[1].region;
    if (from.bytes != to.bytes || !std::ranges::equal(ScaleOf(from), ScaleOf(to))) {
      return BadModel("the two ends of the copy differ in size");
    }
    if (from.allocation == to.allocation && from.offset < to.end() && to.offset < from.end()) {
      return BadModel("the two ends of the copy overlap");
    }
    return absl::OkStatus();
  }

  std::span<const AllocationId> ScaleOf(const Plan::Region& region) const {
    if (!plan_.CoversAllocation(region)) return {};
    return plan_[region.allocation].scaled_by;
  }

  absl::Status ImportEvent(const proto::Task& source, Plan::Task& task) {
    if (task.operands.count != 0) return BadModel("a record or wait has no operands");
    if (source.has_record()) {
      task.kind = TaskKind::kRecord;
      task.event = events_.try_emplace(source.record(), plan_.event_count).first->second;
      plan_.event_count = events_.size();
      return absl::OkStatus();
    }
    const auto event = events_.find(source.wait());
    if (event == events_.end()) {
      return BadModel("waits for event ", source.wait(), ", which no earlier task records");
    }
    task.kind = TaskKind::kWait;
    task.event = event->second;
    return absl::OkStatus();
  }

  absl::Status ImportLaunch(const proto::Launch& source, Plan::Task& task) {
    task.kind = TaskKind::kLaunch;
    task.copies = source.copies();
    if (source.kernel().empty()) return BadModel("names no kernel");
    if (source.by_value() && !source.blocks().empty()) {
      return BadModel("by_value applies to the default block; give a block's placement instead");
    }
    for (const int table : source.reserves()) {
      if (table < 0 || table >= kTableCount) return BadModel("can reserve room only in a table");
      task.reserves |= 1 << table;
    }
    const size_t first_block = plan_.blocks.size();
    if (source.blocks().empty()) {
      BERTH_RETURN_IF_ERROR(
          AddDefaultBlock(source.by_value() ? Placement::kByValue : Placement::kHbm, task));
    }
    for (const proto::ArgumentBlock& block : source.blocks()) {
      if (absl::Status status = ImportBlock(block, first_block, task); !status.ok()) {
        return BadModel("block ", plan_.blocks.size() - first_block, ": ", status.message());
      }
    }
    task.blocks = SliceFrom(first_block, plan_.blocks);
    return absl::OkStatus();
  }

  absl::Status AddBlock(const Plan::Block& block) {
    if (block.placement == Placement::kByValue && block.bytes > kMaxByValueBytes) {
      return BadModel("passes more than ", FormatBytes(kMaxByValueBytes), " by value");
    }
    block_bytes_ += block.bytes;
    if (block_bytes_ > kMaxTableBytes) {
      return BadModel("takes the model's arguments past ", FormatBytes(kMaxTableBytes));
    }
    plan_.blocks.push_back(block);
    return absl::OkStatus();
  }

  absl::Status AddDefaultBlock(Placement placement, const Plan::Task& task) {
    const size_t first_site = plan_.sites.size();
    for (uint32_t i = 0; i < task.operands.count; ++i) {
      plan_.sites.push_back({.allocation = task.operands.Of(plan_.operands)[i].region.allocation,
                             .position = 8 * i,
                             .operand = i});
    }
    return AddBlock({.placement = placement,
                     .bytes = 8 * task.operands.count,
                     .sites = SliceFrom(first_site, plan_.sites)});
  }

  absl::Status ImportBlock(const proto::ArgumentBlock& source, size_t first_block,
                           const Plan::Task& task) {
    if (!proto::Placement_IsValid(source.placement())) return BadModel("unknown placement");
    Plan::Block block{.placement = static_cast<Placement>(source.placement()),
                      .bytes = source.bytes()};
    for (const Plan::Block& earlier : std::span(plan_.blocks).subspan(first_block)) {
      if (earlier.placement == block.placement) {
        return BadModel("is the task's second ", Name(block.placement), " block");
      }
    }
    if (source.content().size() > block.bytes) {
      return BadModel("has ", block.bytes, " bytes, but ", source.content().size(), " of content");
    }
    const size_t first_byte = plan_.contents.size();
    plan_.contents.append_range(std::as_bytes(std::span(source.content())));
    block.content = SliceFrom(first_byte, plan_.contents);

    const size_t first_site = plan_.sites.size();
    for (const proto::Site& site : source.sites()) {
      if (absl::Status status = ImportSite(site, block, task); !status.ok()) {
        return BadModel("site at position ", site.position(), ": ", status.message());
      }
    }
    block.sites = SliceFrom(first_site, plan_.sites);
    const auto sites = block.sites.Of(plan_.sites);
    std::ranges::sort(sites, {}, &Plan::Site::position);
    for (const auto& [site, next] : std::views::pairwise(sites)) {
      if (site.position + SiteBytes(site.format) > next.position) {
        return BadModel("the sites at positions ", site.position, " and ", next.position,
                        " overlap");
      }
    }
    return AddBlock(block);
  }

  absl::Status ImportSite(const proto::Site& source, const Plan::Block& block,
                          const Plan::Task& task) {
    if (!proto::Site::Format_IsValid(source.format())) return BadModel("unknown format");
    Plan::Site site{.offset = source.offset(),
                    .position = source.position(),
                    .operand = source.operand(),
                    .format = static_cast<SiteFormat>(source.format())};
    if (uint64_t{site.position} + SiteBytes(site.format) > block.bytes) {
      return BadModel("runs past the block's ", block.bytes, " bytes");
    }
    if (source.has_dimension()) {
      if (source.dimension() >= plan_.dimensions.size()) {
        return BadModel("no dimension ", source.dimension());
      }
      site.allocation = plan_.dimensions[source.dimension()].allocation;
    } else {
      if (!source.has_operand()) return BadModel("names no operand or dimension");
      if (site.operand >= task.operands.count) return BadModel("no operand ", site.operand);
      const Plan::Region& region = task.operands.Of(plan_.operands)[site.operand].region;
      if (site.offset > region.bytes) {
        return BadModel("offset ", site.offset, " is past the operand's ", region.bytes, " bytes");
      }
      site.allocation = region.allocation;
    }
    plan_.sites.push_back(site);
    return absl::OkStatus();
  }

  Plan& plan_;
  std::vector<bool> read_only_;                     // By allocation.
  absl::flat_hash_map<uint32_t, uint32_t> events_;  // From the message's numbers to the plan's.
  uint64_t block_bytes_ = 0;
};

}  // namespace

absl::Status ImportTasks(const proto::CompiledModel& model, Plan& plan) {
  if (model.tasks_size() > kMaxTasks) return BadModel("more than ", kMaxTasks, " tasks");
  if (model.stream_count() > kMaxStreams) return BadModel("more than ", kMaxStreams, " streams");
  size_t operands = 0;
  for (const proto::Task& task : model.tasks()) operands += task.operands_size();
  if (operands > kMaxOperands) return BadModel("more than ", kMaxOperands, " operands");
  plan.stream_count = std::max(model.stream_count(), 1u);
  plan.tasks.reserve(model.tasks_size());
  plan.blocks.reserve(model.tasks_size());
  plan.operands.reserve(operands);
  plan.sites.reserve(operands);

  TaskImporter importer(plan);
  for (const Plan::Tensor& input : plan.inputs) {
    if (input.zero_copy) continue;
    if (absl::Status status = importer.CheckWritable(input.region); !status.ok()) {
      return BadModel("copying input '", input.name, "' ", status.message());
    }
  }
  for (const proto::Task& task : model.tasks()) {
    if (absl::Status status = importer.Import(task); !status.ok()) {
      return BadModel(plan.TaskLabel(plan.tasks.size() - 1), ": ", status.message());
    }
  }
  return absl::OkStatus();
}

}  // namespace berth::planning
