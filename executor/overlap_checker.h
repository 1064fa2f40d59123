#ifndef BERTH_EXECUTOR_OVERLAP_CHECKER_H_
#define BERTH_EXECUTOR_OVERLAP_CHECKER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "berth/executor/allocation_lifetimes.h"
#include "berth/model_args/plan.h"
#include "berth/runtime/types.h"

namespace berth::internal {

// Finds two bindings of a context whose buffers overlap in a way that could change a run's result.
// Buffers may overlap if the run writes neither, if they are the same bytes of the same allocation,
// or if the run has finished with one before it first uses the other.
//
// It checks only what changed: a read-only buffer that moved costs one binary search among the
// written buffers, which are sorted again when one of them moves.
class OverlapChecker {
 public:
  // How a run accesses a bound buffer.
  enum class AccessMode : uint8_t {
    kInPlace,  // Tasks use it as the tensor's allocation.
    kCopyIn,   // It is read before the first task.
    kCopyOut,  // It is written after the last task.
  };
  struct Conflict {
    size_t first_index = 0;
    size_t second_index = 0;
  };

  explicit OverlapChecker(const Plan& plan) : plan_(plan) {}

  // Adds a binding with no buffer. Bindings are numbered from 0 in the order of these calls.
  void AddBinding(const Plan::Tensor& tensor);

  void SetBuffer(size_t index, AddressRange range, AccessMode mode) {
    Entry& entry = entries_[index];
    if (entry.range == range && entry.mode == mode) return;
    written_buffers_moved_ |= entry.written;
    entry.range = range;
    entry.mode = mode;
    entry.written =
        mode == AccessMode::kCopyOut || (mode == AccessMode::kInPlace && entry.allocation_written);
    written_buffers_moved_ |= entry.written;
    entry.moved = any_buffer_moved_ = true;
  }

  std::optional<Conflict> FindConflict() {
    return any_buffer_moved_ ? FindConflictAfterMove() : std::nullopt;
  }

 private:
  struct Entry {
    const Plan::Tensor* tensor = nullptr;
    bool allocation_written = false;
    AccessMode mode{};
    bool written = false;
    bool moved = false;  // Since the last check that passed.
    AddressRange range;
  };
  struct WrittenBuffer {
    DeviceAddress begin{};
    DeviceAddress max_end{};  // Of this buffer and all that sort before it.
    size_t index = 0;
  };

  std::optional<Conflict> FindConflictAfterMove();
  void SortWrittenBuffers();
  bool MayOverlap(const Entry& first, const Entry& second);
  bool EndsBefore(const Entry& earlier, const Entry& later);

  const Plan& plan_;
  std::vector<Entry> entries_;
  std::vector<WrittenBuffer> written_buffers_;  // By address.
  bool any_buffer_moved_ = false;
  bool written_buffers_moved_ = false;
  std::optional<AllocationLifetimes> lifetimes_;  // Computed at the first overlap.
};

}  // namespace berth::internal

#endif  // BERTH_EXECUTOR_OVERLAP_CHECKER_H_
