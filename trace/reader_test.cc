#include <algorithm>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/file.h"
#include "berth/base/status_matchers.h"
#include "berth/trace/pickle_reader.h"
#include "berth/trace/pickle_writer.h"
#include "berth/trace/snapshot_history.h"
#include "berth/trace/torch_snapshot_parser.h"
#include "berth/trace/trace_builder.h"
#include "berth/trace/trace_file.h"
#include "berth/trace/trace_parser.h"
#include "zlib.h"

namespace berth {
namespace {

using std::string_view_literals::operator""sv;
using enum TraceAction;
using ::testing::ElementsAre;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(TraceParserTest, PacksEveryKindOfLine) {
  ASSERT_OK_AND_ASSIGN(const Trace trace, ParseTrace(R"(# two streams
m forward
a 70 100 9  # weights
r 500 9
w 500 4
u 70 4
d 70 4
f 70
a 71 30 4
r 600 4
s 9
)"));
  EXPECT_THAT(trace.ops, ElementsAre(TraceOp{0, 1, 0, kMark}, TraceOp{100, 0, 0, kAllocate},
                                     TraceOp{0, 0, 0, kRecord}, TraceOp{0, 0, 1, kWait},
                                     TraceOp{0, 0, 1, kUse}, TraceOp{0, 0, 1, kDone},
                                     TraceOp{100, 0, 0, kFree}, TraceOp{30, 0, 1, kAllocate},
                                     TraceOp{0, 0, 1, kRecord}, TraceOp{0, 0, 0, kSynchronize},
                                     TraceOp{30, 0, 1, kFree}, TraceOp{0, 0, 0, kSynchronize},
                                     TraceOp{0, 0, 1, kSynchronize}));
  EXPECT_EQ(trace.closing_op, 10);
  EXPECT_THAT(trace.stream_ids, ElementsAre(9, 4));
  EXPECT_EQ(trace.peak_live_bytes, 100);
  EXPECT_EQ(trace.allocator_calls, 4);
  EXPECT_EQ(trace.labels[trace.allocations[0].label], "weights");
  EXPECT_EQ(trace.labels[trace.allocations[1].label], "");
}

TEST(TraceParserTest, ReadsRefusedRequestsAndTrims) {
  constexpr std::string_view kText = "a 0 8 0\no 1 18446744073709551615 0 # logits\nt 64";
  ASSERT_OK_AND_ASSIGN(const Trace trace, ParseTrace(kText));
  constexpr uint64_t kClampedBytes = kMaxTraceLiveBytes - 8;
  EXPECT_THAT(std::span(trace.ops).subspan(1, 3),
              ElementsAre(TraceOp{kClampedBytes, 1, 0, kAllocate},
                          TraceOp{kClampedBytes, 1, 0, kFree}, TraceOp{64, 0, 0, kTrim}));
  EXPECT_EQ(trace.labels[trace.allocations[1].label], "logits");

  ASSERT_OK_AND_ASSIGN(const Trace skipped, ParseTrace(kText, {.skip_refused_requests = true}));
  EXPECT_EQ(skipped.peak_live_bytes, 8);
  EXPECT_EQ(skipped.refused_request_count, 1);
}

TEST(TraceParserTest, AnEventKeepsItsSlotUntilItsLastWait) {
  ASSERT_OK_AND_ASSIGN(const Trace trace, ParseTrace("a 0 1 0\nr 1 0\nw 1 1\nr 2 1\nw 1 2\nr 3 0"));
  EXPECT_EQ(trace.ops[4].slot, trace.ops[1].slot);
  EXPECT_NE(trace.ops[3].slot, trace.ops[1].slot);
  EXPECT_EQ(trace.event_slots, 2);
}

TEST(TraceParserTest, EmptyBlocksHaveNoOps) {
  ASSERT_OK_AND_ASSIGN(const Trace trace, ParseTrace("a 0 0 0\nu 0 1\nf 0\na 0 8 0\na 1 0 0"));
  EXPECT_THAT(trace.ops, ElementsAre(TraceOp{8, 0, 0, kAllocate}, TraceOp{8, 0, 0, kFree}));
  EXPECT_EQ(trace.allocations.size(), 3);
}

TEST(TraceParserTest, ReadsFilesAsPeopleSaveThem) {
  ASSERT_OK_AND_ASSIGN(const Trace clean, ParseTrace("m step\na 1 8 0\nf 1\n"));
  for (const char* text : {"\xEF\xBB\xBFm step\r\na 1 8 0\r\nf 1\r\n", "m step\ra 1 8 0\rf 1",
                           "\n m\tstep \na\t1  8 0\t\n\n  \nf 1#done"}) {
    ASSERT_OK_AND_ASSIGN(const Trace trace, ParseTrace(text));
    EXPECT_EQ(trace.ops, clean.ops) << text;
  }
}

TEST(TraceParserTest, ErrorsNameTheLineAndTheCause) {
  for (const auto& [line, message] : {
           std::pair{"a 2 8", "expected 'a ID BYTES STREAM'"},
           {"a 2 -8 0", "expected 'a ID BYTES STREAM'"},
           {"a 2 18446744073709551616 0", "expected 'a ID BYTES STREAM'"},
           {"a 2 18446744073709551615 0", "more than the limit of"},
           {"f 1 0", "expected 'f ID'"},
           {"free 1", "expected an event"},
           {"a 1 8 0", "block 1 is already live"},
           {"f 2", "block 2 is not live"},
           {"u 2 0", "block 2 is not live"},
           {"w 3 0", "event 3 has not been recorded"},
           {"m froward", "unknown phase 'froward'"},
       }) {
    EXPECT_THAT(ParseTrace(absl::StrCat("a 1 8 0\r\n\r\n", line)),
                StatusIs(kInvalid, absl::StrCat("line 3: ", message)));
  }
  EXPECT_THAT(ParseTrace("# nothing\n"), StatusIs(kInvalid, "nothing is allocated"));
  EXPECT_THAT(ParseTrace("\xFF\xFE#"), StatusIs(kInvalid, "UTF-16"));
  EXPECT_THAT(ParseTrace("PK\3\4\24\0\0\0"sv), StatusIs(kInvalid, "not UTF-8 text"));
}

TEST(TraceParserTest, RefusesTooManyStreams) {
  std::string text = "a 0 1 0\n";
  for (uint32_t stream = 1; stream < kMaxTraceStreams; ++stream) {
    absl::StrAppend(&text, "s ", stream, "\n");
  }
  EXPECT_OK(ParseTrace(text));
  EXPECT_THAT(ParseTrace(text + "s 99999"), StatusIs(kInvalid, "limit of 4096 streams"));
}

TEST(TraceParserTest, CountsLinesBeforeItReadsAny) {
  std::string text = "f 1" + std::string(kMaxTraceLines, '\n');
  EXPECT_THAT(ParseTrace(text), StatusIs(kInvalid, "line 1: "));
  EXPECT_THAT(ParseTrace(text += "#"), StatusIs(kInvalid, "limit of 16000000 lines"));
}

TEST(TraceFileTest, ReadsGzipAndNoticesTruncation) {
  const std::string path = testing::TempDir() + "/trace.gz";
  gzFile file = gzopen(path.c_str(), "wb");
  gzputs(file, "a 1 8 0\na 2 8 0\n");
  gzclose(file);
  ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(path));
  EXPECT_EQ(trace.peak_live_bytes, 16);

  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 4);
  EXPECT_THAT(ReadTrace(path), StatusIs(absl::StatusCode::kDataLoss, "trace.gz: the gzip data"));
}

TEST(TraceFileTest, ErrorsNameTheFile) {
  const std::string path = testing::TempDir() + "/plain.trace";
  EXPECT_THAT(ReadTrace(path), StatusIs(absl::StatusCode::kNotFound, "plain.trace"));
  ASSERT_OK(WriteFile(path, "f 1\n"));
  EXPECT_THAT(ReadTrace(path), StatusIs(kInvalid, "plain.trace: line 1"));
}

// Python's pickle.dumps({"a": [1, 70000, 2**63, -1, 0.5], "b": ("a", None)}, protocol=4).
constexpr std::string_view kFromPython =
    "\x80\x04\x95\x36\x00\x00\x00\x00\x00\x00\x00\x7d\x94\x28\x8c\x01\x61\x94\x5d\x94\x28\x4b"
    "\x01\x4a\x70\x11\x01\x00\x8a\x09\x00\x00\x00\x00\x00\x00\x00\x80\x00\x4a\xff\xff\xff\xff"
    "\x47\x3f\xe0\x00\x00\x00\x00\x00\x00\x65\x8c\x01\x62\x94\x68\x01\x4e\x86\x94\x75\x2e"sv;

TEST(PickleTest, ReadsWhatPythonWrites) {
  ASSERT_OK_AND_ASSIGN(const Pickle pickle, Pickle::Parse(kFromPython));
  const auto dict = pickle.items(pickle.root());
  ASSERT_EQ(dict.size(), 4);
  const auto numbers = pickle.items(dict[1]);
  ASSERT_EQ(numbers.size(), 5);
  EXPECT_EQ(pickle.integer(numbers[1]), 70000);
  EXPECT_EQ(pickle.integer(numbers[2]), uint64_t{1} << 63);
  EXPECT_EQ(pickle.kind(numbers[3]), Pickle::Kind::kOther);
  EXPECT_EQ(pickle.text(pickle.items(dict[3])[0]), "a");
}

TEST(PickleTest, RefusesEveryTruncation) {
  for (size_t length = 0; length < kFromPython.size(); ++length) {
    EXPECT_THAT(Pickle::Parse(kFromPython.substr(0, length)), StatusIs(kInvalid, "truncated"));
  }
}

TEST(PickleTest, RefusesClassesAndCorruption) {
  EXPECT_THAT(Pickle::Parse("\x80\2ccollections\nOrderedDict\n)R."),
              StatusIs(kInvalid, "byte 2: the pickle names a class"));
  EXPECT_THAT(Pickle::Parse("\x80\4\x8c\1m\x8c\1f\x93."), StatusIs(kInvalid, "names a class"));
  for (const char* corrupt : {".", "]e.", "h\7.", "NNa.", "}(Nu.", "N(\x85.", "Nq\7."}) {
    EXPECT_THAT(Pickle::Parse(corrupt), StatusIs(kInvalid, "corrupt")) << corrupt;
  }
  EXPECT_THAT(Pickle::Parse(std::string(2 * kMaxPickleStack, '(')), StatusIs(kInvalid, "limit"));
}

TEST(PickleTest, WritesOnlyValidText) {
  PickleWriter writer;
  const std::string bytes = std::move(writer.Text("\xC3\xA9 \xC3 \xC0\x80 \xE2\x82")).Finish();
  ASSERT_OK_AND_ASSIGN(const Pickle pickle, Pickle::Parse(bytes));
  EXPECT_EQ(pickle.text(pickle.root()), "\xC3\xA9 ? ?? ??");
}

TEST(PickleTest, LongListsStayWithinAReadersStack) {
  PickleWriter writer;
  writer.BeginList();
  for (uint32_t i = 0; i < 2500; ++i) writer.Pair(i, 0);
  const std::string bytes = std::move(writer.End()).Finish();
  EXPECT_THAT(bytes, testing::HasSubstr("\x86"
                                        "e(J"));
  ASSERT_OK_AND_ASSIGN(const Pickle pickle, Pickle::Parse(bytes));
  ASSERT_EQ(pickle.items(pickle.root()).size(), 2500);
  EXPECT_EQ(pickle.integer(pickle.items(pickle.items(pickle.root())[2499])[0]), 2499);
}

struct HistoryEntry {
  const char* action;
  uint64_t address;
  uint64_t bytes;
  uint64_t stream = 0;
};

// Device 1 ends with one 4,096-byte segment: 1,024 idle bytes, then a block of 900.
std::string TorchSnapshot(const std::vector<std::vector<HistoryEntry>>& devices,
                          const std::vector<std::string_view>& stack = {
                              "Copy.cpp", "/lib/site-packages/linear.py", "/home/net.py"}) {
  PickleWriter out;
  out.BeginDict().Text("segments").BeginList().BeginDict();
  out.Text("device").Integer(1).Text("address").Integer(4096).Text("stream").Integer(0);
  out.Text("total_size").Integer(4096).Text("blocks").BeginList();
  out.BeginDict().Text("size").Integer(1024).Text("state").Text("inactive").End();
  out.BeginDict().Text("size").Integer(3072).Text("state").Text("active_allocated");
  out.Text("requested_size").Integer(900).End();
  out.End().End().End().Text("device_traces").BeginList();
  for (const auto& events : devices) {
    out.BeginList();
    for (const HistoryEntry& event : events) {
      out.BeginDict().Text("action").Text(event.action).Text("addr").Integer(event.address);
      out.Text("size").Integer(event.bytes).Text("stream").Integer(event.stream);
      out.Text("frames").BeginList();
      for (const std::string_view file : stack) {
        out.BeginDict().Text("filename").Text(file).Text("name").Text("forward");
        out.Text("line").Integer(7).End();
      }
      out.End().End();
    }
    out.End();
  }
  return std::move(out.End().End()).Finish();
}

TEST(TorchSnapshotTest, RecoversBlocksOlderThanTheHistory) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Trace> traces,
                       ParseTorchSnapshot(TorchSnapshot({{},
                                                         {{"free_requested", 4096, 50},
                                                          {"segment_alloc", 1 << 20, 8192},
                                                          {"alloc", 1 << 20, 7000, 33},
                                                          {"free_completed", 4096, 50},
                                                          {"oom", 0, 99999},
                                                          {"free_completed", 1 << 20, 7000, 33},
                                                          {"segment_free", 1 << 20, 8192}},
                                                         {{"alloc", 4096, 5}}})));
  ASSERT_EQ(traces.size(), 2);
  const Trace& trace = traces[0];
  EXPECT_THAT(std::span(trace.ops).first(trace.closing_op),
              ElementsAre(TraceOp{50, 0, 0, kAllocate}, TraceOp{900, 1, 0, kAllocate},
                          TraceOp{7000, 2, 1, kAllocate}, TraceOp{50, 0, 0, kFree},
                          TraceOp{99999, 0, 0, kAllocate}, TraceOp{99999, 0, 0, kFree},
                          TraceOp{7000, 2, 1, kFree}, TraceOp{0, 0, 0, kTrim}));
  EXPECT_EQ(trace.labels[trace.allocations[0].label], "(older than the history)");
  EXPECT_EQ(trace.labels[trace.allocations[1].label], "(older than the history)");
  EXPECT_EQ(trace.labels[trace.allocations[2].label], "net.py:7 forward");
  EXPECT_EQ(trace.recorded->device, 1);
  EXPECT_EQ(trace.recorded->peak_reserved_bytes, 4096 + 8192);
  EXPECT_EQ(trace.recorded->initial_reserved_bytes, 4096);
  EXPECT_EQ(trace.refused_request_count, 1);
  EXPECT_EQ(traces[1].recorded->device, 2);
  EXPECT_EQ(traces[1].peak_live_bytes, 5);
}

// PyTorch gives the events of one call the same list of frames.
TEST(TorchSnapshotTest, TellsEmptyCacheFromAnAllocationRetry) {
  const Pickle::Ref frames[3] = {};
  const auto count_trims = [&](size_t first_stack, size_t release_stack, size_t second_stack) {
    using Kind = SnapshotEvent::Kind;
    const SnapshotHistory history = {
        .events = {{.address = 16, .bytes = 8, .frames = {&frames[first_stack], 1}},
                   {.kind = Kind::kRelease, .bytes = 8, .frames = {&frames[release_stack], 1}},
                   {.address = 32, .bytes = 8, .frames = {&frames[second_stack], 1}}}};
    const Trace trace =
        ConvertToTrace(history, {}, [](StackFrames) { return std::string(); }).value();
    return std::ranges::count(trace.ops, kTrim, &TraceOp::action);
  };
  EXPECT_EQ(count_trims(0, 1, 2), 1);
  EXPECT_EQ(count_trims(0, 1, 1), 0);
  EXPECT_EQ(count_trims(0, 0, 0), 1);
}

TEST(TorchSnapshotTest, LabelsAStackFromWindows) {
  const std::string pickle = TorchSnapshot(
      {{{"alloc", 16, 1}}}, {R"(C:\Lib\site-packages\linear.py)", R"(C:\Users\me\net.py)"});
  ASSERT_OK_AND_ASSIGN(const std::vector<Trace> traces, ParseTorchSnapshot(pickle));
  EXPECT_THAT(traces[0].labels, ElementsAre("", "net.py:7 forward"));
}

TEST(TorchSnapshotTest, ReadsSegmentsWithNoHistory) {
  PickleWriter out;
  out.BeginList().BeginDict().Text("device").Integer(0).Text("address").Integer(4096);
  out.Text("stream").Integer(0).Text("total_size").Integer(1024).Text("blocks").BeginList();
  out.BeginDict().Text("size").Integer(1024).Text("state").Text("active_allocated");
  out.Text("requested_size").Integer(900).End().End().End().End();
  ASSERT_OK_AND_ASSIGN(const std::vector<Trace> traces,
                       ParseTorchSnapshot(std::move(out).Finish()));
  EXPECT_EQ(traces[0].peak_live_bytes, 900);
  EXPECT_EQ(traces[0].recorded->peak_reserved_bytes, 1024);
}

TEST(TorchSnapshotTest, ErrorsNameThePlace) {
  EXPECT_THAT(ParseTorchSnapshot(kFromPython), StatusIs(kInvalid, "not a PyTorch memory snapshot"));
  EXPECT_THAT(ParseTorchSnapshot(TorchSnapshot({{{"alloc", 16, 1}, {"alloc", 16, 1}}})),
              StatusIs(kInvalid, "device 0: the block at 0x10 is allocated twice"));
  EXPECT_THAT(ParseTorchSnapshot(TorchSnapshot({{{"oom", 0, 1}, {"alloc", 16, ~uint64_t{0}}}})),
              StatusIs(kInvalid, "device 0: event 1: 'size' is too large"));
}

}  // namespace
}  // namespace berth
