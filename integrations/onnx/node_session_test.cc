#include "berth/integrations/onnx/node_session.h"

#include <malloc.h>
#include <sys/mman.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "berth/base/status_matchers.h"
#include "berth/integrations/onnx/model_builder.h"

namespace berth::onnx {
namespace {

size_t GetHeapBytesInUse() {
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  return heap.uordblks + heap.hblkhd;
}

// A Gather of one row from a table of weights.
class NodeSessionTest : public testing::Test {
 protected:
  static constexpr int64_t kRowCount = 1 << 22;
  static constexpr size_t kTableBytes = kRowCount * sizeof(float);

  ~NodeSessionTest() override { munmap(table_, kTableBytes); }

  absl::StatusOr<std::unique_ptr<const NodeSession>> CreateSession() const {
    ModelBuilder builder;
    const std::string table = builder.Input("table", {kRowCount, 1});
    const std::string row = builder.Input("row", {}, pb::TensorProto::INT64);
    builder.Output(builder.Node("Gather", {table, row}));
    Describe(TensorType::Create(pb::TensorProto::FLOAT, {1}).value(),
             *builder.graph().mutable_output(0)->mutable_type());
    return NodeSession::Create(*TestOrt(), builder.model(),
                               std::vector<const void*>{table_, nullptr},
                               NodeSession::Use::kRepeated);
  }

  void* const table_ =
      mmap(nullptr, kTableBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

TEST_F(NodeSessionTest, KeepsNoCopyOfTheWeights) {
  ASSERT_OK(CreateSession());  // The first session also allocates ONNX Runtime's registries.
  const size_t initial_heap_bytes = GetHeapBytesInUse();
  ASSERT_OK_AND_ASSIGN(const auto session, CreateSession());
  EXPECT_LT(GetHeapBytesInUse(), initial_heap_bytes + kTableBytes / 16);

  const int64_t row = 1000;
  static_cast<float*>(table_)[row] = 2.5f;
  float result = 0;
  ASSERT_OK(session->Run(std::vector<const void*>{table_, &row, &result}));
  EXPECT_EQ(result, 2.5f);
}

TEST_F(NodeSessionTest, MakesNoTemporaryCopyOfTheWeights) {
  if (TestOrt()->version() < OrtVersion{1, 31}) GTEST_SKIP() << "this release always makes one";
  ASSERT_EQ(mprotect(table_, kTableBytes, PROT_NONE), 0);
  EXPECT_OK(CreateSession());
}

}  // namespace
}  // namespace berth::onnx
