#include "berth/memory/planner/planner.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/memory/planner/validator.h"

namespace berth::planner {
namespace {

using ::absl::StatusCode;
using Conflicts = std::vector<std::vector<bool>>;

enum class Alignments { kNone, kShared, kMixed };

Problem RandomProblem(std::mt19937& random, int buffers, int steps, int streams,
                      Alignments alignments) {
  Problem problem;
  for (int step = 0; streams > 1 && step < steps; ++step) {
    problem.schedule.push_back({.stream = static_cast<uint32_t>(random() % streams)});
    if (step > 0 && random() % 2 == 0) {
      problem.schedule.back().after.push_back(step - 1 - random() % std::min(step, 3));
    }
  }
  for (int index = 0; index < buffers; ++index) {
    Buffer& buffer = problem.buffers.emplace_back();
    buffer.lower = random() % steps;
    buffer.upper = buffer.lower + 1 + random() % std::min<int>(steps / 2, steps - buffer.lower);
    buffer.size = random() % 9;
    if (alignments == Alignments::kShared) buffer.alignment = 4;
    if (alignments == Alignments::kMixed) buffer.alignment = 1 + random() % 4;
    buffer.uses.push_back(buffer.lower + random() % (buffer.upper - buffer.lower));
  }
  return problem;
}

// Buffers that fill `height` bytes at all times with no byte to spare.
Problem PerfectPacking(std::mt19937& random, int steps, uint64_t height, uint64_t largest) {
  Problem problem;
  std::vector<Buffer> stack;  // From the bottom up.
  for (int step = 0; step < steps; ++step) {
    uint64_t room = height;
    auto position = stack.begin();
    if (step > 0) {
      const auto first = stack.begin() + random() % stack.size();
      const auto last = first + std::min<size_t>(1 + random() % 3, stack.end() - first);
      room = 0;
      for (auto buffer = first; buffer != last; ++buffer) {
        room += buffer->size;
        problem.buffers.push_back({buffer->lower, step, buffer->size});
      }
      position = stack.erase(first, last);
    }
    for (; room > 0; room -= position->size) {
      position = stack.insert(position, {step, steps, std::min(room, 1 + random() % largest)});
    }
  }
  problem.buffers.append_range(stack);
  return problem;
}

// From the definition, pair by pair.
Conflicts FindConflicts(const Problem& problem) {
  const size_t steps = problem.schedule.size();
  Conflicts ordered(steps, std::vector<bool>(steps));
  for (size_t later = 0; later < steps; ++later) {
    const Step& step = problem.schedule[later];
    for (size_t earlier = 0; earlier < later; ++earlier) {
      if (problem.schedule[earlier].stream != step.stream &&
          !std::ranges::contains(step.after, static_cast<int64_t>(earlier))) {
        continue;
      }
      ordered[earlier][later] = true;
      for (size_t first = 0; first < earlier; ++first) {
        if (ordered[first][earlier]) ordered[first][later] = true;
      }
    }
  }
  const auto precedes = [&](const Buffer& a, const Buffer& b) {
    if (steps == 0) return a.upper <= b.lower;
    for (int64_t use_of_a : {a.lower, a.uses[0], a.upper - 1}) {
      for (int64_t use_of_b : {b.lower, b.uses[0], b.upper - 1}) {
        if (!ordered[use_of_a][use_of_b]) return false;
      }
    }
    return true;
  };
  Conflicts conflicts;
  for (const Buffer& a : problem.buffers) {
    conflicts.emplace_back();
    for (const Buffer& b : problem.buffers) {
      conflicts.back().push_back(a.size > 0 && b.size > 0 && !precedes(a, b) && !precedes(b, a));
    }
  }
  return conflicts;
}

// Tries every order of stacking, each buffer on top of those it conflicts with.
uint64_t LeastHeight(const Problem& problem) {
  const Conflicts conflicts = FindConflicts(problem);
  std::vector<uint64_t> tops(problem.buffers.size());  // Zero until stacked.
  uint64_t best = UINT64_MAX;
  const auto extend = [&](this const auto& self, uint64_t last_offset, uint64_t height) -> void {
    if (height >= best) return;
    bool complete = true;
    for (size_t next = 0; next < tops.size(); ++next) {
      const Buffer& buffer = problem.buffers[next];
      if (tops[next] > 0 || buffer.size == 0) continue;
      complete = false;
      uint64_t offset = 0;
      for (size_t other = 0; other < tops.size(); ++other) {
        if (conflicts[next][other]) offset = std::max(offset, tops[other]);
      }
      offset = RoundUp(offset, buffer.alignment);
      if (offset < last_offset) continue;
      tops[next] = offset + buffer.size;
      self(offset, std::max(height, tops[next]));
      tops[next] = 0;
    }
    if (complete) best = height;
  };
  extend(0, 0);
  return best;
}

uint64_t HeaviestClique(const Problem& problem) {
  const Conflicts conflicts = FindConflicts(problem);
  const auto grow = [&](this const auto& self, std::vector<size_t> candidates) -> uint64_t {
    uint64_t best = 0;
    while (!candidates.empty()) {
      const size_t member = candidates.back();
      candidates.pop_back();
      std::vector<size_t> rest = candidates;
      std::erase_if(rest, [&](size_t other) { return !conflicts[member][other]; });
      best = std::max(best, problem.buffers[member].size + self(rest));
    }
    return best;
  };
  std::vector<size_t> all(conflicts.size());
  std::ranges::iota(all, 0UZ);
  return grow(all);
}

TEST(PlannerTest, PlansNothing) {
  ASSERT_OK_AND_ASSIGN(const Plan plan, Solve({.buffers = {{0, 1, 0}}}, {.capacity = 0}));
  EXPECT_EQ(plan.height, 0);
  EXPECT_EQ(plan.offsets.size(), 1);
  EXPECT_TRUE(plan.optimal);
  EXPECT_OK(Solve({}));
}

TEST(PlannerTest, StreamsShareAnOffsetOnlyAfterAWait) {
  // X is made on stream 0 and read on stream 1; Y is made later on stream 0.
  Problem problem = {.buffers = {{0, 2, kMiB}, {2, 3, kMiB}},
                     .schedule = {{.stream = 0}, {.stream = 1, .after = {0}}, {.stream = 0}}};
  const std::vector<uint64_t> shared = {0, 0};
  EXPECT_EQ(Solve(problem)->height, 2 * kMiB);
  EXPECT_EQ(Solve(problem)->lower_bound, 2 * kMiB);
  EXPECT_THAT(Validate(problem, shared, kMiB),
              StatusIs(StatusCode::kInvalidArgument, "buffers 0 and 1"));

  problem.schedule[2].after = {1};
  EXPECT_EQ(Solve(problem)->offsets, shared);
  EXPECT_OK(Validate(problem, shared, kMiB));
}

TEST(PlannerTest, RandomPlansAreValid) {
  std::mt19937 random(1);
  for (int round = 0; round < 360; ++round) {
    const Problem problem =
        RandomProblem(random, round % 40, 30, 1 + round % 4, static_cast<Alignments>(round % 3));
    ASSERT_OK_AND_ASSIGN(const Plan plan, Solve(problem, {.budget = 200'000}));
    ASSERT_OK(Validate(problem, plan.offsets, plan.height)) << "round " << round;
    ASSERT_GE(plan.height, plan.lower_bound);
  }
}

TEST(PlannerTest, AnOddAlignmentDoesNotMisalignTheBuffersAboveIt) {
  const Problem problem = {.buffers = {{0, 4, 4, 2}, {3, 9, 4, 7}, {0, 9, 816, 8}, {4, 5, 6, 1}}};
  ASSERT_OK_AND_ASSIGN(const Plan plan, Solve(problem));
  EXPECT_OK(Validate(problem, plan.offsets, plan.height));
}

TEST(PlannerTest, AgreesWithExhaustiveSearch) {
  std::mt19937 random(2);
  int above_bound = 0;
  for (int round = 0; round < 450; ++round) {
    SCOPED_TRACE(round);
    const Problem problem = RandomProblem(random, 7, 6, 1, static_cast<Alignments>(round % 3));
    const uint64_t least = LeastHeight(problem);
    ASSERT_OK_AND_ASSIGN(const Plan plan, Solve(problem));
    ASSERT_EQ(plan.height, least);
    ASSERT_TRUE(plan.optimal);
    ASSERT_OK(Solve(problem, {.capacity = least}));
    ASSERT_THAT(Solve(problem, {.capacity = least - 1}),
                StatusIs(StatusCode::kResourceExhausted, "no plan fits"));
    above_bound += least > plan.lower_bound ? 1 : 0;
  }
  EXPECT_GT(above_bound, 50);
}

TEST(PlannerTest, BoundOnSeveralStreamsIsTheHeaviestClique) {
  std::mt19937 random(3);
  for (int round = 0; round < 300; ++round) {
    Problem problem = RandomProblem(random, 12, 30, 2 + round % 3, Alignments::kNone);
    ASSERT_LE(Solve(problem, {.budget = 0})->lower_bound, HeaviestClique(problem));
    // It is exact when each buffer is made before its other uses.
    for (const Buffer& buffer : problem.buffers) {
      for (int64_t use : {buffer.uses[0], buffer.upper - 1}) {
        if (use > buffer.lower) problem.schedule[use].after.push_back(buffer.lower);
      }
    }
    ASSERT_EQ(Solve(problem, {.budget = 0})->lower_bound, HeaviestClique(problem)) << round;
  }
}

TEST(PlannerTest, SearchFindsPerfectPackingsThatTheHeuristicMisses) {
  std::mt19937 random(4);
  int missed = 0;
  for (int round = 0; round < 200; ++round) {
    const uint64_t height = round % 2 == 0 ? 20 : 200;
    const Problem problem = PerfectPacking(random, 20, height, height / 4);
    missed += Solve(problem, {.budget = 0})->optimal ? 0 : 1;
    ASSERT_OK_AND_ASSIGN(const Plan plan, Solve(problem, {.capacity = height}));
    ASSERT_OK(Validate(problem, plan.offsets, height)) << round;
  }
  EXPECT_GT(missed, 50);
}

TEST(PlannerTest, SearchCompletesPerfectPackingsAroundFixedOffsets) {
  std::mt19937 random(8);
  for (int round = 0; round < 150; ++round) {
    constexpr uint64_t kHeight = 40;
    Problem problem = PerfectPacking(random, 10, kHeight, kHeight / 3);
    ASSERT_OK_AND_ASSIGN(const Plan known_plan, Solve(problem, {.capacity = kHeight}));
    // The mirror image is valid too, and the search is unlikely to reach it by its own order.
    for (size_t index = 0; index < problem.buffers.size(); ++index) {
      Constraints& constraints = problem.constraints.emplace_back();
      if (random() % 4 != 0) continue;
      constraints.fixed_offset = kHeight - known_plan.offsets[index] - problem.buffers[index].size;
    }
    const absl::StatusOr<Plan> plan = Solve(problem, {.capacity = kHeight});
    ASSERT_OK(plan) << round;
    ASSERT_OK(Validate(problem, plan->offsets, kHeight)) << round;
  }
}

TEST(PlannerTest, IsDeterministicAndMoreBudgetHelps) {
  std::mt19937 random(5);
  const Problem problem = PerfectPacking(random, 3000, 100'000, 5000);
  const Options options = {.budget = kWorkPerSecond / 20};
  ASSERT_OK_AND_ASSIGN(const Plan plan, Solve(problem, options));
  EXPECT_EQ(Solve(problem, options)->offsets, plan.offsets);
  EXPECT_LT(plan.height, Solve(problem, {.budget = 0})->height);
  EXPECT_OK(Validate(problem, plan.offsets, plan.height));
}

TEST(PlannerTest, TellsImpossibleFromOutOfBudget) {
  std::mt19937 random(6);
  const Problem problem = PerfectPacking(random, 300, 100'000, 10'000);
  EXPECT_THAT(Solve(problem, {.capacity = 99'999}),
              StatusIs(StatusCode::kResourceExhausted, "the lower bound is 100000"));
  EXPECT_THAT(Solve(problem, {.capacity = 100'000, .budget = 1000}),
              StatusIs(StatusCode::kDeadlineExceeded, "one may exist"));
}

TEST(PlannerTest, RefusesMalformedProblems) {
  const auto refused = [](const Problem& problem, const char* text) {
    EXPECT_THAT(Solve(problem), StatusIs(StatusCode::kInvalidArgument, text));
  };
  refused({.buffers = {{0, 1, 1}, {3, 3, 1}}}, "buffer 1 has lower 3");
  refused({.buffers = {{0, 1, 1, 0}}}, "alignment 0");
  refused({.buffers = {{0, 1, 1, 1, {1}}}}, "used at 1");
  refused({.buffers = {{0, 1, UINT64_MAX}}}, "past the limit");
  refused({.buffers = {{0, 2, 1}}, .schedule = {{}}}, "outside the schedule");
  refused({.schedule = {{.after = {0}}}}, "not an earlier step");
  refused({.schedule = {{.stream = kMaxStreams}}}, "is on stream 256");
}

TEST(ValidatorTest, ChecksAlignmentHeightAndCount) {
  const Problem problem = {.buffers = {{0, 1, 8, 4}}};
  const auto validate = [&](std::vector<uint64_t> offsets) {
    return Validate(problem, offsets, 12);
  };
  EXPECT_OK(validate({4}));
  EXPECT_THAT(validate({2}), StatusIs(StatusCode::kInvalidArgument, "not aligned"));
  EXPECT_THAT(validate({8}), StatusIs(StatusCode::kInvalidArgument, "ends above 12"));
  EXPECT_THAT(validate({UINT64_MAX - 3}), StatusIs(StatusCode::kInvalidArgument, "ends above"));
  EXPECT_THAT(validate({}), StatusIs(StatusCode::kInvalidArgument, "0 offsets"));
}

TEST(ValidatorTest, AgreesWithThePairwiseDefinition) {
  std::mt19937 random(7);
  int valid = 0;
  for (int round = 0; round < 2000; ++round) {
    const Problem problem = RandomProblem(random, 5, 16, 1 + round % 3, Alignments::kNone);
    const Conflicts conflicts = FindConflicts(problem);
    std::vector<uint64_t> offsets;
    bool clash = false;
    for (size_t a = 0; a < conflicts.size(); ++a) {
      offsets.push_back(random() % 24);
      for (size_t b = 0; b < a; ++b) {
        clash |= conflicts[a][b] && offsets[a] < offsets[b] + problem.buffers[b].size &&
                 offsets[b] < offsets[a] + problem.buffers[a].size;
      }
    }
    ASSERT_EQ(Validate(problem, offsets, 32).ok(), !clash) << round;
    valid += clash ? 0 : 1;
  }
  EXPECT_GT(valid, 200);
  EXPECT_LT(valid, 1800);
}

}  // namespace
}  // namespace berth::planner
