// Allocations, dimensions, inputs and outputs.

#include <algorithm>
#include <bit>
#include <ranges>
#include <string_view>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/model_args/stages.h"
#include "berth/proto/model.pb.h"

namespace berth::planning {
namespace {

constexpr int kMaxAllocations = 4'000'000;
constexpr int kMaxTensors = 1'000'000;
constexpr int kMaxDimensions = 1024;
constexpr int kMaxScaleFactors = 8;

// Zero for a type whose size is not known.
uint64_t ElementBits(proto::ElementType type) {
  switch (type) {
    case proto::UINT2:
    case proto::INT2:
      return 2;
    case proto::UINT4:
    case proto::INT4:
    case proto::FLOAT4_E2M1:
      return 4;
    case proto::UINT16:
    case proto::INT16:
    case proto::FLOAT16:
    case proto::BFLOAT16:
      return 16;
    case proto::FLOAT32:
    case proto::INT32:
    case proto::UINT32:
      return 32;
    case proto::INT64:
    case proto::UINT64:
    case proto::FLOAT64:
    case proto::COMPLEX64:
      return 64;
    case proto::COMPLEX128:
      return 128;
    default:
      return type == proto::OPAQUE ? 0 : 8;
  }
}

uint64_t SaturatingProduct(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

absl::Status CheckContents(const proto::CompiledModel& model, const proto::Allocation& source) {
  if (source.kind() != proto::Allocation::WEIGHTS) {
    if (source.contents_case() == proto::Allocation::CONTENTS_NOT_SET) return absl::OkStatus();
    return BadModel("only weights have contents");
  }
  if (source.has_file_offset()) {
    if (model.weights_file().empty()) return BadModel("file_offset needs a weights_file");
  } else if (source.data().size() != source.bytes()) {
    return BadModel("has ", source.bytes(), " bytes, but ", source.data().size(), " of data");
  }
  return absl::OkStatus();
}

absl::Status ImportAllocation(const proto::CompiledModel& model, const proto::Allocation& source,
                              uint64_t& total_bytes, Plan& plan) {
  if (!proto::Allocation::Kind_IsValid(source.kind())) return BadModel("unknown kind");
  if (!proto::MemoryType_IsValid(source.memory_type())) return BadModel("unknown memory type");
  BERTH_RETURN_IF_ERROR(CheckContents(model, source));
  Plan::Allocation allocation{.name = source.name(),
                              .kind = static_cast<AllocationKind>(source.kind()),
                              .memory_type = static_cast<MemoryType>(source.memory_type()),
                              .bytes = source.bytes()};
  if (source.scaled_by_size() > kMaxScaleFactors) {
    return BadModel("is scaled by more than ", kMaxScaleFactors, " dimensions");
  }
  uint64_t largest = source.bytes();
  for (const uint32_t dimension : source.scaled_by()) {
    if (allocation.kind != AllocationKind::kBound && allocation.kind != AllocationKind::kRunTime) {
      return BadModel("only bound and run-time allocations can be scaled");
    }
    if (dimension >= plan.dimensions.size()) return BadModel("no dimension ", dimension);
    largest = SaturatingProduct(largest, plan.dimensions[dimension].max);
    allocation.scaled_by.push_back(plan.dimensions[dimension].allocation);
  }
  if (largest > kMaxTotalBytes - total_bytes) {
    return BadModel("takes the model's memory past ", FormatBytes(kMaxTotalBytes));
  }
  total_bytes += largest;
  AddAllocation(plan, std::move(allocation));
  return absl::OkStatus();
}

absl::Status ImportAllocations(const proto::CompiledModel& model, Plan& plan) {
  for (const proto::Dimension& dimension : model.dimensions()) {
    if (dimension.max() == 0) return BadModel("dimension '", dimension.name(), "' has no max");
    const size_t index = model.allocations_size() + plan.dimensions.size();
    plan.dimensions.push_back({static_cast<AllocationId>(index), dimension.max()});
  }
  plan.allocations.reserve(model.allocations_size() + model.dimensions_size());
  uint64_t total_bytes = 0;
  for (const proto::Allocation& source : model.allocations()) {
    if (absl::Status status = ImportAllocation(model, source, total_bytes, plan); !status.ok()) {
      return BadModel("allocation ", plan.allocations.size(), " '", source.name(),
                      "': ", status.message());
    }
  }
  for (const proto::Dimension& dimension : model.dimensions()) {
    AddAllocation(plan, {.name = dimension.name(), .kind = AllocationKind::kDimension});
  }
  return absl::OkStatus();
}

absl::Status CheckShape(const proto::Tensor& source) {
  if (!proto::ElementType_IsValid(source.element_type())) return BadModel("unknown element type");
  uint64_t bits = ElementBits(source.element_type());
  for (const int64_t length : source.shape()) {
    if (length < 0) return BadModel("its shape has the negative length ", length);
    bits = SaturatingProduct(bits, length);
  }
  if (source.element_type() == proto::OPAQUE || bits / 8 + (bits % 8 != 0) == source.bytes()) {
    return absl::OkStatus();
  }
  return BadModel("its type and shape do not make ", source.bytes(), " bytes");
}

// `owned` marks the bound allocations that earlier tensors cover.
absl::StatusOr<Plan::Tensor> ImportTensor(const proto::Tensor& source, const Plan& plan,
                                          std::vector<bool>& owned) {
  BERTH_ASSIGN_OR_RETURN(const Plan::Region region,
                         MakeRegion(plan, source.allocation(), source.offset(), source.bytes()));
  BERTH_RETURN_IF_ERROR(CheckShape(source));
  const auto element_bytes = static_cast<uint32_t>(ElementBits(source.element_type()) / 8);
  const uint32_t alignment =
      source.alignment() != 0 ? source.alignment() : std::max(element_bytes, 1u);
  if (!std::has_single_bit(alignment)) return BadModel("its alignment is not a power of two");
  const bool owns = plan[region.allocation].kind == AllocationKind::kBound &&
                    plan.CoversAllocation(region) && !owned[source.allocation()];
  if (owns) owned[source.allocation()] = true;
  return Plan::Tensor{.name = source.name(),
                      .region = region,
                      .element_type = source.element_type(),
                      .shape = {std::from_range, source.shape()},
                      .alignment = alignment,
                      .zero_copy = owns,
                      .frozen = source.frozen(),
                      .host = source.host(),
                      .reference = source.reference()};
}

absl::Status AddInput(const proto::Tensor& source, Plan& plan, std::vector<bool>& owned) {
  BERTH_ASSIGN_OR_RETURN(Plan::Tensor input, ImportTensor(source, plan, owned));
  Plan::Allocation& home = plan.allocations[source.allocation()];
  if (source.sliced()) return BadModel("only an output can be sliced");
  if (home.kind == AllocationKind::kWeights || home.kind == AllocationKind::kRunTime) {
    return BadModel("cannot lie in ", Name(home.kind), " '", home.name, "'");
  }
  if ((input.host || input.reference) && !input.zero_copy) {
    return BadModel("a host or reference input needs a whole bound allocation of its own");
  }
  if (input.host) {
    if (input.frozen || input.reference || !home.scaled_by.empty() ||
        input.alignment > kTableAlignment) {
      return BadModel("a host input cannot be frozen, a reference, scaled, or aligned above ",
                      kTableAlignment);
    }
    home.kind = AllocationKind::kHostInput;
  }
  plan.inputs.push_back(std::move(input));
  return absl::OkStatus();
}

absl::Status AddOutput(const proto::Tensor& source, Plan& plan, std::vector<bool>& owned) {
  BERTH_ASSIGN_OR_RETURN(Plan::Tensor output, ImportTensor(source, plan, owned));
  if (output.frozen || output.host || output.reference) {
    return BadModel("only an input can be frozen, host or reference");
  }
  if (source.sliced() && plan[output.region.allocation].kind != AllocationKind::kFeature) {
    return BadModel("a sliced output must lie in movable feature memory");
  }
  plan.outputs.push_back(std::move(output));
  return absl::OkStatus();
}

absl::Status ImportTensors(const proto::CompiledModel& model, Plan& plan) {
  std::vector<bool> owned(plan.allocations.size());
  for (const proto::Tensor& source : model.inputs()) {
    if (absl::Status status = AddInput(source, plan, owned); !status.ok()) {
      return BadModel("input ", plan.inputs.size(), " '", source.name(), "': ", status.message());
    }
  }
  for (const proto::Tensor& source : model.outputs()) {
    if (absl::Status status = AddOutput(source, plan, owned); !status.ok()) {
      return BadModel("output ", plan.outputs.size(), " '", source.name(), "': ", status.message());
    }
  }
  for (size_t i = 0; i < owned.size(); ++i) {
    if (plan.allocations[i].kind == AllocationKind::kBound && !owned[i]) {
      return BadModel("allocation ", i, " '", plan.allocations[i].name,
                      "' is bound, but no input or output covers the whole of it");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan::Region> MakeRegion(const Plan& plan, uint32_t allocation, uint64_t offset,
                                        uint64_t bytes) {
  if (allocation >= plan.allocations.size() - plan.dimensions.size()) {
    return BadModel("no allocation ", allocation);
  }
  const Plan::Allocation& home = plan.allocations[allocation];
  if (offset > home.bytes || bytes > home.bytes - offset) {
    return BadModel(bytes, " bytes at offset ", offset, " do not fit in '", home.name,
                    "', which has ", home.bytes);
  }
  return Plan::Region{AllocationId{allocation}, offset, bytes};
}

absl::Status ImportMemory(const proto::CompiledModel& model, Plan& plan) {
  if (model.allocations_size() > kMaxAllocations) {
    return BadModel("more than ", kMaxAllocations, " allocations");
  }
  if (model.inputs_size() + model.outputs_size() > kMaxTensors) {
    return BadModel("more than ", kMaxTensors, " inputs and outputs");
  }
  if (model.dimensions_size() > kMaxDimensions) {
    return BadModel("more than ", kMaxDimensions, " dimensions");
  }
  BERTH_RETURN_IF_ERROR(ImportAllocations(model, plan));
  BERTH_RETURN_IF_ERROR(ImportTensors(model, plan));
  for (const proto::FeatureBuffer& buffer : model.feature_buffers()) {
    absl::Status status =
        MakeRegion(plan, buffer.allocation(), buffer.offset(), buffer.bytes()).status();
    if (buffer.first_task() > buffer.last_task() ||
        buffer.last_task() >= static_cast<uint32_t>(model.tasks_size())) {
      status.Update(BadModel("no tasks ", buffer.first_task(), " to ", buffer.last_task()));
    }
    if (!status.ok()) return BadModel("feature buffer '", buffer.name(), "': ", status.message());
  }
  return absl::OkStatus();
}

}  // namespace berth::planning
