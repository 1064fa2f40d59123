#include <cstdint>
#include <random>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/status_matchers.h"
#include "berth/model_args/index_set.h"
#include "berth/model_args/plan.h"
#include "berth/proto/model_file.h"

namespace berth {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

// Task 'first' runs on stream 0, then come the tasks in `between`, then 'second' on stream 2.
absl::Status PlanTwoAccesses(std::string_view first_operand, std::string_view second_operand,
                             std::string_view between = "") {
  BERTH_ASSIGN_OR_RETURN(
      const proto::CompiledModel model,
      ParseModelText(absl::StrCat(
          "format_version: 1 stream_count: 3 allocations { name: 'scratch' bytes: 64 }",
          "tasks { name: 'first' launch { kernel: 'k' } operands { ", first_operand, " } }",
          between, "tasks { name: 'second' stream: 2 launch { kernel: 'k' } operands { ",
          second_operand, " } }")));
  return MakePlan(model).status();
}

TEST(CheckRacesTest, ErrorNamesBothTasksTheirStreamsAndTheSharedBytes) {
  EXPECT_THAT(PlanTwoAccesses("offset: 8 bytes: 24 role: OUTPUT", "bytes: 16"),
              StatusIs(kInvalid,
                       "task 0 'first' on stream 0 writes, and task 1 'second' on stream 2 reads, "
                       "bytes [8, 16) of allocation 0 'scratch'"));
}

TEST(CheckRacesTest, RefusesWriteAfterUnorderedReadOrWrite) {
  EXPECT_THAT(PlanTwoAccesses("bytes: 8", "bytes: 8 role: OUTPUT"), StatusIs(kInvalid, "race"));
  EXPECT_THAT(PlanTwoAccesses("bytes: 8 role: WORKSPACE", "offset: 7 bytes: 1 role: WORKSPACE"),
              StatusIs(kInvalid, "race"));
}

TEST(CheckRacesTest, AcceptsSharedReadsAdjacentWritesAndEmptyOperands) {
  EXPECT_OK(PlanTwoAccesses("bytes: 8", "bytes: 8"));
  EXPECT_OK(PlanTwoAccesses("bytes: 8 role: OUTPUT", "offset: 8 bytes: 8 role: OUTPUT"));
  EXPECT_OK(PlanTwoAccesses("bytes: 8 role: OUTPUT", "offset: 4 role: OUTPUT"));
}

TEST(CheckRacesTest, FollowsEventsThroughAThirdStream) {
  EXPECT_OK(PlanTwoAccesses("bytes: 8 role: OUTPUT", "bytes: 8", R"(
    tasks { record: 0 } tasks { stream: 1 wait: 0 }
    tasks { stream: 1 record: 1 } tasks { stream: 2 wait: 1 })"));
  EXPECT_THAT(PlanTwoAccesses("bytes: 8 role: OUTPUT", "bytes: 8", R"(
    tasks { record: 0 } tasks { stream: 1 record: 0 } tasks { stream: 2 wait: 0 })"),
              StatusIs(kInvalid, "race"));
}

proto::CompiledModel MakeEmptyModel(uint32_t stream_count) {
  proto::CompiledModel model;
  model.set_format_version(kModelFormatVersion);
  model.set_stream_count(stream_count);
  return model;
}

proto::Task& AddTask(proto::CompiledModel& model, uint32_t stream) {
  proto::Task& task = *model.add_tasks();
  task.set_stream(stream);
  task.mutable_launch()->set_kernel("k");
  return task;
}

void AddOperand(proto::Task& task, uint32_t allocation, uint64_t offset, uint64_t bytes,
                bool writes) {
  proto::Operand& operand = *task.add_operands();
  operand.set_allocation(allocation);
  operand.set_offset(offset);
  operand.set_bytes(bytes);
  operand.set_role(writes ? proto::Operand::OUTPUT : proto::Operand::INPUT);
}

// At most 60 tasks. Each wait directly follows the record that it waits for.
proto::CompiledModel MakeRandomModel(int seed) {
  std::mt19937 random(seed);
  proto::CompiledModel model = MakeEmptyModel(2 + random() % 3);
  for (int i = 0; i < 2; ++i) model.add_allocations()->set_bytes(24);
  for (int step = 0; step < 20; ++step) {
    if (random() % 3 != 0) {
      AddTask(model, random() % model.stream_count()).set_record(0);
      AddTask(model, random() % model.stream_count()).set_wait(0);
    }
    if (random() % 2 == 0) continue;
    proto::Task& task = AddTask(model, random() % model.stream_count());
    for (int i = 0; i < 2; ++i) {
      AddOperand(task, random() % 2, random() % 16, random() % 9, random() % 8 == 0);
    }
  }
  return model;
}

bool HaveConflictingOperands(const proto::Task& first, const proto::Task& second) {
  for (const proto::Operand& a : first.operands()) {
    for (const proto::Operand& b : second.operands()) {
      if (a.allocation() == b.allocation() && a.bytes() != 0 && b.bytes() != 0 &&
          a.offset() < b.offset() + b.bytes() && b.offset() < a.offset() + a.bytes() &&
          (a.role() != proto::Operand::INPUT || b.role() != proto::Operand::INPUT)) {
        return true;
      }
    }
  }
  return false;
}

// Compares every pair of tasks, by the transitive closure of the dependencies.
bool HasRace(const proto::CompiledModel& model) {
  std::vector<uint64_t> ancestor_masks(model.tasks_size());
  for (int later = 0; later < model.tasks_size(); ++later) {
    const proto::Task& task = model.tasks(later);
    for (int earlier = later - 1; earlier >= 0; --earlier) {
      const uint64_t bit = uint64_t{1} << earlier;
      if (model.tasks(earlier).stream() == task.stream() ||
          (task.has_wait() && earlier == later - 1)) {
        ancestor_masks[later] |= ancestor_masks[earlier] | bit;
      }
      if ((ancestor_masks[later] & bit) == 0 &&
          HaveConflictingOperands(model.tasks(earlier), task)) {
        return true;
      }
    }
  }
  return false;
}

TEST(CheckRacesTest, AgreesWithPairwiseComparisonOnRandomModels) {
  constexpr int kSeedCount = 1000;
  int race_count = 0;
  for (int seed = 0; seed < kSeedCount; ++seed) {
    const proto::CompiledModel model = MakeRandomModel(seed);
    const bool has_race = HasRace(model);
    ASSERT_EQ(MakePlan(model).ok(), !has_race) << "seed " << seed;
    race_count += has_race;
  }
  EXPECT_GT(race_count, kSeedCount / 10);
  EXPECT_LT(race_count, kSeedCount * 9 / 10);
}

// Every reader overlaps every writer, so there are 400 million conflicting pairs.
TEST(CheckRacesTest, HandlesManyNarrowWritesUnderManyWideReads) {
  constexpr uint64_t kWriterCount = 20'000;
  proto::CompiledModel model = MakeEmptyModel(2);
  model.add_allocations()->set_bytes(kWriterCount);
  for (uint64_t i = 0; i < kWriterCount; ++i) AddOperand(AddTask(model, 0), 0, i, 1, true);
  AddTask(model, 0).set_record(0);
  AddTask(model, 1).set_wait(0);
  for (uint64_t i = 0; i < kWriterCount; ++i) {
    AddOperand(AddTask(model, 1), 0, 0, kWriterCount, false);
  }
  EXPECT_OK(MakePlan(model));
  AddOperand(AddTask(model, 0), 0, kWriterCount - 1, 1, true);
  EXPECT_THAT(MakePlan(model), StatusIs(kInvalid, "task 40002 on stream 0 writes"));
}

TEST(IndexSetTest, FindsTheSameNeighboursAsStdSet) {
  std::mt19937 random(1);
  for (const uint32_t limit : {1, 64, 65, 4096, 300'000}) {
    planning::IndexSet actual(limit);
    std::set<uint32_t> expected;
    for (int step = 0; step < 1000; ++step) {
      const uint32_t index = random() % limit;
      const auto lower = expected.lower_bound(index);
      const auto upper = expected.upper_bound(index);
      ASSERT_EQ(actual.FindPredecessor(index).value_or(limit),
                lower == expected.begin() ? limit : *std::prev(lower));
      ASSERT_EQ(actual.FindSuccessor(index).value_or(limit),
                upper == expected.end() ? limit : *upper);
      if (lower != expected.end() && random() % 2 == 0) {
        actual.Erase(*lower);
        expected.erase(lower);
      } else {
        actual.Insert(index);
        expected.insert(index);
      }
      ASSERT_EQ(actual.empty(), expected.empty());
    }
  }
}

}  // namespace
}  // namespace berth
