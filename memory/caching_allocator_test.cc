#include "berth/memory/caching_allocator.h"

#include <map>
#include <vector>

#include "berth/memory/ledger.h"
#include "berth/memory/sim_fixture.h"

namespace berth {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Kind = AllocatorEvent::Kind;

constexpr AllocatorConfig kSegments{.expandable_segments = false};

class AllocatorTest : public SimFixture {};

TEST_F(AllocatorTest, AHitReusesTheAddressAndCallsNothing) {
  for (const uint64_t bytes : {uint64_t{1}, 5 * kMiB}) {
    const DeviceAddress first = Written(bytes, a_).address();
    sim_->ResetCounters();
    EXPECT_EQ(Written(bytes, a_).address(), first);
    EXPECT_EQ(sim_->counters().total_calls(), 0);
  }
}

TEST_F(AllocatorTest, PadsAndAlignsAsTheDeviceAsks) {
  Open({.alignment = 1024, .tail_padding = 32});
  std::vector<Block> blocks;
  for (const uint64_t bytes : {0, 992, 993})
    blocks.push_back(allocator().Allocate(bytes, a_).value());
  EXPECT_EQ(blocks[1].address() - blocks[0].address(), 1024);
  EXPECT_EQ(blocks[2].address() - blocks[1].address(), 1024);
  EXPECT_EQ(stats().allocated_bytes.all.current, 4096);
  EXPECT_EQ(Bits(Written(2 * kMiB, a_).address()) % 1024, 0);
}

TEST_F(AllocatorTest, TheLastReferenceFrees) {
  Block block = Written(kMiB, a_);
  const WeakBlock weak = block.Weak();
  Block copy = block;
  block.Reset();
  EXPECT_EQ(weak.Lock().range(), copy.range());
  const DeviceAddress address = copy.address();
  copy = Block();
  const Block successor = Written(kKiB, a_);
  EXPECT_EQ(successor.address(), address);
  EXPECT_FALSE(weak.Lock());
}

TEST_F(AllocatorTest, FreeingWhatIsNotLiveHarmsNothing) {
  const Block handle = Written(100, a_);
  ASSERT_OK_AND_ASSIGN(const DeviceAddress raw, allocator().AllocateRaw(4096, a_));
  for (const DeviceAddress bad : {raw + 512, raw + 1, handle.address(), DeviceAddress{7}}) {
    EXPECT_THAT(allocator().FreeRaw(bad), StatusIs(absl::StatusCode::kNotFound, "not a live"));
  }
  EXPECT_OK(allocator().FreeRaw({}));
  EXPECT_EQ(stats().allocation.all.current, 2);
  EXPECT_OK(allocator().FreeRaw(raw));
  EXPECT_THAT(allocator().FreeRaw(raw, a_), StatusIs(absl::StatusCode::kNotFound, "freed already"));
}

TEST_F(AllocatorTest, SmallRequestsShareAHugePage) {
  std::vector<Block> blocks;
  for (int i = 0; i < 32; ++i) blocks.push_back(Written(64 * kKiB, a_));
  EXPECT_EQ(reserved(), 2 * kMiB);
  blocks.push_back(Written(64 * kKiB, a_));
  EXPECT_EQ(reserved(), 4 * kMiB);
}

TEST_F(AllocatorTest, StitchesHolesAndKeepsTheMapping) {
  Block low = Written(8 * kMiB, a_), middle = Written(8 * kMiB, a_), high = Written(8 * kMiB, a_);
  middle.Reset();
  const DeviceAddress stitched = Written(16 * kMiB, a_).address();
  EXPECT_EQ(reserved(), 32 * kMiB);
  sim_->ResetCounters();
  const Block again = Written(11 * kMiB, a_);
  EXPECT_EQ(again.address(), stitched);
  EXPECT_EQ(sim_->counters().driver_calls(), 0);
  EXPECT_EQ(stats().stitches, 2);

  // The pages beyond the live block go, although its mapping covered them too.
  EXPECT_EQ(allocator().Trim().value(), 4 * kMiB);
  EXPECT_TRUE(sim_->IsBacked(again.range()));
  EXPECT_TRUE(
      allocator().BaseAllocation(stitched).value().Contains(stitched + (again.bytes() - 1)));
}

TEST_F(AllocatorTest, AMappingIsNotReusedWhileOneOfItsPagesIsBusy) {
  Block low = Written(8 * kMiB, a_), middle = Written(8 * kMiB, a_), high = Written(8 * kMiB, a_);
  middle.Reset();
  const DeviceAddress stitched = Written(16 * kMiB, a_).address();
  const Block squatter = Written(4 * kMiB, a_);
  EXPECT_NE(Written(16 * kMiB, a_).address(), stitched);
}

TEST_F(AllocatorTest, FallsBackToSegmentsWithoutVirtualMemory) {
  Open({.capabilities = {}});
  const DeviceAddress address = Written(3 * kMiB, a_).address();
  EXPECT_EQ(allocator().BaseAllocation(address + 5).value(), (AddressRange{address, 4 * kMiB}));
  Open();
  sim_->FailCall(SimCall::kReserveAddresses, absl::UnimplementedError("not on this model"));
  EXPECT_OK(allocator().Allocate(3 * kMiB, a_));
}

TEST_F(AllocatorTest, EveryMemoryTypeHasItsOwnAllocatorAndNoneRoundsToAPowerOfTwo) {
  for (int type = 0; type < kMemoryTypeCount; ++type) {
    CachingAllocator& allocator = memory_->allocator(static_cast<MemoryType>(type));
    ASSERT_OK(allocator.Allocate(4100 * kMiB, a_));
    EXPECT_LE(reserved(), (type == 0 ? 4120 : 4102) * kMiB);
    EXPECT_EQ(allocator.stats().reserved_bytes.all.current, reserved());
    ASSERT_OK(allocator.Finalize());
  }
}

TEST_F(AllocatorTest, APlainBlockIsOneDriverAllocation) {
  Written(600 * kMiB, a_);
  sim_->ResetCounters();
  ASSERT_OK_AND_ASSIGN(Block block, allocator().AllocatePlain(512 * kMiB, a_));
  EXPECT_EQ(sim_->counters().count(SimCall::kAllocate), 1);
  EXPECT_EQ(sim_->counters().driver_calls(), 1);
  const AddressRange range = block.range();
  EXPECT_EQ(allocator().BaseAllocation(range.address).value(), range);
  block.Reset();
  EXPECT_FALSE(range.Contains(allocator().AllocatePlain(kMiB, a_).value().address()));
  EXPECT_EQ(allocator().AllocatePlain(512 * kMiB, a_).value().range(), range);
}

TEST_F(AllocatorTest, OversizeSegmentsAreNeverSplit) {
  Open({}, {.expandable_segments = false, .max_split_bytes = 64 * kMiB});
  const AddressRange idle = Written(100 * kMiB, a_).range();
  EXPECT_FALSE(idle.Contains(Written(30 * kMiB, a_).address()));
  EXPECT_FALSE(idle.Contains(Written(70 * kMiB, a_).address()));
  const Block block = Written(90 * kMiB, a_);
  EXPECT_EQ(block.address(), idle.address);
  EXPECT_EQ(stats().allocated_bytes.all.current, 100 * kMiB);
  EXPECT_EQ(stats().oversize_allocations.current, 1);
}

TEST_F(AllocatorTest, SplitSizeWithVirtualMemoryEndsInACleanError) {
  Open({.capacity = kGiB}, {.max_split_bytes = 500 * kMiB});
  Written(550 * kMiB, a_);
  std::vector<Block> blocks;
  for (int i = 0; i < 9; ++i) blocks.push_back(Written(110 * kMiB, a_));
  EXPECT_THAT(allocator().Allocate(110 * kMiB, a_), IsOutOfMemory());
}

TEST_F(AllocatorTest, OneLargeRequestDoesNotInflateTheHeapForGood) {
  for (const AllocatorConfig& config : {AllocatorConfig{}, kSegments}) {
    Open({}, config);
    const Block weights = Written(200 * kMiB, a_);
    Written(50 * kMiB, a_);
    Block scratch = Written(4 * kGiB, a_);
    const Block output = Written(kMiB, a_);
    scratch.Reset();
    Written(50 * kMiB, a_);
    const uint64_t before = reserved();
    const uint64_t released = allocator().Trim().value();
    EXPECT_EQ(released, before - reserved());
    EXPECT_LE(reserved(), 204 * kMiB);
  }
}

TEST_F(AllocatorTest, TrimKeepsWhatItIsAskedTo) {
  Written(100 * kMiB, a_);
  ASSERT_OK(allocator().Trim(40 * kMiB));
  EXPECT_THAT(reserved(), AllOf(testing::Le(40 * kMiB), testing::Ge(32 * kMiB)));
  EXPECT_OK(allocator().Allocate(100 * kMiB, a_));
}

TEST_F(AllocatorTest, TheLimitIsHard) {
  Open({}, {.expandable_segments = false, .limit_bytes = 30 * kMiB});
  Written(20 * kMiB, a_);
  Block block = Written(22 * kMiB, a_);
  EXPECT_EQ(sim_->counters().peak_reserved_bytes, 22 * kMiB);
  EXPECT_THAT(allocator().Allocate(22 * kMiB, a_), IsOutOfMemory());
  EXPECT_EQ(stats().num_ooms, 1);
  EXPECT_THAT(allocator().Allocate(kUnlimited, a_), IsOutOfMemory());
  block.Reset();

  Open({.capacity = kGiB}, {.memory_fraction = 0.25});
  EXPECT_OK(allocator().Allocate(256 * kMiB, a_));
  EXPECT_THAT(allocator().Allocate(257 * kMiB, a_), IsOutOfMemory("limit    256.00 MiB"));
}

TEST_F(AllocatorTest, LoweringTheLimitTrimsOrChangesNothing) {
  const Block live = Written(20 * kMiB, a_);
  Written(100 * kMiB, a_);
  ASSERT_OK(allocator().SetLimit(50 * kMiB));
  EXPECT_LE(reserved(), 50 * kMiB);
  EXPECT_THAT(allocator().SetLimit(10 * kMiB),
              StatusIs(absl::StatusCode::kFailedPrecondition, "live"));
  EXPECT_EQ(allocator().config().limit_bytes, 50 * kMiB);
}

TEST_F(AllocatorTest, CollectsGarbageAboveTheThreshold) {
  Open({}, {.expandable_segments = false,
            .limit_bytes = 100 * kMiB,
            .garbage_collection_threshold = 0.5,
            .lifetime_prediction = false});
  std::vector<Block> blocks;
  for (int i = 0; i < 4; ++i) blocks.push_back(Written(10 * kMiB, a_));
  blocks.clear();
  Written(22 * kMiB, a_);
  EXPECT_LE(sim_->counters().peak_reserved_bytes, 50 * kMiB);
  EXPECT_EQ(stats().num_alloc_retries, 0);
}

TEST_F(AllocatorTest, TheErrorExplainsWhereTheMemoryIs) {
  Open({.capacity = 64 * kMiB});
  const Block big = Written(40 * kMiB - 100, a_);
  Written(10 * kMiB, b_);
  const absl::Status error = allocator().Allocate(30 * kMiB, a_).status();
  EXPECT_THAT(std::string(error.message()),
              AllOf(HasSubstr("cannot allocate 30.00 MiB"), HasSubstr("limit    64.00 MiB"),
                    HasSubstr("live     40.00 MiB in 1"), HasSubstr("rounding 100 B"),
                    HasSubstr("pending  10.00 MiB (on stream"), HasSubstr("at least 70.00 MiB"),
                    HasSubstr("largest free span is 10.00 MiB"), HasSubstr("40.00 MiB at 0x")));
}

TEST_F(AllocatorTest, TheCallbackMayFreeAndRetry) {
  Open({.capacity = 64 * kMiB});
  Block victim = Written(40 * kMiB, a_);
  allocator().SetOutOfMemoryCallback([&](uint64_t bytes, const absl::Status& error) {
    EXPECT_EQ(bytes, 50 * kMiB);
    EXPECT_THAT(error, IsOutOfMemory());
    victim.Reset();
    return true;
  });
  EXPECT_OK(allocator().Allocate(50 * kMiB, a_));
  EXPECT_EQ(stats().num_ooms, 0);
}

TEST_F(AllocatorTest, OtherErrorsSurfaceAsThemselves) {
  sim_->FailCall(SimCall::kMap, absl::DataLossError("ECC"));
  EXPECT_THAT(allocator().Allocate(5 * kMiB, a_), StatusIs(absl::StatusCode::kDataLoss, "ECC"));
  EXPECT_EQ(reserved(), 0);
  EXPECT_EQ(stats().num_ooms, 0);
}

TEST_F(AllocatorTest, PoolsGiveBackTheirOwnAndEachOthersIdleMemory) {
  for (const AllocatorConfig& config : {AllocatorConfig{}, kSegments}) {
    Open({}, config);
    const auto first = memory_->CreatePool({.name = "first", .config = config}).value();
    const auto second = memory_->CreatePool({.name = "second", .config = config}).value();
    Written(60 * kGiB, a_, first.get());
    Written(70 * kGiB, a_, first.get());
    Written(70 * kGiB, b_, second.get());
    Written(70 * kGiB, c_);
  }
}

TEST_F(AllocatorTest, APoolOverAnotherDrawsOnItAndYieldsToItsSibling) {
  Open({.capacity = 64 * kMiB});
  const auto first = memory_->CreatePool({.parent = &allocator()}).value();
  const auto second = memory_->CreatePool({.parent = &allocator()}).value();
  Written(40 * kMiB, a_, first.get());
  EXPECT_EQ(stats().allocated_bytes.all.current, 40 * kMiB);
  Written(50 * kMiB, b_, second.get());
  EXPECT_EQ(first->stats().reserved_bytes.all.current, 0);
  EXPECT_EQ(memory_->EmptyCache().value(), 50 * kMiB);
  EXPECT_THAT(memory_->CreatePool({.type = MemoryType::kDdr, .parent = &allocator()}),
              StatusIs(absl::StatusCode::kInvalidArgument, "parent"));
}

TEST_F(AllocatorTest, AnArenaIsUsedFirstAndNeverReleased) {
  const AddressRange arena{sim_->Allocate(MemoryType::kHbm, 8 * kMiB).value(), 8 * kMiB};
  {
    const auto pool = memory_->CreatePool({.arena = arena}).value();
    const Block small = Written(100, a_, pool.get());
    EXPECT_TRUE(arena.Contains(small.address()));
    EXPECT_FALSE(arena.Contains(Written(8 * kMiB, a_, pool.get()).address()));
    ASSERT_OK(pool->SetLimit(arena.bytes));
    EXPECT_THAT(pool->Allocate(8 * kMiB, a_), IsOutOfMemory());
    EXPECT_EQ(pool->Trim().value(), 0);
    EXPECT_TRUE(arena.Contains(Written(7 * kMiB, a_, pool.get()).address()));
  }
  EXPECT_OK(sim_->Free(MemoryType::kHbm, arena.address));
}

TEST_F(AllocatorTest, FinalizeListsLeaksAndChangesNothing) {
  Block leak = Written(3 * kMiB, a_);
  Written(30 * kMiB, a_);
  const uint64_t before = reserved();
  EXPECT_THAT(allocator().Finalize(),
              StatusIs(absl::StatusCode::kFailedPrecondition, "3.00 MiB at"));
  EXPECT_EQ(reserved(), before);
  leak.Reset();
  EXPECT_OK(allocator().Finalize());
  EXPECT_EQ(reserved(), 0);
  EXPECT_OK(allocator().Allocate(3 * kMiB, a_));
}

TEST_F(AllocatorTest, StatisticsHavePyTorchsNamesAndResets) {
  const Block kept = Written(100, a_);
  Written(3 * kMiB, a_);
  const auto read = [&] {
    return std::map<std::string, uint64_t>(std::from_range, Flatten(stats()));
  };
  auto figures = read();
  EXPECT_EQ(figures.at("allocation.all.peak"), 2);
  EXPECT_EQ(figures.at("allocation.large_pool.freed"), 1);
  EXPECT_EQ(figures.at("allocated_bytes.small_pool.current"), 512);
  EXPECT_EQ(figures.at("requested_bytes.all.peak"), 3 * kMiB + 100);
  EXPECT_EQ(figures.at("reserved_bytes.all.current"), reserved());
  EXPECT_EQ(figures.at("segment.all.current"), 1);
  EXPECT_EQ(figures.at("inactive_split_bytes.all.current"), 2 * kMiB - 512);

  allocator().ResetPeakStats();
  allocator().ResetAccumulatedStats();
  Written(1000, a_);
  figures = read();
  EXPECT_EQ(figures.at("allocated_bytes.all.peak"), 1536);
  EXPECT_EQ(figures.at("allocated_bytes.all.allocated"), 1024);
  EXPECT_EQ(figures.at("allocated_bytes.all.freed"), 1024);
  EXPECT_EQ(figures.at("num_device_alloc"), 0);
  EXPECT_EQ(allocator().cache_info().idle_bytes, reserved() - 512);
}

TEST_F(AllocatorTest, TheSnapshotTilesItsSegments) {
  Block low = Written(8 * kMiB, a_), middle = Written(8 * kMiB, a_), high = Written(8 * kMiB, a_);
  middle.Reset();
  const Block stitched = Written(15 * kMiB - 1, a_);
  const AllocatorSnapshot snapshot = allocator().Snapshot();
  ASSERT_EQ(snapshot.segments.size(), 1);
  DeviceAddress next = snapshot.segments[0].range.address;
  uint64_t stitched_bytes = 0;
  for (const BlockSnapshot& block : snapshot.segments[0].blocks) {
    EXPECT_EQ(std::exchange(next, block.range.end()), block.range.address);
    if (block.owner == stitched.address()) stitched_bytes += block.requested_bytes;
  }
  EXPECT_EQ(next, snapshot.segments[0].range.end());
  EXPECT_EQ(stitched_bytes, stitched.bytes());
}

TEST_F(AllocatorTest, TheObserverSeesEachStep) {
  struct Log : AllocatorObserver {
    void OnEvent(const AllocatorEvent& event) override {
      seen.emplace_back(event.kind, event.allocated_bytes);
    }
    std::vector<std::pair<Kind, uint64_t>> seen;
  } log;
  allocator().AddObserver(log);
  Block block = Written(100, a_);
  const Block copy = block;
  block.Reset();
  Written(100, a_);
  allocator().RemoveObserver(log);
  using testing::Pair;
  EXPECT_THAT(log.seen, ElementsAre(Pair(Kind::kReserve, 0), Pair(Kind::kAllocate, 512),
                                    Pair(Kind::kAllocate, 1024), Pair(Kind::kFree, 512),
                                    Pair(Kind::kReusable, 512)));
}

TEST_F(AllocatorTest, AMappingWhoseEndsShareAPageNeverOverlapsItself) {
  constexpr uint64_t kQuarter = kMiB / 4;
  Block low = Written(25 * kQuarter, a_), between = Written(5 * kQuarter, a_);
  Block high = Written(10 * kQuarter, a_);
  const Block top = Written(8 * kQuarter, a_);
  low = high = Block();
  Written(35 * kQuarter, a_);
  ASSERT_EQ(stats().stitches, 1);
  between.Reset();
  const Block whole = Written(41 * kQuarter, a_);
  EXPECT_OK(allocator().CheckInvariants());
}

TEST_F(AllocatorTest, AParentRefusesToFreeItsChildsSegment) {
  const auto child = memory_->CreatePool({.parent = &allocator()}).value();
  const DeviceAddress address = child->AllocateRaw(4 * kMiB, a_).value();
  EXPECT_THAT(allocator().FreeRaw(address), StatusIs(absl::StatusCode::kNotFound, "not a live"));
  EXPECT_OK(child->FreeRaw(address));
}

TEST_F(AllocatorTest, AChildMayOutliveItsParent) {
  auto parent = memory_->CreatePool({}).value();
  auto child = memory_->CreatePool({.parent = parent.get()}).value();
  parent = nullptr;
  Written(4 * kMiB, a_, child.get());
  child = nullptr;
  EXPECT_EQ(reserved(), 0);
}

TEST_F(AllocatorTest, APoolAtItsOwnLimitTrimsItsChildrenAndSparesItsPeers) {
  const auto pool = memory_->CreatePool({.config = {.limit_bytes = 10 * kMiB}}).value();
  const auto child = memory_->CreatePool({.parent = pool.get()}).value();
  Written(100 * kMiB, b_);
  Written(8 * kMiB, a_, child.get());
  Written(6 * kMiB, a_, pool.get());
  EXPECT_EQ(stats().reserved_bytes.all.current, 100 * kMiB);
}

TEST_F(AllocatorTest, SegmentsThatAChildGivesBackMakeRoomForALargerOne) {
  const AllocatorConfig config = {.expandable_segments = false, .limit_bytes = 100 * kMiB};
  const auto pool = memory_->CreatePool({.config = config}).value();
  const auto child = memory_->CreatePool({.parent = pool.get()}).value();
  std::vector<Block> blocks(5);
  for (Block& block : blocks) block = Written(16 * kMiB, a_, child.get());
  blocks.clear();
  EXPECT_OK(pool->Allocate(64 * kMiB, a_));
}

TEST_F(AllocatorTest, AChildSettlesForTheLastOfItsParentsRoom) {
  const auto pool = memory_->CreatePool({.config = {.limit_bytes = kGiB + 10 * kMiB}}).value();
  const auto child = memory_->CreatePool({.parent = pool.get()}).value();
  const Block large = Written(kGiB, a_, child.get());
  EXPECT_OK(child->Allocate(2150 * kKiB, a_));
}

TEST_F(AllocatorTest, TheCallbackMayOwnBlocks) {
  Open({.capacity = 8 * kMiB});
  const auto keep_spare = [&] {
    allocator().SetOutOfMemoryCallback(
        [spare = Written(6 * kMiB, a_)](uint64_t, const absl::Status&) mutable {
          spare.Reset();
          return true;
        });
  };
  keep_spare();
  EXPECT_OK(allocator().Allocate(6 * kMiB, a_));
  keep_spare();  // Until the allocator goes.
}

TEST_F(AllocatorTest, TheCallbackMayThrow) {
  Open({.capacity = 8 * kMiB});
  allocator().SetOutOfMemoryCallback([](uint64_t, const absl::Status&) -> bool { throw 7; });
  EXPECT_THROW(allocator().Allocate(kGiB, a_).IgnoreError(), int);
  EXPECT_OK(allocator().Allocate(kMiB, a_));
}

TEST(LedgerTest, SumsWrapWithoutDisturbingCurrentValuesOrPeaks) {
  internal::PoolLock lock(internal::ForkGeneration());
  internal::Ledger ledger(lock);
  constexpr internal::Tally kHuge{1, uint64_t{1} << 62, uint64_t{1} << 62};
  for (int i = 0; i < 5; ++i) {
    ledger.Allocated(internal::Zone::kLarge, kHuge);
    ledger.Freed(internal::Zone::kLarge, kHuge);
  }
  ledger.Allocated(internal::Zone::kLarge, {1, 512, 512});
  const Stat bytes = ledger.Read().allocated_bytes.all;
  EXPECT_EQ(bytes.current, 512);
  EXPECT_EQ(bytes.peak, kHuge.bytes);
  EXPECT_EQ(bytes.allocated - bytes.freed, 512);
}

}  // namespace
}  // namespace berth
