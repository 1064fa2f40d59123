#include "berth/cli/input_files.h"

#include <sys/stat.h>

#include "absl/strings/str_cat.h"

namespace berth::cli {

void InputFiles::Add(const std::filesystem::path& path, std::string description) {
  if (const std::optional<FileId> id = GetFileId(path)) {
    descriptions_.emplace(*id, std::move(description));
  }
}

absl::Status InputFiles::CheckNotOverwritten(const std::filesystem::path& output_path) const {
  const std::optional<FileId> id = GetFileId(output_path);
  const auto found = id ? descriptions_.find(*id) : descriptions_.end();
  if (found == descriptions_.end()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(output_path.string(), " is ", found->second,
                                                 "; choose another path for the output"));
}

std::optional<InputFiles::FileId> InputFiles::GetFileId(const std::filesystem::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

}  // namespace berth::cli
