#ifndef BERTH_TRACE_TRACE_RECORDER_H_
#define BERTH_TRACE_TRACE_RECORDER_H_

#include <filesystem>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/memory/caching_allocator.h"
#include "berth/memory/timeline.h"

namespace berth {

// Writes what an allocator is asked, and the ordering of its streams, as a trace for `berth
// replay`. The trace opens with the blocks that are already live. A thread of its own does the
// writing; if that falls behind, the program waits for it and no event is lost.
//
// A recorder that is still running when the process exits saves its file then. The allocator and
// the timeline must exist until Stop is called.
class TraceRecorder {
 public:
  static absl::StatusOr<std::unique_ptr<TraceRecorder>> Start(CachingAllocator& allocator,
                                                              Timeline& timeline,
                                                              const std::filesystem::path& path);

  TraceRecorder(const TraceRecorder&) = delete;
  TraceRecorder& operator=(const TraceRecorder&) = delete;
  ~TraceRecorder();  // Stops, and prints any error to standard error.

  // The file appears now, whole, or not at all. Does nothing a second time or in a forked child.
  absl::Status Stop();

 private:
  class Session;
  explicit TraceRecorder(std::unique_ptr<Session> session);

  std::unique_ptr<Session> session_;
};

}  // namespace berth

#endif  // BERTH_TRACE_TRACE_RECORDER_H_
