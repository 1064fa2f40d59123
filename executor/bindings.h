#ifndef BERTH_EXECUTOR_BINDINGS_H_
#define BERTH_EXECUTOR_BINDINGS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "berth/executor/buffer.h"
#include "berth/executor/overlap_checker.h"
#include "berth/executor/owned_memory.h"
#include "berth/model_args/bases.h"
#include "berth/model_args/plan.h"
#include "berth/model_args/table_writer.h"

namespace berth {

// The buffers that a context's inputs, outputs and movable feature memory are bound to.
// Every error names the tensor, or numbers it if it has no name.
class Bindings {
 public:
  Bindings(const Plan& plan, Device& device, Bases& bases);

  // A buffer that is refused leaves the tensor unbound, unless it is frozen.
  absl::Status BindInput(size_t index, const Buffer& buffer);
  absl::Status BindOutput(size_t index, const Buffer& buffer);
  // Also keeps `owner`, if any, for as long as the binding lasts.
  absl::Status BindFeatures(AllocationId id, const Buffer& buffer, Block owner = {});
  bool has_output(size_t index) const;

  // Checks every binding, then sets the bases, and holds each block until Release. Queues nothing.
  // With `staging`, host buffers get device memory from it, and inputs are written there now.
  absl::Status Acquire(OwnedMemory* staging);
  // These need Acquire.
  absl::Status UseOn(StreamRef stream);
  // The caller's blocks, and whether any of them comes from CachingAllocator::Wrap.
  std::span<const Block> held_blocks() const { return held_; }
  bool holds_wrapped_block() const { return holds_wrapped_block_; }
  // Moves the references to the wrapped blocks, or to all of the caller's, to `destination`.
  void TransferWrappedBlocks(std::vector<Block>& destination);
  void TransferAllBlocks(std::vector<Block>& destination);
  HostInputs host_inputs() const { return host_inputs_; }
  absl::Status CopyInputs(StreamHandle stream, const WorkTag& tag) {
    return Copy(stream, Role::kInput, tag);
  }
  absl::Status CopyOutputs(StreamHandle stream, const WorkTag& tag) {
    return Copy(stream, Role::kOutput, tag);
  }
  absl::Status ReadStagedOutputs();  // The run must have finished.
  uint64_t copied_bytes() const { return copied_bytes_; }
  void Release() { held_.clear(); }

  // After a successful run, before Release: frozen inputs keep their buffers from now on.
  void Freeze();
  // Once every run has finished: the streams that ran them no longer hold up owned memory.
  void Retire(StreamRef owner);

 private:
  enum class Role : uint8_t { kInput, kOutput, kFeatures };

  struct Binding {
    Role role{};
    const Plan::Tensor& tensor;
    Buffer buffer;
    Block owned;                     // Feature memory, or where a host buffer is staged.
    DeviceAddress address{};         // On the device, in this run.
    DeviceAddress frozen_address{};  // Of the caller's buffer, once the input is frozen.
    bool prepared = false;  // Prepare has succeeded, and would change nothing until the next Bind.

    bool staged() const { return buffer.on_host() && !tensor.host; }
  };

  size_t GetIndex(const Binding& binding) const { return &binding - bindings_.data(); }
  std::string GetLabel(const Binding& binding) const;
  absl::Status Refuse(const Binding& binding, std::string_view why) const;
  absl::Status CheckSize(const Binding& binding, uint64_t has, uint64_t needs) const;
  absl::Status Check(const Binding& binding, const Buffer& buffer) const;
  absl::Status Bind(Binding& binding, const Buffer& buffer);
  absl::Status RebindFrozen(Binding& binding, const Buffer& buffer);
  absl::Status Prepare(Binding& binding, OwnedMemory* staging);
  bool HoldBlock(const Binding& binding);  // False if its block has been freed.
  void DeclareAccess(const Binding& binding, uint64_t bytes);
  absl::Status StageThrough(Binding& binding, uint64_t bytes, OwnedMemory* staging);
  absl::Status Copy(StreamHandle stream, Role role, const WorkTag& tag);

  const Plan& plan_;
  Device& device_;
  Bases& bases_;
  std::vector<Plan::Tensor> features_;  // By allocation. Each stands for one whole segment.
  std::vector<Binding> bindings_;       // The inputs, the outputs, then the features.
  // Between them, all but the host inputs.
  std::vector<const Binding*> zero_copy_;
  std::vector<const Binding*> copied_;
  internal::OverlapChecker overlap_checker_;  // Numbers the bindings as bindings_ does.
  std::vector<Block> held_;
  bool holds_wrapped_block_ = false;
  std::vector<Block> frozen_blocks_;  // Kept alive, since nothing can be bound in their place.
  std::vector<std::span<const std::byte>> host_inputs_;
  uint64_t copied_bytes_ = 0;
  bool frozen_ = false;
  bool needs_freeze_ = true;
};

}  // namespace berth

#endif  // BERTH_EXECUTOR_BINDINGS_H_
