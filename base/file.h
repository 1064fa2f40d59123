// Whole-file reads and all-or-nothing writes. Errors name the path.

#ifndef BERTH_BASE_FILE_H_
#define BERTH_BASE_FILE_H_

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace berth {

// The status for an errno value. A full disk, a quota or a descriptor limit is Aborted, because
// callers take ResourceExhausted to mean that memory ran out.
absl::Status MakeFileError(int error_number, std::string_view message);

// Refuses a file longer than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, uint64_t max_bytes);

// Writes beside the destination and renames on Commit, so that a failed or interrupted write
// leaves what was there. A destination that is not a regular file (a pipe) is written directly.
class FileWriter {
 public:
  static absl::StatusOr<std::unique_ptr<FileWriter>> Open(const std::filesystem::path& path);

  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;
  ~FileWriter();  // Discards what was not committed.

  absl::Status Append(std::string_view bytes);
  // Fails if any Append did. Must be the last call.
  absl::Status Commit();

 private:
  FileWriter() = default;

  std::filesystem::path destination_;
  std::filesystem::path draft_;  // Empty when there is nothing to rename.
  std::FILE* file_ = nullptr;
  absl::Status status_;
};

absl::Status WriteFile(const std::filesystem::path& path, std::string_view contents);

}  // namespace berth

#endif  // BERTH_BASE_FILE_H_
