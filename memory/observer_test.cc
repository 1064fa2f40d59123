// Observers that call back into the allocator or the timeline.

#include <functional>

#include "berth/memory/sim_fixture.h"

namespace berth {
namespace {

class CallbackObserver final : public AllocatorObserver, public TimelineObserver {
 public:
  explicit CallbackObserver(std::function<void()> callback) : callback_(std::move(callback)) {}

  void OnEvent(const AllocatorEvent&) override { callback_(); }
  void OnRecord(EventHandle, StreamId) override { callback_(); }
  void OnWait(EventHandle, StreamId) override { callback_(); }
  void OnSynchronize(StreamId) override { callback_(); }
  void OnEventComplete(EventHandle) override { callback_(); }

 private:
  const std::function<void()> callback_;
};

auto IsRefused() { return StatusIs(absl::StatusCode::kFailedPrecondition, "Observer"); }

using ObserverTest = SimFixture;

TEST_F(ObserverTest, AllocatorObserverMayOnlyReadStatistics) {
  const DeviceAddress address = allocator().AllocateRaw(kKiB, a_).value();
  int call_count = 0;
  CallbackObserver observer([&] {
    ++call_count;
    EXPECT_GE(stats().allocation.all.current, 1);
    EXPECT_THAT(allocator().Allocate(kKiB, a_), IsRefused());
    EXPECT_THAT(allocator().FreeRaw(address), IsRefused());
    EXPECT_THAT(allocator().Trim(), IsRefused());
  });
  allocator().AddObserver(observer);
  // Enough for the lock to become biased to this thread.
  for (int i = 0; i < 100; ++i) Written(kKiB, a_);
  allocator().RemoveObserver(observer);
  EXPECT_EQ(call_count, 300);
  EXPECT_OK(allocator().FreeRaw(address));
}

TEST_F(ObserverTest, TimelineObserverCannotCallTheTimeline) {
  int call_count = 0;
  CallbackObserver observer([&] {
    ++call_count;
    EXPECT_THAT(timeline().Synchronize(b_), IsRefused());
    EXPECT_THAT(allocator().Allocate(kKiB, b_), IsRefused());
  });
  timeline().AddObserver(observer);
  EXPECT_OK(timeline().Synchronize(a_));
  timeline().RemoveObserver(observer);
  EXPECT_EQ(call_count, 1);
}

using ObserverDeathTest = SimFixture;

TEST_F(ObserverDeathTest, CallThatReturnsNoStatusAbortsWithAMessage) {
  // Everything is created in the child, since a forked child's frees do nothing.
  const auto drop_block_in_observer = [] {
    const auto memory = DeviceMemory::Create(std::make_shared<SimDevice>());
    Block block = memory->allocator().Allocate(kKiB, StreamRef::Foreign({})).value();
    CallbackObserver observer([&] { block.Reset(); });
    memory->allocator().AddObserver(observer);
    memory->allocator().Mark(Phase::kStep);
  };
  EXPECT_DEATH(drop_block_in_observer(), "AllocatorObserver");
}

}  // namespace
}  // namespace berth
