#ifndef BERTH_MEMORY_SIZE_BINS_H_
#define BERTH_MEMORY_SIZE_BINS_H_

#include <array>
#include <bit>
#include <cstdint>

namespace berth::internal {

// Sizes inside the heap count 512-byte units, so 32 bits reach 2 TiB.
using Units = uint32_t;
inline constexpr uint64_t kUnitBytes = 512;

constexpr uint64_t ToBytes(uint64_t units) { return units * kUnitBytes; }
constexpr Units ToUnits(uint64_t bytes) { return static_cast<Units>(bytes / kUnitBytes); }

// A set of size bins, with constant-time search for the next member. Each power of two is cut into
// 64 bins, so the sizes in one bin differ by less than 1.6%; below 128 units a bin is one size.
class SizeBins {
 public:
  using Bin = uint32_t;
  static constexpr Bin kRows = 27;
  static constexpr Bin kCount = 64 * kRows;
  static constexpr Bin kNone = 0;  // The bin of size zero, which no span has.

  static constexpr Bin BinOf(Units units) {
    const int shift = 25 - std::countl_zero(units | 64);
    return 64 * shift + (units >> shift);
  }

  bool Contains(Bin bin) const { return columns_[bin / 64] >> bin % 64 & 1; }
  void Insert(Bin bin) {
    columns_[bin / 64] |= uint64_t{1} << bin % 64;
    rows_ |= uint32_t{1} << bin / 64;
  }
  void Erase(Bin bin) {
    const uint64_t rest = columns_[bin / 64] &= ~(uint64_t{1} << bin % 64);
    rows_ &= ~(uint32_t{rest == 0} << bin / 64);
  }

  // The smallest member above `bin`, or kNone.
  Bin Above(Bin bin) const {
    Bin row = bin / 64;
    uint64_t columns = columns_[row] & (~uint64_t{1} << bin % 64);
    if (columns == 0) {
      const uint32_t rows = rows_ & (~uint32_t{1} << row);
      if (rows == 0) return kNone;
      row = std::countr_zero(rows);
      columns = columns_[row];
    }
    [[assume(columns != 0)]];
    return 64 * row + std::countr_zero(columns);
  }

  // The largest member below `bin`, which may be kCount, or kNone.
  Bin Below(Bin bin) const {
    Bin row = bin / 64;
    uint64_t columns = columns_[row] & ((uint64_t{1} << bin % 64) - 1);
    if (columns == 0) {
      const uint32_t rows = rows_ & ((uint32_t{1} << row) - 1);
      if (rows == 0) return kNone;
      row = 31 - std::countl_zero(rows);
      columns = columns_[row];
    }
    return 64 * row + 63 - std::countl_zero(columns);
  }

 private:
  uint32_t rows_ = 0;
  std::array<uint64_t, kRows + 1> columns_{};
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_SIZE_BINS_H_
