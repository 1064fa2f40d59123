#ifndef BERTH_RUNTIME_COMMON_HANDLE_TABLE_H_
#define BERTH_RUNTIME_COMMON_HANDLE_TABLE_H_

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace berth {

// Gives objects small integer handles and, as drivers do, reuses the handle removed last.
// Objects never move, and a reused slot keeps its old value, buffers included.
// Find and Get are lock-free. The caller serialises everything else.
template <class Handle, class T>
class HandleTable {
 public:
  explicit HandleTable(std::string_view noun, uint64_t first_handle = 1)
      : noun_(noun), next_(first_handle) {}

  std::pair<Handle, T&> Add() {
    uint64_t index = next_;
    if (spare_.empty()) {
      ++next_;
    } else {
      index = spare_.back();
      spare_.pop_back();
    }
    const int chunk = ChunkOf(index);
    if (owned_[chunk] == nullptr) {
      owned_[chunk] = std::make_unique<Slot[]>(kFirstChunk << chunk);
      chunks_[chunk].store(owned_[chunk].get(), std::memory_order_release);
    }
    Slot& slot = *SlotOf(index);
    slot.live.store(true, std::memory_order_release);
    ++size_;
    return {Handle{index}, slot.value};
  }

  absl::Status Remove(Handle handle) {
    if (Find(handle) == nullptr) return Unknown(handle);
    SlotOf(std::to_underlying(handle))->live.store(false, std::memory_order_release);
    spare_.push_back(std::to_underlying(handle));
    --size_;
    return absl::OkStatus();
  }

  T* Find(Handle handle) const {
    Slot* slot = SlotOf(std::to_underlying(handle));
    return slot != nullptr && slot->live.load(std::memory_order_acquire) ? &slot->value : nullptr;
  }

  absl::StatusOr<T*> Get(Handle handle) const {
    if (T* value = Find(handle)) [[likely]] {
      return value;
    }
    return Unknown(handle);
  }

  [[gnu::cold]] absl::Status Unknown(Handle handle) const {
    return absl::InvalidArgumentError(
        absl::StrCat(noun_, " ", std::to_underlying(handle), " was destroyed or never created"));
  }

  uint64_t size() const { return size_; }

 private:
  struct Slot {
    std::atomic<bool> live = false;
    T value;
  };

  static constexpr uint64_t kFirstChunk = 8;  // Each chunk is twice the one before.
  static constexpr int kChunks = 32;

  static int ChunkOf(uint64_t index) { return std::bit_width(index / kFirstChunk + 1) - 1; }

  Slot* SlotOf(uint64_t index) const {
    const int chunk = ChunkOf(index);
    Slot* slots = chunk < kChunks ? chunks_[chunk].load(std::memory_order_acquire) : nullptr;
    return slots == nullptr ? nullptr : slots + (index + kFirstChunk - (kFirstChunk << chunk));
  }

  std::string_view noun_;
  std::array<std::atomic<Slot*>, kChunks> chunks_ = {};
  std::array<std::unique_ptr<Slot[]>, kChunks> owned_;
  std::vector<uint64_t> spare_;
  uint64_t next_;
  uint64_t size_ = 0;
};

}  // namespace berth

#endif  // BERTH_RUNTIME_COMMON_HANDLE_TABLE_H_
