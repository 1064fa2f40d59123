#ifndef BERTH_EXECUTOR_RUN_REPORT_H_
#define BERTH_EXECUTOR_RUN_REPORT_H_

#include <cstdint>

#include "berth/model_args/refresh.h"
#include "berth/model_args/stage_timer.h"

namespace berth {

// What the host did to queue one run.
struct RunReport {
  RefreshReport refresh;
  uint64_t io_bytes_copied = 0;  // For tensors that are not zero-copy, or are staged.
  uint32_t nodes_updated = 0;    // By-value nodes and copies of a graph.
  StageTimes times = {};
};

}  // namespace berth

#endif  // BERTH_EXECUTOR_RUN_REPORT_H_
