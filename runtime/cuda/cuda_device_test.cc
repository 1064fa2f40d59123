// Runs against the stand-in driver or, with BERTH_CUDA_LIBRARY=libcuda.so.1, against a GPU.

#include "berth/runtime/cuda/cuda_device.h"

#include <cstdlib>
#include <thread>

#include "berth/base/status_matchers.h"
#include "berth/runtime/conformance/add_ptx.h"
#include "berth/runtime/conformance/conformance.h"
#include "berth/runtime/cuda/driver.h"
#include "berth/runtime/standin/standin.h"

namespace berth::cuda {
namespace {

using State = CaptureWatch::State;

const char* ChosenLibrary() { return std::getenv("BERTH_CUDA_LIBRARY"); }
std::string Library() { return ChosenLibrary() ? ChosenLibrary() : standin::kCudaLibrary; }
absl::StatusOr<std::shared_ptr<Device>> Open() { return OpenCudaDevice({.library = Library()}); }

void ExpectNoRaceOrLeak(Device&) {
  if (ChosenLibrary() != nullptr) return;
  SimDevice& sim = standin::Load(Library());
  EXPECT_EQ(sim.counters().races, 0) << sim.Check();
  EXPECT_EQ(sim.counters().reserved_bytes, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Cuda, DeviceConformance,
    testing::Values(ConformanceTarget{
        .name = "Cuda", .open = Open, .add_image = kAddPtx, .verify = ExpectNoRaceOrLeak}),
    testing::PrintToStringParamName());

TEST(OpenCudaDevice, SaysWhatIsMissing) {
  const auto unavailable = [](const char* text) {
    return StatusIs(absl::StatusCode::kUnavailable, text);
  };
  EXPECT_THAT(OpenCudaDevice({.library = "libabsent.so"}),
              unavailable("cannot load the CUDA driver (libabsent.so"));
  EXPECT_THAT(OpenCudaDevice({.library = "libc.so.6"}), unavailable("has no cuInit"));
  EXPECT_THAT(OpenCudaDevice({.ordinal = 999, .library = Library()}), unavailable("device 999"));
}

// Plays a framework that captures graphs and tells the device nothing.
class CudaTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(driver_, Driver::Open(Library(), 0));
    ASSERT_OK_AND_ASSIGN(device_, Open());
    ASSERT_OK_AND_ASSIGN(stream_, device_->CreateStream());
  }
  void TearDown() override { EXPECT_OK(device_->DestroyStream(stream_)); }

  absl::Status Begin(StreamHandle stream) {
    return BERTH_CUDA_CALL(*driver_, cuStreamBeginCapture_v2, stream, kGlobalMode);
  }
  // Keeps only the executable, as PyTorch does.
  absl::StatusOr<Executable> End(StreamHandle stream) {
    Graph graph{};
    Executable executable{};
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuStreamEndCapture, stream, &graph));
    BERTH_RETURN_IF_ERROR(
        BERTH_CUDA_CALL(*driver_, cuGraphInstantiateWithFlags, &executable, graph, 0));
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuGraphDestroy, graph));
    return executable;
  }
  absl::Status Destroy(const absl::StatusOr<Executable>& executable) {
    BERTH_RETURN_IF_ERROR(executable.status());
    return BERTH_CUDA_CALL(*driver_, cuGraphExecDestroy, *executable);
  }
  // A real driver destroys user objects on a thread of its own.
  static bool BecomesDestroyed(CaptureWatch& watch) {
    for (int tries = 0; tries < 5000 && watch.state() != State::kDestroyed; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return watch.state() == State::kDestroyed;
  }

  std::shared_ptr<const Driver> driver_;
  std::shared_ptr<Device> device_;
  StreamHandle stream_{};
};

TEST_F(CudaTest, AWatchFollowsAGraphWhoseStreamIsGone) {
  ASSERT_OK_AND_ASSIGN(const DeviceAddress memory, device_->Allocate(MemoryType::kHbm, 512));
  ASSERT_OK_AND_ASSIGN(const StreamHandle stream, device_->CreateStream());
  ASSERT_OK_AND_ASSIGN(const StreamInfo before, device_->DescribeStream(stream));
  ASSERT_OK(Begin(stream));
  ASSERT_OK_AND_ASSIGN(const StreamInfo during, device_->DescribeStream(stream));
  EXPECT_NE(during.capture, 0);
  EXPECT_EQ(during.id, before.id);
  ASSERT_OK_AND_ASSIGN(const auto watch, device_->WatchCapture(stream));
  ASSERT_OK(device_->Copy(stream, {memory, memory + 256, 8}));
  EXPECT_EQ(watch->state(), State::kCapturing);
  EXPECT_THAT(device_->SynchronizeDevice(),
              StatusIs(absl::StatusCode::kFailedPrecondition, "open"));

  ASSERT_OK_AND_ASSIGN(const Executable executable, End(stream));
  ASSERT_OK(device_->DestroyStream(stream));
  ASSERT_OK(Begin(stream_));  // A later capture, with the same witness, is not this one.
  ASSERT_OK_AND_ASSIGN(const auto later, device_->WatchCapture(stream_));
  EXPECT_EQ(watch->state(), State::kReplayable);
  EXPECT_EQ(later->state(), State::kCapturing);
  ASSERT_OK(Destroy(End(stream_)));

  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuGraphLaunch, executable, stream_));
  ASSERT_OK(Destroy(executable));
  if (ChosenLibrary() == nullptr) {
    EXPECT_EQ(watch->state(), State::kReplayable);  // The launch is unfinished.
  }
  ASSERT_OK(device_->SynchronizeDevice());
  EXPECT_TRUE(BecomesDestroyed(*watch));
  EXPECT_TRUE(BecomesDestroyed(*later));
  EXPECT_OK(device_->Free(MemoryType::kHbm, memory));
}

TEST_F(CudaTest, CaptureWatchReportsDependenciesBetweenStreams) {
  ASSERT_OK_AND_ASSIGN(const DeviceAddress memory, device_->Allocate(MemoryType::kHbm, 512));
  ASSERT_OK_AND_ASSIGN(const StreamHandle side, device_->CreateStream());
  ASSERT_OK_AND_ASSIGN(const EventHandle event, device_->CreateEvent());
  const auto order_streams = [&](StreamHandle producer, StreamHandle waiter) {
    EXPECT_OK(device_->RecordEvent(event, producer));
    EXPECT_OK(device_->WaitEvent(waiter, event));
  };
  const MemoryCopy copy = {memory, memory + 256, 8};
  ASSERT_OK(Begin(stream_));
  ASSERT_OK_AND_ASSIGN(const auto watch, device_->WatchCapture(stream_));
  order_streams(stream_, side);
  ASSERT_OK(device_->Copy(side, copy));
  ASSERT_OK_AND_ASSIGN(const CapturePosition position, watch->GetPosition(side));
  ASSERT_OK(device_->Copy(side, copy));
  EXPECT_FALSE(watch->HasPassed(stream_, position));
  order_streams(side, stream_);
  EXPECT_TRUE(watch->HasPassed(stream_, position));
  EXPECT_FALSE(device_->RecordDeviceEvent(event).ok());
  EXPECT_OK(Destroy(End(stream_)));
  EXPECT_OK(device_->DestroyEvent(event));
  EXPECT_OK(device_->DestroyStream(side));
  EXPECT_OK(device_->Free(MemoryType::kHbm, memory));
}

TEST_F(CudaTest, AllocatingAndPollingLeaveACaptureAndTheThreadAsTheyWere) {
  ASSERT_OK_AND_ASSIGN(const EventHandle event, device_->CreateEvent());
  ASSERT_OK(Begin(stream_));
  const auto allocate_and_poll = [&] {
    ASSERT_OK_AND_ASSIGN(const PhysicalHandle physical,
                         device_->CreatePhysical(device_->properties().page_bytes));
    EXPECT_OK(device_->ReleasePhysical(physical));
    EXPECT_OK(device_->RecordEvent(event, StreamHandle{}));
    EXPECT_OK(device_->IsEventComplete(event));
  };
  allocate_and_poll();
  std::thread(allocate_and_poll).join();
  EXPECT_OK(Destroy(End(stream_)));
  EXPECT_OK(device_->DestroyEvent(event));

  CaptureMode mode = kGlobalMode;
  Context context{};
  driver_->api().cuThreadExchangeStreamCaptureMode(&mode);
  driver_->api().cuCtxGetCurrent(&context);
  EXPECT_EQ(mode, kGlobalMode);
  EXPECT_EQ(context, Context{});
}

TEST_F(CudaTest, TheSameCallWithoutRelaxedModeBreaksTheCapture) {
  ASSERT_OK(Begin(stream_));
  DeviceAddress address{};
  Context popped{};
  driver_->api().cuCtxPushCurrent_v2(driver_->context());
  EXPECT_EQ(driver_->api().cuMemAlloc_v2(&address, 512), kCaptureUnsupported);
  driver_->api().cuCtxPopCurrent_v2(&popped);
  EXPECT_NE(device_->DescribeStream(stream_).value().capture, 0);
  EXPECT_EQ(device_->WatchCapture(stream_).value()->state(), State::kDestroyed);
  EXPECT_THAT(End(stream_), StatusIs(absl::StatusCode::kFailedPrecondition, "901"));
}

TEST_F(CudaTest, TheDefaultStreamIsLeftAloneWhileABlockingStreamIsCaptured) {
  StreamHandle blocking{};
  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuStreamCreate, &blocking, 0));
  ASSERT_OK_AND_ASSIGN(const EventHandle event, device_->CreateEvent());
  ASSERT_OK(Begin(blocking));
  EXPECT_OK(device_->DescribeStream(StreamHandle{}));
  EXPECT_FALSE(device_->RecordEvent(event, StreamHandle{}).ok());
  EXPECT_FALSE(device_->SynchronizeDevice().ok());
  EXPECT_OK(Destroy(End(blocking)));
  EXPECT_OK(device_->DestroyEvent(event));
  EXPECT_OK(device_->DestroyStream(blocking));
}

TEST_F(CudaTest, APeerReachesPagesMappedBeforeAndAfterItWasConnected) {
  const auto peer = OpenCudaDevice({.ordinal = 1, .library = Library()});
  if (ChosenLibrary() != nullptr && !peer.ok()) GTEST_SKIP() << "one GPU";
  ASSERT_OK(peer);
  const uint64_t page = device_->properties().page_bytes;
  ASSERT_OK_AND_ASSIGN(const DeviceAddress base, device_->ReserveAddresses(3 * page));
  ASSERT_OK_AND_ASSIGN(const PhysicalHandle physical, device_->CreatePhysical(page));
  const auto map = [&](DeviceAddress address) {
    EXPECT_OK(device_->Map({address, page}, physical));
    EXPECT_OK(device_->EnableAccess({address, page}));
  };
  const auto peer_reaches = [&](DeviceAddress address) {
    uint64_t flags = 0;
    const Location location = {.id = 1};
    EXPECT_OK(BERTH_CUDA_CALL(*driver_, cuMemGetAccess, &flags, &location, address));
    return flags != 0;
  };
  map(base);
  map(base + 2 * page);
  ASSERT_OK(device_->Unmap({base + 2 * page, page}));
  EXPECT_FALSE(peer_reaches(base));
  const absl::Status connected = ConnectCudaDevices(**peer, *device_);
  EXPECT_TRUE(connected.ok() || (ChosenLibrary() && absl::IsUnimplemented(connected))) << connected;
  map(base + page);
  EXPECT_EQ(peer_reaches(base), connected.ok());
  EXPECT_EQ(peer_reaches(base + page), connected.ok());
  EXPECT_OK(device_->Unmap({base, 2 * page}));
  EXPECT_OK(device_->ReleasePhysical(physical));
  EXPECT_OK(device_->FreeAddresses({base, 3 * page}));

  EXPECT_THAT((*peer)->DescribeStream(stream_),
              StatusIs(absl::StatusCode::kInvalidArgument, "stream of CUDA device 0"));
}

TEST_F(CudaTest, ABadKernelIsNamed) {
  for (const KernelSource& source :
       {KernelSource{.name = "mine"}, KernelSource{.name = "mine", .image = kAddPtx}}) {
    EXPECT_THAT(device_->LoadKernel(source),
                StatusIs(absl::StatusCode::kInvalidArgument, "kernel 'mine'"));
  }
}

}  // namespace
}  // namespace berth::cuda
