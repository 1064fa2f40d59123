// Threads share one allocator near its limit, and kernels check every byte.
// BERTH_TEST_SECONDS makes it run for that long.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <print>
#include <random>
#include <thread>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/memory/device_memory.h"
#include "berth/runtime/host/host_device.h"
#include "berth/runtime/sim/sim_device.h"

namespace berth {
namespace {

struct Pattern {
  AddressRange range;
  uint64_t first_word;
  bool verify;
};

// Words count up, so that pages in the wrong order are noticed too.
absl::Status FillOrVerify(Device& device, std::span<const std::byte> arguments) {
  Pattern pattern;
  std::memcpy(&pattern, arguments.data(), sizeof pattern);
  const bool direct = device.properties().capabilities.host_addressable;
  const uint64_t word_count = pattern.range.bytes / 8;
  std::vector<uint64_t> staging(direct ? 0 : word_count);
  const std::span words(direct ? PointerTo<uint64_t>(pattern.range.address) : staging.data(),
                        word_count);
  if (!direct && pattern.verify) {
    BERTH_RETURN_IF_ERROR(device.Read(std::as_writable_bytes(words), pattern.range.address));
  }
  uint64_t expected = pattern.first_word;
  for (uint64_t& word : words) {
    if (!pattern.verify) word = expected;
    if (word != expected++) return absl::DataLossError("a block's bytes changed under it");
  }
  if (direct || pattern.verify) return absl::OkStatus();
  return device.Write(pattern.range.address, std::as_bytes(words));
}

class HostMemoryTest : public testing::Test {
 protected:
  explicit HostMemoryTest(std::shared_ptr<Device> device = std::make_shared<HostDevice>())
      : memory_(DeviceMemory::Create(std::move(device), {.limit_bytes = kLimit})) {}

  void TearDown() override {
    EXPECT_OK(memory_->timeline().SynchronizeDevice());
    EXPECT_OK(allocator_.CheckInvariants());
    EXPECT_OK(allocator_.Finalize());
    EXPECT_OK(memory_->device().UnloadKernel(kernel_));
  }

  absl::Status Queue(StreamRef stream, const Pattern& pattern) {
    return memory_->device().Launch(stream.handle(),
                                    {kernel_, std::as_bytes(std::span(&pattern, 1))});
  }

  // Runs until `done()`, holding a few blocks at a time.
  template <class Done>
  absl::Status Churn(uint64_t seed, Done done) {
    std::mt19937_64 random(seed);
    BERTH_ASSIGN_OR_RETURN(const Stream home, memory_->timeline().CreateStream());
    BERTH_ASSIGN_OR_RETURN(const Stream side, memory_->timeline().CreateStream());
    const StreamRef stream = seed % 4 == 3 ? StreamRef::Foreign(home.handle()) : home;
    std::vector<std::pair<Block, Pattern>> held;
    for (uint64_t step = 0; !done(step) || !held.empty(); ++step) {
      if (!done(step) && random() % 5 >= held.size()) {
        const uint64_t bytes = 8 * (1 + random() % (random() % 3 == 0 ? kMiB : 4 * kKiB));
        absl::StatusOr<Block> block = allocator_.Allocate(bytes, stream);
        if (absl::IsResourceExhausted(block.status())) continue;
        BERTH_RETURN_IF_ERROR(block.status());
        held.emplace_back(*block, Pattern{block->range(), random(), false});
        BERTH_RETURN_IF_ERROR(Queue(stream, held.back().second));
      } else if (!held.empty()) {
        std::swap(held[random() % held.size()], held.back());
        auto& [block, pattern] = held.back();
        const StreamRef reader = random() % 2 == 0 ? stream : side;
        BERTH_RETURN_IF_ERROR(memory_->timeline().Join(reader, {&stream, 1}));
        pattern.verify = true;
        BERTH_RETURN_IF_ERROR(Queue(reader, pattern));
        BERTH_RETURN_IF_ERROR(block.Reset(reader));
        held.pop_back();
      }
      if (random() % 64 == 0) BERTH_RETURN_IF_ERROR(allocator_.Trim().status());
      if (random() % 32 == 0) BERTH_RETURN_IF_ERROR(memory_->timeline().Synchronize(side));
      if (allocator_.Snapshot().stats.reserved_bytes.all.peak > kLimit) {
        return absl::InternalError("the limit was exceeded");
      }
    }
    BERTH_RETURN_IF_ERROR(memory_->timeline().Synchronize(home));
    return memory_->timeline().Synchronize(side);
  }

  static constexpr uint64_t kLimit = 48 * kMiB;
  const std::shared_ptr<DeviceMemory> memory_;
  CachingAllocator& allocator_ = memory_->allocator();
  const KernelHandle kernel_ =
      memory_->device()
          .LoadKernel({"pattern", std::bind_front(FillOrVerify, std::ref(memory_->device()))})
          .value();
};

// The host device cannot alias pages, so it never stitches.
class SimMemoryTest : public HostMemoryTest {
 protected:
  SimMemoryTest() : HostMemoryTest(std::make_shared<SimDevice>()) {}
};

TEST_F(SimMemoryTest, StitchedBlocksHoldTheirBytes) {
  for (uint64_t seed = 0; allocator_.stats().stitches < 10; ++seed) {
    ASSERT_LT(seed, 40);
    ASSERT_OK(Churn(seed, [](uint64_t step) { return step >= 100; }));
  }
}

TEST_F(HostMemoryTest, EightThreadsNearTheLimit) {
  const char* const seconds = std::getenv("BERTH_TEST_SECONDS");
  const auto end = std::chrono::steady_clock::now() +
                   std::chrono::seconds(seconds != nullptr ? std::atoi(seconds) : 0);
  const auto done = [end](uint64_t step) {
    return step >= 80 && std::chrono::steady_clock::now() >= end;
  };
  {
    std::vector<std::jthread> threads;
    for (uint64_t seed = 0; seed < 8; ++seed) {
      threads.emplace_back([this, seed, done] { EXPECT_OK(Churn(seed, done)); });
    }
  }
  const AllocatorStats stats = allocator_.stats();
  EXPECT_GT(stats.num_alloc_retries, 0);
  std::println("{} blocks, {} waits", stats.allocation.all.allocated, stats.inserted_waits);
}

// Each thread has one block of at most 120 MiB at a time, so the live bytes always fit.
TEST(ForeignStreamThreadsTest, NoOutOfMemoryWhileLiveBytesFit) {
  const auto device = std::make_shared<HostDevice>(HostOptions{.capacity = kGiB});
  const auto memory = DeviceMemory::Create(device);
  const auto sleep = [](std::span<const std::byte>) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    return absl::OkStatus();
  };
  const KernelHandle kernel = device->LoadKernel({"sleep", sleep}).value();
  const auto run_requests = [&](int seed) {
    const StreamHandle stream = device->CreateStream().value();
    const auto policy = seed % 4 == 3 ? ReusePolicy::kPyTorch : ReusePolicy::kStreamOrdered;
    std::mt19937 random(seed);
    for (int request = 0; request < 500; ++request) {
      // The destructor frees it, and names no stream.
      const absl::StatusOr<Block> block = memory->allocator().Allocate(
          (2 + random() % 119) * kMiB, StreamRef::Foreign(stream, policy));
      ASSERT_OK(block);
      ASSERT_OK(device->Launch(stream, {kernel}));
      ASSERT_OK(request % 4 == 3 ? device->SynchronizeStream(stream) : absl::OkStatus());
    }
  };
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 8; ++seed) threads.emplace_back(run_requests, seed);
}

// Host threads fill pinned blocks while kernels still verify the ones that were freed before.
TEST_F(HostMemoryTest, PinnedBlocksKeepTheirBytesUntilQueuedReadsFinish) {
  CachingAllocator& pinned = memory_->allocator(MemoryType::kPinnedHost);
  const auto fill_and_queue = [&](uint64_t seed) {
    std::mt19937_64 random(seed);
    for (int stream_count = 0; stream_count < 10; ++stream_count) {
      ASSERT_OK_AND_ASSIGN(const Stream driven, memory_->timeline().CreateStream());
      const StreamRef stream = seed % 2 == 0 ? StreamRef::Foreign(driven.handle()) : driven;
      for (int block_count = 0; block_count < 20; ++block_count) {
        ASSERT_OK_AND_ASSIGN(const Block block, pinned.Allocate(8 * (1 + random() % 4096), stream));
        Pattern pattern{block.range(), random(), /*verify=*/false};
        ASSERT_OK(FillOrVerify(memory_->device(), std::as_bytes(std::span(&pattern, 1))));
        pattern.verify = true;
        ASSERT_OK(Queue(stream, pattern));
      }
      ASSERT_OK(memory_->timeline().Synchronize(stream));
    }
  };
  std::vector<std::jthread> threads;
  for (uint64_t seed = 0; seed < 4; ++seed) threads.emplace_back(fill_and_queue, seed);
}

// Long bursts make each thread the lock's favourite in turn, and the others depose it.
TEST_F(HostMemoryTest, TheLockChangesHandsSafely) {
  ASSERT_OK_AND_ASSIGN(const Stream stream, memory_->timeline().CreateStream());
  {
    std::vector<std::jthread> threads;
    for (uint64_t thread = 1; thread <= 4; ++thread) {
      threads.emplace_back([&, thread] {
        for (int i = 1; i <= 50000; ++i) {
          const DeviceAddress address = allocator_.AllocateRaw(512 * thread, stream).value();
          EXPECT_TRUE(allocator_.FreeRaw(address).ok());
          if (i % 5000 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(thread));
        }
      });
    }
  }
  EXPECT_EQ(allocator_.stats().allocation.all.freed, 200000);
}

}  // namespace
}  // namespace berth
