#ifndef BERTH_TRACE_TRACE_FILE_H_
#define BERTH_TRACE_TRACE_FILE_H_

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/base/bytes.h"
#include "berth/trace/trace.h"

namespace berth {

inline constexpr uint64_t kMaxTraceFileBytes = 512 * kMiB;  // After decompression.

// Reads a text trace or a PyTorch snapshot, gzipped or not. A snapshot gives a trace for each
// device in use, the one with the most live bytes first. An error names the file and the place in
// it.
absl::StatusOr<std::vector<Trace>> ReadTraces(const std::filesystem::path& path,
                                              const TraceReadOptions& options = {});

// The first of those.
absl::StatusOr<Trace> ReadTrace(const std::filesystem::path& path);

}  // namespace berth

#endif  // BERTH_TRACE_TRACE_FILE_H_
