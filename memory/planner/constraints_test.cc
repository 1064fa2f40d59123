// Fixed offsets, gaps and hints, checked against a byte-by-byte model and an exhaustive search.

#include <algorithm>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "berth/base/status_matchers.h"
#include "berth/memory/planner/planner.h"
#include "berth/memory/planner/validator.h"

namespace berth::planner {
namespace {

using ::absl::StatusCode;
using ::testing::ElementsAre;

constexpr int kStepCount = 8;

struct Features {
  bool fixed_offsets = false;
  bool gaps = false;
  bool hints = false;
};

// Every offset and size is small enough for a buffer's bytes to fit a 64-bit mask.
Problem MakeRandomProblem(std::mt19937& random, int buffer_count, Features features) {
  const auto draw = [&](uint64_t limit) { return static_cast<int64_t>(random() % limit); };
  const uint64_t size_unit = 1 + draw(2);
  const uint64_t max_alignment = 1 + draw(3);
  Problem problem;
  for (int index = 0; index < buffer_count; ++index) {
    Buffer& buffer = problem.buffers.emplace_back();
    buffer.lower = draw(kStepCount);
    buffer.upper = buffer.lower + 1 + draw(kStepCount - buffer.lower);
    buffer.size = size_unit * draw(1 + 4 / size_unit);
    buffer.alignment = 1 + draw(max_alignment);
    Constraints& constraints = problem.constraints.emplace_back();
    if (features.fixed_offsets && draw(4) == 0)
      constraints.fixed_offset = buffer.alignment * draw(5);
    if (features.hints && draw(2) == 0) constraints.hint = draw(12);
    for (int64_t time = buffer.lower; features.gaps && time < buffer.upper; ++time) {
      if (draw(3) != 0) continue;
      const uint64_t begin = draw(buffer.size + 1);
      constraints.gaps.push_back({time, time + 1, {begin, begin + draw(buffer.size - begin + 1)}});
    }
  }
  return problem;
}

// Bit N is set if the buffer uses its byte N at `time`.
uint64_t GetByteMask(const Problem& problem, size_t index, int64_t time) {
  const Buffer& buffer = problem.buffers[index];
  if (time < buffer.lower || time >= buffer.upper) return 0;
  Window window = {0, buffer.size};
  for (const Gap& gap : problem.constraints[index].gaps) {
    if (gap.lower <= time && time < gap.upper) window = gap.window;
  }
  return (uint64_t{1} << window.end) - (uint64_t{1} << window.begin);
}

// Whether the last of `offsets` is valid beside the earlier ones.
bool IsLastOffsetValid(const Problem& problem, std::span<const uint64_t> offsets) {
  const size_t last = offsets.size() - 1;
  if (offsets[last] % problem.buffers[last].alignment != 0 ||
      problem.constraints[last].fixed_offset.value_or(offsets[last]) != offsets[last]) {
    return false;
  }
  for (int64_t time = problem.buffers[last].lower; time < problem.buffers[last].upper; ++time) {
    const uint64_t mask = GetByteMask(problem, last, time) << offsets[last];
    for (size_t other = 0; other < last; ++other) {
      if ((mask & (GetByteMask(problem, other, time) << offsets[other])) != 0) return false;
    }
  }
  return true;
}

bool IsPlanValid(const Problem& problem, std::span<const uint64_t> offsets) {
  for (size_t count = 1; count <= offsets.size(); ++count) {
    if (!IsLastOffsetValid(problem, offsets.first(count))) return false;
  }
  return true;
}

// Tries every offset of every buffer after those in `offsets`.
bool FitsExhaustively(const Problem& problem, uint64_t height, std::vector<uint64_t> offsets = {}) {
  if (offsets.size() == problem.buffers.size()) return true;
  const uint64_t size = problem.buffers[offsets.size()].size;
  for (offsets.push_back(0); offsets.back() + size <= height; ++offsets.back()) {
    if (IsLastOffsetValid(problem, offsets) && FitsExhaustively(problem, height, offsets)) {
      return true;
    }
  }
  return false;
}

TEST(ConstraintsTest, FixedOffsetsGiveTheLeastHeight) {
  std::mt19937 random(1);
  int above_bound_count = 0;
  for (int round = 0; round < 400; ++round) {
    SCOPED_TRACE(round);
    const Problem problem = MakeRandomProblem(random, 5, {.fixed_offsets = true});
    if (FindFixedOverlap(problem)) continue;
    ASSERT_OK_AND_ASSIGN(const Plan plan, Solve(problem));
    ASSERT_TRUE(IsPlanValid(problem, plan.offsets));
    ASSERT_TRUE(plan.optimal);
    if (plan.height == plan.lower_bound) continue;
    ++above_bound_count;
    ASSERT_FALSE(FitsExhaustively(problem, plan.height - 1));
    ASSERT_THAT(Solve(problem, {.capacity = plan.height - 1}),
                StatusIs(StatusCode::kResourceExhausted, "exhaustive search"));
  }
  EXPECT_GT(above_bound_count, 30);
}

TEST(ConstraintsTest, RandomPlansAreValidAndClaimOptimalityOnlyIfTrue) {
  std::mt19937 random(2);
  int plan_count = 0;
  int least_height_count = 0;
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    const Problem problem = MakeRandomProblem(
        random, 4, {.fixed_offsets = round % 2 == 0, .gaps = true, .hints = round % 3 == 0});
    if (FindFixedOverlap(problem)) continue;
    ASSERT_OK_AND_ASSIGN(const Plan plan, Solve(problem, {.budget = 200'000}));
    ASSERT_TRUE(IsPlanValid(problem, plan.offsets));
    ASSERT_OK(Validate(problem, plan.offsets, plan.height));
    const bool is_least = plan.height == 0 || !FitsExhaustively(problem, plan.height - 1);
    ASSERT_TRUE(is_least || !plan.optimal);
    ++plan_count;
    least_height_count += is_least ? 1 : 0;
  }
  EXPECT_GT(least_height_count, plan_count * 95 / 100);
}

TEST(ConstraintsTest, ValidatorAgreesWithTheByteModel) {
  std::mt19937 random(3);
  int valid_count = 0;
  for (int round = 0; round < 2000; ++round) {
    const Problem problem =
        MakeRandomProblem(random, 4, {.fixed_offsets = round % 4 == 0, .gaps = true});
    std::vector<uint64_t> offsets;
    for (const Buffer& buffer : problem.buffers)
      offsets.push_back(buffer.alignment * (random() % 6));
    const bool expected = IsPlanValid(problem, offsets);
    ASSERT_EQ(Validate(problem, offsets, 32).ok(), expected) << round;
    valid_count += expected ? 1 : 0;
  }
  EXPECT_GT(valid_count, 200);
  EXPECT_LT(valid_count, 1800);
}

TEST(ConstraintsTest, WindowsInterlock) {
  const Problem problem = {
      .buffers = {{0, 10, 2}, {0, 10, 2}},
      .constraints = {{.gaps = {{0, 5, {0, 1}}}}, {.gaps = {{5, 10, {1, 2}}}}}};
  ASSERT_OK_AND_ASSIGN(const Plan plan, Solve(problem));
  EXPECT_THAT(plan.offsets, ElementsAre(0, 1));
  EXPECT_TRUE(plan.optimal);
}

TEST(ConstraintsTest, HintsGiveWayToTheCapacityOrALowerPlan) {
  const Problem problem = {.buffers = {{0, 2, 8}, {1, 3, 4}},
                           .constraints = {{.hint = 100}, {.hint = 0}}};
  EXPECT_THAT(Solve(problem, {.capacity = 108})->offsets, ElementsAre(100, 0));
  EXPECT_THAT(Solve(problem, {.capacity = 107})->offsets, ElementsAre(4, 0));
  EXPECT_THAT(Solve(problem)->offsets, ElementsAre(4, 0));
}

TEST(ConstraintsTest, RefusesMalformedConstraints) {
  const auto expect_error = [](const Problem& problem, const char* message) {
    EXPECT_THAT(Solve(problem), StatusIs(StatusCode::kInvalidArgument, message));
  };
  expect_error({.buffers = {{0, 1, 1}, {0, 1, 1}}, .constraints = {{}}}, "1 entries for 2 buffers");
  expect_error({.buffers = {{0, 1, 1}}, .schedule = {{}}, .constraints = {{}}}, "with a schedule");
  expect_error({.buffers = {{0, 1, 1}}, .constraints = {{.hint = UINT64_MAX}}}, "buffer 0: hint");
  expect_error({.buffers = {{0, 2, 4}, {1, 3, 4}},
                .constraints = {{.fixed_offset = 0}, {.fixed_offset = 3}}},
               "buffers 0 and 1 are live together");
}

}  // namespace
}  // namespace berth::planner
