#include "berth/cli/inspect_command.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "berth/base/status_macros.h"
#include "berth/cli/model_flags.h"
#include "berth/cli/model_summary.h"
#include "berth/cli/output_file.h"
#include "berth/integrations/onnx/messages.h"
#include "berth/proto/weights_reader.h"

namespace berth::cli {
namespace {

constexpr size_t kDefaultRowCount = 20;

struct InspectFlags {
  ModelFlags model;
  bool all = false;
  std::string report;
  bool json = false;
};

// The first `max_rows` of the indexes below `count`: those that `matters` picks, then the others,
// but listed in order.
template <class Predicate>
std::vector<size_t> Choose(size_t count, size_t max_rows, Predicate matters) {
  std::vector<size_t> indexes(std::from_range, std::views::iota(0uz, count));
  std::ranges::stable_partition(indexes, matters);
  indexes.resize(std::min(count, max_rows));
  std::ranges::sort(indexes);
  return indexes;
}

std::vector<Summary> TensorRows(std::span<const Plan::Tensor> tensors) {
  std::vector<Summary> rows;
  for (const Plan::Tensor& tensor : tensors) {
    const auto element = static_cast<proto::ElementType>(tensor.element_type);
    const char* const passed = tensor.host        ? "with the arguments"
                               : tensor.zero_copy ? "zero-copy"
                                                  : "copied";
    rows.emplace_back()
        .Text("name", "name", tensor.name)
        .Text("type", "type",
              absl::StrCat(absl::AsciiStrToLower(proto::ElementType_Name(element)), "[",
                           absl::StrJoin(tensor.shape, ","), "]"))
        .Bytes("bytes", "size", tensor.region.bytes)
        .Count("allocation", "allocation", Index(tensor.region.allocation))
        .Text("passed", "passed", absl::StrCat(passed, tensor.frozen ? ", frozen" : ""));
  }
  return rows;
}

void AddAllocations(const Plan& plan, size_t max_rows, Summary& summary) {
  const auto matters = [&](size_t i) {
    const AllocationKind kind = plan.allocations[i].kind;
    return kind != AllocationKind::kWeights && kind != AllocationKind::kRunTime;
  };
  std::vector<Summary> rows;
  for (const size_t i : Choose(plan.allocations.size(), max_rows, matters)) {
    const Plan::Allocation& allocation = plan.allocations[i];
    rows.emplace_back()
        .Count("index", "#", i)
        .Text("name", "name", allocation.name)
        .Text("kind", "kind", std::string(Name(allocation.kind)))
        .Text("memory", "memory", std::string(Name(allocation.memory_type)))
        .Bytes("bytes", "size", allocation.bytes)
        .Count("uses", "uses", allocation.hits);
  }
  AddFirstRows("allocations", "Allocations", std::move(rows), plan.allocations.size(), summary);
}

size_t CountBlocks(const Plan& plan, Placement placement, Partition partition) {
  size_t count = 0;
  for (const Plan::Task& task : plan.tasks) {
    if (task.partition != partition) continue;
    count += std::ranges::count(task.blocks.Of(plan.blocks), placement, &Plan::Block::placement);
  }
  return count;
}

Summary& AddExtent(Placement placement, Extent extent, Summary& row) {
  return row.Text("table", "table", std::string(Name(placement)))
      .Count("offset", "offset", extent.begin)
      .Bytes("bytes", "size", extent.bytes());
}

void AddTables(const Plan& plan, Summary& summary) {
  std::vector<Summary> partitions;
  std::vector<Summary> policies;
  for (int table = 0; table < kTableCount; ++table) {
    const auto placement = static_cast<Placement>(table);
    const Plan::Table& layout = plan.table(placement);
    if (layout.bytes() == 0) continue;
    for (int i = 0; i < kPartitionCount; ++i) {
      const auto partition = static_cast<Partition>(i);
      Summary& row =
          partitions.emplace_back().Text("partition", "partition", std::string(Name(partition)));
      AddExtent(placement, layout[partition], row)
          .Count("tasks", "tasks", CountBlocks(plan, placement, partition));
    }
    for (int i = 0; i < kPolicyCount; ++i) {
      const auto policy = static_cast<Policy>(i);
      AddExtent(placement, layout.Uploads(policy),
                policies.emplace_back().Text("policy", "policy", std::string(Name(policy))));
    }
  }
  summary.Table("partitions", "Partitions", std::move(partitions))
      .Table("policies", "The most that each policy uploads", std::move(policies));
}

std::string BlocksOf(const Plan& plan, const Plan::Task& task) {
  const auto describe = [](std::string* text, const Plan::Block& block) {
    absl::StrAppend(text, Name(block.placement));
    if (block.placement != Placement::kByValue) absl::StrAppend(text, "+", block.offset);
    absl::StrAppend(text, " (", block.bytes, " B)");
  };
  return absl::StrJoin(task.blocks.Of(plan.blocks), ", ", describe);
}

void AddTasks(const Plan& plan, size_t max_rows, Summary& summary) {
  const auto matters = [&](size_t i) { return plan.tasks[i].partition == Partition::kIo; };
  std::vector<Summary> rows;
  for (const size_t i : Choose(plan.tasks.size(), max_rows, matters)) {
    const Plan::Task& task = plan.tasks[i];
    rows.emplace_back()
        .Count("index", "#", i)
        .Text("name", "name", task.name)
        .Count("stream", plan.stream_count > 1 ? "stream" : "", task.stream)
        .Text("arguments", "arguments", BlocksOf(plan, task))
        .Text("partition", "partition", std::string(Name(task.partition)))
        .Text("reason", "because it", plan.ExplainPartition(i));
  }
  AddFirstRows("task_list", "Tasks", std::move(rows), plan.tasks.size(), summary);
}

absl::Status Inspect(InspectFlags& flags) {
  BERTH_ASSIGN_OR_RETURN(const onnx::Dimensions dimensions, flags.model.dimensions());
  if (!dimensions.empty() && !IsOnnx(flags.model.path())) {
    return absl::InvalidArgumentError("--dim needs an .onnx file");
  }
  BERTH_RETURN_IF_ERROR(CheckOutput(flags.report, flags.model.path()));
  BERTH_ASSIGN_OR_RETURN(const proto::CompiledModel model, flags.model.Load());
  BERTH_RETURN_IF_ERROR(flags.model.input_files().CheckNotOverwritten(flags.report));
  BERTH_ASSIGN_OR_RETURN(const Plan plan, onnx::At(flags.model.path(), MakePlan(model)));
  BERTH_RETURN_IF_ERROR(WeightsReader::Open(model, flags.model.folder()).status());
  const size_t max_rows =
      flags.all || flags.json ? std::numeric_limits<size_t>::max() : kDefaultRowCount;
  Summary summary;
  AddMemoryPlan(model, plan, summary);
  summary.Table("inputs", "Inputs", TensorRows(plan.inputs))
      .Table("outputs", "Outputs", TensorRows(plan.outputs));
  AddAllocations(plan, max_rows, summary);
  AddFeatureBuffers(model, max_rows, summary);
  AddTables(plan, summary);
  AddTasks(plan, max_rows, summary);
  BERTH_RETURN_IF_ERROR(WriteReport(flags.report, flags.model.path(), model, plan, summary));
  summary.Print(flags.json);
  return absl::OkStatus();
}

}  // namespace

Command InspectCommand() {
  const auto flags = std::make_shared<InspectFlags>();
  Command command = {
      .name = "inspect",
      .summary = "Show a model's allocations, argument tables and tasks",
      .details =
          "An argument table has one partition for each kind of address that its tasks hold. A "
          "run\n"
          "takes the policy that covers whatever moved. Long lists are cut short without --all.",
      .flags = flags->model.Flags("An .onnx file or a compiled model"),
      .run = [flags] { return Inspect(*flags); }};
  command.flags.push_back({"--all", "", "List every allocation, buffer and task", &flags->all});
  command.flags.push_back(ReportFlag(&flags->report));
  command.flags.push_back(JsonFlag(&flags->json));
  return command;
}

}  // namespace berth::cli
