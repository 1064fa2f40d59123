#include "berth/base/file.h"

#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth {
namespace {

namespace fs = std::filesystem;

absl::Status LastError(std::string_view verb, const fs::path& path) {
  const int error = errno;
  return MakeFileError(error, absl::StrCat("cannot ", verb, " ", path.string()));
}

absl::Status TooLong(const fs::path& path, uint64_t max_bytes) {
  return absl::InvalidArgumentError(
      absl::StrCat(path.string(), " is larger than the limit of ", FormatBytes(max_bytes)));
}

}  // namespace

absl::Status MakeFileError(int error_number, std::string_view message) {
  absl::Status status = absl::ErrnoToStatus(error_number, message);
  if (!absl::IsResourceExhausted(status)) return status;
  return absl::AbortedError(status.message());
}

absl::StatusOr<std::string> ReadFile(const fs::path& path, uint64_t max_bytes) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return LastError("read", path);
  const absl::Cleanup close = [file] { std::fclose(file); };

  std::string contents;
  std::error_code no_size;  // A pipe has none.
  if (const uint64_t size = fs::file_size(path, no_size); !no_size) {
    if (size > max_bytes) return TooLong(path, max_bytes);
    contents.reserve(size);
  }
  char chunk[64 * kKiB];
  while (const size_t count = std::fread(chunk, 1, sizeof chunk, file)) {
    if (count > max_bytes - contents.size()) return TooLong(path, max_bytes);
    contents.append(chunk, count);
  }
  if (std::ferror(file)) return LastError("read", path);
  return contents;
}

absl::StatusOr<std::unique_ptr<FileWriter>> FileWriter::Open(const fs::path& path) {
  std::unique_ptr<FileWriter> writer(new FileWriter);
  std::error_code absent;
  const fs::file_status existing = fs::status(path, absent);
  writer->destination_ = fs::is_regular_file(existing) ? fs::canonical(path, absent) : path;
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    writer->file_ = std::fopen(path.c_str(), "wbe");
  } else {
    fs::path draft = writer->destination_;
    draft += absl::StrCat(".", absl::Hex(std::random_device()()), ".partial");
    writer->file_ = std::fopen(draft.c_str(), "wbxe");
    if (writer->file_ != nullptr) writer->draft_ = std::move(draft);
  }
  if (writer->file_ == nullptr) return LastError("write", path);
  // A forked child's exit() would write its copy of a stdio buffer to the same file.
  std::setvbuf(writer->file_, nullptr, _IONBF, 0);
  if (fs::is_regular_file(existing))
    fs::permissions(writer->draft_, existing.permissions(), absent);
  return writer;
}

FileWriter::~FileWriter() {
  if (file_ != nullptr) std::fclose(file_);
  if (!draft_.empty()) std::remove(draft_.c_str());
}

absl::Status FileWriter::Append(std::string_view bytes) {
  if (status_.ok() && !bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_) != 1) {
    status_ = LastError("write", destination_);
  }
  return status_;
}

absl::Status FileWriter::Commit() {
  BERTH_RETURN_IF_ERROR(status_);
  const bool renames = !draft_.empty();
  if (std::fflush(file_) != 0 || (renames && fsync(fileno(file_)) != 0) ||
      std::fclose(std::exchange(file_, nullptr)) != 0 ||
      (renames && std::rename(draft_.c_str(), destination_.c_str()) != 0)) {
    return LastError("write", destination_);
  }
  draft_.clear();
  return absl::OkStatus();
}

absl::Status WriteFile(const fs::path& path, std::string_view contents) {
  BERTH_ASSIGN_OR_RETURN(const std::unique_ptr<FileWriter> writer, FileWriter::Open(path));
  BERTH_RETURN_IF_ERROR(writer->Append(contents));
  return writer->Commit();
}

}  // namespace berth
