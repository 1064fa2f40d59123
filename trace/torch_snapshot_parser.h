// Turns the pickle that torch.cuda.memory._dump_snapshot writes into traces.

#ifndef BERTH_TRACE_TORCH_SNAPSHOT_PARSER_H_
#define BERTH_TRACE_TORCH_SNAPSHOT_PARSER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/trace/trace.h"

namespace berth {

inline constexpr uint32_t kMaxSnapshotDevices = 1024;
inline constexpr uint32_t kMaxSnapshotEntries = 4'000'000;  // Segments, blocks and events.

// One trace for each device that allocated anything. Blocks that were live when the history began
// come first, in address order. A block is freed where the recorded allocator could reuse it,
// since a snapshot does not say which other streams used it. An error names the entry.
absl::StatusOr<std::vector<Trace>> ParseTorchSnapshot(std::string_view bytes,
                                                      const TraceReadOptions& options = {});

}  // namespace berth

#endif  // BERTH_TRACE_TORCH_SNAPSHOT_PARSER_H_
