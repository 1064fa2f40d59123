#include "berth/cli/replay_command.h"

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_matchers.h"
#include "berth/cli/command_line.h"
#include "berth/trace/pickle_writer.h"
#include "nlohmann/json.hpp"

namespace berth::cli {
namespace {

using ::testing::HasSubstr;

constexpr char kExample[] = "examples/two_streams.trace";

class ReplayCommandTest : public testing::Test {
 protected:
  int Run(const std::vector<std::string>& arguments) {
    std::vector<const char*> pointers = {"replay", "--json"};
    for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const int status = RunCommand(ReplayCommand(), pointers);
    errors_ = testing::internal::GetCapturedStderr();
    json_ = nlohmann::json::parse(testing::internal::GetCapturedStdout(), nullptr, false);
    return status;
  }

  static std::string Temporary(const std::string& name) { return testing::TempDir() + "/" + name; }
  static std::string TraceFile(const std::string& text) {
    EXPECT_OK(WriteFile(Temporary("trace"), text));
    return Temporary("trace");
  }

  nlohmann::json json_;
  std::string errors_;
};

TEST_F(ReplayCommandTest, GivesEveryFigureAndASnapshotThatReplays) {
  ASSERT_EQ(Run({kExample, "--min-capacity", "--snapshot", Temporary("pickle")}), 0) << errors_;
  for (const char* key : {"peak_reserved_bytes", "driver_calls", "warm_driver_calls", "ns_per_op",
                          "inserted_waits", "host_syncs", "min_capacity_bytes"}) {
    EXPECT_TRUE(json_[key].is_number()) << key;
  }
  EXPECT_EQ(json_["peak_live_bytes"], 296 * kMiB);
  const uint64_t reserved = json_["peak_reserved_bytes"];

  ASSERT_EQ(Run({Temporary("pickle")}), 0) << errors_;
  EXPECT_EQ(json_["peak_live_bytes"], 296 * kMiB);
  EXPECT_EQ(json_["recorded_reserved_bytes"], reserved);
  EXPECT_EQ(Run({Temporary("pickle"), "--device", "3"}), 2);
  EXPECT_THAT(errors_, HasSubstr("nothing on device 3; it uses 0"));
}

TEST_F(ReplayCommandTest, PlacesEveryAllocationInOrder) {
  const std::string path = Temporary("placements");
  ASSERT_EQ(Run({TraceFile("a 9 512 0\na 4 0 0\na 7 512 0"), "--placements", path}), 0);
  EXPECT_THAT(ReadFile(path, kKiB).value(),
              testing::MatchesRegex("9 [1-9][0-9]+\n4 0\n7 [1-9][0-9]+\n"));
}

TEST_F(ReplayCommandTest, ExplainsOutOfMemoryAndGivesACapacityThatWorks) {
  const std::string report = Temporary("report.html");
  ASSERT_EQ(Run({kExample, "--capacity", "256MiB", "--report", report}), 1);
  EXPECT_EQ(json_["completed"], false);
  EXPECT_EQ(json_["largest_holders"][0]["name"], "weights");
  EXPECT_THAT(errors_, HasSubstr("allocation 2: out of memory"));
  EXPECT_THAT(errors_, HasSubstr("The smallest capacity that completes is"));
  EXPECT_THAT(ReadFile(report, kGiB).value(), HasSubstr("The smallest capacity"));
  EXPECT_EQ(Run({kExample, "--capacity", json_["min_capacity_bytes"].dump()}), 0);
}

TEST_F(ReplayCommandTest, GivesNoCapacityIfTheSettingsAreTheLimit) {
  ASSERT_EQ(Run({kExample, "--config", "limit_mb:256"}), 1);
  EXPECT_THAT(errors_, HasSubstr("it also fails on a simulated device of 80.00 GiB"));
  EXPECT_FALSE(json_.contains("min_capacity_bytes"));
}

// Replays PyTorch snapshots of one device.
class SnapshotReplayTest : public ReplayCommandTest {
 protected:
  struct Event {
    std::string_view action;
    uint64_t address = 0;
    uint64_t bytes = 0;
    uint64_t stream = 0;
    std::optional<uint64_t> pool;
  };
  struct IdleSegment {
    uint64_t address = 0;
    uint64_t bytes = 0;
    uint64_t pool = 0;
  };

  static std::string WriteTorchSnapshot(const std::vector<Event>& events,
                                        const std::vector<IdleSegment>& segments = {},
                                        bool overflowed = false) {
    PickleWriter out;
    out.BeginDict().Text("trace_alloc_overflowed").BeginList().Boolean(overflowed).End();
    out.Text("segments").BeginList();
    for (const auto& [address, bytes, pool] : segments) {
      out.BeginDict().Text("device").Integer(0).Text("stream").Integer(0);
      out.Text("address").Integer(address).Text("total_size").Integer(bytes);
      out.Text("segment_pool_id").Pair(pool, 0).Text("blocks").BeginList().End().End();
    }
    out.End().Text("device_traces").BeginList().BeginList();
    for (const auto& [action, address, bytes, stream, pool] : events) {
      out.BeginDict().Text("action").Text(action).Text("size").Integer(bytes);
      out.Text("addr").Integer(address).Text("stream").Integer(stream);
      if (pool) out.Text("pool_id").Pair(*pool, 0);
      out.End();
    }
    return TraceFile(std::move(out.End().End().End()).Finish());
  }

  // Appends the events of a new 1 GiB segment whose one block is allocated and then freed.
  static void AppendTemporaryBlock(std::vector<Event>& events, Event block) {
    block.bytes = kGiB;
    for (const char* action : {"segment_alloc", "alloc", "free_requested", "free_completed"}) {
      block.action = action;
      events.push_back(block);
    }
  }

  uint64_t GetMinCapacityInGiB() const {
    return json_["min_capacity_bytes"].get<uint64_t>() / kGiB;
  }
};

TEST_F(SnapshotReplayTest, MinCapacityIncludesARefusedRequest) {
  const std::string path = WriteTorchSnapshot(
      {{"alloc", kGiB, kGiB}, {"oom", 0, 4 * kGiB}, {"free_completed", kGiB, kGiB}});
  EXPECT_EQ(Run({path, "--capacity", "2GiB"}), 1);
  EXPECT_THAT(errors_, HasSubstr("allocation 1, which the recorded allocator refused too"));
  EXPECT_EQ(GetMinCapacityInGiB(), 5);

  EXPECT_EQ(Run({path, "--capacity", "2GiB", "--skip-refused"}), 0);
  EXPECT_EQ(json_["recorded_ooms"], 1);
}

TEST_F(SnapshotReplayTest, AppliesEmptyCache) {
  std::vector<Event> events;
  for (const uint64_t stream : {0, 7}) {
    AppendTemporaryBlock(events, {.address = kGiB, .stream = stream});
    events.push_back({"segment_free", kGiB, kGiB, stream});
  }
  ASSERT_EQ(Run({WriteTorchSnapshot(events)}), 0) << errors_;
  EXPECT_EQ(json_["peak_reserved_bytes"], kGiB);
  EXPECT_EQ(json_["host_syncs"], 0);
}

TEST_F(SnapshotReplayTest, PrivatePoolsKeepTheirMemoryUnderPressure) {
  for (const bool events_name_pools : {true, false}) {
    std::vector<Event> events;
    std::vector<IdleSegment> segments;
    for (const uint64_t pool : {1, 2, 0}) {
      segments.push_back({(1 + pool) * kGiB, kGiB, pool});
      AppendTemporaryBlock(events,
                           {.address = segments.back().address,
                            .pool = events_name_pools ? std::optional(pool) : std::nullopt});
    }
    const std::string path = WriteTorchSnapshot(events, segments);
    EXPECT_EQ(Run({path, "--capacity", "2GiB", "--snapshot", Temporary("pickle")}), 1);
    EXPECT_EQ(json_["private_pools"], 2);
    EXPECT_EQ(GetMinCapacityInGiB(), 3);
    EXPECT_EQ(Run({path, "--config", "limit_mb:2048"}), 1);
    EXPECT_EQ(Run({Temporary("pickle"), "--capacity", "2GiB"}), 1);
    EXPECT_EQ(json_["private_pools"], 2);
  }
}

TEST_F(SnapshotReplayTest, PrivatePoolUsesMemoryThatOtherPoolsCanRelease) {
  std::vector<Event> events;
  AppendTemporaryBlock(events, {.address = kGiB, .pool = 0});
  AppendTemporaryBlock(events, {.address = 2 * kGiB, .pool = 1});
  events.push_back({"segment_free", 2 * kGiB, kGiB, 0, 1});
  AppendTemporaryBlock(events, {.address = 2 * kGiB, .pool = 2});
  EXPECT_EQ(Run({WriteTorchSnapshot(events), "--capacity", "1100MiB"}), 0) << errors_;
}

TEST_F(SnapshotReplayTest, CountsPrivateMemoryThatIsOlderThanTheHistory) {
  const std::string path = WriteTorchSnapshot({{"alloc", 16 * kGiB, kGiB}}, {{kGiB, 4 * kGiB, 1}});
  EXPECT_EQ(Run({path, "--capacity", "2GiB"}), 1);
  EXPECT_THAT(errors_, HasSubstr("memory that a private pool held before the history began"));
  EXPECT_EQ(json_["peak_live_bytes"], kGiB);
  EXPECT_EQ(GetMinCapacityInGiB(), 5);
}

TEST_F(SnapshotReplayTest, SaysThatTheHistoryOverflowed) {
  const std::string report = Temporary("report.html");
  ASSERT_EQ(Run({WriteTorchSnapshot({{"alloc", kGiB, 64 * kMiB}}, {{kGiB, 8 * kGiB}},
                                    /*overflowed=*/true),
                 "--report", report}),
            0);
  EXPECT_THAT(errors_, HasSubstr("the history overflowed"));
  EXPECT_EQ(json_["history_overflowed"], true);
  EXPECT_THAT(ReadFile(report, kGiB).value(),
              HasSubstr("8.00 GiB (8.00 GiB of it before the history began)"));
}

TEST_F(ReplayCommandTest, ChecksItsOutputsBeforeItWritesAny) {
  const std::string trace = TraceFile("a 1 8 0");
  EXPECT_EQ(Run({trace, "--snapshot", trace}), 2);
  EXPECT_THAT(errors_, HasSubstr("is the input"));
  EXPECT_EQ(ReadFile(trace, kKiB).value(), "a 1 8 0");
  EXPECT_EQ(Run({trace, "--placements", Temporary("first"), "--report", Temporary("no/second")}),
            2);
  EXPECT_FALSE(std::filesystem::exists(Temporary("first")));
}

TEST_F(ReplayCommandTest, BadInputExitsTwoAndNamesThePlace) {
  EXPECT_EQ(Run({TraceFile("a 1 8 0\nf 2")}), 2);
  EXPECT_THAT(errors_, HasSubstr("trace: line 2"));
  EXPECT_EQ(Run({Temporary("absent")}), 2);
  EXPECT_EQ(Run({kExample, "--config", "expandable_segmnts:True"}), 2);
  EXPECT_THAT(errors_, HasSubstr("--config: "));
  EXPECT_EQ(Run({kExample, "--device", "0"}), 2);
}

}  // namespace
}  // namespace berth::cli
