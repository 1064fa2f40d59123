#include "berth/proto/model_file.h"

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_matchers.h"
#include "berth/proto/weights_checksum.h"
#include "berth/proto/weights_reader.h"

namespace berth {
namespace {

namespace fs = std::filesystem;
using ::testing::SizeIs;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

proto::CompiledModel WithWeights(uint64_t bytes, char fill) {
  proto::CompiledModel model;
  model.set_format_version(kModelFormatVersion);
  model.add_tasks()->set_record(0);
  for (const char value : {fill, static_cast<char>(fill + 1)}) {
    proto::Allocation& weights = *model.add_allocations();
    weights.set_name("w");
    weights.set_kind(proto::Allocation::WEIGHTS);
    weights.set_bytes(bytes);
    weights.set_data(std::string(bytes, value));
  }
  return model;
}

class ModelFileTest : public testing::Test {
 protected:
  ModelFileTest() { fs::create_directories(folder_); }
  ~ModelFileTest() override { fs::remove_all(folder_.parent_path()); }

  absl::StatusOr<std::string> LastWeights(const fs::path& path) const {
    BERTH_ASSIGN_OR_RETURN(const proto::CompiledModel model, ReadModel(path));
    BERTH_ASSIGN_OR_RETURN(WeightsReader reader, WeightsReader::Open(model, folder_));
    std::string bytes;
    BERTH_RETURN_IF_ERROR(reader.Read(model.allocations(1), [&](uint64_t offset, auto piece) {
      EXPECT_EQ(offset, bytes.size());
      bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
      return absl::OkStatus();
    }));
    BERTH_RETURN_IF_ERROR(reader.VerifyChecksum());
    return bytes;
  }

  std::vector<fs::path> Files() const { return {fs::directory_iterator(folder_), {}}; }

  const fs::path folder_ = fs::path(testing::TempDir()) / "model_file_test" / "models";
};

TEST_F(ModelFileTest, SmallModelIsOneFileInEitherEncoding) {
  for (const char* name : {"m.berth", "m.txtpb", "M.TXTPB"}) {
    ASSERT_OK(WriteModel(WithWeights(8, 'a'), folder_ / name));
    ASSERT_OK_AND_ASSIGN(const proto::CompiledModel read, ReadModel(folder_ / name));
    EXPECT_EQ(read.SerializeAsString(), WithWeights(8, 'a').SerializeAsString());
  }
  EXPECT_THAT(Files(), SizeIs(3));
  EXPECT_OK(ParseModelText(ReadFile(folder_ / "M.TXTPB", kKiB).value()));
}

TEST_F(ModelFileTest, LargeWeightsGoBesideTheModel) {
  const fs::path path = folder_ / "m.berth";
  for (const char fill : {'a', 'c', 'c'}) {
    ASSERT_OK(WriteModel(WithWeights(9 * kMiB, fill), path));
    EXPECT_LT(fs::file_size(path), kKiB);
    ASSERT_OK_AND_ASSIGN(const std::string weights, LastWeights(path));
    EXPECT_TRUE(weights == std::string(9 * kMiB, fill + 1));
  }
  EXPECT_THAT(Files(), SizeIs(3));  // The model, and one file for each distinct set of weights.
}

TEST_F(ModelFileTest, RewritingAModelKeepsTheWeightsOfItsCopy) {
  const fs::path path = folder_ / "m.txtpb";
  ASSERT_OK(WriteModel(WithWeights(4 * kKiB, 'a'), path));
  fs::copy(path, folder_ / "backup.txtpb");
  for (const uint64_t bytes : {4 * kKiB, uint64_t{8}}) {
    ASSERT_OK(WriteModel(WithWeights(bytes, 'x'), path));
    EXPECT_EQ(LastWeights(folder_ / "backup.txtpb").value_or(""), std::string(4 * kKiB, 'b'));
  }
}

TEST_F(ModelFileTest, DamageAnywhereInTheWeightsFileIsDetected) {
  const fs::path path = folder_ / "m.txtpb";
  for (const int offset : {0, 4096, 8191, 8192}) {
    ASSERT_OK(WriteModel(WithWeights(4 * kKiB, 'a'), path));
    ASSERT_OK(LastWeights(path));
    std::fstream(folder_ / ReadModel(path)->weights_file()).seekp(offset) << '!';
    EXPECT_THAT(LastWeights(path), StatusIs(kInvalid, "is damaged: its CRC-32 is")) << offset;
  }
}

TEST(WeightsChecksumTest, IsParsedOnlyFromNamesThatWriteModelProduces) {
  EXPECT_EQ(internal::ParseWeightsChecksum("m.berth.00c0ffee.weights"), 0xc0ffee);
  for (const char* name : {"m.weights", "m.c0ffee.weights", "m.00c0ffee.bin", "00c0ffee.weights"}) {
    EXPECT_EQ(internal::ParseWeightsChecksum(name), std::nullopt) << name;
  }
}

TEST_F(ModelFileTest, WeightsMayLieBeyondFourGibibytes) {
  std::ofstream(folder_ / "sparse").seekp(5 * kGiB) << "far";
  ASSERT_OK(WriteFile(folder_ / "m.txtpb", R"(
    format_version: 1 weights_file: "sparse"
    allocations { kind: WEIGHTS bytes: 0x140000000 file_offset: 0 }
    allocations { kind: WEIGHTS bytes: 3 file_offset: 0x140000000 })"));
  EXPECT_EQ(LastWeights(folder_ / "m.txtpb").value(), "far");
}

TEST_F(ModelFileTest, FailedWriteLeavesTheEarlierModelAndWeights) {
  const fs::path path = folder_ / "m.txtpb";
  ASSERT_OK(WriteModel(WithWeights(4 * kKiB, 'a'), path));
  proto::CompiledModel too_long = WithWeights(4 * kKiB, 'x');
  too_long.mutable_name()->assign(9 * kMiB, '\1');
  EXPECT_THAT(WriteModel(too_long, path), StatusIs(kInvalid, "as text"));
  EXPECT_EQ(LastWeights(path).value(), std::string(4 * kKiB, 'b'));
  EXPECT_THAT(Files(), SizeIs(2));
}

TEST_F(ModelFileTest, WeightsFileMustStayInTheFolder) {
  const fs::path outside = folder_.parent_path() / "outside";
  ASSERT_OK(WriteFile(outside, "secret"));
  fs::create_symlink(outside, folder_ / "link");
  for (const fs::path& name : {fs::path("../outside"), outside, fs::path("link")}) {
    EXPECT_THAT(FindWeightsFile(folder_, name), StatusIs(kInvalid, "outside the model's folder"));
  }
  EXPECT_THAT(FindWeightsFile(folder_, "absent"), StatusIs(kInvalid, "absent: No such file"));
  EXPECT_THAT(FindWeightsFile("", "w"), StatusIs(kInvalid, "folder was not given"));
}

TEST_F(ModelFileTest, ShortWeightsFileIsRefused) {
  const fs::path path = folder_ / "m.txtpb";
  ASSERT_OK(WriteModel(WithWeights(4 * kKiB, 'a'), path));
  fs::resize_file(folder_ / ReadModel(path)->weights_file(), 8191);
  EXPECT_THAT(LastWeights(path), StatusIs(kInvalid, "has 8191 bytes, but 'w' needs 4096"));
}

TEST(ParseModelTest, EveryTruncationIsRefused) {
  const std::string bytes = WithWeights(8, 'a').SerializeAsString();
  EXPECT_OK(ParseModel(bytes));
  for (size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_THAT(ParseModel(bytes.substr(0, length)), StatusIs(kInvalid, "cut short"));
  }
}

TEST(ParseModelTest, RefusesAFileThatWouldExplodeInMemory) {
  // Empty tasks, and tasks with an empty name.
  for (std::string tasks : {std::string("\x2a\x00", 2), std::string("\x2a\x02\x0a\x00", 4)}) {
    while (tasks.size() < 36 * kMiB) tasks += tasks.substr(0, 4 * kMiB);
    EXPECT_THAT(ParseModel(tasks), StatusIs(kInvalid, "parsing the model would take more"));
  }
}

TEST(ParseModelTest, TextErrorsNameThePlace) {
  EXPECT_THAT(ParseModelText("format_version: 1\n  task {}"), StatusIs(kInvalid, "line 2, column"));
  EXPECT_THAT(ParseModelText("format_version: 2"), StatusIs(kInvalid, "version 2 is newer"));
  EXPECT_THAT(ParseModelText(std::string("\xFF\xFE#\0", 4)), StatusIs(kInvalid, "is UTF-16"));
  const absl::Status long_token = ParseModelText(std::string(kMiB, 'x') + ": 1").status();
  EXPECT_THAT(long_token, StatusIs(kInvalid, "line 1, column"));
  EXPECT_LT(long_token.message().size(), 300);
}

TEST(ParseModelTest, TextAsAnEditorSavesIt) {
  EXPECT_OK(ParseModelText("\xEF\xBB\xBF# A model.\r\n\r\n\tformat_version: 1  "));
  EXPECT_EQ(ParseModelText("format_version: 1\r# A comment.\rname: 'm'\r").value().name(), "m");
}

}  // namespace
}  // namespace berth
