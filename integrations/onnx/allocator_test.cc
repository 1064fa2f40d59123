#include "berth/integrations/onnx/allocator.h"

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/integrations/onnx/elements.h"
#include "berth/integrations/onnx/model_builder.h"
#include "berth/integrations/onnx/whole_graph.h"
#include "berth/runtime/host/host_device.h"
#include "berth/runtime/sim/sim_device.h"

namespace berth::onnx {
namespace {

class OrtAllocatorTest : public testing::Test {
 protected:
  OrtAllocatorTest() {
    EXPECT_OK(ort_.Check(ort_.api().RegisterAllocator(ort_.env(), allocator_->get())));
    ModelBuilder b;
    const std::string x = b.Input("x", {1024, 1});
    const std::string wide = b.Node("Sin", {b.Node("MatMul", {x, b.Weights({1, 1024})})});
    b.Output(b.Node("ReduceMax", {wide}, {{"axes", ModelBuilder::Dims{1}}}));
    path_ = b.Save();
    inputs_.push_back(RandomTensor(TypeOf(b.graph().input(0).type()).value(), 0));
    expected_ = WholeGraph::Load(ort_, path_, {})->Run(inputs_)->at(0).bytes;
  }
  ~OrtAllocatorTest() override {
    EXPECT_OK(ort_.Check(ort_.api().UnregisterAllocator(ort_.env(), ort_.host_memory())));
    EXPECT_EQ(memory_->LeakReport(), "");
  }

  WholeGraph Session() {
    return WholeGraph::Load(ort_, path_, {.use_env_allocators = true}).value();
  }
  void ExpectRight(const WholeGraph& session) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> outputs, session.Run(inputs_));
    EXPECT_TRUE(outputs[0].bytes == expected_);
  }

  const Ort& ort_ = *TestOrt();
  const std::shared_ptr<DeviceMemory> memory_ =
      DeviceMemory::Create(std::make_shared<HostDevice>());
  const std::unique_ptr<Allocator> allocator_ = Allocator::Create(ort_.api(), *memory_).value();
  std::filesystem::path path_;
  std::vector<Tensor> inputs_;
  std::string expected_;
};

TEST_F(OrtAllocatorTest, ServesSessionsOnSeveralThreads) {
  const WholeGraph session = Session();
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 2; ++i) threads.emplace_back([&] { ExpectRight(Session()); });
  }
  ExpectRight(session);
  const uint64_t peak = allocator_->pool().stats().allocated_bytes.all.peak;
  EXPECT_GE(peak, 4 * kMiB);

  OrtKeyValuePairs* stats = nullptr;
  ASSERT_OK(ort_.Check(ort_.api().AllocatorGetStats(allocator_->get(), &stats)));
  EXPECT_EQ(ort_.api().GetKeyValue(stats, "MaxInUse"), std::to_string(peak));
  ort_.api().ReleaseKeyValuePairs(stats);
  EXPECT_GT(allocator_->pool().Trim().value_or(0), 0);
}

TEST_F(OrtAllocatorTest, OutOfMemoryFailsOneRun) {
  const WholeGraph session = Session();
  ASSERT_OK(allocator_->pool().SetLimit(4 * kMiB));
  EXPECT_THAT(session.Run(inputs_), StatusIs(kRefused, "out of memory"));
  ASSERT_OK(allocator_->pool().SetLimit(kUnlimited));
  ExpectRight(session);
}

TEST_F(OrtAllocatorTest, DeviceLimitCoversItsPool) {
  const WholeGraph session = Session();
  ASSERT_OK(memory_->allocator().SetLimit(4 * kMiB));
  EXPECT_THAT(session.Run(inputs_), StatusIs(kRefused, "MiB for the device"));
  EXPECT_LE(allocator_->pool().stats().reserved_bytes.all.current, 4 * kMiB);
}

TEST_F(OrtAllocatorTest, NeedsHostMemory) {
  EXPECT_THAT(Allocator::Create(ort_.api(), *DeviceMemory::Create(std::make_shared<SimDevice>())),
              StatusIs(absl::StatusCode::kInvalidArgument, "cannot reach"));
}

}  // namespace
}  // namespace berth::onnx
