// Inputs, outputs and feature memory.

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/executor/test_rig.h"

namespace berth {
namespace {

using ::testing::Each;

class BindingsTest : public testing::Test {
 protected:
  ~BindingsTest() override { EXPECT_OK(rig_.sim().Check()); }

  void ExpectRefused(Context& context, const std::string& error) {
    rig_.sim().ResetCounters();
    EXPECT_THAT(context.Run(rig_.stream), StatusIs(kInvalid, error));
    EXPECT_EQ(rig_.sim().counters().total_calls(), 0);
  }

  Rig rig_;
  Block x_ = rig_.Filled(1);
  Block y_ = rig_.Filled(0);
};

TEST_F(BindingsTest, RebindingCopiesNothingAndLeavesTheOldOutputAlone) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  ASSERT_OK(BindBoth(*context, x_, y_));
  ASSERT_OK(context->RunAndWait());
  const Block x = rig_.Filled(10);
  const Block y = rig_.Filled(0);
  ASSERT_OK(BindBoth(*context, x, y));
  rig_.sim().ResetCounters();
  ASSERT_OK_AND_ASSIGN(const RunReport report, context->RunAndWait());
  EXPECT_EQ(rig_.sim().counters().copies(), 0);
  EXPECT_EQ(report.io_bytes_copied, 0);
  EXPECT_EQ(rig_.ValueOf(y), 12);
  EXPECT_EQ(rig_.ValueOf(y_), 3);
}

TEST_F(BindingsTest, BadBufferIsRefusedByNameBeforeAnythingIsQueued) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  ExpectRefused(*context, "input 'x' is not bound");
  ASSERT_OK(context->BindInput(0, x_));
  ExpectRefused(*context, "output 'y' is not bound");

  const Rig other;
  const Block foreign = other.Filled(0);
  const std::pair<Buffer, std::string> cases[] = {
      {AddressRange{x_.address(), 4095}, "input 'x' needs 4096 bytes, but its buffer has 4095"},
      {AddressRange{x_.address() + 8, 4096}, "input 'x' must be aligned to 16 bytes"},
      {AddressRange{{}, 4096}, "input 'x' is bound to null"},
      {foreign, "input 'x' is bound to a block of another device"},
  };
  for (const auto& [buffer, error] : cases) {
    ASSERT_OK(BindBoth(*context, x_, y_));
    EXPECT_THAT(context->BindInput(0, buffer), StatusIs(kInvalid, error));
    ExpectRefused(*context, "input 'x' is not bound");
  }
  EXPECT_THAT(context->BindInput(1, x_), StatusIs(kInvalid, "no input 1"));
}

TEST_F(BindingsTest, TensorWithNoNameIsRefusedByNumber) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(R"(
    allocations { kind: PERSISTENT bytes: 8 } allocations { bytes: 8 }
    inputs {} inputs { name: "b" } inputs {} outputs {} outputs {})"));
  for (const int input : {0, 1}) ASSERT_OK(context->BindInput(input, x_));
  ExpectRefused(*context, "input 2 is not bound");
  ASSERT_OK(context->BindInput(2, x_));
  ASSERT_OK(context->BindOutput(0, y_));
  ExpectRefused(*context, "output 1 is not bound");
  EXPECT_THAT(context->BindFeatures(AllocationId{1}, AddressRange{x_.address(), 4}),
              StatusIs(kInvalid, "feature memory 1 needs 8 bytes"));
  EXPECT_EQ(context->model().FindInput("b").value(), 1);
  EXPECT_THAT(context->model().FindOutput("b"),
              StatusIs(absl::StatusCode::kNotFound, "no output 'b'"));
}

TEST_F(BindingsTest, FreedBlockIsStaleEvenWhenItsAddressIsLiveAgain) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  CachingAllocator& allocator = rig_.memory->allocator();
  ASSERT_OK_AND_ASSIGN(Block x, allocator.Allocate(4096, rig_.stream));
  const DeviceAddress address = x.address();
  ASSERT_OK(BindBoth(*context, x, y_));
  x.Reset();
  ASSERT_OK_AND_ASSIGN(x, allocator.Allocate(1024, rig_.stream));
  ASSERT_EQ(x.address(), address);
  ExpectRefused(*context, "input 'x' is bound to a block that has been freed");
  EXPECT_THAT(context->BindInput(0, x), StatusIs(kInvalid, "needs 4096 bytes"));
}

TEST_F(BindingsTest, BlockFreedAfterQueuingIsNotReusedUnderTheRun) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  const Stream stalled = rig_.NewStream();
  ASSERT_OK(BindBoth(*context, x_, y_));
  ASSERT_OK(context->Run(stalled));
  x_.Reset();
  ASSERT_OK_AND_ASSIGN(const Block next, rig_.memory->allocator().Allocate(4096, rig_.stream));
  ASSERT_OK(rig_.sim().Touch(rig_.stream.handle(), next.range()));
  ASSERT_OK(context->Wait());
  EXPECT_EQ(rig_.ValueOf(y_), 3);
}

TEST_F(BindingsTest, FrozenInputRefusesAnotherBufferAndKeepsItsFirst) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(absl::StrReplaceAll(
                                         kAddTwo, {{"alignment: 16", "frozen: true"}})));
  const Block others[] = {rig_.Filled(50), rig_.Filled(0), rig_.Filled(0)};
  const auto policy = [&] { return context->RunAndWait().value().refresh.policy; };
  ASSERT_OK(BindBoth(*context, x_, y_));
  EXPECT_EQ(policy(), Policy::kEverything);
  EXPECT_EQ(policy(), Policy::kNone);
  EXPECT_THAT(context->BindInput(0, others[0]), StatusIs(kInvalid, "input 'x' is frozen"));
  EXPECT_EQ(policy(), Policy::kNone);
  ASSERT_OK(context->BindInput(0, x_));
  EXPECT_EQ(policy(), Policy::kNone);
  ASSERT_OK(context->BindOutput(0, others[1]));
  EXPECT_EQ(policy(), Policy::kIo);
  ASSERT_OK(context->BindFeatures(AllocationId{2}, others[2]));
  EXPECT_EQ(policy(), Policy::kFeatureAndIo);
  EXPECT_EQ(rig_.ValueOf(others[1]), 3);
  EXPECT_EQ(rig_.ValueOf(others[2]), 2);
}

TEST_F(BindingsTest, FrozenInputKeepsItsBlockAlive) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(absl::StrReplaceAll(
                                         kAddTwo, {{"alignment: 16", "frozen: true"}})));
  ASSERT_OK(BindBoth(*context, x_, y_));
  ASSERT_OK(context->RunAndWait());
  x_.Reset();
  const Block y = rig_.Filled(0);
  ASSERT_OK(context->BindOutput(0, y));
  ASSERT_OK(context->RunAndWait());
  EXPECT_EQ(rig_.ValueOf(y), 3);
}

TEST_F(BindingsTest, FrozenHostBufferIsStagedOnceForEachBinding) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(absl::StrReplaceAll(
                                         kAddTwo, {{"alignment: 16", "frozen: true"}})));
  std::vector<std::byte> x;
  for (const uint8_t value : {5, 9}) {
    x.assign(4096, std::byte{value});
    ASSERT_OK(BindBoth(*context, Buffer::Host(std::span(x)), y_));
    EXPECT_EQ(context->RunAndWait().value().io_bytes_copied, 4096);
    EXPECT_EQ(context->RunAndWait().value().io_bytes_copied, 0);
    EXPECT_EQ(rig_.ValueOf(y_), value + 2);
  }
  std::vector<std::byte> other(4096);
  EXPECT_THAT(context->BindInput(0, Buffer::Host(std::span(other))),
              StatusIs(kInvalid, "is frozen"));
}

// Allocates a block whose previous user, a write, is still queued on `stream`.
Block AllocateAfterQueuedWrite(const Rig& rig, StreamRef stream) {
  CachingAllocator& allocator = rig.memory->allocator();
  Block block = allocator.Allocate(4 * kMiB, stream).value();
  const AddressRange range = block.range();
  EXPECT_OK(rig.sim().Touch(stream.handle(), range));
  EXPECT_OK(block.Reset(stream));
  block = allocator.Allocate(4 * kMiB, stream).value();
  EXPECT_EQ(block.range(), range);
  return block;
}

TEST_F(BindingsTest, RunAndWaitFollowsThePreviousUserOfANewBlock) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  ASSERT_OK_AND_ASSIGN(const StreamHandle foreign, rig_.sim().CreateStream());
  for (const StreamRef stream : {StreamRef(rig_.stream), StreamRef::Foreign(foreign)}) {
    const Block output = AllocateAfterQueuedWrite(rig_, stream);
    ASSERT_OK(BindBoth(*context, x_, output));
    ASSERT_OK(context->RunAndWait());
    EXPECT_EQ(rig_.ValueOf(output), 3);
  }
}

TEST_F(BindingsTest, ArenaFollowsThePreviousUserOfANewBlock) {
  ASSERT_OK_AND_ASSIGN(
      auto arena, FeatureArena::Create(rig_.memory, AllocateAfterQueuedWrite(rig_, rig_.stream)));
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo, {.arena = arena}));
  ASSERT_OK(BindBoth(*context, x_, y_));
  ASSERT_OK(context->Run(rig_.NewStream()));
  ASSERT_OK(context->Wait());
  EXPECT_EQ(rig_.ValueOf(y_), 3);
}

TEST_F(BindingsTest, RunAndWaitFollowsTheProducerOfAnInputBoundEarlier) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  ASSERT_OK(BindBoth(*context, x_, y_));
  ASSERT_OK(context->RunAndWait());
  const Stream producer = rig_.NewStream();
  const std::vector<std::byte> bytes(4096, std::byte{40});
  ASSERT_OK(x_.UseOn(producer));
  ASSERT_OK(rig_.sim().Upload(producer.handle(), x_.address(), bytes));
  ASSERT_OK(context->RunAndWait());
  EXPECT_EQ(rig_.ValueOf(y_), 42);
}

TEST_F(BindingsTest, WrappedBlockIsReleasedOnlyAfterItsQueuedRun) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  int release_count = 0;
  const auto queue_run = [&] {
    ASSERT_OK_AND_ASSIGN(const Block input, rig_.memory->allocator().Wrap(
                                                x_.range(), rig_.stream, [&] { ++release_count; }));
    ASSERT_OK(BindBoth(*context, input, y_));
    ASSERT_OK(context->Run(rig_.stream));
  };
  queue_run();
  queue_run();
  EXPECT_EQ(release_count, 0);
  rig_.sim().FinishAll();
  queue_run();
  EXPECT_EQ(release_count, 2);
  ASSERT_OK(context->Wait());
  EXPECT_EQ(release_count, 3);
  queue_run();
  context.reset();
  EXPECT_EQ(release_count, 4);
}

TEST_F(BindingsTest, WrappedArenaIsReleasedOnlyAfterItsQueuedRun) {
  const Block storage = rig_.Filled(0);
  int output_at_release = 0;
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  {
    ASSERT_OK_AND_ASSIGN(const Block wrapped,
                         rig_.memory->allocator().Wrap(storage.range(), rig_.stream, [&] {
                           output_at_release = rig_.ValueOf(y_);
                         }));
    ASSERT_OK(context->UseArena(FeatureArena::Create(rig_.memory, wrapped).value()));
  }
  ASSERT_OK_AND_ASSIGN(auto replacement, FeatureArena::Create(rig_.memory, rig_.Filled(0)));
  ASSERT_OK(BindBoth(*context, x_, y_));
  ASSERT_OK(context->Run(rig_.stream));
  ASSERT_OK(context->UseArena(replacement));
  EXPECT_EQ(output_at_release, 3);
}

TEST_F(BindingsTest, EverythingMayBeEmpty) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(R"(
    allocations { kind: BOUND } inputs {}
    allocations { kind: BOUND } inputs { allocation: 1 host: true }
    allocations { kind: FEATURE } outputs { allocation: 2 }
    allocations { kind: WEIGHTS } allocations { kind: PERSISTENT } allocations { kind: RUN_TIME }
    tasks { operands { allocation: 3 } operands { allocation: 5 role: OUTPUT } copy {} })"));
  ASSERT_OK(BindBoth(*context, AddressRange{}, Buffer::Host(std::span<std::byte>())));
  ASSERT_OK(context->BindInput(1, Buffer::Host(std::span<std::byte>())));
  rig_.sim().ResetCounters();
  EXPECT_OK(context->RunAndWait());
  EXPECT_EQ(rig_.sim().counters().copies(), 0);
}

TEST_F(BindingsTest, TensorsInsideOtherMemoryAreCopied) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(R"(
    allocations { bytes: 8192 }
    allocations { kind: WEIGHTS bytes: 2 data: "\007\007" }
    inputs { bytes: 4096 }
    outputs { offset: 4096 bytes: 4096 }
    outputs { allocation: 1 bytes: 2 }
    tasks { operands { bytes: 4096 } operands { offset: 4096 bytes: 4096 role: OUTPUT }
            launch { kernel: "sum" } })"));
  const Block constant = rig_.Filled(0, 2);
  ASSERT_OK(BindBoth(*context, x_, y_));
  ASSERT_OK(context->BindOutput(1, constant));
  EXPECT_EQ(context->RunAndWait().value().io_bytes_copied, 8194);
  EXPECT_EQ(rig_.ValueOf(y_), 2);
  EXPECT_EQ(rig_.ValueOf(constant), 7);
}

TEST_F(BindingsTest, HostBuffersAreStagedByRunAndWait) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  std::vector<std::byte> x(4096);
  std::vector<std::byte> y(4096);
  ASSERT_OK(BindBoth(*context, Buffer::Host(std::span(x)), Buffer::Host(std::span(y))));
  ExpectRefused(*context, "input 'x' is bound to host memory");
  for (const uint8_t value : {5, 9}) {
    x.assign(4096, std::byte{value});
    EXPECT_EQ(context->RunAndWait().value().io_bytes_copied, 8192);
    EXPECT_THAT(y, Each(static_cast<std::byte>(value + 2)));
  }
}

TEST_F(BindingsTest, HostBufferIsRefusedWhereStagingWouldBeMisaligned) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(absl::StrReplaceAll(
                                         kAddTwo, {{"alignment: 16", "alignment: 4096"}})));
  std::vector<std::byte> x(4096);
  EXPECT_THAT(context->BindInput(0, Buffer::Host(std::span(x))),
              StatusIs(kInvalid, "input 'x' needs device memory aligned to 4096"));
}

TEST_F(BindingsTest, HostInputIsCapturedWhenTheRunIsQueued) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(absl::StrReplaceAll(
                                         kAddTwo, {{"alignment: 16", "host: true"}})));
  EXPECT_THAT(context->BindInput(0, x_), StatusIs(kInvalid, "is a host input"));
  std::array<std::byte, 4096> x;
  std::vector<Block> outputs;
  for (uint8_t run = 0; run < 8; ++run) {
    x.fill(std::byte{run});
    ASSERT_OK(BindBoth(*context, Buffer::Host(std::span<const std::byte>(x)),
                       outputs.emplace_back(rig_.Filled(0))));
    ASSERT_OK(context->Run(rig_.stream));
  }
  ASSERT_OK(context->Wait());
  for (int run = 0; run < 8; ++run) EXPECT_EQ(rig_.ValueOf(outputs[run]), run + 2);
}

TEST_F(BindingsTest, RemapQueryFollowsTheLastRunAndDoesNotHideAMove) {
  ASSERT_OK_AND_ASSIGN(auto context, rig_.Instantiate(kAddTwo));
  ASSERT_OK(BindBoth(*context, x_, y_));
  ASSERT_OK(context->RunAndWait());
  const Block x = rig_.Filled(20);
  ASSERT_OK(BindBoth(*context, x, Buffer()));
  ExpectRefused(*context, "output 'y' is not bound");
  ASSERT_OK(context->BindOutput(0, y_));
  EXPECT_EQ(context->QueryRemap(x_.range()).verdict, RemapAnswer::Verdict::kSupported);
  EXPECT_EQ(context->QueryRemap(x.range()).verdict, RemapAnswer::Verdict::kUnknown);
  ASSERT_OK(context->RunAndWait());
  EXPECT_EQ(rig_.ValueOf(y_), 22);
}

// y = x + 3, through two segments of feature memory.
std::string TwoSegments(uint64_t first_mib, uint64_t second_mib) {
  const std::string first = absl::StrCat("allocation: 2 bytes: ", first_mib * kMiB);
  const std::string second = absl::StrCat("allocation: 3 bytes: ", second_mib * kMiB);
  std::string text =
      absl::StrCat(R"(
    allocations { kind: BOUND bytes: 4096 } inputs { bytes: 4096 }
    allocations { kind: BOUND bytes: 4096 } outputs { allocation: 1 bytes: 4096 }
    allocations { name: "first" bytes: )",
                   first_mib * kMiB, "} allocations { bytes: ", second_mib * kMiB, "}");
  const std::string chain[] = {"bytes: 4096", first, second, "allocation: 1 bytes: 4096"};
  for (int i = 0; i < 3; ++i) {
    absl::StrAppend(&text, "tasks { launch { kernel: 'sum' } operands { ", chain[i],
                    " } operands { role: OUTPUT ", chain[i + 1], " } }");
  }
  return text;
}

TEST_F(BindingsTest, ModelsTakeTurnsInOneArena) {
  ASSERT_OK_AND_ASSIGN(auto arena, FeatureArena::Create(rig_.memory, rig_.Filled(0, 500 * kMiB)));
  ASSERT_OK_AND_ASSIGN(auto small, rig_.Instantiate(TwoSegments(200, 100), {.arena = arena}));
  ASSERT_OK_AND_ASSIGN(auto large, rig_.Instantiate(TwoSegments(100, 400), {.arena = arena}));
  EXPECT_THAT(rig_.Instantiate(TwoSegments(100, 401), {.arena = arena}),
              StatusIs(kInvalid, "the feature arena has 524288000 bytes"));
  const Stream streams[] = {rig_.NewStream(), rig_.NewStream()};
  std::vector<Block> blocks;
  for (uint8_t run = 0; run < 6; ++run) {
    blocks.push_back(rig_.Filled(10 * run));
    blocks.push_back(rig_.Filled(0));
    Context& context = run % 2 == 0 ? *small : *large;
    ASSERT_OK(BindBoth(context, blocks[2 * run], blocks.back()));
    ASSERT_OK(context.Run(streams[run % 2]));
  }
  ASSERT_OK(large->Wait());
  for (int run = 0; run < 6; ++run) EXPECT_EQ(rig_.ValueOf(blocks[2 * run + 1]), 10 * run + 3);
  EXPECT_LT(rig_.sim().counters().peak_reserved_bytes, 520 * kMiB);
}

TEST_F(BindingsTest, EachSegmentIsCheckedThoughTheTotalShrinks) {
  ASSERT_OK_AND_ASSIGN(auto arena, FeatureArena::Create(rig_.memory, rig_.Filled(0, 128 * kMiB)));
  ASSERT_OK_AND_ASSIGN(auto before, rig_.Instantiate(TwoSegments(64, 64), {.arena = arena}));
  ASSERT_OK_AND_ASSIGN(auto after, rig_.Instantiate(TwoSegments(96, 16)));
  for (Context* context : {before.get(), after.get()}) {
    ASSERT_OK(BindBoth(*context, x_, y_));
    ASSERT_OK(context->RunAndWait());
  }
  EXPECT_THAT(after->BindFeatures(AllocationId{2}, AddressRange{arena->range().address, 64 * kMiB}),
              StatusIs(kInvalid, "feature memory 'first' needs 100663296 bytes"));
  ASSERT_OK(after->UseArena(arena));
  const Block x = rig_.Filled(40);
  ASSERT_OK(after->BindInput(0, x));
  EXPECT_EQ(after->RunAndWait().value().refresh.policy, Policy::kFeatureAndIo);
  EXPECT_EQ(rig_.ValueOf(y_), 43);
  std::byte in_second_segment[1];
  ASSERT_OK(rig_.sim().Read(in_second_segment, arena->range().address + 96 * kMiB));
  EXPECT_EQ(in_second_segment[0], std::byte{42});
}

}  // namespace
}  // namespace berth
