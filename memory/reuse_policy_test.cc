// The two contracts that are stricter than stream order: PyTorch's, and the host's.

#include <array>
#include <cstddef>

#include "berth/memory/sim_fixture.h"

namespace berth {
namespace {

constexpr uint64_t kBlockBytes = 4 * kMiB;

class PyTorchPolicyTest : public SimFixture {
 protected:
  StreamRef CreatePyTorchStream() {
    return StreamRef::Foreign(NewForeignStream().handle(), ReusePolicy::kPyTorch);
  }

  // FSDP2's pattern: frees a block of `home` that `reader` reads unannounced. Then `home` finishes.
  AddressRange FreeWhileRead(uint64_t bytes, StreamRef home, StreamRef reader) {
    Block block = Written(bytes, home);
    const AddressRange range = block.range();
    OrderOutsideTimeline(home, reader);
    EXPECT_OK(sim_->Touch(reader.handle(), range, /*writes=*/false));
    EXPECT_OK(block.Reset(home));
    EXPECT_OK(timeline().Synchronize(home));
    return range;
  }
};

TEST_F(PyTorchPolicyTest, OtherStreamsWaitForTheWholeDevice) {
  const StreamRef home = CreatePyTorchStream(), other = CreatePyTorchStream();
  const AddressRange range = FreeWhileRead(kBlockBytes, home, NewForeignStream());
  Order(home, a_);
  EXPECT_FALSE(Gets(a_, range));
  EXPECT_FALSE(Gets(other, range));
  sim_->FinishAll();
  EXPECT_TRUE(Gets(other, range));
  EXPECT_EQ(sim_->counters().count(SimCall::kSynchronizeDevice), 0);
}

TEST_F(PyTorchPolicyTest, AllocatingStreamReusesAtOnceAndRecordsNoEvent) {
  const StreamRef home = CreatePyTorchStream();
  const AddressRange range = Written(kBlockBytes, home).range();
  sim_->ResetCounters();
  Block block = Written(kBlockBytes, home);
  ASSERT_OK(block.UseOn(StreamRef::Foreign(home.handle())));
  block.Reset();
  EXPECT_TRUE(Gets(home, range));
  EXPECT_EQ(sim_->counters().total_calls(), 0);
}

TEST_F(PyTorchPolicyTest, RecordedStreamReturnsTheBlockToTheAllocatingStreamOnly) {
  Open({.capabilities = {.virtual_memory = true, .checks_accesses = true}});
  const StreamRef home = CreatePyTorchStream(), reader = NewForeignStream();
  Block block = Written(kBlockBytes, home);
  const AddressRange range = block.range();
  Read(block, home, reader);
  block.Reset();
  EXPECT_FALSE(Gets(home, range));
  ASSERT_OK(timeline().Synchronize(reader));
  EXPECT_FALSE(Gets(reader, range));
  EXPECT_TRUE(Gets(home, range));
}

TEST_F(PyTorchPolicyTest, TrimWaitsForUnannouncedUses) {
  FreeWhileRead(kBlockBytes, CreatePyTorchStream(), NewForeignStream());
  EXPECT_EQ(allocator().Trim().value(), kBlockBytes);
}

TEST_F(PyTorchPolicyTest, FullDevicePassesMemoryBetweenStreams) {
  for (const bool device_events : {false, true}) {
    SimOptions options{.capacity = kBlockBytes};
    options.capabilities.device_events = device_events;
    Open(options);
    const AddressRange range =
        FreeWhileRead(kBlockBytes, CreatePyTorchStream(), NewForeignStream());
    EXPECT_TRUE(Gets(CreatePyTorchStream(), range));
    EXPECT_EQ(stats().host_syncs, device_events ? 0 : 1);
  }
}

TEST_F(PyTorchPolicyTest, DeviceEventsNeedEveryCaptureToBeKnown) {
  SimOptions options;
  options.capabilities.lists_captures = false;
  Open(options);
  const auto count_device_events = [&] {
    Written(kBlockBytes, CreatePyTorchStream());
    Written(kBlockBytes, CreatePyTorchStream());
    return sim_->counters().count(SimCall::kRecordDeviceEvent);
  };
  EXPECT_EQ(count_device_events(), 0);
  allocator().AssumeCapturesAnnounced();
  const CaptureScope scope = allocator().AnnounceCapture();
  EXPECT_EQ(sim_->counters().count(SimCall::kRecordDeviceEvent), 1);
  EXPECT_EQ(count_device_events(), 1);
}

class HostMemoryReuseTest : public SimFixture, public testing::WithParamInterface<MemoryType> {
 protected:
  // Allocates a block, writes it on the host, and queues a read of it.
  Block FillAndQueueRead(StreamRef stream) {
    Block block = memory_->allocator(GetParam()).Allocate(kBlockBytes, stream).value();
    EXPECT_OK(sim_->Write(block.address(), std::array<std::byte, 8>{}));
    EXPECT_OK(sim_->Touch(stream.handle(), block.range(), /*writes=*/false));
    return block;
  }
};

TEST_P(HostMemoryReuseTest, ReuseWaitsForQueuedCopies) {
  for (const StreamRef stream : {StreamRef(a_), NewForeignStream()}) {
    Block block = FillAndQueueRead(stream);
    const DeviceAddress address = block.address();
    ASSERT_OK(block.Reset(stream));
    kept_.push_back(FillAndQueueRead(stream));
    EXPECT_NE(kept_.back().address(), address);
    ASSERT_OK(sim_->Finish(stream.handle()));
    kept_.push_back(FillAndQueueRead(stream));
    EXPECT_EQ(kept_.back().address(), address);
  }
  EXPECT_EQ(sim_->counters().syncs(), 0);
}

TEST_P(HostMemoryReuseTest, FullPoolBlocksTheHost) {
  sim_->SetCapacity(kBlockBytes, GetParam());
  for (const StreamRef stream : {StreamRef(a_), StreamRef(a_), NewForeignStream(), StreamRef(b_)}) {
    FillAndQueueRead(stream);
  }
  EXPECT_EQ(sim_->counters().syncs(), 3);
}

INSTANTIATE_TEST_SUITE_P(PinnedAndSvm, HostMemoryReuseTest,
                         testing::Values(MemoryType::kPinnedHost, MemoryType::kHostSvm));

}  // namespace
}  // namespace berth
