#ifndef BERTH_TRACE_TRACE_FORMATTER_H_
#define BERTH_TRACE_TRACE_FORMATTER_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "berth/memory/stats.h"
#include "berth/runtime/types.h"
#include "berth/trace/history.h"
#include "berth/trace/labels.h"

namespace berth {

// One call on a TimelineObserver.
struct OrderingEvent {
  enum class Kind : uint8_t {
    kRecord,
    kWait,
    kSynchronize,
    kEventComplete,
    kProgressEventComplete
  };

  Kind kind{};
  EventHandle event{};
  StreamId stream{};
};

// Turns observed events into the lines of a trace. Blocks, streams and events are numbered from
// zero as they appear. What refers to a block or a record that was never seen is left out.
class TraceFormatter {
 public:
  explicit TraceFormatter(const LabelTable& labels) : labels_(labels) {}

  void AddLiveBlocks(const AllocatorSnapshot& state);
  void Add(const HistoryEvent& event);
  void Add(const OrderingEvent& event);

  // The lines so far. The caller may clear it.
  std::string& text() { return text_; }

 private:
  void AddLine(char letter, std::initializer_list<uint64_t> numbers);
  void AddLabel(uint32_t label);
  void AddHostWait(uint64_t event_number);
  uint64_t Number(StreamId stream);

  const LabelTable& labels_;
  absl::flat_hash_map<DeviceAddress, uint64_t> live_blocks_;
  absl::flat_hash_map<StreamId, uint64_t> streams_;
  absl::flat_hash_map<EventHandle, uint64_t> events_;
  uint64_t next_block_ = 0;
  uint64_t next_event_ = 0;
  // The latest progress event to complete while the trace has one stream. It matters only to a
  // second stream, so it is written when one appears.
  std::optional<uint64_t> deferred_completion_;
  std::string text_;
};

}  // namespace berth

#endif  // BERTH_TRACE_TRACE_FORMATTER_H_
