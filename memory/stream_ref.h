#ifndef BERTH_MEMORY_STREAM_REF_H_
#define BERTH_MEMORY_STREAM_REF_H_

#include <cstdint>
#include <utility>

#include "berth/runtime/types.h"

namespace berth {

// Which streams may reuse a block after it is freed.
enum class ReusePolicy : uint8_t {
  // Berth's contract: the program names every stream that uses the block, and any stream that is
  // ordered after those uses may reuse it.
  kStreamOrdered,
  // PyTorch's contract: other streams may use the block unannounced, provided that the allocating
  // stream waits for them before it reuses the block. So another stream gets the memory, and the
  // memory is released, only after everything that was queued on the device before the free.
  kPyTorch,
};

// Names the stream that a call is about. Cheap to copy. A call fails with InvalidArgument if the
// Stream that it came from was empty or has been destroyed.
class StreamRef {
 public:
  // A stream whose events Berth does not see. It may be destroyed, reused or capturing at any
  // time, so Berth passes it to the driver only during a call that passes it. `reuse_policy`
  // applies to the blocks that are allocated with the result.
  static StreamRef Foreign(StreamHandle handle,
                           ReusePolicy reuse_policy = ReusePolicy::kStreamOrdered) {
    return StreamRef(std::to_underlying(reuse_policy), handle);
  }

  StreamHandle handle() const { return handle_; }
  bool is_foreign() const { return key_ <= kPyTorchKey; }
  ReusePolicy reuse_policy() const {
    return key_ == kPyTorchKey ? ReusePolicy::kPyTorch : ReusePolicy::kStreamOrdered;
  }
  // For Berth's own use: identifies a driven stream, uniquely in the process.
  uint64_t key() const { return key_; }

  friend bool operator==(const StreamRef&, const StreamRef&) = default;

 private:
  friend class Stream;
  static constexpr uint64_t kPyTorchKey = std::to_underlying(ReusePolicy::kPyTorch);
  static constexpr uint64_t kEmptyKey = uint64_t{1} << 63;

  StreamRef(uint64_t key, StreamHandle handle) : key_(key), handle_(handle) {}

  uint64_t key_;  // For a foreign stream, its ReusePolicy.
  StreamHandle handle_;
};

}  // namespace berth

#endif  // BERTH_MEMORY_STREAM_REF_H_
