#ifndef BERTH_CLI_INPUT_FILES_H_
#define BERTH_CLI_INPUT_FILES_H_

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"

namespace berth::cli {

// The files that a command has read, so that it overwrites none of them, under any name or link.
class InputFiles {
 public:
  // `description` completes "PATH is ...". Ignores a path that is not a regular file.
  void Add(const std::filesystem::path& path, std::string description);

  // Fails if `output_path` is one of the files.
  absl::Status CheckNotOverwritten(const std::filesystem::path& output_path) const;

 private:
  using FileId = std::pair<dev_t, ino_t>;

  static std::optional<FileId> GetFileId(const std::filesystem::path& path);

  std::map<FileId, std::string> descriptions_;
};

}  // namespace berth::cli

#endif  // BERTH_CLI_INPUT_FILES_H_
