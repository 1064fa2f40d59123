#ifndef BERTH_INTEGRATIONS_ONNX_ALLOCATOR_H_
#define BERTH_INTEGRATIONS_ONNX_ALLOCATOR_H_

#include <memory>

#include "absl/status/statusor.h"
#include "berth/memory/device_memory.h"
#include "onnxruntime_c_api.h"

namespace berth::onnx {

// An OrtAllocator for ONNX Runtime's CPU provider, backed by a pool of Berth's caching allocator.
// Pass get() to RegisterAllocator, and set "session.use_env_allocators" to "1" in each session's
// options. It must outlive that registration, those sessions and the values that they return.
// Thread-safe. Running out of memory fails the run with the allocator's message.
class Allocator : private OrtAllocator {
 public:
  // The device's memory must be host-addressable. The device's limit covers the pool.
  static absl::StatusOr<std::unique_ptr<Allocator>> Create(const OrtApi& api, DeviceMemory& memory,
                                                           const AllocatorConfig& config = {});
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  OrtAllocator* get() { return this; }
  // For statistics, limits and Trim, which stands in for ONNX Runtime's arena shrinkage.
  CachingAllocator& pool() const { return *pool_; }

 private:
  Allocator(const OrtApi& api, Stream stream, std::shared_ptr<CachingAllocator> pool);

  static const Allocator& Of(const OrtAllocator* base);
  void* Take(size_t bytes, Lifetime hint) const;
  OrtKeyValuePairs* Statistics() const;

  const OrtApi& api_;
  // Stands for every thread: the CPU provider has finished with memory by the time it frees it.
  const Stream stream_;
  const std::shared_ptr<CachingAllocator> pool_;
  OrtMemoryInfo* info_ = nullptr;
};

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_ALLOCATOR_H_
