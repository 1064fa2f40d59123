#ifndef BERTH_PROTO_WEIGHTS_READER_H_
#define BERTH_PROTO_WEIGHTS_READER_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/proto/model.pb.h"

namespace berth {

// The real path of a file that a model names. Refuses one outside `folder`, even by way of a link.
absl::StatusOr<std::filesystem::path> FindWeightsFile(const std::filesystem::path& folder,
                                                      const std::filesystem::path& name);

// Streams a model's weights, from the message or from its weights file.
class WeightsReader {
 public:
  using Sink = absl::FunctionRef<absl::Status(uint64_t offset, std::span<const std::byte> piece)>;

  // Refuses a weights file that is too short for the model.
  static absl::StatusOr<WeightsReader> Open(const proto::CompiledModel& model,
                                            const std::filesystem::path& folder);

  // Passes the contents of one of that model's allocations to `sink`, in order.
  absl::Status Read(const proto::Allocation& allocation, Sink sink);

  // Call after the last Read, and discard the weights if it fails. Compares the file with the
  // checksum in its name, if there is one. It reads only what Read has not read in file order.
  absl::Status VerifyChecksum();

 private:
  WeightsReader() = default;

  absl::Status ReadRange(uint64_t file_offset, uint64_t bytes, Sink sink);

  std::filesystem::path path_;
  uint64_t file_bytes_ = 0;
  std::ifstream file_;
  std::vector<std::byte> piece_;
  std::optional<uint32_t> expected_checksum_;
  uint32_t checksum_ = 0;  // Of the file's first `checksummed_bytes_` bytes.
  uint64_t checksummed_bytes_ = 0;
};

}  // namespace berth

#endif  // BERTH_PROTO_WEIGHTS_READER_H_
