#ifndef BERTH_MEMORY_BLOCK_H_
#define BERTH_MEMORY_BLOCK_H_

#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "berth/memory/stream_ref.h"
#include "berth/runtime/device.h"

namespace berth {

namespace internal {
class Pool;
enum class SpanId : uint32_t;
}  // namespace internal

class WeakBlock;

// A counted reference to device memory. It keeps its allocator alive.
//
// The stream that allocated a block uses it until the last reference goes; so does each stream
// named in UseOn, unless DoneOn says otherwise. Drop the last reference once the last use has been
// *queued*: the memory then goes only to streams that are ordered behind all of those uses.
//
// As with std::shared_ptr, different threads may use different copies at once.
class Block {
 public:
  Block() = default;
  Block(const Block& other);
  Block(Block&& other) noexcept
      : pool_(std::exchange(other.pool_, nullptr)), span_(other.span_), range_(other.range_) {}
  Block& operator=(const Block& other) { return *this = Block(other); }
  Block& operator=(Block&& other) noexcept {
    internal::Pool* const pool = std::exchange(other.pool_, nullptr);
    Reset();
    pool_ = pool;
    span_ = other.span_;
    range_ = other.range_;
    return *this;
  }
  ~Block() { Reset(); }

  explicit operator bool() const { return pool_ != nullptr; }
  AddressRange range() const { return pool_ ? range_ : AddressRange{}; }
  DeviceAddress address() const { return range().address; }
  uint64_t bytes() const { return range().bytes; }  // As requested.
  Device* device() const;                           // Null if empty.

  // Drops this reference. It passes no foreign stream to the driver.
  void Reset() {
    if (pool_ != nullptr) Release(std::exchange(pool_, nullptr), span_);
  }
  // The same, and `stream` used the block too. Prefer it on foreign streams, where it lets Berth
  // notice a graph capture and record an event. The reference goes even on an error, unless
  // `stream` is in a capture that cannot be followed: this Block then keeps it.
  absl::Status Reset(StreamRef stream);

  // `stream` uses the block too. The caller orders that use behind the allocation.
  absl::Status UseOn(StreamRef stream) const;
  // The last use on `stream` has been queued; its later work will not hold the memory up.
  absl::Status DoneOn(StreamRef stream) const;
  // Undoes UseOn, on the caller's word that the allocating stream is ordered behind those uses.
  absl::Status ForgetStream(StreamRef stream) const;
  // For a result that outlives its run: from now on only `stream` uses it. Nothing moves.
  absl::Status Promote(StreamRef stream) const;

  // Blocks until the work queued so far has finished on every stream that uses one of `blocks`,
  // which includes the memory's previous users. For a foreign stream that takes a synchronisation
  // of the device, which is FailedPrecondition during a graph capture.
  static absl::Status SynchronizeUses(std::span<const Block> blocks);

  WeakBlock Weak() const;

 private:
  friend class CachingAllocator;
  friend class WeakBlock;
  Block(internal::Pool* pool, internal::SpanId span, AddressRange range)
      : pool_(pool), span_(span), range_(range) {}
  static void Release(internal::Pool* pool, internal::SpanId span);

  internal::Pool* pool_ = nullptr;
  internal::SpanId span_{};
  AddressRange range_;
};

// Remembers a block without keeping it.
class WeakBlock {
 public:
  WeakBlock() = default;

  // Empty once the block has been freed, even if its address is in use again.
  Block Lock() const;
  // The block's device, to compare with another. Null if made from an empty block.
  const Device* device() const { return device_; }
  // Whether the block comes from CachingAllocator::Wrap.
  bool wrapped() const { return wrapped_; }

 private:
  friend class Block;

  std::weak_ptr<internal::Pool> pool_;
  const Device* device_ = nullptr;
  internal::SpanId span_{};
  uint32_t serial_ = 0;
  bool wrapped_ = false;
  AddressRange range_;
};

}  // namespace berth

#endif  // BERTH_MEMORY_BLOCK_H_
