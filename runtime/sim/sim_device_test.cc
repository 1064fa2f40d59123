#include "berth/runtime/sim/sim_device.h"

#include <random>
#include <set>

#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"

namespace berth {
namespace {

using absl::StatusCode;
using State = CaptureWatch::State;

constexpr uint64_t kPage = 2 * kMiB;

class SimTest : public testing::Test {
 protected:
  absl::Status Order(StreamHandle from, StreamHandle to) {
    BERTH_RETURN_IF_ERROR(sim_.RecordEvent(event_, from));
    return sim_.WaitEvent(to, event_);
  }
  uint64_t races() { return sim_.counters().races; }

  SimDevice sim_;
  const StreamHandle a_ = sim_.CreateStream().value();
  const StreamHandle b_ = sim_.CreateStream().value();
  const EventHandle event_ = sim_.CreateEvent().value();
  const AddressRange range_ = {sim_.Allocate(MemoryType::kHbm, 4096).value(), 4096};
};

TEST_F(SimTest, OnlyEventsOrderTheStreamsOfACapture) {
  for (const bool joined : {true, false}) {
    ASSERT_OK(sim_.BeginCapture(a_));
    ASSERT_OK(Order(a_, b_));
    ASSERT_OK(sim_.Touch(b_, range_));
    const auto watch = sim_.WatchOpenCaptures().at(0).watch;
    const CapturePosition position = watch->GetPosition(b_).value();
    ASSERT_OK(joined ? Order(b_, a_) : absl::OkStatus());
    EXPECT_EQ(watch->HasPassed(a_, position), joined);
    ASSERT_OK(sim_.Touch(a_, range_));
    ASSERT_OK(sim_.LaunchGraph(a_, sim_.EndCapture(a_).value()));
    EXPECT_EQ(races(), joined ? 0 : 1);
  }
}

TEST_F(SimTest, FinishedWorkOrdersLaterWorkOnlyOnceItIsSeen) {
  ASSERT_OK(sim_.Touch(a_, range_));
  ASSERT_OK(sim_.RecordEvent(event_, a_));
  EXPECT_FALSE(sim_.IsEventComplete(event_).value());
  ASSERT_OK(sim_.Finish(a_));
  ASSERT_OK(sim_.Touch(b_, {range_.address, 8}, false));
  EXPECT_THAT(sim_.Check(), StatusIs(StatusCode::kAborted, "stream #3 reads"));
  EXPECT_TRUE(sim_.IsEventComplete(event_).value());
  ASSERT_OK(sim_.Touch(b_, range_));
  EXPECT_EQ(races(), 1);
  EXPECT_EQ(sim_.counters().syncs(), 0);
}

TEST_F(SimTest, RacesAndUnmapsFollowPhysicalBytesAndAddressesRespectively) {
  const DeviceAddress base = sim_.ReserveAddresses(64 * 1024 * kGiB).value();
  EXPECT_LT(Bits(base) + 64 * 1024 * kGiB, uint64_t{1} << 53);
  const PhysicalHandle physical = sim_.CreatePhysical(kPage).value();
  ASSERT_OK(sim_.Map({base, kPage}, physical));
  ASSERT_OK(sim_.Map({base + kPage, kPage}, physical));
  EXPECT_FALSE(sim_.IsBacked({base, 8}));
  ASSERT_OK(sim_.EnableAccess({base, 2 * kPage}));
  EXPECT_TRUE(sim_.IsBacked({base, 2 * kPage}));

  ASSERT_OK(sim_.Touch(a_, {base, 512}));
  ASSERT_OK(sim_.Touch(b_, {base + kPage + 512, 512}));
  EXPECT_EQ(races(), 0);
  ASSERT_OK(sim_.Touch(b_, {base + kPage + 511, 1}));
  EXPECT_EQ(races(), 1);

  ASSERT_OK(sim_.SynchronizeStream(b_));
  EXPECT_THAT(sim_.Unmap({base, kPage}), StatusIs(StatusCode::kFailedPrecondition, "stream #2"));
  EXPECT_OK(sim_.Unmap({base + kPage, kPage}));
  EXPECT_THAT(sim_.ReleasePhysical(physical), StatusIs(StatusCode::kFailedPrecondition, "mapped"));
  EXPECT_EQ(sim_.counters().violations, 2);
}

TEST_F(SimTest, ANewStreamGetsTheOldHandleButNotItsOrder) {
  ASSERT_OK(sim_.Touch(a_, range_));
  ASSERT_OK(sim_.DestroyStream(a_));
  ASSERT_EQ(sim_.CreateStream().value(), a_);
  ASSERT_OK(sim_.SynchronizeStream(a_));
  EXPECT_THAT(sim_.Free(MemoryType::kHbm, range_.address),
              StatusIs(StatusCode::kFailedPrecondition, "unfinished work"));
  ASSERT_OK(sim_.Touch(a_, range_));
  EXPECT_EQ(races(), 1);
}

TEST_F(SimTest, AHostWriteUnderUnfinishedWorkIsARace) {
  const std::byte byte{};
  ASSERT_OK(sim_.Touch(a_, range_, false));
  ASSERT_OK(sim_.Write(range_.address, {&byte, 1}));
  EXPECT_THAT(sim_.Check(), StatusIs(StatusCode::kAborted, "the host writes"));
}

TEST_F(SimTest, AMissingGraphEdgeIsARace) {
  const MemoryCopy copy = {range_.address, range_.address + 8, 8};
  const uint32_t first[] = {0};
  for (size_t edges : {1, 0}) {
    const GraphNode nodes[] = {{copy}, {copy, std::span(first, edges)}};
    ASSERT_OK(sim_.LaunchGraph(a_, sim_.CreateGraph(nodes).value()));
    EXPECT_EQ(races(), 1 - edges);
  }
}

// The naive model keeps every access, and the whole set of accesses that each stream comes after.
TEST(SimRaces, AgreeWithANaiveModel) {
  struct Past {
    AddressRange range;
    bool writes;
  };
  int racy = 0;
  constexpr int kPrograms = 2000;
  for (int seed = 0; seed < kPrograms; ++seed) {
    std::mt19937 random(seed);
    SimDevice sim({.seed = seed});
    const DeviceAddress base = sim.Allocate(MemoryType::kHbm, 256).value();
    const StreamHandle streams[] = {{}, *sim.CreateStream(), *sim.CreateStream()};
    const EventHandle event = *sim.CreateEvent();
    std::vector<Past> accesses;
    std::set<size_t> after[3], recorded, known;
    bool race = false;
    for (int step = 0; step < 20 && !race; ++step) {
      const int s = random() % 3;
      const int action = random() % 8;
      if (action < 3) {
        const Past now = {{base + random() % 48, 1 + random() % 16}, random() % 3 == 0};
        for (size_t i = 0; i < accesses.size(); ++i) {
          const auto [range, wrote] = accesses[i];
          race |= (wrote || now.writes) && !after[s].contains(i) && !known.contains(i) &&
                  range.address < now.range.end() && now.range.address < range.end();
        }
        after[s].insert(accesses.size());
        accesses.push_back(now);
        ASSERT_OK(sim.Touch(streams[s], now.range, now.writes));
      } else if (action < 5) {
        ASSERT_OK(sim.RecordEvent(event, streams[s]));
        recorded = after[s];
      } else if (action < 7) {
        ASSERT_OK(sim.WaitEvent(streams[s], event));
        after[s].insert_range(recorded);
      } else if (*sim.IsEventComplete(event)) {
        known.insert_range(recorded);
      }
      ASSERT_EQ(sim.counters().races, race) << "seed " << seed << ", step " << step;
    }
    racy += race;
  }
  EXPECT_GT(racy, kPrograms / 10);
  EXPECT_LT(racy, kPrograms * 9 / 10);
}

TEST_F(SimTest, CountsCallsAndMemory) {
  sim_.ResetCounters();
  sim_.SetCapacity(3 * kPage);
  const PhysicalHandle physical = sim_.CreatePhysical(2 * kPage).value();
  EXPECT_THAT(sim_.Allocate(MemoryType::kHbm, kPage), StatusIs(StatusCode::kResourceExhausted, ""));
  ASSERT_OK(sim_.ReleasePhysical(physical));
  ASSERT_OK(sim_.Copy(a_, {range_.address, range_.address + 100, 100}));
  ASSERT_OK(sim_.SynchronizeDevice());
  const SimCounters counters = sim_.counters();
  EXPECT_EQ(counters.driver_calls(), 3);
  EXPECT_EQ(counters.refused, 1);
  EXPECT_EQ(counters.syncs(), 1);
  EXPECT_EQ(counters.copied_bytes, 100);
  EXPECT_EQ(counters.total_calls(), 5);
  EXPECT_EQ(counters.reserved_bytes, 4096);
  EXPECT_EQ(counters.peak_reserved_bytes, 4096 + 2 * kPage);
  EXPECT_EQ(sim_.live_objects(), (SimObjects{.allocations = 1, .streams = 2, .events = 1}));
}

TEST_F(SimTest, FailsTheChosenCalls) {
  sim_.FailNthCall(2);
  EXPECT_OK(sim_.SynchronizeDevice());
  EXPECT_THAT(sim_.DescribeStream(a_), StatusIs(StatusCode::kInternal, "injected"));
  EXPECT_OK(sim_.SynchronizeDevice());
  EXPECT_FALSE(sim_.ClearFault());

  sim_.FailCall(SimCall::kCreateEvent, absl::DataLossError("lost"), 1, 2);
  EXPECT_OK(sim_.SynchronizeDevice());
  EXPECT_THAT(sim_.CreateEvent(), StatusIs(StatusCode::kDataLoss, "lost"));
  EXPECT_TRUE(sim_.ClearFault());
  EXPECT_EQ(sim_.live_objects().events, 1);
  EXPECT_OK(sim_.Check());

  sim_.ShutDown();
  EXPECT_DEATH(sim_.DescribeStream(a_).IgnoreError(), "shut down");
}

TEST_F(SimTest, ACapturedGraphRunsAtLaunchAndIsWatchedToItsEnd) {
  ASSERT_OK(sim_.BeginCapture(a_));
  ASSERT_OK(Order(a_, b_));
  EXPECT_EQ(sim_.DescribeStream(b_).value().capture, sim_.DescribeStream(a_).value().capture);
  ASSERT_OK(sim_.Touch(b_, range_));
  ASSERT_OK(Order(b_, a_));
  const auto watch = sim_.WatchCapture(a_).value();
  EXPECT_EQ(watch->state(), State::kCapturing);
  ASSERT_OK_AND_ASSIGN(const GraphHandle graph, sim_.EndCapture(a_));
  EXPECT_EQ(sim_.DescribeStream(b_).value().capture, 0);

  ASSERT_OK(sim_.LaunchGraph(a_, graph));
  ASSERT_OK(sim_.DestroyGraph(graph));
  EXPECT_EQ(watch->state(), State::kReplayable);
  EXPECT_FALSE(sim_.Free(MemoryType::kHbm, range_.address).ok());
  sim_.FinishAll();
  EXPECT_EQ(watch->state(), State::kDestroyed);
  ASSERT_OK(sim_.Touch(b_, range_));
  EXPECT_EQ(races(), 0);
}

TEST_F(SimTest, ForbiddenCallsInvalidateACapture) {
  const std::function<absl::Status()> calls[] = {
      [&] { return sim_.SynchronizeDevice(); }, [&] { return sim_.SynchronizeStream(a_); },
      [&] { return Order(b_, a_); },
      [&] {
        BERTH_RETURN_IF_ERROR(sim_.RecordEvent(event_, a_));
        return sim_.IsEventComplete(event_).status();
      }};
  for (const auto& call : calls) {
    ASSERT_OK(sim_.BeginCapture(a_));
    EXPECT_FALSE(call().ok());
    EXPECT_THAT(sim_.EndCapture(a_), StatusIs(StatusCode::kFailedPrecondition, "forbidden"));
  }
}

TEST(SimPadding, AKernelNeedsItAfterWhatItDeclares) {
  SimDevice sim({.alignment = 64, .tail_padding = 32});
  const DeviceAddress address = sim.Allocate(MemoryType::kHbm, 64).value();
  EXPECT_OK(sim.Touch({}, {address, 96}));
  EXPECT_THAT(sim.Touch({}, {address, 97}), StatusIs(StatusCode::kInvalidArgument, "accessible"));
}

}  // namespace
}  // namespace berth
