#include "berth/executor/model.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/executor/owned_memory.h"
#include "berth/executor/prefix_status.h"
#include "berth/proto/model_file.h"
#include "berth/proto/weights_reader.h"

namespace berth {
namespace {

using IndexByName = absl::flat_hash_map<std::string_view, size_t>;

IndexByName IndexTensors(std::span<const Plan::Tensor> tensors) {
  IndexByName index;
  for (size_t i = 0; i < tensors.size(); ++i) index.try_emplace(tensors[i].name, i);
  return index;
}

absl::StatusOr<size_t> FindTensor(const IndexByName& index, std::string_view what,
                                  std::string_view name) {
  const auto found = index.find(name);
  if (found != index.end()) return found->second;
  return absl::NotFoundError(absl::StrCat("the model has no ", what, " '", name, "'"));
}

KernelRequest::Arguments DescribeArguments(const proto::Launch& launch) {
  if (!launch.blocks().empty()) return KernelRequest::Arguments::kOther;
  return launch.by_value() ? KernelRequest::Arguments::kAddressesByValue
                           : KernelRequest::Arguments::kAddressesInTable;
}

// Comes before the weights are read, so that a missing kernel costs no time.
absl::Status CheckRegistered(const proto::CompiledModel& message, const Plan& plan,
                             const KernelRegistry& kernels) {
  for (int task = 0; task < message.tasks_size(); ++task) {
    const std::string& name = message.tasks(task).launch().kernel();
    if (name.empty() || kernels.Find(name) != nullptr) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(plan.TaskLabel(task), ": no kernel '", name, "' is registered"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(const proto::CompiledModel& message,
                                                         std::shared_ptr<DeviceMemory> memory,
                                                         const KernelRegistry& kernels,
                                                         const std::filesystem::path& folder) {
  BERTH_ASSIGN_OR_RETURN(Plan plan, MakePlan(message));
  BERTH_RETURN_IF_ERROR(CheckRegistered(message, plan, kernels));
  std::shared_ptr<Model> model(new Model(std::move(plan), std::move(memory)));
  BERTH_RETURN_IF_ERROR(model->LoadWeights(message, folder));
  BERTH_RETURN_IF_ERROR(model->LoadKernels(message, kernels));
  return model;
}

absl::StatusOr<std::shared_ptr<const Model>> Model::LoadFile(const std::filesystem::path& path,
                                                             std::shared_ptr<DeviceMemory> memory,
                                                             const KernelRegistry& kernels) {
  BERTH_ASSIGN_OR_RETURN(const auto message, ReadImmutableModel(path));
  auto model =
      Load(*message, std::move(memory), kernels, path.has_parent_path() ? path.parent_path() : ".");
  if (model.ok()) return model;
  return internal::PrefixStatus(path.string(), model.status());
}

Model::Model(Plan plan, std::shared_ptr<DeviceMemory> memory)
    : memory_(std::move(memory)),
      plan_(std::move(plan)),
      inputs_(IndexTensors(plan_.inputs)),
      outputs_(IndexTensors(plan_.outputs)),
      weight_bases_(plan_),
      custom_layout_(plan_) {}

Model::~Model() {
  for (const KernelHandle kernel : loaded_kernels_) {
    memory_->device().UnloadKernel(kernel).IgnoreError();
  }
}

absl::StatusOr<size_t> Model::FindInput(std::string_view name) const {
  return FindTensor(inputs_, "input", name);
}

absl::StatusOr<size_t> Model::FindOutput(std::string_view name) const {
  return FindTensor(outputs_, "output", name);
}

absl::Status Model::LoadWeights(const proto::CompiledModel& message,
                                const std::filesystem::path& folder) {
  const auto is_weights = [](AllocationKind kind) { return kind == AllocationKind::kWeights; };
  if (std::ranges::none_of(plan_.allocations, is_weights, &Plan::Allocation::kind)) {
    return absl::OkStatus();
  }
  BERTH_ASSIGN_OR_RETURN(WeightsReader reader, WeightsReader::Open(message, folder));
  BERTH_ASSIGN_OR_RETURN(Stream stream, memory_->timeline().CreateStream());
  weights_ = std::make_unique<OwnedMemory>(*memory_, std::move(stream));
  BERTH_RETURN_IF_ERROR(weights_->KeepPacked(plan_, is_weights, weight_bases_));
  for (uint32_t i = 0; i < plan_.allocations.size(); ++i) {
    if (!is_weights(plan_.allocations[i].kind)) continue;
    const DeviceAddress start{weight_bases_[AllocationId{i}]};
    BERTH_RETURN_IF_ERROR(
        reader.Read(message.allocations(i), [&](uint64_t offset, std::span<const std::byte> piece) {
          return memory_->device().Write(start + offset, piece);
        }));
  }
  return reader.VerifyChecksum();
}

absl::Status Model::LoadKernels(const proto::CompiledModel& message,
                                const KernelRegistry& kernels) {
  Device& device = memory_->device();
  absl::flat_hash_map<std::shared_ptr<const KernelSource>, KernelHandle> handles;
  std::vector<KernelRequest::Operand> operands;
  const auto load = [&](uint32_t task) -> absl::Status {
    operands.clear();
    for (const Plan::Operand& operand : plan_.tasks[task].operands.Of(plan_.operands)) {
      const bool in_weights = plan_[operand.region.allocation].kind == AllocationKind::kWeights;
      operands.push_back(
          {operand.role, operand.region.bytes,
           in_weights ? weight_bases_.Resolve(operand.region).address : DeviceAddress{}});
    }
    const proto::Launch& launch = message.tasks(task).launch();
    const KernelFactory& factory = *kernels.Find(launch.kernel());
    BERTH_ASSIGN_OR_RETURN(Kernel kernel, factory({device, plan_.tasks[task].name, launch.payload(),
                                                   operands, DescribeArguments(launch)}));
    if (kernel.source == nullptr) return absl::InvalidArgumentError("its kernel has no source");
    const auto [entry, is_new] = handles.try_emplace(kernel.source);
    if (is_new) {
      BERTH_ASSIGN_OR_RETURN(entry->second, device.LoadKernel(*kernel.source));
      loaded_kernels_.push_back(entry->second);
    }
    task_kernels_[task] = {entry->second, kernel.shape};
    return custom_layout_.Add(task, std::move(kernel.hooks));
  };

  task_kernels_.resize(plan_.tasks.size());
  for (uint32_t task = 0; task < plan_.tasks.size(); ++task) {
    if (plan_.tasks[task].kind != TaskKind::kLaunch) continue;
    if (absl::Status status = load(task); !status.ok()) {
      return internal::PrefixStatus(plan_.TaskLabel(task), status);
    }
  }
  return absl::OkStatus();
}

}  // namespace berth
