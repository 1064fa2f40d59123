// Streams, events, copies, kernels and graphs.

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <set>
#include <thread>
#include <tuple>

#include "berth/base/status_matchers.h"
#include "berth/runtime/conformance/conformance.h"

namespace berth {
namespace {

using ::testing::ElementsAre;

// The arguments of the `add` kernel.
struct Add {
  KernelLaunch With(KernelHandle kernel) const {
    return {.kernel = kernel, .arguments = std::as_bytes(std::span(this, 1))};
  }

  DeviceAddress to;
  DeviceAddress from;
  uint64_t addend;
};

template <class T>
std::vector<uint64_t> AsWords(const std::vector<T>& records) {
  std::vector<uint64_t> words(records.size() * sizeof(T) / sizeof(uint64_t));
  std::memcpy(words.data(), records.data(), records.size() * sizeof(T));
  return words;
}

TEST_P(DeviceConformance, StreamIdsAreStableAndNeverReused) {
  ASSERT_OK_AND_ASSIGN(const StreamInfo default_stream, device_->DescribeStream(StreamHandle{}));
  std::set<StreamId> ids = {default_stream.id};
  for (int round = 0; round < 20; ++round) {
    ASSERT_OK_AND_ASSIGN(const StreamHandle stream, device_->CreateStream());
    ASSERT_OK_AND_ASSIGN(const StreamInfo info, device_->DescribeStream(stream));
    EXPECT_EQ(info.capture, 0);
    EXPECT_FALSE(device_->WatchCapture(stream).ok());
    EXPECT_TRUE(ids.insert(info.id).second);
    EXPECT_EQ(device_->DescribeStream(stream).value().id, info.id);
    ASSERT_OK(device_->DestroyStream(stream));
  }
}

TEST_P(DeviceConformance, CopiesOnAStreamRunInOrder) {
  for (StreamHandle stream : {StreamHandle{}, NewStream()}) {
    const DeviceAddress pinned = NewMemory(512, MemoryType::kPinnedHost);
    const DeviceAddress first = NewWords({0, 0, 0});
    const DeviceAddress second = NewWords({0, 0, 0});
    *PointerTo<uint64_t>(pinned) = 5;
    ASSERT_OK(device_->Copy(stream, {first + 8, pinned, 8}));
    ASSERT_OK(device_->Copy(stream, {second + 16, first + 8, 8}));  // Aligned to 8 bytes only.
    ASSERT_OK(device_->Copy(stream, {first, second, 24}));
    ASSERT_OK(device_->Copy(stream, {pinned + 128, first + 16, 8}));
    ASSERT_OK(device_->Copy(stream, {pinned + 256, pinned + 128, 8}));
    ASSERT_OK(device_->Copy(stream, {first, second, 0}));
    ASSERT_OK(device_->SynchronizeStream(stream));
    EXPECT_THAT(ReadWords(first, 3), ElementsAre(0, 0, 5));
    EXPECT_EQ(*PointerTo<uint64_t>(pinned + 256), 5);
  }
}

TEST_P(DeviceConformance, AnUploadTakesItsSourceAtOnce) {
  const StreamHandle stream = NewStream();
  const DeviceAddress to = NewWords({0, 0, 0});
  uint64_t ordinary = 0;
  uint64_t& pinned = *PointerTo<uint64_t>(NewMemory(8, MemoryType::kPinnedHost));
  for (uint64_t word = 0; word < 3; ++word) {
    uint64_t& source = word == 0 ? pinned : ordinary;
    source = word + 1;
    ASSERT_OK(device_->Upload(stream, to + 8 * word, std::as_bytes(std::span(&source, 1))));
    source = 99;
  }
  ASSERT_OK(device_->SynchronizeStream(stream));
  EXPECT_THAT(ReadWords(to, 3), ElementsAre(1, 2, 3));
}

TEST_P(DeviceConformance, AnEventIsCompleteBeforeItsFirstRecordAndAfterItsWork) {
  const StreamHandle stream = NewStream();
  const EventHandle event = NewEvent();
  EXPECT_TRUE(device_->IsEventComplete(event).value());
  EXPECT_OK(device_->WaitEvent(stream, event));
  EXPECT_OK(device_->SynchronizeEvent(event));

  const DeviceAddress to = NewWords({0});
  ASSERT_OK(device_->Copy(stream, {to, NewWords({9}), 8}));
  ASSERT_OK(device_->RecordEvent(event, stream));
  ASSERT_OK(device_->SynchronizeEvent(event));
  EXPECT_TRUE(device_->IsEventComplete(event).value());
  EXPECT_THAT(ReadWords(to, 1), ElementsAre(9));
}

TEST_P(DeviceConformance, DeviceEventCoversEveryStream) {
  if (!capabilities().device_events) GTEST_SKIP() << "no device-wide events";
  const DeviceAddress to = NewWords({0, 0});
  const EventHandle event = NewEvent();
  ASSERT_OK(device_->Copy(NewStream(), {to, NewWords({1}), 8}));
  ASSERT_OK(device_->Copy(NewStream(), {to + 8, NewWords({2}), 8}));
  ASSERT_OK(device_->RecordDeviceEvent(event));
  ASSERT_OK(device_->SynchronizeEvent(event));
  EXPECT_THAT(ReadWords(to, 2), ElementsAre(1, 2));
}

TEST_P(DeviceConformance, AWaitKeepsItsRecordWhenTheEventIsReusedOrDestroyed) {
  const std::array streams = {NewStream(), NewStream(), NewStream()};
  std::vector<DeviceAddress> cells = {NewWords({77})};
  for (int hop = 0; hop < 30; ++hop) cells.push_back(NewWords({0}));
  ASSERT_OK_AND_ASSIGN(const EventHandle event, device_->CreateEvent());
  for (int hop = 0; hop < 30; ++hop) {
    ASSERT_OK(device_->Copy(streams[hop % 3], {cells[hop + 1], cells[hop], 8}));
    ASSERT_OK(device_->RecordEvent(event, streams[hop % 3]));
    ASSERT_OK(device_->WaitEvent(streams[(hop + 1) % 3], event));
  }
  ASSERT_OK(device_->DestroyEvent(event));
  ASSERT_OK(device_->SynchronizeStream(streams[0]));
  EXPECT_THAT(ReadWords(cells.back(), 1), ElementsAre(77));
}

TEST_P(DeviceConformance, WorkOutlivesItsStream) {
  const DeviceAddress to = NewWords({0});
  const EventHandle event = NewEvent();
  ASSERT_OK_AND_ASSIGN(const StreamHandle stream, device_->CreateStream());
  ASSERT_OK(device_->Copy(stream, {to, NewWords({3}), 8}));
  ASSERT_OK(device_->RecordEvent(event, stream));
  ASSERT_OK(device_->DestroyStream(stream));
  NewStream();  // May get the same handle.
  ASSERT_OK(device_->SynchronizeEvent(event));
  EXPECT_THAT(ReadWords(to, 1), ElementsAre(3));
}

TEST_P(DeviceConformance, ALaunchTakesItsArgumentsByValue) {
  if (!can_launch()) GTEST_SKIP() << "no kernel image";
  const KernelHandle kernel = LoadAdd();
  const StreamHandle stream = NewStream();
  const DeviceAddress sum = NewWords({0});
  for (Add add = {sum, sum, 1}; add.addend <= 5000; ++add.addend) {
    ASSERT_OK(device_->Launch(stream, add.With(kernel)));
  }
  ASSERT_OK(device_->SynchronizeDevice());
  EXPECT_THAT(ReadWords(sum, 1), ElementsAre(5000 * 5001 / 2));
}

TEST_P(DeviceConformance, RefreshComputesEachHalfOfAWord) {
  if (!capabilities().refresh_kernel) GTEST_SKIP() << "no refresh kernel";
  const std::vector<uint64_t> bases = {0x1111'1111'ffff'fff0, 0x2222'2222'0000'0000};
  const std::vector<RefreshWord> words = {
      {.low_offset = 0x20, .high_offset = 0x20, .word = 3},  // Carries into the upper half.
      {.low_offset = 5, .low_base = 1, .halves = 0, .word = 0},
      {.low_base = 0, .high_base = 1, .halves = 3, .word = 2}};
  const std::array<std::byte, 3> payload = {std::byte{1}, std::byte{2}, std::byte{3}};
  for (bool inline_bases : {true, false}) {
    const DeviceAddress table = NewWords({9, 9, 9, 9, 0});
    RefreshLaunch launch = {.table = table,
                            .words = NewWords(AsWords(words)),
                            .word_count = words.size(),
                            .base_count = 2,
                            .payload = payload,
                            .payload_to = table + 33};
    if (inline_bases) {
      launch.inline_bases = bases;
    } else {
      launch.bases = NewWords(bases);
    }
    ASSERT_OK(device_->LaunchRefresh(StreamHandle{}, launch));
    ASSERT_OK(device_->SynchronizeStream(StreamHandle{}));
    EXPECT_THAT(ReadWords(table, 5), ElementsAre(0xffff'fff0'0000'0005, 9, 0x2222'2222'1111'1111,
                                                 0x1111'1112'0000'0010, 0x0302'0100));
  }
}

TEST_P(DeviceConformance, RefreshCarriesInlineBytesUpToItsLimit) {
  if (!capabilities().refresh_kernel) GTEST_SKIP() << "no refresh kernel";
  const uint32_t most = device_->properties().max_inline_refresh_bytes / 8;
  for (uint32_t count : {1u, 20u, most}) {
    std::vector<uint64_t> bases;
    std::vector<RefreshWord> words;
    for (uint32_t i = 0; i < count; ++i) {
      bases.push_back(uint64_t{i + 1} << 31);
      words.push_back({.low_base = i, .high_base = i, .word = i});
    }
    RefreshLaunch launch = {NewMemory(8 * count), NewWords(AsWords(words)), count, bases};
    ASSERT_OK(device_->LaunchRefresh(StreamHandle{}, launch));
    const DeviceAddress copy = NewMemory(8 * count);
    ASSERT_OK(device_->LaunchRefresh(
        StreamHandle{}, {.payload = std::as_bytes(std::span(bases)), .payload_to = copy}));
    ASSERT_OK(device_->SynchronizeStream(StreamHandle{}));
    EXPECT_EQ(ReadWords(launch.table, count), bases);
    EXPECT_EQ(ReadWords(copy, count), bases);
  }
  const std::vector<uint64_t> too_many(most + 1);
  EXPECT_THAT(device_->LaunchRefresh(StreamHandle{}, {.inline_bases = too_many}),
              StatusIs(absl::StatusCode::kInvalidArgument, "limit"));
}

TEST_P(DeviceConformance, ScatterStoresOnlyItsWords) {
  if (!capabilities().scatter_kernel) GTEST_SKIP() << "no scatter kernel";
  std::vector<uint64_t> expected(2000, 1);
  const DeviceAddress table = NewWords(expected);
  std::vector<ScatterWord> words;
  for (uint64_t word = 1; word < expected.size(); word += 3) {
    words.push_back({word, expected[word] = word << 33});
  }
  ASSERT_OK(device_->LaunchScatter({}, {table, NewWords(AsWords(words)), words.size()}));
  ASSERT_OK(device_->LaunchScatter({}, {.table = table}));
  ASSERT_OK(device_->SynchronizeStream({}));
  EXPECT_EQ(ReadWords(table, expected.size()), expected);
}

TEST_P(DeviceConformance, AGraphUpdateAffectsLaterLaunchesOnly) {
  if (!capabilities().graphs || !can_launch()) GTEST_SKIP() << "no graphs";
  const KernelHandle kernel = LoadAdd();
  const StreamHandle stream = NewStream();
  const DeviceAddress middle = NewWords({0});
  const DeviceAddress out = NewWords({0, 0});
  const Add first = {middle, NewWords({100}), 1};
  const uint32_t after_first[] = {0};
  const GraphNode nodes[] = {{first.With(kernel)}, {MemoryCopy{out, middle, 8}, after_first}};
  ASSERT_OK_AND_ASSIGN(const GraphHandle graph, device_->CreateGraph(nodes));
  ASSERT_OK(device_->LaunchGraph(stream, graph));

  const Add second = {middle, NewWords({200}), 2};
  ASSERT_OK(device_->UpdateGraph(graph, 0, {second.With(kernel)}));
  ASSERT_OK(device_->UpdateGraph(graph, 1, {MemoryCopy{out + 8, middle, 8}, after_first}));
  EXPECT_FALSE(device_->UpdateGraph(graph, 1, nodes[0]).ok());
  EXPECT_FALSE(device_->UpdateGraph(graph, 2, nodes[0]).ok());
  ASSERT_OK(device_->LaunchGraph(stream, graph));
  ASSERT_OK(device_->DestroyGraph(graph));
  ASSERT_OK(device_->SynchronizeStream(stream));
  EXPECT_THAT(ReadWords(out, 2), ElementsAre(101, 202));

  EXPECT_THAT(device_->CreateGraph(std::span(nodes).subspan(1)),
              StatusIs(absl::StatusCode::kInvalidArgument, "not an earlier one"));
}

TEST_P(DeviceConformance, AGraphsCopyTakesAnyLengthAlignmentAndKindOfMemory) {
  if (!capabilities().graphs) GTEST_SKIP() << "no graphs";
  std::vector<uint8_t> source(1200);
  std::ranges::iota(source, 1);
  const DeviceAddress from = NewWords(AsWords(source));
  const GraphNode nodes[] = {{MemoryCopy{NewWords({0}), from, 8}}};
  ASSERT_OK_AND_ASSIGN(const GraphHandle graph, device_->CreateGraph(nodes));
  for (MemoryType type : {MemoryType::kHbm, MemoryType::kPinnedHost}) {
    const DeviceAddress to = NewMemory(source.size(), type);
    for (const auto& [skip_to, skip_from, bytes] :
         {std::tuple(0, 0, 0), {0, 0, 1}, {8, 16, 1024}, {0, 0, 1027}, {3, 0, 16}, {0, 4, 1100}}) {
      std::vector<uint8_t> expected(source.size());
      ASSERT_OK(device_->Write(to, std::as_bytes(std::span(expected))));
      std::copy_n(source.begin() + skip_from, bytes, expected.begin() + skip_to);
      const MemoryCopy copy = {to + skip_to, from + skip_from, static_cast<uint64_t>(bytes)};
      ASSERT_OK(device_->UpdateGraph(graph, 0, {copy}));
      ASSERT_OK(device_->LaunchGraph({}, graph));
      ASSERT_OK(device_->SynchronizeStream({}));
      EXPECT_EQ(ReadWords(to, source.size() / 8), AsWords(expected)) << bytes << " bytes";
    }
  }
  EXPECT_OK(device_->DestroyGraph(graph));
}

TEST_P(DeviceConformance, AKernelsErrorGoesOnceToWhoeverWaitsForIt) {
  if (!GetParam().runs_host_functions) GTEST_SKIP() << "no host functions";
  const auto fail = [](auto) { return absl::DataLossError("bad tensor"); };
  ASSERT_OK_AND_ASSIGN(const KernelHandle kernel, device_->LoadKernel({"fail", fail}));
  const std::array streams = {NewStream(), NewStream(), NewStream()};
  const EventHandle event = NewEvent();
  ASSERT_OK(device_->Launch(streams[0], {kernel}));
  ASSERT_OK(device_->RecordEvent(event, streams[0]));
  ASSERT_OK(device_->WaitEvent(streams[1], event));
  EXPECT_OK(device_->SynchronizeStream(streams[2]));
  EXPECT_THAT(device_->SynchronizeStream(streams[1]),
              StatusIs(absl::StatusCode::kDataLoss, "bad tensor"));
  EXPECT_OK(device_->SynchronizeDevice());
  EXPECT_OK(device_->UnloadKernel(kernel));
}

TEST_P(DeviceConformance, SynchronizeEventUntilReturnsByItsDeadline) {
  const DeviceAddress words = NewWords({7, 0});
  const StreamHandle stream = NewStream();
  const EventHandle event = NewEvent();
  ASSERT_OK(device_->Copy(stream, {words + 8, words, 8}));
  ASSERT_OK(device_->RecordEvent(event, stream));
  const auto now = std::chrono::steady_clock::now();
  ASSERT_OK(device_->SynchronizeEventUntil(event, now));
  ASSERT_OK(device_->SynchronizeEventUntil(event, now + std::chrono::milliseconds(1)));
  ASSERT_OK(device_->SynchronizeEvent(event));
  EXPECT_TRUE(device_->SynchronizeEventUntil(event, now).value_or(false));
  EXPECT_EQ(ReadWords(words, 2)[1], 7);
}

TEST_P(DeviceConformance, AnyThreadMayCall) {
  const auto round = [&](uint64_t value) -> absl::StatusOr<uint64_t> {
    BERTH_ASSIGN_OR_RETURN(const DeviceAddress cells, device_->Allocate(MemoryType::kHbm, 512));
    BERTH_ASSIGN_OR_RETURN(const StreamHandle stream, device_->CreateStream());
    BERTH_ASSIGN_OR_RETURN(const EventHandle event, device_->CreateEvent());
    BERTH_RETURN_IF_ERROR(device_->DescribeStream(stream).status());
    BERTH_RETURN_IF_ERROR(device_->Write(cells, std::as_bytes(std::span(&value, 1))));
    BERTH_RETURN_IF_ERROR(device_->Copy(stream, {cells + 256, cells, 8}));
    BERTH_RETURN_IF_ERROR(device_->RecordEvent(event, stream));
    BERTH_RETURN_IF_ERROR(device_->SynchronizeEvent(event));
    const uint64_t copied = ReadWords(cells + 256, 1)[0];
    BERTH_RETURN_IF_ERROR(device_->DestroyEvent(event));
    BERTH_RETURN_IF_ERROR(device_->DestroyStream(stream));
    BERTH_RETURN_IF_ERROR(device_->Free(MemoryType::kHbm, cells));
    return copied;
  };
  std::vector<std::jthread> threads;
  for (uint64_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([=] {
      for (uint64_t value = thread; value < 200; value += 4) {
        ASSERT_OK_AND_ASSIGN(const uint64_t copied, round(value));
        EXPECT_EQ(copied, value);
      }
    });
  }
}

}  // namespace
}  // namespace berth
