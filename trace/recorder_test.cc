#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_matchers.h"
#include "berth/memory/device_memory.h"
#include "berth/proto/snapshot.pb.h"
#include "berth/runtime/sim/sim_device.h"
#include "berth/trace/history_ring.h"
#include "berth/trace/labels.h"
#include "berth/trace/replay.h"
#include "berth/trace/snapshot_file.h"
#include "berth/trace/torch_snapshot_parser.h"
#include "berth/trace/trace_file.h"
#include "berth/trace/trace_recorder.h"

namespace berth {
namespace {

using Kind = AllocatorEvent::Kind;

class RecorderTest : public testing::Test {
 protected:
  ~RecorderTest() override { SetAllocationLabel(""); }

  Block Allocate(uint64_t bytes) { return allocator_.Allocate(bytes, stream_).value(); }

  const std::shared_ptr<SimDevice> device_ =
      std::make_shared<SimDevice>(SimOptions{.capacity = kGiB, .ordinal = 1});
  const std::shared_ptr<DeviceMemory> memory_ = DeviceMemory::Create(device_);
  CachingAllocator& allocator_ = memory_->allocator();
  Timeline& timeline_ = memory_->timeline();
  const Stream stream_ = timeline_.CreateStream().value();
  const std::string path_ =
      testing::TempDir() + "/" + testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(RecorderTest, WritesEveryKindOfLine) {
  ASSERT_OK_AND_ASSIGN(const Stream other, timeline_.CreateStream());
  ASSERT_OK_AND_ASSIGN(Event event, timeline_.CreateEvent());
  Block earlier = Allocate(100);
  ASSERT_OK(timeline_.Record(event, stream_));

  ASSERT_OK_AND_ASSIGN(auto recorder, TraceRecorder::Start(allocator_, timeline_, path_));
  ASSERT_OK(timeline_.Wait(other, event));  // Its record came before the trace.
  allocator_.Mark(Phase::kOptimizer);
  SetAllocationLabel("two\nlines");
  Block block = Allocate(2000);
  ASSERT_OK(timeline_.Record(event, stream_));
  ASSERT_OK(timeline_.Wait(other, event));
  ASSERT_OK(block.UseOn(other));
  ASSERT_OK(block.DoneOn(other));
  block.Reset();
  earlier.Reset();
  ASSERT_OK(timeline_.Synchronize(event));
  ASSERT_OK(timeline_.Synchronize(other));
  EXPECT_FALSE(std::filesystem::exists(path_));
  ASSERT_OK(recorder->Stop());
  Allocate(1);

  EXPECT_EQ(ReadFile(path_, kMiB).value(),
            "a 0 100 0\nm optimizer\na 1 2000 0 # two lines\nr 0 0\nw 0 1\nu 1 1\nd 1 1\nf 1\nf 0\n"
            "w 0 2\ns 2\ns 1\n");
  EXPECT_OK(recorder->Stop());
}

TEST_F(RecorderTest, LosesNothingFromBusyThreads) {
  constexpr int kThreads = 3;
  constexpr int kBlocks = 12'000;
  ASSERT_OK_AND_ASSIGN(auto recorder, TraceRecorder::Start(allocator_, timeline_, path_));
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      SetAllocationLabel(std::to_string(thread));
      const Stream stream = timeline_.CreateStream().value();
      for (int i = 0; i < kBlocks; ++i) {
        EXPECT_OK(allocator_.Allocate(thread, stream));
        if (i % 100 == 0) timeline_.Synchronize(stream).IgnoreError();
      }
    });
  }
  threads.clear();
  ASSERT_OK(recorder->Stop());

  ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(path_));
  const auto ops = std::span(trace.ops).first(trace.closing_op);
  EXPECT_EQ(std::ranges::count(ops, TraceAction::kFree, &TraceOp::action), kThreads * kBlocks);
  EXPECT_GE(std::ranges::count(ops, TraceAction::kSynchronize, &TraceOp::action),
            kThreads * kBlocks / 100);
  for (const TraceAllocation& block : trace.allocations) {
    ASSERT_EQ(trace.labels[block.label], std::to_string(block.bytes));
  }
}

TEST_F(RecorderTest, RecordersOverlap) {
  ASSERT_OK_AND_ASSIGN(auto recorder, TraceRecorder::Start(allocator_, timeline_, path_));
  Allocate(1);
  const HistoryRing ring(allocator_);
  Allocate(2);
  ASSERT_OK(recorder->Stop());
  Allocate(3);

  EXPECT_EQ(ReadFile(path_, kMiB).value(), "a 0 1 0\nf 0\na 1 2 0\nf 1\n");
  std::vector<uint64_t> sizes;
  for (const HistoryEvent& event : ring.Snapshot().history) {
    if (event.kind == Kind::kAllocate) sizes.push_back(event.bytes);
  }
  EXPECT_THAT(sizes, testing::ElementsAre(2, 3));
}

TEST_F(RecorderTest, ReportsAFileThatCannotBeWritten) {
  EXPECT_THAT(TraceRecorder::Start(allocator_, timeline_, path_ + "/none/trace"),
              StatusIs(absl::StatusCode::kNotFound, "none/trace"));
  ASSERT_OK_AND_ASSIGN(auto recorder, TraceRecorder::Start(allocator_, timeline_, "/dev/full"));
  Allocate(1);
  EXPECT_THAT(recorder->Stop(), StatusIs(absl::StatusCode::kAborted, "/dev/full"));
}

// Records one block on a new device, then calls `exit_process` with the recorder still running.
void RecordAndExit(const std::string& path, void (*exit_process)()) {
  const auto memory = DeviceMemory::Create(std::make_shared<SimDevice>());
  const Stream stream = memory->timeline().CreateStream().value();
  const auto recorder = TraceRecorder::Start(memory->allocator(), memory->timeline(), path).value();
  EXPECT_OK(memory->allocator().Allocate(100, stream));
  exit_process();
}

TEST_F(RecorderTest, SavesTheTraceIfTheProcessExitsWithoutStopping) {
  EXPECT_EXIT(RecordAndExit(path_, [] { std::exit(3); }), testing::ExitedWithCode(3), "");
  EXPECT_EQ(ReadFile(path_, kMiB).value_or(""), "a 0 100 0\nf 0\n");

  std::filesystem::remove(path_);
  EXPECT_EXIT(RecordAndExit(path_, [] { std::quick_exit(3); }), testing::ExitedWithCode(3), "");
  EXPECT_EQ(ReadFile(path_, kMiB).value_or(""), "a 0 100 0\nf 0\n");
}

TEST_F(RecorderTest, ReportsAWriteErrorAtExit) {
  EXPECT_EXIT(RecordAndExit("/dev/full", [] { std::exit(0); }), testing::ExitedWithCode(0),
              "the trace was not saved: cannot write /dev/full");
}

TEST_F(RecorderTest, ExitOfAForkedChildLeavesTheTraceIntact) {
  const std::filesystem::path directory = path_;
  std::filesystem::create_directory(directory);
  ASSERT_OK_AND_ASSIGN(auto recorder,
                       TraceRecorder::Start(allocator_, timeline_, directory / "trace"));
  Allocate(1);
  // The draft file receives the events without Stop, as it must for a process that is killed.
  const std::filesystem::path draft = *std::filesystem::directory_iterator(directory);
  while (ReadFile(draft, kMiB).value() != "a 0 1 0\nf 0\n") {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EXIT(std::exit(0), testing::ExitedWithCode(0), "");
  Allocate(2);
  ASSERT_OK(recorder->Stop());
  EXPECT_EQ(ReadFile(directory / "trace", kMiB).value(), "a 0 1 0\nf 0\na 1 2 0\nf 1\n");
}

TEST_F(RecorderTest, SavesTheTraceAfterTheWorkingDirectoryChanges) {
  const std::filesystem::path original_directory = std::filesystem::current_path();
  std::filesystem::create_directory(path_);
  std::filesystem::current_path(path_);
  const auto recorder = TraceRecorder::Start(allocator_, timeline_, "trace");
  std::filesystem::current_path(original_directory);
  ASSERT_OK(recorder);
  EXPECT_OK((*recorder)->Stop());
  EXPECT_TRUE(std::filesystem::exists(path_ + "/trace"));
}

TEST_F(RecorderTest, RingKeepsTheLatestEvents) {
  Allocate(1);
  const HistoryRing ring(allocator_, 3000);
  for (uint64_t bytes = 1; bytes <= 2200; ++bytes) Allocate(bytes);
  const MemorySnapshot snapshot = ring.Snapshot();
  ASSERT_EQ(snapshot.history.size(), 3000);
  EXPECT_EQ(snapshot.dropped_events, 3600);
  for (size_t i = 0; i < 3000; ++i) {
    ASSERT_EQ(snapshot.history[i].bytes, 1201 + i / 3);
    ASSERT_EQ(snapshot.history[i].kind,
              std::vector({Kind::kAllocate, Kind::kFree, Kind::kReusable})[i % 3]);
  }
}

// The viewer undoes the history from the final state, and needs each block inside a segment.
TEST_F(RecorderTest, StitchedBlocksAppearAsPiecesOfSegments) {
  std::vector<Block> blocks(8);
  for (Block& block : blocks) block = Allocate(32 * kMiB);
  for (size_t i = 0; i < blocks.size(); i += 2) blocks[i].Reset();
  const HistoryRing ring(allocator_);
  constexpr uint64_t kBytes = 100 * kMiB + 1;
  Allocate(kBytes);
  const Block kept = Allocate(kBytes);
  const MemorySnapshot snapshot = ring.Snapshot();
  ASSERT_GT(snapshot.state.stats.stitches, 0);

  std::map<Kind, uint64_t> bytes;
  for (const HistoryEvent& event : snapshot.history) {
    bytes[event.kind] += event.bytes;
    EXPECT_TRUE(std::ranges::any_of(snapshot.state.segments, [&](const SegmentSnapshot& segment) {
      return segment.range.Contains(event.address);
    }));
  }
  EXPECT_EQ(bytes[Kind::kAllocate], 2 * kBytes);
  EXPECT_EQ(bytes[Kind::kReusable], kBytes);
  ASSERT_OK_AND_ASSIGN(const auto traces, ParseTorchSnapshot(ToTorchPickle({&snapshot, 1})));
  EXPECT_EQ(traces[0].peak_live_bytes, 128 * kMiB + kBytes);
}

TEST_F(RecorderTest, PickleReplaysAsWhatHappened) {
  const Block earlier = Allocate(5000);
  const HistoryRing ring(allocator_);
  SetAllocationLabel("logits");
  Allocate(30 * kMiB);
  EXPECT_FALSE(allocator_.Allocate(2 * kGiB, stream_).ok());
  const MemorySnapshot snapshot = ring.Snapshot();
  ASSERT_OK(WriteSnapshot(path_, {&snapshot, 1}));

  ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(path_));
  EXPECT_EQ(trace.peak_live_bytes, 2 * kGiB + 5000);
  EXPECT_EQ(trace.allocations[1].bytes, 30 * kMiB);
  EXPECT_EQ(trace.labels[trace.allocations[1].label], "logits");
  EXPECT_FALSE(trace.recorded->history_overflowed);
  EXPECT_EQ(trace.recorded->device, 1);
  EXPECT_EQ(trace.recorded->peak_reserved_bytes, device_->counters().peak_reserved_bytes);
  EXPECT_EQ(trace.refused_request_count, 1);
}

TEST_F(RecorderTest, PickleSaysThatTheRingOverflowed) {
  const HistoryRing ring(allocator_, /*max_events=*/6);
  for (int count = 0; count < 3; ++count) Allocate(100);
  const MemorySnapshot snapshot = ring.Snapshot();
  ASSERT_OK_AND_ASSIGN(const auto traces, ParseTorchSnapshot(ToTorchPickle({&snapshot, 1})));
  EXPECT_TRUE(traces[0].recorded->history_overflowed);
}

TEST_F(RecorderTest, PickleReplaysOnlyTheReleasesThatTheProgramAskedFor) {
  ASSERT_OK(allocator_.Configure({.expandable_segments = false}));
  const HistoryRing ring(allocator_);
  Allocate(600 * kMiB);
  Allocate(700 * kMiB);  // The device has room only after the first segment is released.
  ASSERT_OK(allocator_.Trim());
  const MemorySnapshot snapshot = ring.Snapshot();
  ASSERT_EQ(std::ranges::count(snapshot.history, Kind::kUnreserve, &HistoryEvent::kind), 2);
  ASSERT_OK_AND_ASSIGN(const auto traces, ParseTorchSnapshot(ToTorchPickle({&snapshot, 1})));
  EXPECT_EQ(std::ranges::count(traces[0].ops, TraceAction::kTrim, &TraceOp::action), 1);
}

TEST_F(RecorderTest, WritesRefusedRequestsAndTrims) {
  ASSERT_OK_AND_ASSIGN(auto recorder, TraceRecorder::Start(allocator_, timeline_, path_));
  ASSERT_OK(allocator_.Trim(4096));
  EXPECT_FALSE(allocator_.Allocate(2 * kGiB, stream_).ok());
  ASSERT_OK(recorder->Stop());
  EXPECT_EQ(ReadFile(path_, kMiB).value(), "t 4096\no 0 2147483648 0\n");
}

// The device finishes work that the program never waits for, and only the allocator's own events
// show that. Each test reuses one 16 MiB block in that way.
class ForeignStreamRecorderTest : public RecorderTest {
 protected:
  void AllocateAndFinish(StreamHandle allocating_stream, StreamHandle using_stream) {
    const StreamRef allocating = StreamRef::Foreign(allocating_stream);
    const DeviceAddress address = allocator_.AllocateRaw(16 * kMiB, allocating).value();
    EXPECT_OK(allocator_.RecordStream(address, StreamRef::Foreign(using_stream)));
    EXPECT_OK(allocator_.FreeRaw(address, allocating));
    EXPECT_OK(allocator_.Allocate(512, StreamRef::Foreign(using_stream)));
    device_->FinishAll();
  }

  void ExpectReplayToReserveNoMore() {
    ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(path_));
    ASSERT_OK_AND_ASSIGN(const FirstPass pass, ReplayFirstPass(trace, {}));
    EXPECT_LT(device_->counters().peak_reserved_bytes, 64 * kMiB);
    EXPECT_LE(pass.figures.peak_reserved_bytes, device_->counters().peak_reserved_bytes);
  }

  const StreamHandle stream_a_ = device_->CreateStream().value();
  const StreamHandle stream_b_ = device_->CreateStream().value();
  const std::unique_ptr<TraceRecorder> recorder_ =
      TraceRecorder::Start(allocator_, timeline_, path_).value();
};

TEST_F(ForeignStreamRecorderTest, ReplayReusesMemoryAcrossStreamsAsTheProgramDid) {
  for (int count = 0; count < 100; ++count) AllocateAndFinish(stream_a_, stream_b_);
  ASSERT_OK(recorder_->Stop());
  ExpectReplayToReserveNoMore();
}

TEST_F(ForeignStreamRecorderTest, ReplayKnowsWhatFinishedBeforeASecondStreamAppeared) {
  for (int count = 0; count < 20; ++count) AllocateAndFinish(stream_a_, stream_a_);
  AllocateAndFinish(stream_b_, stream_b_);
  ASSERT_OK(recorder_->Stop());
  ExpectReplayToReserveNoMore();
}

TEST_F(ForeignStreamRecorderTest, TraceOfOneStreamHasOneStream) {
  for (int count = 0; count < 20; ++count) AllocateAndFinish(stream_a_, stream_a_);
  ASSERT_OK(recorder_->Stop());
  EXPECT_THAT(ReadTrace(path_)->stream_ids, testing::ElementsAre(0));
}

TEST_F(RecorderTest, ProtobufHoldsStateAndHistory) {
  const HistoryRing ring(allocator_);
  allocator_.Mark(Phase::kForward);
  SetAllocationLabel("logits");
  const Block block = Allocate(5000);
  const MemorySnapshot snapshot = ring.Snapshot();
  ASSERT_OK(WriteSnapshot(path_ + ".pb", {&snapshot, 1}));

  proto::Snapshot message;
  ASSERT_TRUE(message.ParseFromString(ReadFile(path_ + ".pb", kMiB).value()));
  EXPECT_EQ(message.format_version(), 1);
  const proto::Snapshot::Allocator& allocator = message.allocators(0);
  EXPECT_EQ(allocator.stats().at("requested_bytes.all.current"), 5000);
  EXPECT_EQ(allocator.history(0).phase(), "forward");
  const proto::Snapshot::Event& last = *allocator.history().rbegin();
  EXPECT_EQ(last.kind(), proto::Snapshot::Event::ALLOCATE);
  EXPECT_EQ(last.address(), Bits(block.address()));
  EXPECT_EQ(allocator.labels(last.label()), "logits");
  EXPECT_EQ(allocator.segments(0).blocks(0).state(), proto::Snapshot::Block::ALLOCATED);
  EXPECT_EQ(allocator.segments(0).blocks(0).requested_bytes(), 5000);
}

}  // namespace
}  // namespace berth
