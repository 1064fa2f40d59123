// Streams that are destroyed, adopted or released while their blocks and references live on.

#include <utility>

#include "berth/memory/sim_fixture.h"

namespace berth {
namespace {

using ::absl::StatusCode;

constexpr uint64_t kBlockBytes = 4 * kMiB;

using StreamLifetimeTest = SimFixture;

TEST_F(StreamLifetimeTest, StaleStreamRefIsRefused) {
  const Block block = Written(kBlockBytes, a_);
  Written(kBlockBytes, b_);
  const StreamRef stale = b_;
  // Enough streams for its slot to be reused.
  for (int i = 0; i < 40; ++i) {
    b_ = timeline().CreateStream().value();
    Written(kBlockBytes, b_);
    ASSERT_OK(timeline().SynchronizeDevice());
    const auto is_refused = StatusIs(StatusCode::kInvalidArgument, "destroyed");
    EXPECT_THAT(allocator().Allocate(kBlockBytes, stale), is_refused);
    EXPECT_THAT(block.UseOn(stale), is_refused);
    EXPECT_THAT(timeline().Synchronize(stale), is_refused);
  }
}

TEST_F(StreamLifetimeTest, EmptyStreamIsNotTheDefaultStream) {
  const Stream moved_to = std::move(a_);
  for (const Stream& empty : {Stream(), std::exchange(a_, {})}) {
    const auto is_refused = StatusIs(StatusCode::kInvalidArgument, "empty");
    EXPECT_THAT(allocator().Allocate(kKiB, empty), is_refused);
    EXPECT_THAT(timeline().Synchronize(empty), is_refused);
  }
}

TEST_F(StreamLifetimeTest, BlockThatOutlivesAnAdoptionWaitsForLaterWork) {
  for (const bool adopt_again : {false, true}) {
    Open();
    const StreamHandle handle = NewForeignStream().handle();
    Block block = Written(kBlockBytes, timeline().Adopt(handle).value());
    const AddressRange range = block.range();
    // Other streams come and go meanwhile, so that unused slots are collected.
    for (int i = 0; i < 100; ++i) Written(kKiB, NewForeignStream());
    ASSERT_OK(timeline().SynchronizeDevice());
    ASSERT_OK(sim_->Touch(handle, range));
    const Stream adopted = adopt_again ? timeline().Adopt(handle).value() : Stream();
    block.Reset();
    EXPECT_FALSE(Gets(a_, range));
    EXPECT_TRUE(Gets(StreamRef::Foreign(handle), range));
  }
}

TEST_F(StreamLifetimeTest, AdoptionCoversWorkQueuedBeforeIt) {
  const StreamHandle handle = NewForeignStream().handle();
  Block block = allocator().Allocate(kBlockBytes, a_).value();
  const AddressRange range = block.range();
  ASSERT_OK(sim_->Touch(handle, range));
  const Stream adopted = timeline().Adopt(handle).value();
  ASSERT_OK(block.UseOn(adopted));
  block.Reset();
  EXPECT_FALSE(Gets(a_, range));
}

TEST_F(StreamLifetimeTest, DestroyedForeignStreamsDoNotRetainMemory) {
  for (int request = 0; request < 200; ++request) {
    const StreamHandle handle = sim_->CreateStream().value();
    Written(64 * kMiB, StreamRef::Foreign(handle));
    ASSERT_OK(sim_->SynchronizeStream(handle));
    ASSERT_OK(sim_->DestroyStream(handle));
  }
  EXPECT_LE(sim_->counters().peak_reserved_bytes, 10 * 64 * kMiB);
}

}  // namespace
}  // namespace berth
