// Bindings whose buffers overlap.

#include <cstddef>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "berth/base/status_matchers.h"
#include "berth/executor/test_rig.h"

namespace berth {
namespace {

// Inputs 'a' and 'b' and outputs 'c' and 'd' are allocations 0 to 3. Allocation 4 is features.
constexpr std::string_view kTensors = R"(
  stream_count: 2
  allocations { kind: BOUND bytes: 64 } inputs { name: "a" allocation: 0 bytes: 64 }
  allocations { kind: BOUND bytes: 64 } inputs { name: "b" allocation: 1 bytes: 64 }
  allocations { kind: BOUND bytes: 64 } outputs { name: "c" allocation: 2 bytes: 64 }
  allocations { kind: BOUND bytes: 64 } outputs { name: "d" allocation: 3 bytes: 64 }
  allocations { name: "scratch" bytes: 64 })";

// A task that writes allocation `source`, plus one, to allocation `destination`.
std::string MakeTask(int source, int destination, int stream = 0) {
  return absl::StrCat("tasks { launch { kernel: 'sum' } stream: ", stream,
                      " operands { bytes: 64 allocation: ", source,
                      " } operands { bytes: 64 role: OUTPUT allocation: ", destination, " } }");
}

class OverlapTest : public testing::Test {
 protected:
  ~OverlapTest() override { EXPECT_OK(rig_.sim().Check()); }

  void LoadModel(std::string_view text) { context_ = rig_.Instantiate(text).value(); }

  // Binds the inputs and then the outputs at these offsets of one block, and runs the model.
  absl::Status RunAtOffsets(const std::vector<uint64_t>& offsets) {
    const size_t input_count = context_->model().plan().inputs.size();
    for (size_t i = 0; i < offsets.size(); ++i) {
      const AddressRange range{block_.address() + offsets[i], block_.bytes() - offsets[i]};
      BERTH_RETURN_IF_ERROR(i < input_count ? context_->BindInput(i, range)
                                            : context_->BindOutput(i - input_count, range));
    }
    return context_->RunAndWait().status();
  }

  int ReadByte(uint64_t offset) {
    std::byte byte[1];
    EXPECT_OK(rig_.sim().Read(byte, block_.address() + offset));
    return std::to_integer<int>(byte[0]);
  }

  Rig rig_;
  Block block_ = rig_.Filled(10);
  std::unique_ptr<Context> context_;
};

TEST_F(OverlapTest, InputsMayShareABufferButOutputsMayNot) {
  LoadModel(absl::StrCat(kTensors, MakeTask(0, 2), MakeTask(1, 3)));
  EXPECT_OK(RunAtOffsets({0, 0, 64, 128}));
  EXPECT_THAT(RunAtOffsets({0, 0, 64, 127}), StatusIs(kInvalid, "output 'c' overlaps output 'd'"));
  EXPECT_THAT(context_->Run(rig_.stream), StatusIs(kInvalid, "output 'c' overlaps output 'd'"));
  EXPECT_OK(RunAtOffsets({0, 0, 64, 128}));
}

TEST_F(OverlapTest, OutputMayReplaceAnInputOnlyAfterItsLastRead) {
  LoadModel(absl::StrCat(kTensors, MakeTask(0, 2), MakeTask(1, 3)));
  ASSERT_OK(RunAtOffsets({0, 64, 128, 0}));
  EXPECT_EQ(ReadByte(0), 11);
  EXPECT_EQ(ReadByte(128), 11);
  // Only the read-only buffer moves.
  EXPECT_THAT(RunAtOffsets({0, 191, 128, 0}), StatusIs(kInvalid, "input 'b' overlaps output 'c'"));
  // One task reads 'a' and writes 'c', and its kernel may not allow them to alias.
  EXPECT_THAT(RunAtOffsets({128, 64, 128, 0}), StatusIs(kInvalid, "input 'a' overlaps output 'c'"));
}

TEST_F(OverlapTest, ReadOnAnotherStreamMustBeOrderedByAnEvent) {
  LoadModel(absl::StrCat(kTensors, MakeTask(0, 2, /*stream=*/1), MakeTask(1, 3)));
  EXPECT_THAT(RunAtOffsets({0, 64, 128, 0}), StatusIs(kInvalid, "input 'a' overlaps output 'd'"));
  LoadModel(absl::StrCat(kTensors, MakeTask(0, 2, /*stream=*/1),
                         "tasks { stream: 1 record: 0 } tasks { wait: 0 }", MakeTask(1, 3)));
  EXPECT_OK(RunAtOffsets({0, 64, 128, 0}));
}

TEST_F(OverlapTest, FrozenInputIsNeverOverwritten) {
  LoadModel(absl::StrCat(absl::StrReplaceAll(kTensors, {{R"("a")", R"("a" frozen: true)"}}),
                         MakeTask(0, 2), MakeTask(1, 3)));
  EXPECT_THAT(RunAtOffsets({0, 64, 128, 0}), StatusIs(kInvalid, "input 'a' overlaps output 'd'"));
}

TEST_F(OverlapTest, WrittenReferenceInputOverlapsNoOtherTensor) {
  LoadModel(absl::StrCat(absl::StrReplaceAll(kTensors, {{R"("a")", R"("a" reference: true)"}}),
                         MakeTask(1, 2), MakeTask(0, 0), MakeTask(2, 3)));
  EXPECT_OK(RunAtOffsets({0, 64, 128, 192}));
  EXPECT_THAT(RunAtOffsets({0, 0, 128, 192}), StatusIs(kInvalid, "input 'b' overlaps input 'a'"));
  EXPECT_THAT(RunAtOffsets({0, 64, 128, 0}), StatusIs(kInvalid, "input 'a' overlaps output 'd'"));
}

TEST_F(OverlapTest, FeatureMemoryOverlapsNoLiveTensor) {
  LoadModel(absl::StrCat(kTensors, MakeTask(0, 4), MakeTask(4, 2), MakeTask(1, 3)));
  ASSERT_OK(context_->BindFeatures(AllocationId{4}, AddressRange{block_.address() + 256, 64}));
  EXPECT_THAT(RunAtOffsets({0, 256, 128, 192}),
              StatusIs(kInvalid, "input 'b' overlaps feature memory 'scratch'"));
  EXPECT_THAT(RunAtOffsets({0, 64, 256, 192}),
              StatusIs(kInvalid, "output 'c' overlaps feature memory 'scratch'"));
  ASSERT_OK(RunAtOffsets({0, 64, 128, 256}));
  EXPECT_EQ(ReadByte(128), 12);
  EXPECT_EQ(ReadByte(256), 11);
}

TEST_F(OverlapTest, CopiedOutputMayShareTheBufferOfItsSource) {
  LoadModel(absl::StrCat(R"(
    allocations { kind: BOUND bytes: 64 } inputs { name: "state" bytes: 64 reference: true }
    outputs { name: "copy" bytes: 64 })",
                         MakeTask(0, 0)));
  ASSERT_OK(RunAtOffsets({0, 0}));
  EXPECT_EQ(ReadByte(0), 11);
  EXPECT_THAT(RunAtOffsets({0, 32}), StatusIs(kInvalid, "input 'state' overlaps output 'copy'"));
}

TEST_F(OverlapTest, CopiedInputAndCopiedOutputMayShareABuffer) {
  LoadModel(absl::StrCat(R"(
    allocations { bytes: 64 } inputs { bytes: 64 }
    allocations { bytes: 64 } outputs { allocation: 1 bytes: 64 })",
                         MakeTask(0, 1)));
  ASSERT_OK(RunAtOffsets({0, 0}));
  EXPECT_EQ(ReadByte(0), 11);
}

TEST_F(OverlapTest, LargerDimensionMakesAdjacentBuffersOverlap) {
  LoadModel(absl::StrCat(R"(
    dimensions { max: 2 }
    allocations { kind: BOUND bytes: 64 scaled_by: 0 } inputs { bytes: 64 }
    allocations { kind: BOUND bytes: 64 scaled_by: 0 } outputs { allocation: 1 bytes: 64 })",
                         MakeTask(0, 1)));
  ASSERT_OK(context_->SetDimension(0, 1));
  EXPECT_OK(RunAtOffsets({0, 64}));
  ASSERT_OK(context_->SetDimension(0, 2));
  EXPECT_THAT(context_->RunAndWait(), StatusIs(kInvalid, "input 0 overlaps output 0"));
}

TEST_F(OverlapTest, HostOutputMayReplaceAHostInputButNotAnotherOutput) {
  LoadModel(absl::StrCat(kTensors, MakeTask(0, 2), MakeTask(1, 3)));
  std::vector<std::byte> first(64);
  std::vector<std::byte> second(64);
  ASSERT_OK(BindBoth(*context_, Buffer::Host(std::span(first)), Buffer::Host(std::span(first))));
  ASSERT_OK(context_->BindInput(1, Buffer::Host(std::span(first))));
  ASSERT_OK(context_->BindOutput(1, Buffer::Host(std::span(second))));
  ASSERT_OK(context_->RunAndWait());
  EXPECT_THAT(second, testing::Each(std::byte{1}));
  ASSERT_OK(context_->BindOutput(1, Buffer::Host(std::span(first))));
  EXPECT_THAT(context_->RunAndWait(), StatusIs(kInvalid, "output 'c' overlaps output 'd'"));
}

// Each task reads an input or an earlier result. Both outputs are written.
std::string MakeRandomTasks(std::mt19937& random) {
  std::string text;
  std::vector<int> sources = {0, 1};
  for (const int destination : {4, 2, 4, 3}) {
    const int stream = random() % 2;
    if (random() % 4 != 0) {
      absl::StrAppend(&text, "tasks { record: 0 stream: ", 1 - stream,
                      " } tasks { wait: 0 stream: ", stream, " }");
    }
    text += MakeTask(sources[random() % sources.size()], destination, stream);
    sources.push_back(destination);
  }
  return text;
}

TEST_F(OverlapTest, EveryAcceptedOverlapGivesTheResultOfDisjointBuffers) {
  std::mt19937 random(1);
  const std::vector<std::byte> initial_bytes(2048, std::byte{10});
  const auto run = [&](const std::vector<uint64_t>& offsets, uint64_t feature_offset) {
    EXPECT_OK(rig_.sim().Write(block_.address(), initial_bytes));
    EXPECT_OK(context_->BindFeatures(AllocationId{4},
                                     AddressRange{block_.address() + feature_offset, 64}));
    return RunAtOffsets(offsets);
  };
  int accepted_count = 0;
  for (int model = 0; model < 30; ++model) {
    const std::string text = absl::StrCat(kTensors, MakeRandomTasks(random));
    if (!rig_.Load(text).ok()) continue;  // Its tasks race.
    LoadModel(text);
    ASSERT_OK(run({0, 256, 512, 768}, 1024));
    const int expected[] = {ReadByte(512), ReadByte(768)};
    for (int trial = 0; trial < 20; ++trial) {
      // Five buffers in four slots, so at least two overlap.
      std::vector<uint64_t> offsets(4);
      for (uint64_t& offset : offsets) offset = random() % 4 * 256;
      const absl::Status status = run(offsets, random() % 4 * 256);
      if (absl::IsInvalidArgument(status)) continue;
      ASSERT_OK(status);
      ASSERT_THAT(expected, testing::ElementsAre(ReadByte(offsets[2]), ReadByte(offsets[3])))
          << text;
      ++accepted_count;
    }
  }
  EXPECT_GT(accepted_count, 30);
}

}  // namespace
}  // namespace berth
