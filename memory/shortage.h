// Why a pool cannot grow: the part of an out-of-memory error that says what would help.

#ifndef BERTH_MEMORY_SHORTAGE_H_
#define BERTH_MEMORY_SHORTAGE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "berth/memory/internal/device/memory_budget.h"

namespace berth::internal {

struct Shortage {
  uint64_t request_bytes = 0;
  // What the pool would reserve with the request served: the request in whole pages, and everything
  // that the pool cannot release, holes and rounding included.
  uint64_t required_bytes = 0;
  uint64_t arena_bytes = 0;  // Reserved by the pool, but not charged to the device.
  MemoryBudget::Usage pool;
  MemoryBudget::Usage device;
  std::optional<uint64_t> device_free_bytes;  // Absent for a pool that draws on a parent.
  absl::Status refusal;  // From the driver or the parent, if it refused the last attempt to grow.
};

// Indented lines, each starting with a newline. A limit is suggested only if a limit is the cause,
// and then exceeds the present one.
std::string DescribeShortage(const Shortage& shortage);

}  // namespace berth::internal

#endif  // BERTH_MEMORY_SHORTAGE_H_
