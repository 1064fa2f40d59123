// The host device's memory as part of a process: fork, huge pages, mappings and resource limits.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>
#include <random>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/memory/device_memory.h"
#include "berth/runtime/host/host_device.h"

namespace berth {
namespace {

class HostProcessTest : public testing::Test {
 protected:
  Block AllocateBlock(uint64_t bytes) { return allocator_.Allocate(bytes, stream_).value(); }

  const std::shared_ptr<DeviceMemory> memory_ =
      DeviceMemory::Create(std::make_shared<HostDevice>(HostOptions{.capacity = 16 * kGiB}));
  CachingAllocator& allocator_ = memory_->allocator();
  const Stream stream_ = memory_->timeline().CreateStream().value();
};

// A block with a known value in its first, middle and last words. The rest is never touched.
class TaggedBlock {
 public:
  TaggedBlock(Block block, uint64_t tag) : block_(std::move(block)) { WriteTag(tag); }

  void WriteTag(uint64_t tag) {
    tag_ = tag;
    for (uint64_t* const word : GetTaggedWords()) *word = tag;
  }
  bool HasTag() const {
    return std::ranges::all_of(GetTaggedWords(), [&](uint64_t* word) { return *word == tag_; });
  }

 private:
  std::array<uint64_t*, 3> GetTaggedWords() const {
    uint64_t* const words = PointerTo<uint64_t>(block_.address());
    const uint64_t word_count = block_.range().bytes / sizeof(uint64_t);
    return {words, words + word_count / 2, words + word_count - 1};
  }

  Block block_;
  uint64_t tag_ = 0;
};

// Forks, and writes new tags in the parent and then in the child. Neither may see the other's.
void ForkAndVerifyIsolation(std::vector<TaggedBlock>& blocks, std::mt19937_64& random) {
  const auto write_new_tags = [&] {
    for (TaggedBlock& block : blocks) block.WriteTag(random());
  };
  int pipe_ends[2];
  ASSERT_EQ(pipe(pipe_ends), 0);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    close(pipe_ends[1]);
    char unused;
    const bool parent_has_written = read(pipe_ends[0], &unused, 1) == 0;
    const bool intact = std::ranges::all_of(blocks, &TaggedBlock::HasTag);
    random.discard(blocks.size());  // Skips the parent's tags.
    write_new_tags();
    blocks.clear();
    _exit(parent_has_written && intact ? 0 : 1);
  }
  write_new_tags();
  for (const int pipe_end : pipe_ends) close(pipe_end);
  int wait_status = 0;
  ASSERT_EQ(waitpid(child, &wait_status, 0), child);
  EXPECT_EQ(wait_status, 0) << "the child saw the parent's writes";
  EXPECT_TRUE(std::ranges::all_of(blocks, &TaggedBlock::HasTag))
      << "the parent saw the child's writes";
}

TEST_F(HostProcessTest, RandomProgramIsIsolatedFromItsForkedChildren) {
  const auto segmented_pool =
      memory_->CreatePool({.config = {.expandable_segments = false}}).value();
  const auto child_pool = memory_->CreatePool({.parent = &allocator_}).value();
  CachingAllocator* const pools[] = {&allocator_, &allocator_, segmented_pool.get(),
                                     child_pool.get(),
                                     &memory_->allocator(MemoryType::kPinnedHost)};
  std::mt19937_64 random(1);
  std::vector<TaggedBlock> blocks;
  for (int step = 1; step <= 600 && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    CachingAllocator& pool = *pools[random() % std::size(pools)];
    if (random() % 24 >= blocks.size()) {
      const uint64_t max_word_count = uint64_t{1} << random() % 30;  // Up to 4 GiB.
      absl::StatusOr<Block> block = pool.Allocate(8 * (1 + random() % max_word_count), stream_);
      ASSERT_OK(block);
      blocks.emplace_back(*std::move(block), random());
    } else {
      std::swap(blocks[random() % blocks.size()], blocks.back());
      ASSERT_TRUE(blocks.back().HasTag());
      blocks.pop_back();
    }
    if (random() % 16 == 0) {
      ASSERT_OK(pool.Trim());
    }
    if (random() % 20 == 0) ForkAndVerifyIsolation(blocks, random);
    ASSERT_OK(pool.CheckInvariants());
  }
}

// The VmFlags line of the mapping that contains `address`.
std::string ReadMappingFlags(DeviceAddress address) {
  std::ifstream smaps("/proc/self/smaps");
  bool found = false;
  for (std::string line; std::getline(smaps, line);) {
    if (found && line.starts_with("VmFlags:")) return line;
    uint64_t begin = 0, end = 0;
    char separator = 0;
    if (std::istringstream(line) >> std::hex >> begin >> separator >> end && separator == '-') {
      found = begin <= Bits(address) && Bits(address) < end;
    }
  }
  return "";
}

TEST_F(HostProcessTest, LargeBlockIsEligibleForTransparentHugePages) {
  if (!std::filesystem::exists("/sys/kernel/mm/transparent_hugepage")) {
    GTEST_SKIP() << "the kernel has no transparent huge pages";
  }
  const Block first_block = AllocateBlock(4 * kMiB);
  for (int round = 0; round < 2; ++round) {  // The second round maps addresses that were unmapped.
    EXPECT_THAT(ReadMappingFlags(AllocateBlock(64 * kMiB).address()),
                testing::AllOf(testing::HasSubstr(" hg"), testing::Not(testing::HasSubstr(" sh"))));
    ASSERT_OK(allocator_.Trim());
  }
}

int64_t CountMappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST_F(HostProcessTest, FragmentationDoesNotAccumulateMappings) {
  AllocateBlock(256 * kMiB);  // After a free, new pages have the minimum size.
  ASSERT_OK(allocator_.Trim());
  std::vector<Block> blocks(320);
  for (Block& block : blocks) block = AllocateBlock(2 * kMiB);
  const int64_t initial_count = CountMappings();
  std::mt19937 random(1);
  for (int round = 0; round < 30; ++round) {
    std::ranges::shuffle(blocks, random);
    blocks.resize(192);
    AllocateBlock(256 * kMiB);
    while (blocks.size() < 320) blocks.push_back(AllocateBlock(2 * kMiB));
  }
  EXPECT_LT(CountMappings() - initial_count, 100);
}

// Lowers a soft resource limit for its lifetime.
class ScopedResourceLimit {
 public:
  ScopedResourceLimit(int resource, uint64_t value) : resource_(resource) {
    EXPECT_EQ(getrlimit(resource, &original_), 0);
    const rlimit lowered{value, original_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lowered), 0);
  }
  ~ScopedResourceLimit() { setrlimit(resource_, &original_); }

 private:
  const int resource_;
  rlimit original_{};
};

TEST_F(HostProcessTest, FileSizeLimitDoesNotApply) {
  const ScopedResourceLimit limit(RLIMIT_FSIZE, 16 * kMiB);
  for (int round = 0; round < 4; ++round) {
    EXPECT_OK(allocator_.Allocate(64 * kMiB, stream_));
    EXPECT_OK(allocator_.Trim());
  }
}

uint64_t ReadAddressSpaceBytes() {
  uint64_t page_count = 0;
  std::ifstream("/proc/self/statm") >> page_count;
  return page_count * getpagesize();
}

TEST_F(HostProcessTest, MostOfAnAddressSpaceLimitCanBeAllocated) {
  const ScopedResourceLimit limit(RLIMIT_AS, ReadAddressSpaceBytes() + 2 * kGiB);
  std::vector<Block> blocks(24);
  for (Block& block : blocks) {
    ASSERT_OK_AND_ASSIGN(block, allocator_.Allocate(64 * kMiB, stream_));
  }
  EXPECT_THAT(allocator_.Allocate(kGiB, stream_),
              StatusIs(absl::StatusCode::kResourceExhausted, "mmap of 1.00 GiB"));
}

TEST_F(HostProcessTest, ReservationLeavesAddressSpaceForTheProcess) {
  const uint64_t initial_bytes = ReadAddressSpaceBytes();
  if (initial_bytes > kGiB) GTEST_SKIP() << "a sanitizer's shadow memory dominates the limit";
  // The whole capacity would fit, with almost nothing left over.
  const ScopedResourceLimit limit(RLIMIT_AS, initial_bytes + 16 * kGiB + 4 * kMiB);
  const Block block = AllocateBlock(64 * kMiB);
  EXPECT_LT(ReadAddressSpaceBytes() - initial_bytes, kGiB);
}

}  // namespace
}  // namespace berth
