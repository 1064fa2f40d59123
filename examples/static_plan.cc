// Plans three tensors of a program that runs on two streams.

#include <print>

#include "berth/memory/planner/planner.h"

int main() {
  namespace planner = berth::planner;

  const planner::Problem problem = {
      .buffers = {{.lower = 0, .upper = 2, .size = 4096},   // X: made in step 0, read in step 1.
                  {.lower = 2, .upper = 3, .size = 4096},   // Y: step 1 may still be reading X.
                  {.lower = 3, .upper = 4, .size = 4096}},  // Z: may reuse X or Y.
      .schedule = {
          {.stream = 0}, {.stream = 1, .after = {0}}, {.stream = 0}, {.stream = 0, .after = {1}}}};
  const absl::StatusOr<planner::Plan> plan = planner::Solve(problem);

  if (!plan.ok()) {
    std::println(stderr, "{}", plan.status().message());
    return 1;
  }
  std::println("X at {}, Y at {}, Z at {}, in {} bytes", plan->offsets[0], plan->offsets[1],
               plan->offsets[2], plan->height);
}
