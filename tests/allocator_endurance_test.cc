// A long life leaves the allocator no larger. BERTH_TEST_OPERATIONS sets how long.

#include <malloc.h>

#include <cstdlib>
#include <print>
#include <random>
#include <vector>

#include "berth/memory/sim_fixture.h"

namespace berth {
namespace {

uint64_t HostHeapBytes() {
#if __GLIBC_PREREQ(2, 33)
  const struct mallinfo2 info = mallinfo2();
#else
  const struct mallinfo info = mallinfo();
#endif
  return info.uordblks + info.hblkhd;
}

class EnduranceTest : public SimFixture, public testing::WithParamInterface<bool> {};

TEST_P(EnduranceTest, HostAndDeviceMemoryStayFlat) {
  const char* const wanted = std::getenv("BERTH_TEST_OPERATIONS");
  const uint64_t operations = wanted != nullptr ? std::atoll(wanted) : 1'000'000;
  Open({}, {.expandable_segments = GetParam()});
  std::mt19937_64 random(1);
  std::vector<Block> blocks(500);
  const StreamRef foreign = NewForeignStream();

  // Sizes never repeat. Blocks are shared, steps are marked, and streams come and go.
  const auto run = [&](uint64_t count) {
    for (uint64_t i = 0; i < count / 2; ++i) {
      const StreamRef streams[] = {a_, b_, c_, foreign};
      const StreamRef stream = streams[random() % 4];
      Block& block = blocks[random() % blocks.size()];
      block.Reset();
      ASSERT_OK_AND_ASSIGN(block, allocator().Allocate(random() % (512 << random() % 16), stream));
      if (i % 16 == 0) {
        ASSERT_OK(block.UseOn(b_));
      }
      if (i % 32 == 0) Order(streams[random() % 4], stream);
      if (i % 256 == 0) {
        ASSERT_OK(timeline().SynchronizeDevice());
      }
      if (i % 1024 == 0) allocator().Mark(Phase::kStep);
      if (i % 4096 == 0) c_ = timeline().CreateStream().value();
    }
  };
  run(operations / 4);
  const uint64_t host_early = HostHeapBytes(), device_early = sim_->counters().peak_reserved_bytes;
  run(operations - operations / 4);
  std::println("host {} then {}; device {} then {}", FormatBytes(host_early),
               FormatBytes(HostHeapBytes()), FormatBytes(device_early),
               FormatBytes(sim_->counters().peak_reserved_bytes));
  EXPECT_LE(HostHeapBytes(), host_early + host_early / 4);
  EXPECT_LE(sim_->counters().peak_reserved_bytes, device_early + device_early / 4);
}

INSTANTIATE_TEST_SUITE_P(PagesAndSegments, EnduranceTest, testing::Bool());

}  // namespace
}  // namespace berth
