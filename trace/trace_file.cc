#include "berth/trace/trace_file.h"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "berth/trace/pickle_reader.h"
#include "berth/trace/torch_snapshot_parser.h"
#include "berth/trace/trace_parser.h"
#include "zlib.h"

namespace berth {
namespace {

absl::StatusOr<std::string> ReadDecompressed(const std::filesystem::path& path) {
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) return MakeFileError(errno, "cannot read it");
  const absl::Cleanup close = [file] { gzclose(file); };

  std::string contents;
  char chunk[64 * kKiB];
  while (true) {
    const int count = gzread(file, chunk, sizeof chunk);
    // After each call, since from zlib 1.3.2 the next one clears the error of a truncated file.
    int error = Z_OK;
    gzerror(file, &error);
    if (error == Z_ERRNO) return MakeFileError(errno, "cannot read it");
    if (error != Z_OK) return absl::DataLossError("the gzip data is truncated or corrupt");
    if (count <= 0) return contents;
    if (contents.size() + count > kMaxTraceFileBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "larger than the limit of ", FormatBytes(kMaxTraceFileBytes), " uncompressed"));
    }
    contents.append(chunk, count);
  }
}

absl::StatusOr<std::vector<Trace>> ReadAndParse(const std::filesystem::path& path,
                                                const TraceReadOptions& options) {
  BERTH_ASSIGN_OR_RETURN(const std::string contents, ReadDecompressed(path));
  if (Pickle::HasMagic(contents)) return ParseTorchSnapshot(contents, options);
  if (path.extension() == ".pb") {
    return absl::InvalidArgumentError(
        "a protobuf snapshot is for tools that read its schema; to replay one, save it as a "
        "pickle");
  }
  std::vector<Trace> traces(1);
  BERTH_ASSIGN_OR_RETURN(traces.front(), ParseTrace(contents, options));
  return traces;
}

}  // namespace

absl::StatusOr<std::vector<Trace>> ReadTraces(const std::filesystem::path& path,
                                              const TraceReadOptions& options) {
  absl::StatusOr<std::vector<Trace>> traces = ReadAndParse(path, options);
  if (!traces.ok()) {
    return absl::Status(traces.status().code(),
                        absl::StrCat(path.string(), ": ", traces.status().message()));
  }
  std::ranges::stable_sort(*traces, std::greater(), &Trace::peak_live_bytes);
  return traces;
}

absl::StatusOr<Trace> ReadTrace(const std::filesystem::path& path) {
  BERTH_ASSIGN_OR_RETURN(std::vector<Trace> traces, ReadTraces(path));
  return std::move(traces.front());
}

}  // namespace berth
