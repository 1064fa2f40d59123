#ifndef BERTH_INTEGRATIONS_C_GRAPH_POOLS_H_
#define BERTH_INTEGRATIONS_C_GRAPH_POOLS_H_

#include <cstdint>
#include <map>
#include <mutex>

#include "absl/status/status.h"
#include "berth/memory/caching_allocator.h"

namespace berth::c_api {

// Turns the pools that a framework opens around its captures into capture scopes. A pool is named
// by two numbers, as in PyTorch. Thread-safe.
class GraphPools {
 public:
  explicit GraphPools(CachingAllocator& allocator) : allocator_(allocator) {}

  absl::Status Begin(uint64_t first, uint64_t second);
  absl::Status End(uint64_t first, uint64_t second);

 private:
  CachingAllocator& allocator_;
  std::mutex mutex_;
  std::multimap<uint64_t, CaptureScope> open_;  // By family.
};

}  // namespace berth::c_api

#endif  // BERTH_INTEGRATIONS_C_GRAPH_POOLS_H_
