#include "berth/proto/weights_checksum.h"

#include <format>

#include "absl/strings/numbers.h"
#include "zlib.h"

namespace berth::internal {

uint32_t UpdateChecksum(uint32_t checksum, std::span<const std::byte> bytes) {
  // zlib resets the checksum when it gets a null pointer.
  if (bytes.empty()) return checksum;
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string FormatWeightsFileName(const std::filesystem::path& model_path, uint32_t checksum) {
  return std::format("{}.{:08x}.weights", model_path.filename().string(), checksum);
}

std::optional<uint32_t> ParseWeightsChecksum(const std::filesystem::path& weights_file) {
  const std::filesystem::path stem = weights_file.stem();
  const std::string extension = stem.extension();
  uint32_t checksum = 0;
  if (extension.empty() || !absl::SimpleHexAtoi(extension.substr(1), &checksum) ||
      FormatWeightsFileName(stem.stem(), checksum) != weights_file.filename()) {
    return std::nullopt;
  }
  return checksum;
}

}  // namespace berth::internal
