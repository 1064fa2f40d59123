#include "berth/base/file.h"

#include <iterator>

#include "berth/base/status_matchers.h"

namespace berth {
namespace {

namespace fs = std::filesystem;

class FileTest : public testing::Test {
 protected:
  FileTest() { fs::create_directory(folder_); }
  ~FileTest() override { fs::remove_all(folder_); }

  const fs::path folder_ = fs::path(testing::TempDir()) / "file_test";
  const fs::path path_ = folder_ / "file";
};

TEST_F(FileTest, ReadsUpToTheLimit) {
  ASSERT_OK(WriteFile(path_, "abcd"));
  EXPECT_EQ(ReadFile(path_, 4).value_or(""), "abcd");
  EXPECT_THAT(ReadFile(path_, 3), StatusIs(absl::StatusCode::kInvalidArgument, "limit of 3 B"));
  EXPECT_THAT(ReadFile("/dev/zero", 3), StatusIs(absl::StatusCode::kInvalidArgument, "limit"));
}

TEST_F(FileTest, ErrorsNameThePath) {
  EXPECT_THAT(ReadFile(path_, 4), StatusIs(absl::StatusCode::kNotFound, path_.string()));
  EXPECT_THAT(WriteFile(path_ / "x", ""), StatusIs(absl::StatusCode::kNotFound, path_.string()));
}

TEST_F(FileTest, FullDiskIsNotOutOfMemory) {
  EXPECT_THAT(WriteFile("/dev/full", "x"),
              StatusIs(absl::StatusCode::kAborted, "/dev/full: No space left"));
}

TEST_F(FileTest, AbandonedWriteLeavesOnlyTheOldFile) {
  ASSERT_OK(WriteFile(path_, "old"));
  {
    ASSERT_OK_AND_ASSIGN(const auto writer, FileWriter::Open(path_));
    ASSERT_OK(writer->Append("new"));
  }
  EXPECT_EQ(ReadFile(path_, 9).value_or(""), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), fs::directory_iterator()), 1);
}

TEST_F(FileTest, WritesThroughALink) {
  ASSERT_OK(WriteFile(path_, "old"));
  fs::create_symlink(path_, folder_ / "link");
  ASSERT_OK(WriteFile(folder_ / "link", "new"));
  EXPECT_EQ(ReadFile(path_, 9).value_or(""), "new");
}

}  // namespace
}  // namespace berth
