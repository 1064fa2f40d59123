#include "berth/executor/bindings.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"

namespace berth {
namespace {

absl::Status NoSuch(std::string_view what, size_t index) {
  return absl::InvalidArgumentError(absl::StrCat("the model has no ", what, " ", index));
}

std::span<std::byte> HostBytes(const Buffer& buffer, uint64_t bytes) {
  return {PointerTo<std::byte>(buffer.range().address), bytes};
}

}  // namespace

Bindings::Bindings(const Plan& plan, Device& device, Bases& bases)
    : plan_(plan), device_(device), bases_(bases), overlap_checker_(plan) {
  for (uint32_t i = 0; i < plan.allocations.size(); ++i) {
    if (plan.allocations[i].kind != AllocationKind::kFeature) continue;
    features_.push_back({.name = plan.allocations[i].name,
                         .region = {AllocationId{i}, 0, plan.allocations[i].bytes},
                         .alignment = static_cast<uint32_t>(device.properties().alignment),
                         .zero_copy = true});
  }
  for (const Plan::Tensor& input : plan.inputs) bindings_.push_back({Role::kInput, input});
  for (const Plan::Tensor& output : plan.outputs) bindings_.push_back({Role::kOutput, output});
  for (const Plan::Tensor& segment : features_) bindings_.push_back({Role::kFeatures, segment});
  for (const Binding& binding : bindings_) {
    overlap_checker_.AddBinding(binding.tensor);
    if (!binding.tensor.host) (binding.tensor.zero_copy ? zero_copy_ : copied_).push_back(&binding);
  }
  held_.reserve(bindings_.size());
}

std::string Bindings::GetLabel(const Binding& binding) const {
  constexpr std::string_view kRoles[] = {"input", "output", "feature memory"};
  size_t index = GetIndex(binding);
  if (binding.role == Role::kOutput) index -= plan_.inputs.size();
  if (binding.role == Role::kFeatures) index = Index(binding.tensor.region.allocation);
  const std::string& name = binding.tensor.name;
  const std::string label = name.empty() ? absl::StrCat(index) : absl::StrCat("'", name, "'");
  return absl::StrCat(kRoles[std::to_underlying(binding.role)], " ", label);
}

absl::Status Bindings::Refuse(const Binding& binding, std::string_view why) const {
  return absl::InvalidArgumentError(absl::StrCat(GetLabel(binding), " ", why));
}

absl::Status Bindings::CheckSize(const Binding& binding, uint64_t has, uint64_t needs) const {
  if (has >= needs) return absl::OkStatus();
  return Refuse(binding, absl::StrCat("needs ", needs, " bytes, but its buffer has ", has));
}

absl::Status Bindings::Check(const Binding& binding, const Buffer& buffer) const {
  const Plan::Tensor& tensor = binding.tensor;
  if (buffer.kind() == Buffer::Kind::kNone) return absl::OkStatus();
  BERTH_RETURN_IF_ERROR(CheckSize(binding, buffer.range().bytes, tensor.region.bytes));
  if (buffer.range().address == DeviceAddress{} && tensor.region.bytes != 0) {
    return Refuse(binding, "is bound to null");
  }
  if (buffer.on_host()) {
    if (tensor.reference || binding.role == Role::kFeatures) {
      return Refuse(binding, "needs device memory");
    }
    if (!tensor.host && tensor.alignment > device_.properties().alignment) {
      return Refuse(binding, absl::StrCat("needs device memory aligned to ", tensor.alignment));
    }
    if (binding.role == Role::kOutput && buffer.kind() == Buffer::Kind::kConstHost) {
      return Refuse(binding, "needs a writable buffer");
    }
    return absl::OkStatus();
  }
  if (tensor.host) return Refuse(binding, "is a host input: bind it with Buffer::Host");
  if (buffer.kind() == Buffer::Kind::kBlock && buffer.block().device() != &device_) {
    return Refuse(binding, "is bound to a block of another device");
  }
  if (Bits(buffer.range().address) % tensor.alignment != 0) {
    return Refuse(binding,
                  absl::StrCat("must be aligned to ", tensor.alignment, " bytes, but is at 0x",
                               absl::Hex(Bits(buffer.range().address))));
  }
  return absl::OkStatus();
}

absl::Status Bindings::RebindFrozen(Binding& binding, const Buffer& buffer) {
  if (buffer.kind() == Buffer::Kind::kNone) return absl::OkStatus();
  if (buffer.range().address != binding.frozen_address) {
    return Refuse(binding, absl::StrCat("is frozen to the buffer of its first run, at 0x",
                                        absl::Hex(Bits(binding.frozen_address)),
                                        ", and cannot be rebound to 0x",
                                        absl::Hex(Bits(buffer.range().address)),
                                        "; create another context for that buffer"));
  }
  if (!buffer.on_host() || !binding.owned) return absl::OkStatus();
  // The host buffer's contents may have changed since they were staged.
  BERTH_RETURN_IF_ERROR(Check(binding, buffer));
  binding.buffer = buffer;
  needs_freeze_ = true;
  return absl::OkStatus();
}

absl::Status Bindings::Bind(Binding& binding, const Buffer& buffer) {
  binding.prepared = false;
  if (frozen_ && binding.tensor.frozen) return RebindFrozen(binding, buffer);
  absl::Status status = Check(binding, buffer);
  binding.buffer = status.ok() ? buffer : Buffer();
  return status;
}

absl::Status Bindings::BindInput(size_t index, const Buffer& buffer) {
  if (index >= plan_.inputs.size()) return NoSuch("input", index);
  return Bind(bindings_[index], buffer);
}

absl::Status Bindings::BindOutput(size_t index, const Buffer& buffer) {
  if (index >= plan_.outputs.size()) return NoSuch("output", index);
  return Bind(bindings_[plan_.inputs.size() + index], buffer);
}

absl::Status Bindings::BindFeatures(AllocationId id, const Buffer& buffer, Block owner) {
  const auto segment = std::ranges::lower_bound(
      features_, id, {}, [](const Plan::Tensor& tensor) { return tensor.region.allocation; });
  if (segment == features_.end() || segment->region.allocation != id) {
    return NoSuch("movable feature memory at allocation", Index(id));
  }
  Binding& binding = *(bindings_.end() - (features_.end() - segment));
  binding.owned = std::move(owner);
  return Bind(binding, buffer);
}

bool Bindings::has_output(size_t index) const {
  return bindings_[plan_.inputs.size() + index].buffer.kind() != Buffer::Kind::kNone;
}

absl::Status Bindings::Acquire(OwnedMemory* staging) {
  host_inputs_.clear();
  copied_bytes_ = 0;
  holds_wrapped_block_ = false;
  for (Binding& binding : bindings_) {
    if (!binding.prepared) BERTH_RETURN_IF_ERROR(Prepare(binding, staging));
    if (!HoldBlock(binding)) return Refuse(binding, "is bound to a block that has been freed");
  }
  if (const auto conflict = overlap_checker_.FindConflict()) {
    return Refuse(
        bindings_[conflict->first_index],
        absl::StrCat("overlaps ", GetLabel(bindings_[conflict->second_index]),
                     ", which the run may write while it needs both; bind disjoint buffers"));
  }
  for (const Binding* binding : zero_copy_) {
    bases_.Set(binding->tensor.region.allocation, binding->address);
  }
  return absl::OkStatus();
}

absl::Status Bindings::Prepare(Binding& binding, OwnedMemory* staging) {
  const Plan::Tensor& tensor = binding.tensor;
  const Buffer& buffer = binding.buffer;
  if (buffer.kind() == Buffer::Kind::kNone) {
    const bool optional = plan_[tensor.region.allocation].kind == AllocationKind::kRunTime;
    if (!optional) return Refuse(binding, "is not bound");
    DeclareAccess(binding, 0);
    return absl::OkStatus();
  }
  const uint64_t bytes = bases_.Resolve(tensor.region).bytes;
  BERTH_RETURN_IF_ERROR(CheckSize(binding, buffer.range().bytes, bytes));
  if (tensor.host) {
    host_inputs_.push_back(HostBytes(buffer, bytes));
    return absl::OkStatus();
  }
  binding.address = buffer.range().address;
  DeclareAccess(binding, bytes);
  if (buffer.on_host()) return StageThrough(binding, bytes, staging);
  binding.prepared = plan_[tensor.region.allocation].scaled_by.empty();
  return absl::OkStatus();
}

bool Bindings::HoldBlock(const Binding& binding) {
  const bool owned = binding.role == Role::kFeatures && binding.owned;
  if (binding.buffer.kind() != Buffer::Kind::kBlock || owned) return true;
  holds_wrapped_block_ |= binding.buffer.block().wrapped();
  return static_cast<bool>(held_.emplace_back(binding.buffer.block().Lock()));
}

void Bindings::DeclareAccess(const Binding& binding, uint64_t bytes) {
  using enum internal::OverlapChecker::AccessMode;
  const bool in_place = binding.tensor.zero_copy && !binding.staged();
  const bool is_input = binding.role == Role::kInput;
  // A staged input has been read before anything is queued, so it cannot conflict.
  if (is_input && binding.staged()) bytes = 0;
  overlap_checker_.SetBuffer(GetIndex(binding), {binding.buffer.range().address, bytes},
                             in_place   ? kInPlace
                             : is_input ? kCopyIn
                                        : kCopyOut);
}

absl::Status Bindings::StageThrough(Binding& binding, uint64_t bytes, OwnedMemory* staging) {
  if (staging == nullptr) {
    return Refuse(binding, "is bound to host memory, which only RunAndWait can stage");
  }
  if (!binding.owned || binding.owned.bytes() < bytes) {
    binding.owned.Reset();
    const MemoryType type = plan_[binding.tensor.region.allocation].memory_type;
    BERTH_ASSIGN_OR_RETURN(binding.owned, staging->AllocateIdle(type, bytes));
  }
  binding.address = binding.owned.address();
  if (binding.role != Role::kInput || bytes == 0) return absl::OkStatus();
  copied_bytes_ += bytes;
  return device_.Write(binding.address, HostBytes(binding.buffer, bytes));
}

absl::Status Bindings::UseOn(StreamRef stream) {
  for (const Block& block : held_) BERTH_RETURN_IF_ERROR(block.UseOn(stream));
  for (const Binding& binding : std::span(bindings_).last(features_.size())) {
    if (binding.owned) BERTH_RETURN_IF_ERROR(binding.owned.UseOn(stream));
  }
  return absl::OkStatus();
}

void Bindings::TransferWrappedBlocks(std::vector<Block>& destination) {
  for (Block& block : held_) {
    if (block.Weak().wrapped()) destination.push_back(std::move(block));
  }
}

void Bindings::TransferAllBlocks(std::vector<Block>& destination) {
  std::ranges::move(held_, std::back_inserter(destination));
}

absl::Status Bindings::Copy(StreamHandle stream, Role role, const WorkTag& tag) {
  for (const Binding* binding : copied_) {
    if (binding->role != role || binding->buffer.kind() == Buffer::Kind::kNone) continue;
    const AddressRange inside = bases_.Resolve(binding->tensor.region);
    if (inside.bytes == 0 || inside.address == binding->address) continue;
    MemoryCopy copy{
        .to = inside.address, .from = binding->address, .bytes = inside.bytes, .tag = tag};
    if (role == Role::kOutput) std::swap(copy.to, copy.from);
    BERTH_RETURN_IF_ERROR(device_.Copy(stream, copy));
    copied_bytes_ += copy.bytes;
  }
  return absl::OkStatus();
}

absl::Status Bindings::ReadStagedOutputs() {
  for (const Binding& binding : bindings_) {
    if (binding.role != Role::kOutput || !binding.staged()) continue;
    const uint64_t bytes = bases_.Resolve(binding.tensor.region).bytes;
    if (bytes == 0) continue;
    BERTH_RETURN_IF_ERROR(device_.Read(HostBytes(binding.buffer, bytes), binding.address));
    copied_bytes_ += bytes;
  }
  return absl::OkStatus();
}

void Bindings::Freeze() {
  if (!std::exchange(needs_freeze_, false)) return;
  for (Binding& binding : bindings_) {
    if (!binding.tensor.frozen) continue;
    if (!frozen_) {
      binding.frozen_address = binding.buffer.range().address;
      frozen_blocks_.push_back(binding.buffer.block().Lock());
    }
    if (binding.staged()) binding.buffer = binding.owned;
  }
  frozen_ = true;
}

void Bindings::Retire(StreamRef owner) {
  for (const Binding& binding : bindings_) {
    if (binding.owned) binding.owned.Promote(owner).IgnoreError();
  }
}

}  // namespace berth
