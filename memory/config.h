// Allocator settings, and the configuration string that PyTorch users already have.

#ifndef BERTH_MEMORY_CONFIG_H_
#define BERTH_MEMORY_CONFIG_H_

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace berth {

inline constexpr uint64_t kUnlimited = std::numeric_limits<uint64_t>::max();

struct AllocatorConfig {
  // Grow one virtual range, where the device can map pages. Otherwise buy separate segments.
  bool expandable_segments = true;
  // Reserved bytes never exceed either of these. For a DeviceMemory and its HBM allocator, they
  // limit the sum over all of the device's allocators and pools, except those of host memory.
  uint64_t limit_bytes = kUnlimited;
  double memory_fraction = 1;
  // Past this share of the limit, idle memory is released before more is reserved. Zero is off.
  double garbage_collection_threshold = 0;
  // With segments, a request this large gets a segment that is never split, and takes an idle one
  // only if that wastes less than max_non_split_rounding_bytes.
  uint64_t max_split_bytes = kUnlimited;
  uint64_t max_non_split_rounding_bytes = 20 << 20;
  // When more freed memory than this waits on other streams, a stream waits instead of growing.
  uint64_t max_pending_bytes = kUnlimited;
  // Act on phase marks: set pinned blocks apart, and learn what each block will live alongside.
  bool lifetime_prediction = true;
  // No request up to this size is treated as long-lived.
  uint64_t short_lived_up_to_bytes = 0;

  friend bool operator==(const AllocatorConfig&, const AllocatorConfig&) = default;
};

absl::Status Validate(const AllocatorConfig& config);

struct ParsedConfig {
  AllocatorConfig config;
  std::string backend;               // "host", "sim", "cuda" or "ascend"; empty if not given.
  std::vector<std::string> notices;  // About settings that have no effect.
  std::string variable;              // The environment variable that was read, if any.
};

// Applies `key:value,key:value` over `base`. An error gives the position of the fault.
absl::StatusOr<ParsedConfig> ParseConfig(std::string_view text, const AllocatorConfig& base = {});

// Parses BERTH_CONF or, when that is unset, the first of PyTorch's variables that is set. With
// both, BERTH_CONF applies over the memory limit that PyTorch's variable gives.
absl::StatusOr<ParsedConfig> ConfigFromEnvironment();

}  // namespace berth

#endif  // BERTH_MEMORY_CONFIG_H_
