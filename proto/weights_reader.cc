#include "berth/proto/weights_reader.h"

#include <algorithm>
#include <format>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/proto/weights_checksum.h"

namespace berth {
namespace {

namespace fs = std::filesystem;

absl::Status BadFile(const fs::path& path, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("weights file ", path.string(), ": ", why));
}

}  // namespace

absl::StatusOr<fs::path> FindWeightsFile(const fs::path& folder, const fs::path& name) {
  constexpr std::string_view kOutside = "is outside the model's folder";
  if (name.is_absolute() || std::ranges::contains(name, fs::path(".."))) {
    return BadFile(name, kOutside);
  }
  if (folder.empty()) return BadFile(name, "the model's folder was not given");
  std::error_code error;
  const fs::path root = fs::canonical(folder, error);
  fs::path target = error ? fs::path() : fs::canonical(folder / name, error);
  if (error) return BadFile(folder / name, error.message());
  if (std::ranges::mismatch(root, target).in1 != root.end()) {
    return BadFile(folder / name, kOutside);
  }
  return target;
}

absl::StatusOr<WeightsReader> WeightsReader::Open(const proto::CompiledModel& model,
                                                  const fs::path& folder) {
  WeightsReader reader;
  if (model.weights_file().empty()) return reader;
  BERTH_ASSIGN_OR_RETURN(reader.path_, FindWeightsFile(folder, model.weights_file()));
  const fs::path& path = reader.path_;
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) return BadFile(path, error.message());
  for (const proto::Allocation& allocation : model.allocations()) {
    if (!allocation.has_file_offset()) continue;
    if (allocation.file_offset() > size || allocation.bytes() > size - allocation.file_offset()) {
      return BadFile(path,
                     absl::StrCat("has ", size, " bytes, but '", allocation.name(), "' needs ",
                                  allocation.bytes(), " at offset ", allocation.file_offset()));
    }
  }
  reader.file_.open(path, std::ios::binary);
  if (!reader.file_) return BadFile(path, "cannot be opened");
  reader.file_bytes_ = size;
  reader.expected_checksum_ = internal::ParseWeightsChecksum(model.weights_file());
  reader.piece_.resize(std::min(size, 4 * kMiB));
  return reader;
}

absl::Status WeightsReader::Read(const proto::Allocation& allocation, Sink sink) {
  if (allocation.bytes() == 0) return absl::OkStatus();
  if (!allocation.has_file_offset()) return sink(0, std::as_bytes(std::span(allocation.data())));
  return ReadRange(allocation.file_offset(), allocation.bytes(), sink);
}

absl::Status WeightsReader::VerifyChecksum() {
  if (!expected_checksum_) return absl::OkStatus();
  BERTH_RETURN_IF_ERROR(ReadRange(checksummed_bytes_, file_bytes_ - checksummed_bytes_,
                                  [](uint64_t, auto) { return absl::OkStatus(); }));
  if (checksum_ == *expected_checksum_) return absl::OkStatus();
  return BadFile(path_,
                 std::format("is damaged: its CRC-32 is {:08x}, but the model expects {:08x}",
                             checksum_, *expected_checksum_));
}

absl::Status WeightsReader::ReadRange(uint64_t file_offset, uint64_t bytes, Sink sink) {
  file_.seekg(static_cast<std::streamoff>(file_offset));
  for (uint64_t done = 0; done < bytes; done += piece_.size()) {
    const std::span piece(piece_.data(), std::min(piece_.size(), bytes - done));
    if (!file_.read(reinterpret_cast<char*>(piece.data()), std::ssize(piece))) {
      return BadFile(path_, absl::StrCat("cannot read ", piece.size(), " bytes at offset ",
                                         file_offset + done));
    }
    if (expected_checksum_ && file_offset + done == checksummed_bytes_) {
      checksum_ = internal::UpdateChecksum(checksum_, piece);
      checksummed_bytes_ += piece.size();
    }
    BERTH_RETURN_IF_ERROR(sink(done, piece));
  }
  return absl::OkStatus();
}

}  // namespace berth
