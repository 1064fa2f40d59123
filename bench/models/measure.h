// What the two model benchmarks share.

#ifndef BERTH_BENCH_MODELS_MEASURE_H_
#define BERTH_BENCH_MODELS_MEASURE_H_

#include <time.h>

#include <print>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "berth/cli/summary.h"

namespace berth::bench {

// The thread's CPU time for `work`, which other load on the machine disturbs least.
template <class Work>
double Nanoseconds(Work work) {
  timespec start;
  timespec end;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  work();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return static_cast<double>(end.tv_sec - start.tv_sec) * 1e9 +
         static_cast<double>(end.tv_nsec - start.tv_nsec);
}

// As a table, or as one JSON object a line.
inline void PrintRows(std::vector<cli::Summary> rows, bool json) {
  if (!json) return cli::Summary().Table("", "Results", std::move(rows)).Print(false);
  for (const cli::Summary& row : rows) {
    std::println("{}",
                 absl::StrReplaceAll(row.ToJson(), {{"{\n  ", "{"}, {"\n  ", " "}, {"\n", ""}}));
  }
}

}  // namespace berth::bench

#endif  // BERTH_BENCH_MODELS_MEASURE_H_
