#ifndef BERTH_TRACE_TRACE_BUILDER_H_
#define BERTH_TRACE_TRACE_BUILDER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/trace/labels.h"
#include "berth/trace/trace.h"

namespace berth {

inline constexpr uint32_t kMaxTraceStreams = 4096;
inline constexpr uint32_t kMaxTracePools = 4096;
inline constexpr uint32_t kMaxTraceLiveBlocks = 4'000'000;
inline constexpr uint64_t kMaxTraceLiveBytes = uint64_t{1} << 50;
inline constexpr uint32_t kMaxTraceAwaitedEvents = 16'384;

// Checks events one by one and packs them into a Trace. An error does not say where in the source
// the event is, and leaves the builder unusable.
class TraceBuilder {
 public:
  explicit TraceBuilder(const TraceReadOptions& options = {}) : options_(options) {}

  uint32_t Label(std::string_view text) { return labels_.Intern(text); }

  absl::Status Allocate(uint64_t id, uint64_t bytes, uint64_t stream, uint32_t label = 0);
  // Adds an allocation and its free. `bytes` is clamped to the limit on live bytes.
  absl::Status AddRefusedRequest(uint64_t id, uint64_t bytes, uint64_t stream, uint32_t label = 0);
  absl::Status Use(uint64_t id, uint64_t stream);
  absl::Status Done(uint64_t id, uint64_t stream);
  absl::Status Free(uint64_t id);
  absl::Status Record(uint64_t event, uint64_t stream);
  absl::Status Wait(uint64_t event, uint64_t stream);
  absl::Status Synchronize(uint64_t stream);
  absl::Status Mark(std::string_view phase);
  void Trim(uint64_t keep_bytes);
  // `pool` is below kMaxTracePools. Use and Done do not apply to a private pool's blocks.
  void SelectPool(uint16_t pool);
  absl::Status Reserve(uint64_t bytes, uint64_t stream);  // In the selected private pool.

  absl::StatusOr<Trace> Finish() &&;

 private:
  absl::Status AddOnStream(TraceAction action, uint32_t slot, uint64_t stream, uint64_t bytes = 0);
  absl::Status AddUse(TraceAction action, uint64_t id, uint64_t stream);
  absl::Status PackEvents();
  void AddClosingOps();

  const TraceReadOptions options_;
  Trace trace_;
  uint16_t selected_pool_ = 0;
  absl::flat_hash_map<uint64_t, TraceOp> frees_;  // The op that will end each live block.
  uint64_t live_bytes_ = 0;
  std::vector<uint32_t> spare_slots_;
  absl::flat_hash_map<uint64_t, uint16_t> streams_;
  LabelTable labels_;
  // Until PackEvents, an event op's slot is the serial number of its record.
  absl::flat_hash_map<uint64_t, uint32_t> latest_records_;
  std::vector<uint32_t> waits_per_record_;
};

}  // namespace berth

#endif  // BERTH_TRACE_TRACE_BUILDER_H_
