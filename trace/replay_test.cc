#include "berth/trace/replay.h"

#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/runtime/sim/sim_device.h"
#include "berth/trace/checked_pass.h"
#include "berth/trace/device_streams.h"
#include "berth/trace/measure.h"
#include "berth/trace/replay_environment.h"
#include "berth/trace/trace_parser.h"

namespace berth {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

constexpr auto kInternal = absl::StatusCode::kInternal;
constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;

Trace Parse(std::string_view text) { return ParseTrace(text).value(); }

// Gives every block the same address, which is right only for some traces.
class OneAddressPlayer final : public Player {
 public:
  OneAddressPlayer(SimDevice& device, const Trace& trace)
      : streams_(DeviceStreams::Create(device, trace).value()),
        address_(device.Allocate(MemoryType::kHbm, 2 * kMiB).value()) {}

  absl::Status Play(std::span<const TraceOp> ops) override {
    for (const TraceOp& op : ops) {
      if (op.action == TraceAction::kRecord || op.action == TraceAction::kWait ||
          op.action == TraceAction::kSynchronize) {
        BERTH_RETURN_IF_ERROR(streams_->Play(op));
      }
    }
    return absl::OkStatus();
  }
  DeviceAddress address(uint32_t) const override { return address_; }
  StreamHandle stream(uint16_t index) const override { return streams_->stream(index); }

 private:
  const std::unique_ptr<DeviceStreams> streams_;
  const DeviceAddress address_;
};

absl::Status CheckOneAddress(std::string_view text) {
  const Trace trace = Parse(text);
  SimDevice device;
  OneAddressPlayer player(device, trace);
  return CheckedPass(trace, device, player).Play(trace.ops);
}

TEST(CheckedPassTest, CatchesAFaultyAllocator) {
  EXPECT_THAT(CheckOneAddress("a 0 8 0\na 1 8 0"), StatusIs(kInternal, "overlaps"));
  EXPECT_THAT(CheckOneAddress("a 0 9999999 0"), StatusIs(kInternal, "not backed"));
  for (const char* text : {"a 0 8 0\nf 0\na 1 8 1", "a 0 8 0\nu 0 1\nf 0\na 1 8 0",
                           "a 0 8 0\nr 0 0\nf 0\nw 0 1\na 1 8 1",
                           "a 0 8 0\nd 0 0\nr 0 0\nu 0 0\nf 0\nw 0 1\na 1 8 1"}) {
    EXPECT_THAT(CheckOneAddress(text), StatusIs(kInternal, "still in use")) << text;
  }
}

TEST(CheckedPassTest, AcceptsOrderedReuse) {
  for (const char* text :
       {"a 0 8 0\nf 0\na 1 8 0", "a 0 8 0\nf 0\ns 0\na 1 8 1",
        "a 0 8 0\nd 0 0\nr 0 0\nf 0\nw 0 1\na 1 8 1", "a 0 8 0\nu 0 1\nf 0\ns 1\na 1 8 0"}) {
    EXPECT_OK(CheckOneAddress(text)) << text;
  }
}

TEST(MinCapacityTest, FindsTheThresholdToTwoMiB) {
  const Trace trace = Parse(absl::StrCat("a 0 ", 4 * kGiB, " 0"));
  for (const uint64_t needed : {4 * kGiB, 4 * kGiB + 2 * kMiB, 4 * kGiB + 94 * kMiB, 70 * kGiB}) {
    const auto play = [&](uint64_t capacity) {
      return capacity < needed ? absl::ResourceExhaustedError("full") : absl::OkStatus();
    };
    EXPECT_EQ(FindMinCapacity(trace, play).value(), needed);
  }
  EXPECT_THAT(FindMinCapacity(trace, [](uint64_t) { return absl::ResourceExhaustedError("full"); }),
              StatusIs(kExhausted, "full"));
}

TEST(MinCapacityTest, StableCapacityIsAboveEveryFailure) {
  constexpr uint64_t kStep = 2 * kMiB;
  const auto find_stable_steps = [](uint64_t ample_steps, auto fails) {
    return FindStableCapacity(1000 * kStep, ample_steps * kStep,
                              [&](uint64_t capacity) {
                                return fails(capacity / kStep)
                                           ? absl::ResourceExhaustedError("full")
                                           : absl::OkStatus();
                              })
               .value() /
           kStep;
  };
  EXPECT_EQ(find_stable_steps(5000, [](uint64_t) { return false; }), 1000);
  EXPECT_EQ(find_stable_steps(1000, [](uint64_t steps) { return steps == 1030; }), 1031);
  EXPECT_EQ(find_stable_steps(5000, [](uint64_t steps) { return steps == 1100 || steps == 1200; }),
            1201);
  EXPECT_THAT(find_stable_steps(5000, [](uint64_t steps) { return steps > 2000 && steps < 3000; }),
              testing::AllOf(testing::Ge(3000), testing::Le(3100)));
}

TEST(MinCapacityTest, TraceCompletesOnLargerDevices) {
  std::mt19937_64 random(1);
  std::string text;
  std::vector<int> live_ids;
  for (int id = 0; id < 600; ++id) {
    absl::StrAppend(&text, "a ", id, " ", 1 + random() % (kKiB << random() % 19), " 0\n");
    live_ids.push_back(id);
    if (live_ids.size() <= 150) continue;
    std::swap(live_ids[random() % live_ids.size()], live_ids.back());
    absl::StrAppend(&text, "f ", live_ids.back(), "\n");
    live_ids.pop_back();
  }
  const Trace trace = Parse(text);
  ASSERT_OK_AND_ASSIGN(const uint64_t capacity, ReplayMinCapacity(trace, {}));
  for (uint64_t extra = 0; extra < 40 * kMiB; extra += 2 * kMiB) {
    EXPECT_OK(ReplayFirstPass(trace, {.capacity = capacity + extra})->out_of_memory) << extra;
  }
}

constexpr std::string_view kHandOver =
    "a 0 67108864 0\nd 0 0\nr 0 0\nf 0\nw 0 1\na 1 67108864 1\ns 1";

TEST(ReplayTest, DrivenStreamsReuseAcrossTheTracesOwnEvents) {
  ASSERT_OK_AND_ASSIGN(const FirstPass pass, ReplayFirstPass(Parse(kHandOver), {}));
  EXPECT_LT(pass.figures.peak_reserved_bytes, 128 * kMiB);
  EXPECT_EQ(pass.figures.inserted_waits, 0);
  EXPECT_EQ(pass.figures.host_syncs, 0);
  ASSERT_EQ(pass.log.placements.size(), 2);
  EXPECT_EQ(pass.log.placements[0].freed_at, 3);
  EXPECT_TRUE(pass.log.placements[1].borrowed);
  EXPECT_EQ(pass.log.changes.back().reserved_bytes, pass.figures.peak_reserved_bytes);
}

TEST(ReplayTest, ForeignStreamsHideThem) {
  ASSERT_OK_AND_ASSIGN(const FirstPass pass,
                       ReplayFirstPass(Parse(kHandOver), {.player = {.foreign_streams = true}}));
  EXPECT_GE(pass.figures.peak_reserved_bytes, 128 * kMiB);
}

TEST(ReplayTest, CountsTheWaitThatPressureForces) {
  const Trace trace = Parse("a 0 67108864 0\nf 0\na 1 67108864 1");
  ASSERT_OK_AND_ASSIGN(const FirstPass pass, ReplayFirstPass(trace, {.capacity = 80 * kMiB}));
  EXPECT_OK(pass.out_of_memory);
  EXPECT_EQ(pass.figures.inserted_waits, 1);
}

TEST(ReplayTest, LogsThePiecesOfAStitchedBlock) {
  constexpr uint64_t kBytes = 100 * kMiB + 1;
  std::string text;
  for (int id = 0; id < 8; ++id) absl::StrAppend(&text, "a ", id, " ", 32 * kMiB, " 0\n");
  absl::StrAppend(&text, "f 0\nf 2\nf 4\nf 6\na 8 ", kBytes, " 0");
  ASSERT_OK_AND_ASSIGN(const FirstPass pass, ReplayFirstPass(Parse(text), {}));
  EXPECT_GT(pass.log.pieces.size(), 1);
  uint64_t bytes = 0;
  for (const ReplayLog::Piece& piece : pass.log.pieces) {
    EXPECT_EQ(piece.placement, 8);
    EXPECT_NE(piece.address, pass.log.placements[8].address);
    bytes += piece.bytes;
  }
  EXPECT_EQ(bytes, kBytes);
}

TEST(ReplayTest, ExplainsRunningOutOfMemory) {
  const Trace trace = Parse(
      "a 1 8388608 0 # cache\na 2 0 0\na 3 12582912 0\na 4 8388608 0 # cache\n"
      "a 5 2097152 0\nf 5\na 6 33554432 0");
  ASSERT_OK_AND_ASSIGN(const FirstPass pass, ReplayFirstPass(trace, {.capacity = 40 * kMiB}));
  EXPECT_THAT(pass.out_of_memory, StatusIs(kExhausted, "allocation 6: "));
  EXPECT_THAT(LargestHolders(trace, pass.log, 5),
              ElementsAre(FieldsAre("cache", 2, 16 * kMiB), FieldsAre("block 3", 1, 12 * kMiB)));

  ASSERT_OK_AND_ASSIGN(const uint64_t capacity, ReplayMinCapacity(trace, {}));
  EXPECT_OK(ReplayFirstPass(trace, {.capacity = capacity})->out_of_memory);
  EXPECT_FALSE(ReplayFirstPass(trace, {.capacity = capacity - 2 * kMiB})->out_of_memory.ok());
}

TEST(ReplayTest, NamesStreamsAsTheTraceDoes) {
  std::string text;
  for (int stream = 100; stream < 120; ++stream) absl::StrAppend(&text, "s ", stream, "\n");
  absl::StrAppend(&text, "a 0 8388608 100\na 1 4194304 119\na 2 99999999 100");
  ASSERT_OK_AND_ASSIGN(const FirstPass pass, ReplayFirstPass(Parse(text), {.capacity = 32 * kMiB}));
  EXPECT_THAT(pass.out_of_memory, StatusIs(kExhausted, "on stream 100"));
  EXPECT_THAT(pass.out_of_memory, StatusIs(kExhausted, "on stream 119"));
}

// Every kind of line, in any order that the format allows.
Trace RandomTrace(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string text = "r 0 0\nr 1 0\n";
  std::vector<uint64_t> live;
  for (uint64_t id = 0; id < 400; ++id) {
    const uint64_t stream = random() % 4;
    const char kind = live.empty() ? 'a' : "aaafffudrwsmt"[random() % 13];
    if (kind == 'a') {
      live.push_back(id);
      absl::StrAppend(&text, "a ", id, " ", 1 + random() % (kKiB << random() % 16), " ", stream);
    } else if (kind == 'f') {
      std::swap(live[random() % live.size()], live.back());
      absl::StrAppend(&text, "f ", live.back());
      live.pop_back();
    } else if (kind == 'u' || kind == 'd') {
      absl::StrAppend(&text, kind == 'u' ? "u " : "d ", live[random() % live.size()], " ", stream);
    } else if (kind == 'r' || kind == 'w') {
      absl::StrAppend(&text, kind == 'r' ? "r " : "w ", random() % 2, " ", stream);
    } else if (kind == 't') {
      absl::StrAppend(&text, "t ", random() % (256 * kMiB));
    } else if (kind == 's') {
      absl::StrAppend(&text, "s ", stream);
    } else {
      absl::StrAppend(&text, "m ", kTracePhases[random() % std::size(kTracePhases)]);
    }
    text += '\n';
  }
  return Parse(text);
}

// The tightest device, whether or not larger ones fail.
uint64_t FindFirstCapacity(const Trace& trace, const ReplayOptions& options) {
  const auto play = [&](uint64_t capacity) {
    return ReplayEnvironment::Create(trace, capacity, options.config, options.player)
        ->player->Play(trace.ops);
  };
  return FindMinCapacity(trace, play).value();
}

TEST(ReplayTest, RandomTracesPassTheChecksInEveryMode) {
  for (uint64_t seed = 0; seed < 64; ++seed) {
    const Trace trace = RandomTrace(seed);
    ReplayOptions options = {
        .config = {.expandable_segments = (seed & 1) == 0},
        .player = {.raw_pointers = (seed & 2) != 0, .foreign_streams = (seed & 4) != 0}};
    if ((seed & 8) != 0) options.capacity = FindFirstCapacity(trace, options);
    const absl::StatusOr<FirstPass> pass = ReplayFirstPass(trace, options);
    ASSERT_OK(pass) << "seed " << seed;
    EXPECT_OK(pass->out_of_memory) << "seed " << seed;
  }
}

TEST(ReplayTest, WarmPassesCallNoDriver) {
  ASSERT_OK_AND_ASSIGN(const WarmFigures warm, ReplayWarm(Parse("a 0 4096 0\na 1 9999999 0"), {}));
  EXPECT_EQ(warm.driver_calls, 0);
  EXPECT_EQ(warm.host_syncs, 0);
}

}  // namespace
}  // namespace berth
