#include "berth/base/bytes.h"

#include <bit>
#include <format>

namespace berth {

std::string FormatBytes(uint64_t bytes) {
  if (bytes < kKiB) return std::format("{} B", bytes);
  const int power = (63 - std::countl_zero(bytes)) / 10;
  const double scaled = static_cast<double>(bytes) / static_cast<double>(uint64_t{1} << 10 * power);
  return std::format("{:.2f} {}iB", scaled, "KMGTPE"[power - 1]);
}

}  // namespace berth
