#ifndef BERTH_MEMORY_INTERNAL_STREAM_GRAPH_GROUP_H_
#define BERTH_MEMORY_INTERNAL_STREAM_GRAPH_GROUP_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "berth/memory/internal/stream/progress_tracker.h"
#include "berth/memory/internal/stream/stream_registry.h"
#include "berth/runtime/device.h"

namespace berth::internal {

// Graphs that may reuse each other's memory, because they never run at the same time: those of one
// family, or a single graph. It keeps the clocks and completions of their streams, its members.
// Graphs are identified by a sequence number, in the order that they were detected.
//
// Memory passes only to the same graph or to a later one. So memory that graph N used last can have
// been used by any graph up to N, and is free once all of those have been destroyed.
//
// Not thread-safe.
class GraphGroup {
 public:
  // Notes that `record` is in the open capture of graph `sequence`.
  void EnterCapture(StreamRecord& record, uint64_t sequence, std::shared_ptr<CaptureWatch> watch);
  void RemoveMember(const StreamRecord& record) { members_.erase(record.slot); }
  // Completes the epochs that only destroyed graphs used.
  void RemoveGraph(uint64_t sequence, ProgressTracker& progress);

  // For these two, the member's stream must be in its open capture.
  // Closes its open epoch with the stream's position in the capture, if the device reports that.
  void RecordPosition(StreamRecord& record);
  // Advances its clock over the other members' positions that the stream now depends on.
  void UpdateClock(StreamRecord& record);

 private:
  // The epochs after the previous period's, up to `last_epoch`, are in use until graphs up to
  // `sequence` are destroyed. A member's newest period includes its open epoch.
  struct Period {
    uint64_t sequence;
    Epoch last_epoch = 0;
  };
  struct Position {
    CapturePosition nodes;
    Epoch epoch;
  };
  struct Member {
    StreamRecord* record = nullptr;
    std::vector<Period> periods;  // Oldest first. Empty if every epoch is complete.
    // Of the latest capture that it entered.
    uint64_t sequence = 0;
    std::shared_ptr<CaptureWatch> watch;
    std::deque<Position> positions;  // Oldest first.
  };

  static constexpr size_t kMaxPositions = 64;

  // Whether the memory that `lender` has freed may pass to `borrower` at all.
  static bool MayLend(const Member& lender, const Member& borrower);
  // Orders `member` after the captures that have ended.
  void PassEarlierCaptures(Member& member);

  std::set<uint64_t> live_graphs_;
  std::map<uint32_t, Member> members_;  // By slot.
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_INTERNAL_STREAM_GRAPH_GROUP_H_
