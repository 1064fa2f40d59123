// The device's limit, refused address space, and what an out-of-memory error says about them.

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "berth/memory/sim_fixture.h"
#include "berth/runtime/mock/mock_device.h"

namespace berth {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class DeviceLimitTest : public SimFixture {
 protected:
  std::shared_ptr<CachingAllocator> CreatePool(const PoolOptions& options = {}) {
    return memory_->CreatePool(options).value();
  }
};

TEST_F(DeviceLimitTest, CoversPoolWithDefaultOptions) {
  for (const AllocatorConfig& config :
       {AllocatorConfig{.limit_bytes = 64 * kMiB}, AllocatorConfig{.memory_fraction = 0.0625}}) {
    Open({.capacity = kGiB}, config);
    const auto pool = CreatePool();
    EXPECT_THAT(pool->Allocate(65 * kMiB, a_), IsOutOfMemory("limit    64.00 MiB"));
    EXPECT_EQ(pool->stats().limit_bytes, 64 * kMiB);
    EXPECT_OK(pool->Allocate(64 * kMiB, a_));
  }
}

TEST_F(DeviceLimitTest, CoversDeviceMemoryTypesButNotHostMemory) {
  Open({}, {.limit_bytes = 64 * kMiB});
  const Block hbm_block = Written(40 * kMiB, a_);
  for (const MemoryType type : {MemoryType::kDdr, MemoryType::kTaskScheduler}) {
    EXPECT_THAT(memory_->allocator(type).Allocate(40 * kMiB, a_), IsOutOfMemory());
    EXPECT_OK(memory_->allocator(type).Allocate(24 * kMiB, a_));
  }
  EXPECT_OK(memory_->allocator(MemoryType::kPinnedHost).Allocate(100 * kMiB, a_));
}

TEST_F(DeviceLimitTest, PoolsReclaimEachOthersIdleMemoryUnderTheLimit) {
  Open({}, {.limit_bytes = 64 * kMiB});
  const auto paged_pool = CreatePool();
  const auto segmented_pool = CreatePool({.config = {.expandable_segments = false}});
  const auto child_pool = CreatePool({.parent = paged_pool.get()});
  for (int round = 0; round < 2; ++round) {
    for (CachingAllocator* const pool :
         {paged_pool.get(), segmented_pool.get(), child_pool.get(), &allocator()}) {
      Written(64 * kMiB, a_, pool);
    }
  }
  EXPECT_EQ(sim_->counters().peak_reserved_bytes, 64 * kMiB);
}

TEST_F(DeviceLimitTest, SetLimitOnTheHbmAllocatorChangesTheDeviceLimit) {
  const auto pool = CreatePool();
  const Block live_block = Written(20 * kMiB, a_, pool.get());
  Written(100 * kMiB, a_, pool.get());
  ASSERT_OK(allocator().SetLimit(50 * kMiB));
  EXPECT_LE(reserved(), 50 * kMiB);
  EXPECT_THAT(pool->Allocate(40 * kMiB, a_), IsOutOfMemory());

  EXPECT_THAT(allocator().SetLimit(10 * kMiB),
              StatusIs(absl::StatusCode::kFailedPrecondition, "reserve 20.00 MiB"));
  EXPECT_EQ(allocator().config().limit_bytes, 50 * kMiB);
  EXPECT_OK(pool->Allocate(30 * kMiB, a_));

  ASSERT_OK(allocator().SetLimit(kUnlimited));
  EXPECT_OK(pool->Allocate(kGiB, a_));
}

TEST_F(DeviceLimitTest, SetLimitOnAPoolLeavesTheDeviceLimit) {
  Open({}, {.limit_bytes = 64 * kMiB});
  const auto pool = CreatePool();
  ASSERT_OK(pool->SetLimit(kGiB));
  EXPECT_THAT(pool->Allocate(100 * kMiB, a_), IsOutOfMemory("100 MiB for the device"));
  ASSERT_OK(pool->SetLimit(8 * kMiB));
  EXPECT_THAT(pool->Allocate(10 * kMiB, a_), IsOutOfMemory("10 MiB for the pool"));
  EXPECT_OK(allocator().Allocate(64 * kMiB, a_));
}

TEST_F(DeviceLimitTest, ArenaIsNotChargedAgain) {
  Open({}, {.limit_bytes = 64 * kMiB});
  const Block arena = Written(40 * kMiB, a_);
  ASSERT_OK(timeline().Synchronize(a_));
  const auto pool = CreatePool({.arena = arena.range()});
  const Block arena_block = Written(40 * kMiB, a_, pool.get());
  EXPECT_OK(pool->Allocate(24 * kMiB, a_));
}

TEST_F(DeviceLimitTest, FailedDriverCallsAreRefunded) {
  Open({}, {.limit_bytes = 64 * kMiB});
  for (const SimCall call : {SimCall::kCreatePhysical, SimCall::kMap, SimCall::kEnableAccess}) {
    sim_->FailCall(call, absl::DataLossError("injected"));
    EXPECT_FALSE(allocator().Allocate(8 * kMiB, a_).ok());
  }
  sim_->FailCall(SimCall::kAllocate, absl::DataLossError("injected"));
  EXPECT_FALSE(allocator().AllocatePlain(8 * kMiB, a_).ok());
  EXPECT_OK(allocator().Allocate(64 * kMiB, a_));
}

TEST_F(DeviceLimitTest, HoldsWhilePoolsGrowConcurrently) {
  Open({}, {.limit_bytes = 64 * kMiB});
  const auto allocate_repeatedly = [this](bool expandable_segments) {
    const auto pool = CreatePool({.config = {.expandable_segments = expandable_segments}});
    const Stream stream = timeline().CreateStream().value();
    for (uint64_t index = 0; index < 100; ++index) {
      const absl::Status status = pool->Allocate((2 + index * 7 % 40) * kMiB, stream).status();
      EXPECT_TRUE(status.ok() || absl::IsResourceExhausted(status)) << status;
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int index = 0; index < 4; ++index) threads.emplace_back(allocate_repeatedly, index < 2);
  }
  EXPECT_LE(sim_->counters().peak_reserved_bytes, 64 * kMiB);
  EXPECT_OK(allocator().Allocate(64 * kMiB, a_));
}

TEST_F(DeviceLimitTest, InvalidConfigFailsAllocationsUntilItIsReplaced) {
  for (const double fraction : {-0.5, 50.0}) {
    Open({}, {.memory_fraction = fraction});
    const auto is_invalid = StatusIs(absl::StatusCode::kInvalidArgument, "memory_fraction");
    EXPECT_THAT(allocator().Allocate(kGiB, a_), is_invalid);
    EXPECT_THAT(CreatePool()->Allocate(kGiB, a_), is_invalid);
    EXPECT_EQ(stats().reserved_bytes.all.current, 0);
    ASSERT_OK(allocator().Configure({}));
    EXPECT_OK(allocator().Allocate(kGiB, a_));
  }
}

using AddressSpaceTest = SimFixture;

TEST_F(AddressSpaceTest, RefusedReservationFallsBackToSegments) {
  sim_->FailCall(SimCall::kReserveAddresses, absl::ResourceExhaustedError("no address space"),
                 /*n=*/1, /*times=*/1000);
  const Block block = Written(64 * kMiB, a_);
  EXPECT_EQ(reserved(), 64 * kMiB);
  EXPECT_EQ(stats().num_alloc_retries, 0);
}

TEST_F(AddressSpaceTest, RefusedAliasFallsBackToGrowth) {
  std::vector<Block> blocks(4);
  for (Block& block : blocks) block = Written(2 * kMiB, a_);
  blocks[0].Reset();
  blocks[2].Reset();
  sim_->FailCall(SimCall::kReserveAddresses, absl::ResourceExhaustedError("no address space"));
  Written(4 * kMiB, a_);
  EXPECT_EQ(stats().stitches, 0);
  EXPECT_EQ(stats().num_alloc_retries, 0);
}

TEST_F(AddressSpaceTest, SmallAddressSpaceUsesFewSmallerRanges) {
  const auto device = std::make_shared<testing::NiceMock<MockDevice>>(sim_);
  int range_count = 0;
  ON_CALL(*device, ReserveAddresses).WillByDefault([&](uint64_t bytes) {
    if (bytes > kGiB)
      return absl::StatusOr<DeviceAddress>(absl::ResourceExhaustedError("too large"));
    ++range_count;
    return sim_->ReserveAddresses(bytes);
  });
  const auto memory = DeviceMemory::Create(device);
  const Stream stream = memory->timeline().CreateStream().value();
  std::vector<Block> blocks(256);
  for (Block& block : blocks) block = Written(4 * kMiB, stream, &memory->allocator());
  EXPECT_EQ(memory->allocator().stats().segment.all.current, 0);
  EXPECT_LT(range_count, 32);  // One range for each block would be 256.
}

class OutOfMemoryMessageTest : public SimFixture {
 protected:
  std::string GetErrorMessage(uint64_t bytes, CachingAllocator& pool) {
    const absl::Status error = pool.Allocate(bytes, a_).status();
    EXPECT_THAT(error, IsOutOfMemory());
    return std::string(error.message());
  }
};

TEST_F(OutOfMemoryMessageTest, SuggestedLimitCountsHolesAndIsSufficient) {
  Open({}, {.limit_bytes = 64 * kMiB});
  std::vector<Block> blocks(64);
  for (Block& block : blocks) block = Written(kMiB, a_);
  for (size_t index = 0; index < blocks.size(); index += 2) blocks[index].Reset();
  EXPECT_THAT(GetErrorMessage(7 * kMiB, allocator()), HasSubstr("a limit of at least 72 MiB"));
  ASSERT_OK(allocator().SetLimit(72 * kMiB));
  EXPECT_OK(allocator().Allocate(7 * kMiB, a_));
}

TEST_F(OutOfMemoryMessageTest, SuggestedLimitCountsOtherPools) {
  Open({}, {.limit_bytes = 64 * kMiB});
  const auto pool = memory_->CreatePool({}).value();
  const Block block = Written(40 * kMiB, a_, pool.get());
  EXPECT_THAT(GetErrorMessage(30 * kMiB, allocator()),
              AllOf(HasSubstr("pools reserve 40.00 MiB"), HasSubstr("70 MiB for the device")));
}

TEST_F(OutOfMemoryMessageTest, SuggestsNoLimitWhenTheDeviceIsFull) {
  Open({.capacity = 64 * kMiB});
  const DeviceAddress external = sim_->Allocate(MemoryType::kHbm, 60 * kMiB).value();
  EXPECT_THAT(GetErrorMessage(10 * kMiB, allocator()),
              AllOf(HasSubstr("6.00 MiB more than the device"), Not(HasSubstr("a limit of"))));
  EXPECT_THAT(GetErrorMessage(kUnlimited, allocator()), HasSubstr("at most 1.00 TiB"));
  EXPECT_OK(sim_->Free(MemoryType::kHbm, external));
}

TEST_F(OutOfMemoryMessageTest, IncludesTheDriversMessage) {
  for (const SimCall call : {SimCall::kCreatePhysical, SimCall::kAllocate}) {
    Open({}, {.expandable_segments = call == SimCall::kCreatePhysical});
    sim_->FailCall(call, absl::ResourceExhaustedError("driver quota"), /*n=*/1, /*times=*/1000);
    EXPECT_THAT(GetErrorMessage(10 * kMiB, allocator()),
                AllOf(HasSubstr("driver quota"), Not(HasSubstr("a limit of"))));
    const auto child = memory_->CreatePool({.parent = &allocator()}).value();
    EXPECT_THAT(GetErrorMessage(10 * kMiB, *child), HasSubstr("driver quota"));
  }
}

TEST_F(OutOfMemoryMessageTest, ChildReportsItsParentsLimit) {
  Open({}, {.limit_bytes = 64 * kMiB});
  const auto child = memory_->CreatePool({.parent = &allocator()}).value();
  EXPECT_THAT(GetErrorMessage(100 * kMiB, *child),
              AllOf(HasSubstr("HBM of device 0"), HasSubstr("100 MiB for the device")));
}

TEST_F(OutOfMemoryMessageTest, ReservedBytesAreNotLabelledLive) {
  Open({}, {.limit_bytes = 8 * kMiB});
  const Block block = Written(kKiB, a_);
  EXPECT_THAT(allocator().SetLimit(kMiB),
              StatusIs(absl::StatusCode::kFailedPrecondition,
                       "2.00 MiB stay reserved, of which 1.00 KiB are live"));

  const auto child = memory_->CreatePool({.parent = &allocator()}).value();
  const Block child_block = Written(kKiB, a_, child.get());
  EXPECT_THAT(GetErrorMessage(8 * kMiB, allocator()),
              AllOf(HasSubstr("live     1.00 KiB in 1 "), HasSubstr("lent     2.00 MiB")));
}

}  // namespace
}  // namespace berth
