#include <chrono>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "berth/memory/sim_fixture.h"
#include "berth/runtime/mock/mock_device.h"

namespace berth {
namespace {

constexpr uint64_t kSize = 4 * kMiB;

class CaptureTest : public SimFixture {
 protected:
  template <class Body>
  GraphHandle Capture(StreamRef stream, Body body) {
    EXPECT_OK(sim_->BeginCapture(stream.handle()));
    body();
    return sim_->EndCapture(stream.handle()).value();
  }
  template <class Body>
  GraphHandle Capture(Body body) {
    return Capture(stream_, body);
  }
  // A graph that allocates, writes and frees `bytes`.
  GraphHandle CaptureScratch(StreamRef stream, uint64_t bytes) {
    return Capture(stream, [&] { EXPECT_OK(Written(bytes, stream).Reset(stream)); });
  }

  void Reopen(const SimOptions& options) {
    Open(options);
    stream_ = NewForeignStream();
  }
  // As on CUDA, where a capture is visible only through its streams.
  void ReopenWithoutCaptureList() {
    SimOptions options;
    options.capabilities.lists_captures = false;
    Reopen(options);
  }

  // Returns a live block whose allocating stream has been destroyed, and whose slot is vacant.
  Block AllocateOnDestroyedStream(uint64_t bytes) {
    Block block = Written(bytes, timeline().CreateStream().value());
    EXPECT_OK(timeline().SynchronizeDevice());
    for (int i = 0; i < 40; ++i) EXPECT_OK(timeline().Synchronize(NewForeignStream()));
    return block;
  }

  StreamRef stream_ = NewForeignStream();
};

TEST_F(CaptureTest, WhatACaptureFreesIsReusedOnlyInsideItUntilTheGraphGoes) {
  AddressRange range;
  const GraphHandle graph = Capture([&] {
    Block block = Written(kSize, stream_);
    range = block.range();
    ASSERT_OK(block.Reset(stream_));
    block = Written(kSize, stream_);
    EXPECT_EQ(block.range(), range);
    ASSERT_OK(block.Reset(stream_));
  });
  ASSERT_OK(timeline().SynchronizeDevice());
  EXPECT_EQ(allocator().Trim().value(), 0);
  EXPECT_FALSE(Gets(stream_, range));
  ASSERT_OK(sim_->LaunchGraph(b_.handle(), graph));
  ASSERT_OK(timeline().Synchronize(b_));
  ASSERT_OK(sim_->DestroyGraph(graph));
  EXPECT_TRUE(Gets(a_, range));
}

TEST_F(CaptureTest, AWorkspaceOutlastsTheFirstOfItsGraphs) {
  Block workspace = allocator().Allocate(32 * kMiB, stream_).value();
  const AddressRange range = workspace.range();
  const auto use = [&] {
    ASSERT_OK(workspace.UseOn(stream_));
    ASSERT_OK(sim_->Touch(stream_.handle(), range));
  };
  const GraphHandle first = Capture(use), second = Capture(use);
  ASSERT_OK(workspace.Reset(stream_));
  ASSERT_OK(sim_->DestroyGraph(second));
  EXPECT_EQ(allocator().Trim().value(), 0);
  EXPECT_FALSE(Gets(a_, range));
  ASSERT_OK(sim_->LaunchGraph(b_.handle(), first));
  ASSERT_OK(timeline().Synchronize(b_));
  ASSERT_OK(sim_->DestroyGraph(first));
  EXPECT_GE(allocator().Trim().value(), 30 * kMiB);
}

TEST_F(CaptureTest, AnotherThreadCanFreeAllocateAndTrim) {
  Block block = Written(kMiB, stream_);
  const GraphHandle graph = Capture([&] {
    std::thread([&] {
      EXPECT_OK(block.Reset(stream_));
      Written(kSize, b_);
      EXPECT_OK(allocator().Trim());
    }).join();
  });
  EXPECT_EQ(sim_->counters().count(SimCall::kSynchronizeDevice), 0);
  ASSERT_OK(sim_->DestroyGraph(graph));
  ASSERT_OK(allocator().Trim());
  EXPECT_EQ(reserved(), 0);
}

TEST_F(CaptureTest, ABlockThatOutlivesItsGraphIsStillItsStreams) {
  Block output;
  ASSERT_OK(sim_->DestroyGraph(Capture([&] { output = Written(kSize, stream_); })));
  const AddressRange range = output.range();
  ASSERT_OK(sim_->Touch(stream_.handle(), range));
  ASSERT_OK(allocator().Trim());
  output.Reset();
  EXPECT_FALSE(Gets(a_, range));
}

TEST_F(CaptureTest, APrivatePoolIsSharedByItsGraphsAndOutlivesItsOwner) {
  auto pool = memory_->CreatePool({.name = "graphs"}).value();
  const auto use = [&] {
    pool->SetCaptureFamily(1);
    ASSERT_OK(Written(kSize, stream_, pool.get()).Reset(stream_));
  };
  const GraphHandle first = Capture(use), second = Capture(use);
  pool = nullptr;
  EXPECT_EQ(reserved(), kSize);
  ASSERT_OK(sim_->DestroyGraph(second));
  EXPECT_EQ(memory_->EmptyCache().value(), 0);
  ASSERT_OK(sim_->DestroyGraph(first));
  EXPECT_EQ(memory_->EmptyCache().value(), kSize);
}

TEST_F(CaptureTest, ShutdownWaitsForTheLastLaunchOfADestroyedGraph) {
  const GraphHandle graph = Capture([&] { ASSERT_OK(Written(kSize, stream_).Reset(stream_)); });
  ASSERT_OK(sim_->LaunchGraph(NewForeignStream().handle(), graph));
  ASSERT_OK(sim_->DestroyGraph(graph));
  Close();
  EXPECT_EQ(sim_->counters().reserved_bytes, 0);
  sim_ = nullptr;
}

TEST_F(CaptureTest, AChildPoolGetsNothingOfItsParentsFamily) {
  const auto child = memory_->CreatePool({.parent = &allocator()}).value();
  allocator().SetCaptureFamily(1);
  AddressRange range;
  const GraphHandle first = Capture([&] {
    Block block = Written(kSize, stream_);
    range = block.range();
    ASSERT_OK(block.Reset(stream_));
  });
  allocator().SetCaptureFamily(1);
  ASSERT_OK(sim_->DestroyGraph(
      Capture([&] { ASSERT_OK(Written(kSize, stream_, child.get()).Reset(stream_)); })));
  EXPECT_FALSE(range.Contains(Written(kSize, a_, child.get()).address()));
  ASSERT_OK(sim_->DestroyGraph(first));
}

TEST_F(CaptureTest, OnlyGraphsOfOneFamilyShareMemory) {
  std::vector<GraphHandle> graphs;
  for (const uint64_t family : {7, 8, 7, 0, 8}) {
    allocator().SetCaptureFamily(family);
    graphs.push_back(Capture([&] { ASSERT_OK(Written(kSize, stream_).Reset(stream_)); }));
  }
  EXPECT_EQ(reserved(), 3 * kSize);
  for (const GraphHandle graph : graphs) ASSERT_OK(sim_->DestroyGraph(graph));
}

TEST_F(CaptureTest, AStreamThatForkedIntoACaptureGetsNoneOfItsMemoryAfterwards) {
  const StreamRef side = NewForeignStream();
  AddressRange range;
  const GraphHandle graph = Capture([&] {
    Block block = Written(kSize, stream_);
    range = block.range();
    ASSERT_OK(block.Reset(stream_));
    Order(stream_, side);
    Order(side, stream_);
    EXPECT_THAT(timeline().Join(a_, {&stream_, 1}),
                StatusIs(absl::StatusCode::kFailedPrecondition, "foreign"));
  });
  EXPECT_FALSE(Gets(side, range));
  ASSERT_OK(sim_->DestroyGraph(graph));
}

TEST_F(CaptureTest, OlderBlocksFreedDuringACaptureAreHeldWhateverTheirStreamOrPool) {
  const StreamRef other = NewForeignStream();
  const auto pool = memory_->CreatePool({}).value();
  std::vector<Block> inputs = {Written(kSize, stream_), Written(kSize, other), Written(kSize, a_)};
  const AddressRange all{inputs[0].address(), 3 * kSize};
  ASSERT_OK(timeline().SynchronizeDevice());
  const GraphHandle graph = Capture([&] {
    ASSERT_OK(Written(kSize, stream_, pool.get()).Reset(stream_));
    ASSERT_OK(inputs[1].Reset(other));
    inputs.clear();
    // A replay reads them again, so they are not scratch for the graph either.
    EXPECT_FALSE(all.Contains(Written(kSize, stream_).address()));
  });
  ASSERT_OK(timeline().SynchronizeDevice());
  for (const StreamRef stream : {stream_, other, StreamRef(a_)}) {
    EXPECT_FALSE(all.Contains(Written(kSize, stream).address()));
  }
  ASSERT_OK(sim_->DestroyGraph(graph));
  ASSERT_OK(memory_->EmptyCache());
  EXPECT_EQ(reserved(), 0);
}

TEST_F(CaptureTest, WorkBesideACaptureStillReusesItsMemory) {
  ASSERT_OK(sim_->DestroyGraph(Capture([&] {
    const Block block = Written(kSize, stream_);
    for (int i = 0; i < 100; ++i) Written(kSize, a_);
  })));
  EXPECT_LE(reserved(), 3 * kSize);
}

TEST_F(CaptureTest, AThousandGraphsBreakNoCapture) {
  for (int i = 0; i < 200; ++i) Written(kKiB, stream_);
  std::vector<GraphHandle> graphs(1000);
  for (GraphHandle& graph : graphs) {
    graph = Capture([&] { ASSERT_OK(Written(kKiB, stream_).Reset(stream_)); });
  }
  for (const GraphHandle graph : graphs) ASSERT_OK(sim_->DestroyGraph(graph));
}

TEST_F(CaptureTest, ABlockStaysAllocatedIfItsGraphCannotBeFollowed) {
  const DeviceAddress address = allocator().AllocateRaw(kSize, stream_).value();
  ASSERT_OK(sim_->DestroyGraph(Capture([&] {
    sim_->FailCall(SimCall::kWatchCapture, absl::InternalError("no watch"), 1, /*times=*/2);
    EXPECT_FALSE(allocator().FreeRaw(address, stream_).ok());
  })));
  EXPECT_OK(allocator().FreeRaw(address, stream_));
}

TEST_F(CaptureTest, FailedResetKeepsTheReference) {
  Block block = Written(kSize, stream_);
  ASSERT_OK(sim_->DestroyGraph(Capture([&] {
    sim_->FailCall(SimCall::kWatchCapture, absl::InternalError("no watch"), 1, /*times=*/2);
    EXPECT_FALSE(block.Reset(stream_).ok());
  })));
  EXPECT_TRUE(block);
  block.Reset();
  EXPECT_EQ(stats().allocation.all.current, 0);
}

TEST_F(CaptureTest, ScratchDoesNotOverwriteABlockOfADestroyedStream) {
  Block input = AllocateOnDestroyedStream(kSize);
  const AddressRange range = input.range();
  ASSERT_OK(sim_->DestroyGraph(Capture([&] {
    ASSERT_OK(input.Reset(stream_));
    EXPECT_FALSE(range.Contains(Written(kSize, stream_).address()));
  })));
}

TEST_F(CaptureTest, UnrelatedGraphsDoNotHoldABlockOfADestroyedStream) {
  Reopen({.capacity = kGiB});
  Block weights = AllocateOnDestroyedStream(600 * kMiB);
  std::vector<GraphHandle> graphs(50);
  for (GraphHandle& graph : graphs) graph = CaptureScratch(stream_, kKiB);
  weights.Reset();
  EXPECT_OK(allocator().Allocate(600 * kMiB, stream_));
  for (const GraphHandle graph : graphs) ASSERT_OK(sim_->DestroyGraph(graph));
}

TEST_F(CaptureTest, BlockFreedBeforeTheFirstCallInACaptureIsHeld) {
  Block input = Written(kSize, stream_);
  const AddressRange range = input.range();
  const GraphHandle graph = Capture([&] { input.Reset(); });
  ASSERT_OK(timeline().SynchronizeDevice());
  EXPECT_FALSE(Gets(stream_, range));
  ASSERT_OK(sim_->DestroyGraph(graph));
  EXPECT_TRUE(Gets(stream_, range));
}

TEST_F(CaptureTest, AnnouncedCaptureHoldsEarlyFreesAndSurvivesTrim) {
  ReopenWithoutCaptureList();
  Block input = Written(kSize, stream_);
  const AddressRange range = input.range();
  Written(kSize, stream_);
  CaptureScope scope = allocator().AnnounceCapture();
  const GraphHandle graph = Capture([&] {
    input.Reset();
    EXPECT_OK(allocator().Trim());
    Written(kKiB, stream_);
  });
  scope = {};
  ASSERT_OK(timeline().SynchronizeDevice());
  EXPECT_FALSE(Gets(stream_, range));
  ASSERT_OK(sim_->DestroyGraph(graph));
  EXPECT_TRUE(Gets(stream_, range));
}

TEST_F(CaptureTest, TrimBeforeTheFirstCallDoesNotInvalidateACapture) {
  auto child = memory_->CreatePool({.parent = &allocator()}).value();
  Written(kSize, stream_, child.get());
  Written(kSize, stream_);
  ASSERT_OK(sim_->DestroyGraph(Capture([&] {
    EXPECT_OK(allocator().Trim());
    child = nullptr;
  })));
}

TEST_F(CaptureTest, CapturedDrivenStreamIsRefusedAndGetsNoEvent) {
  ReopenWithoutCaptureList();
  Event event = timeline().CreateEvent().value();
  Written(kKiB, a_);
  Written(kSize, stream_);
  const auto is_refused = StatusIs(absl::StatusCode::kFailedPrecondition, "being captured");
  ASSERT_OK(sim_->DestroyGraph(Capture(a_, [&] {
    EXPECT_THAT(allocator().Allocate(kSize, a_), is_refused);
    EXPECT_THAT(timeline().Record(event, a_), is_refused);
    EXPECT_OK(allocator().Trim());
  })));
  // A cache hit calls no driver, so it is refused only if the capture is known.
  Written(kKiB, a_);
  const CaptureScope scope = allocator().AnnounceCapture();
  ASSERT_OK(sim_->DestroyGraph(
      Capture(a_, [&] { EXPECT_THAT(allocator().Allocate(kKiB, a_), is_refused); })));
}

TEST_F(CaptureTest, FamilyAppliesToOneCapture) {
  allocator().SetCaptureFamily(1);
  const GraphHandle graphs[] = {CaptureScratch(stream_, kSize), CaptureScratch(stream_, kSize)};
  EXPECT_EQ(reserved(), 2 * kSize);
  for (const GraphHandle graph : graphs) ASSERT_OK(sim_->DestroyGraph(graph));
}

TEST_F(CaptureTest, CaptureReusesWarmUpMemoryAfterAnExternalSynchronisation) {
  Reopen({.capacity = kGiB});
  for (int i = 0; i < 100; ++i) ASSERT_OK(Written(600 * kMiB, stream_).Reset(stream_));
  ASSERT_OK(sim_->SynchronizeDevice());
  ASSERT_OK(sim_->DestroyGraph(CaptureScratch(stream_, 600 * kMiB)));
}

TEST_F(CaptureTest, AnnouncedCaptureReusesWarmUpMemoryFreedWithoutAStream) {
  Reopen({.capacity = kGiB});
  Written(600 * kMiB, stream_);
  const CaptureScope scope = allocator().AnnounceCapture();
  ASSERT_OK(sim_->DestroyGraph(CaptureScratch(stream_, 600 * kMiB)));
}

TEST_F(CaptureTest, MemoryFreedOnASideStreamIsReusedOnlyAfterTheJoin) {
  const StreamRef side = NewForeignStream();
  const GraphHandle graph = Capture([&] {
    for (int layer = 0; layer < 32; ++layer) {
      Block block = Written(kSize, stream_);
      const AddressRange range = block.range();
      OrderOutsideTimeline(stream_, side);
      ASSERT_OK(block.UseOn(side));
      ASSERT_OK(sim_->Touch(side.handle(), range));
      ASSERT_OK(block.Reset(side));
      EXPECT_NE(Written(kSize, stream_).range(), range);
      OrderOutsideTimeline(side, stream_);
    }
  });
  EXPECT_LE(reserved(), 3 * kSize);
  ASSERT_OK(sim_->LaunchGraph(stream_.handle(), graph));
  ASSERT_OK(sim_->DestroyGraph(graph));
}

TEST_F(CaptureTest, RecapturingInOneFamilyOnNewStreamsIsBounded) {
  for (const ReusePolicy policy : {ReusePolicy::kStreamOrdered, ReusePolicy::kPyTorch}) {
    Reopen({});
    const CaptureScope scope = allocator().AnnounceCapture(/*family=*/1);
    const auto capture = [&] {
      return CaptureScratch(StreamRef::Foreign(NewForeignStream().handle(), policy), kSize);
    };
    GraphHandle graph = capture();
    for (int i = 0; i < 100; ++i) ASSERT_OK(sim_->DestroyGraph(std::exchange(graph, capture())));
    EXPECT_LE(reserved(), 2 * kSize);
    ASSERT_OK(sim_->DestroyGraph(graph));
  }
}

TEST_F(CaptureTest, RecapturingInOneFamilyWithOutputsIsBounded) {
  Block output;
  const auto capture = [&](Block& result) {
    allocator().SetCaptureFamily(1);
    return Capture([&] { result = Written(kSize, stream_); });
  };
  GraphHandle graph = capture(output);
  for (int i = 0; i < 200; ++i) {
    Block previous_output = std::move(output);
    ASSERT_OK(sim_->DestroyGraph(std::exchange(graph, capture(output))));
    ASSERT_OK(previous_output.Reset(stream_));
    ASSERT_OK(sim_->SynchronizeDevice());
  }
  EXPECT_LE(reserved(), 3 * kSize);
  ASSERT_OK(sim_->DestroyGraph(graph));
}

TEST_F(CaptureTest, EachGraphTakesOneSlot) {
  std::vector<GraphHandle> graphs(8000);
  for (GraphHandle& graph : graphs) {
    Block older = allocator().Allocate(kKiB, a_).value();
    graph = Capture([&] {
      ASSERT_OK(allocator().Allocate(kKiB, stream_));
      older.Reset();
    });
    ASSERT_FALSE(HasFailure());
  }
  for (const GraphHandle graph : graphs) ASSERT_OK(sim_->DestroyGraph(graph));
}

TEST_F(CaptureTest, MissPollsABoundedNumberOfGraphs) {
  struct CountingWatch : CaptureWatch {
    State state() override {
      ++*poll_count;
      return delegate->state();
    }
    std::shared_ptr<CaptureWatch> delegate;
    int* poll_count = nullptr;
  };
  int poll_count = 0;
  const auto mock = std::make_shared<testing::NiceMock<MockDevice>>(sim_);
  ON_CALL(*mock, WatchCapture).WillByDefault([&](StreamHandle stream) {
    auto watch = std::make_shared<CountingWatch>();
    watch->delegate = sim_->WatchCapture(stream).value();
    watch->poll_count = &poll_count;
    return watch;
  });
  const auto memory = DeviceMemory::Create(mock);
  std::vector<GraphHandle> graphs(200);
  for (GraphHandle& graph : graphs) {
    graph = Capture([&] { Written(kKiB, stream_, &memory->allocator()); });
  }
  Written(kSize, stream_, &memory->allocator());
  poll_count = 0;
  Written(2 * kSize, stream_, &memory->allocator());
  EXPECT_THAT(poll_count, testing::AllOf(testing::Gt(0), testing::Le(16)));
  for (const GraphHandle graph : graphs) ASSERT_OK(sim_->DestroyGraph(graph));
}

TEST_F(CaptureTest, MemoryIsReleasedWhenAGraphOutlivesItsDeviceMemory) {
  auto memory = DeviceMemory::Create(sim_);
  const SimObjects before = sim_->live_objects();
  const GraphHandle graph = Capture([&] { Written(kSize, stream_, &memory->allocator()); });
  memory = nullptr;
  ASSERT_OK(sim_->LaunchGraph(a_.handle(), graph));
  ASSERT_OK(sim_->SynchronizeStream(a_.handle()));
  EXPECT_EQ(reserved(), kSize);
  const long use_count = sim_.use_count();
  ASSERT_OK(sim_->DestroyGraph(graph));
  // The test's timeout bounds this wait for the releasing thread.
  while (sim_.use_count() == use_count) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_EQ(sim_->live_objects(), before);
}

}  // namespace
}  // namespace berth
