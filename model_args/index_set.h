#ifndef BERTH_MODEL_ARGS_INDEX_SET_H_
#define BERTH_MODEL_ARGS_INDEX_SET_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace berth::planning {

// An ordered set of the integers below a fixed limit, as a 64-ary tree of bitmaps. Every operation
// takes O(log64 limit) word accesses and allocates nothing.
class IndexSet {
 public:
  explicit IndexSet(size_t limit) {
    do {
      limit = (limit + kWordBits - 1) / kWordBits;
      levels_.emplace_back(limit);
    } while (limit > 1);
  }

  void Insert(uint32_t index) {
    for (std::vector<uint64_t>& words : levels_) {
      uint64_t& word = words[index / kWordBits];
      if (std::exchange(word, word | GetBit(index)) != 0) return;
      index /= kWordBits;
    }
  }

  void Erase(uint32_t index) {
    for (std::vector<uint64_t>& words : levels_) {
      if ((words[index / kWordBits] &= ~GetBit(index)) != 0) return;
      index /= kWordBits;
    }
  }

  bool empty() const { return levels_.back().front() == 0; }

  // The largest element below `index`, and the smallest above it.
  std::optional<uint32_t> FindPredecessor(uint32_t index) const {
    return FindNearest<false>(index);
  }
  std::optional<uint32_t> FindSuccessor(uint32_t index) const { return FindNearest<true>(index); }

 private:
  static constexpr uint32_t kWordBits = 64;

  static uint64_t GetBit(uint32_t index) { return uint64_t{1} << index % kWordBits; }

  template <bool kAbove>
  std::optional<uint32_t> FindNearest(uint32_t index) const {
    for (size_t level = 0; level < levels_.size(); ++level) {
      const uint64_t mask = kAbove ? ~(2 * GetBit(index) - 1) : GetBit(index) - 1;
      index /= kWordBits;
      uint64_t word = levels_[level][index] & mask;
      if (word == 0) continue;
      while (true) {
        index = index * kWordBits + (kAbove ? std::countr_zero(word) : std::bit_width(word) - 1);
        if (level == 0) return index;
        word = levels_[--level][index];
      }
    }
    return std::nullopt;
  }

  // Level 0 has a bit for each integer. Each other level has a bit for each non-zero word below.
  std::vector<std::vector<uint64_t>> levels_;
};

}  // namespace berth::planning

#endif  // BERTH_MODEL_ARGS_INDEX_SET_H_
