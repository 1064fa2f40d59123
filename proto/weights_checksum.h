// The checksum of a weights file, which is part of its name: MODEL.CHECKSUM.weights.

#ifndef BERTH_PROTO_WEIGHTS_CHECKSUM_H_
#define BERTH_PROTO_WEIGHTS_CHECKSUM_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace berth::internal {

// Extends a CRC-32 by `bytes`. That of no bytes is zero.
uint32_t UpdateChecksum(uint32_t checksum, std::span<const std::byte> bytes);

std::string FormatWeightsFileName(const std::filesystem::path& model_path, uint32_t checksum);

// Empty unless FormatWeightsFileName could have returned the name.
std::optional<uint32_t> ParseWeightsChecksum(const std::filesystem::path& weights_file);

}  // namespace berth::internal

#endif  // BERTH_PROTO_WEIGHTS_CHECKSUM_H_
