// The text form of a trace, which docs/traces.md describes.

#ifndef BERTH_TRACE_TRACE_PARSER_H_
#define BERTH_TRACE_TRACE_PARSER_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "berth/trace/trace.h"

namespace berth {

inline constexpr uint32_t kMaxTraceLines = 16'000'000;

// An error names the line.
absl::StatusOr<Trace> ParseTrace(std::string_view text, const TraceReadOptions& options = {});

}  // namespace berth

#endif  // BERTH_TRACE_TRACE_PARSER_H_
