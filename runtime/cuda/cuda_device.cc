#include "berth/runtime/cuda/cuda_device.h"

#include <utility>
#include <vector>

#include "berth/base/status_macros.h"
#include "berth/runtime/common/checks.h"
#include "berth/runtime/common/pages.h"
#include "berth/runtime/cuda/capture.h"
#include "berth/runtime/cuda/driver.h"
#include "berth/runtime/cuda/kernels.h"
#include "berth/runtime/cuda/mappings.h"

namespace berth {
namespace cuda {
namespace {

class CudaDevice final : public Device {
 public:
  CudaDevice(std::shared_ptr<const Driver> driver, int ordinal)
      : driver_(std::move(driver)),
        properties_{
            .name = "cuda",
            .ordinal = ordinal,
            .capabilities = {.refresh_kernel = true, .scatter_kernel = true, .graphs = true},
            .max_inline_refresh_bytes = kMaxInlineRefreshBytes},
        physical_{.location = {.id = driver_->device()}},
        captures_(std::make_shared<CaptureObserver>(driver_)),
        mappings_(*driver_),
        kernels_(*driver_) {}

  ~CudaDevice() override {
    if (transfers_ != StreamHandle{}) DestroyStream(transfers_).IgnoreError();
  }

  absl::Status Start(const CudaOptions& options) {
    int supported = 0;
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuDeviceGetAttribute, &supported,
                                          kVirtualMemoryAttribute, driver_->device()));
    if (supported != 0 && options.require_peer_access_for_virtual_memory) {
      BERTH_ASSIGN_OR_RETURN(supported, mappings_.IsReachableFromAllDevices());
    }
    properties_.capabilities.virtual_memory = supported != 0;
    properties_.capabilities.device_events = driver_->api().cuCtxRecordEvent != nullptr;
    if (supported != 0) {
      BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuMemGetAllocationGranularity,
                                            &properties_.page_bytes, &physical_,
                                            kMinimumGranularity));
    }
    BERTH_ASSIGN_OR_RETURN(transfers_, CreateStream());
    return absl::OkStatus();
  }

  absl::Status AddPeer(const CudaDevice& peer) {
    if (!properties_.capabilities.virtual_memory) return absl::OkStatus();
    return mappings_.AddPeer(peer.driver_->device());
  }

  const Driver& driver() const { return *driver_; }

  const DeviceProperties& properties() const override { return properties_; }

  absl::StatusOr<MemoryInfo> GetMemoryInfo(MemoryType type) override {
    if (IsHostMemory(type)) return HostMemoryInfo();
    MemoryInfo info;
    BERTH_RETURN_IF_ERROR(
        BERTH_CUDA_CALL(*driver_, cuMemGetInfo_v2, &info.free_bytes, &info.total_bytes));
    return info;
  }

  // A GPU has one kind of memory, and can address all pinned memory.
  absl::StatusOr<DeviceAddress> Allocate(MemoryType type, uint64_t bytes) override {
    BERTH_RETURN_IF_ERROR(CheckAllocation(properties_, type, bytes));
    DeviceAddress address{};
    BERTH_RETURN_IF_ERROR(
        IsHostMemory(type)
            ? BERTH_CUDA_CALL(*driver_, cuMemHostAlloc, &address, bytes, kPortableMappedHostMemory)
            : BERTH_CUDA_CALL(*driver_, cuMemAlloc_v2, &address, bytes));
    return address;
  }

  absl::Status Free(MemoryType type, DeviceAddress address) override {
    return IsHostMemory(type) ? BERTH_CUDA_CALL(*driver_, cuMemFreeHost, address)
                              : BERTH_CUDA_CALL(*driver_, cuMemFree_v2, address);
  }

  absl::StatusOr<DeviceAddress> ReserveAddresses(uint64_t bytes) override {
    BERTH_RETURN_IF_ERROR(CheckPages(properties_, bytes));
    DeviceAddress address{};
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuMemAddressReserve, &address, bytes,
                                          properties_.page_bytes, DeviceAddress{}, 0));
    return address;
  }

  absl::Status FreeAddresses(AddressRange range) override {
    return BERTH_CUDA_CALL(*driver_, cuMemAddressFree, range.address, range.bytes);
  }

  absl::StatusOr<PhysicalHandle> CreatePhysical(uint64_t bytes) override {
    BERTH_RETURN_IF_ERROR(CheckPages(properties_, bytes));
    PhysicalHandle physical{};
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuMemCreate, &physical, bytes, &physical_, 0));
    return physical;
  }

  absl::Status ReleasePhysical(PhysicalHandle physical) override {
    return BERTH_CUDA_CALL(*driver_, cuMemRelease, physical);
  }

  absl::Status Map(AddressRange range, PhysicalHandle physical) override {
    return mappings_.Map(range, physical);
  }

  absl::Status EnableAccess(AddressRange range) override { return mappings_.EnableAccess(range); }

  absl::Status Unmap(AddressRange range) override { return mappings_.Unmap(range); }

  absl::StatusOr<StreamHandle> CreateStream() override {
    StreamHandle stream{};
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuStreamCreate, &stream, kNonBlockingStream));
    return stream;
  }

  absl::Status DestroyStream(StreamHandle stream) override {
    BERTH_RETURN_IF_ERROR(CheckNotDefault(stream));
    return BERTH_CUDA_CALL(*driver_, cuStreamDestroy_v2, stream);
  }

  absl::Status SynchronizeStream(StreamHandle stream) override {
    BERTH_RETURN_IF_ERROR(captures_->CheckUsable(stream));
    return BERTH_CUDA_CALL(*driver_, cuStreamSynchronize, stream);
  }

  absl::Status SynchronizeDevice() override {
    BERTH_RETURN_IF_ERROR(captures_->CheckNoneOpen());
    return BERTH_CUDA_CALL(*driver_, cuCtxSynchronize);
  }

  absl::StatusOr<StreamInfo> DescribeStream(StreamHandle stream) override {
    return captures_->Describe(stream);
  }

  absl::StatusOr<std::shared_ptr<CaptureWatch>> WatchCapture(StreamHandle stream) override {
    return captures_->Watch(stream);
  }

  absl::StatusOr<EventHandle> CreateEvent() override {
    EventHandle event{};
    BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(*driver_, cuEventCreate, &event, kUntimedEvent));
    return event;
  }

  absl::Status DestroyEvent(EventHandle event) override {
    return BERTH_CUDA_CALL(*driver_, cuEventDestroy_v2, event);
  }

  absl::Status RecordEvent(EventHandle event, StreamHandle stream) override {
    BERTH_RETURN_IF_ERROR(captures_->CheckUsable(stream));
    return BERTH_CUDA_CALL(*driver_, cuEventRecord, event, stream);
  }

  absl::Status RecordDeviceEvent(EventHandle event) override {
    if (!properties_.capabilities.device_events) return Lacks(properties_, "device-wide events");
    BERTH_RETURN_IF_ERROR(captures_->CheckNoneOpen());
    return BERTH_CUDA_CALL(*driver_, cuCtxRecordEvent, driver_->context(), event);
  }

  absl::Status WaitEvent(StreamHandle stream, EventHandle event) override {
    BERTH_RETURN_IF_ERROR(captures_->CheckUsable(stream));
    return BERTH_CUDA_CALL(*driver_, cuStreamWaitEvent, stream, event, 0);
  }

  absl::StatusOr<bool> IsEventComplete(EventHandle event) override {
    const Driver::Scope scope(*driver_);
    const Result result = driver_->api().cuEventQuery(event);
    if (result == kNotReady) return false;
    BERTH_RETURN_IF_ERROR(driver_->Check("cuEventQuery", result));
    return true;
  }

  absl::Status SynchronizeEvent(EventHandle event) override {
    return BERTH_CUDA_CALL(*driver_, cuEventSynchronize, event);
  }

  absl::Status Write(DeviceAddress to, std::span<const std::byte> from) override {
    return Transfer({to, AddressOf(from.data()), from.size()});
  }

  absl::Status Read(std::span<std::byte> to, DeviceAddress from) override {
    return Transfer({AddressOf(to.data()), from, to.size()});
  }

  absl::Status Copy(StreamHandle stream, const MemoryCopy& copy) override {
    if (copy.bytes == 0) return absl::OkStatus();
    return BERTH_CUDA_CALL(*driver_, cuMemcpyAsync, copy.to, copy.from, copy.bytes, stream);
  }

  // The driver stages only pageable memory, which `from` need not be. A captured copy would read
  // its source at every replay.
  absl::Status Upload(StreamHandle stream, DeviceAddress to,
                      std::span<const std::byte> from) override {
    BERTH_ASSIGN_OR_RETURN(const StreamInfo info, DescribeStream(stream));
    if (info.capture != 0) return absl::FailedPreconditionError("an upload cannot be captured");
    const std::vector<std::byte> pageable(std::from_range, from);
    return Copy(stream, {to, AddressOf(pageable.data()), pageable.size()});
  }

  absl::StatusOr<KernelHandle> LoadKernel(const KernelSource& source) override {
    if (source.image.empty()) return NoForm(properties_, source, "image");
    return kernels_.Load(source);
  }

  absl::Status UnloadKernel(KernelHandle kernel) override { return kernels_.Unload(kernel); }

  absl::Status Launch(StreamHandle stream, const KernelLaunch& launch) override {
    return kernels_.Launch(stream, launch);
  }

  absl::Status LaunchRefresh(StreamHandle stream, const RefreshLaunch& launch) override {
    BERTH_RETURN_IF_ERROR(CheckRefresh(properties_, launch));
    return kernels_.LaunchRefresh(stream, launch);
  }

  absl::Status LaunchScatter(StreamHandle stream, const ScatterLaunch& launch) override {
    return kernels_.LaunchScatter(stream, launch);
  }

  absl::Status Translate(StreamHandle, AddressRange) override {
    return Lacks(properties_, "address translation");
  }

  absl::StatusOr<GraphHandle> CreateGraph(std::span<const GraphNode> nodes) override {
    BERTH_RETURN_IF_ERROR(CheckGraph(properties_, nodes));
    return kernels_.CreateGraph(nodes);
  }

  absl::Status UpdateGraph(GraphHandle graph, uint32_t index, const GraphNode& node) override {
    return kernels_.UpdateGraph(graph, index, node);
  }

  absl::Status LaunchGraph(StreamHandle stream, GraphHandle graph) override {
    return kernels_.LaunchGraph(stream, graph);
  }

  absl::Status DestroyGraph(GraphHandle graph) override { return kernels_.DestroyGraph(graph); }

 private:
  // The driver's blocking copies wait for the default stream, and may return before the bytes have
  // arrived.
  absl::Status Transfer(const MemoryCopy& copy) {
    BERTH_RETURN_IF_ERROR(Copy(transfers_, copy));
    return SynchronizeStream(transfers_);
  }

  const std::shared_ptr<const Driver> driver_;
  DeviceProperties properties_;
  const AllocationProperties physical_;
  const std::shared_ptr<CaptureObserver> captures_;
  Mappings mappings_;
  Kernels kernels_;
  StreamHandle transfers_{};
};

}  // namespace
}  // namespace cuda

absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(const CudaOptions& options) {
  BERTH_ASSIGN_OR_RETURN(auto driver, cuda::Driver::Open(options.library, options.ordinal));
  auto device = std::make_shared<cuda::CudaDevice>(std::move(driver), options.ordinal);
  BERTH_RETURN_IF_ERROR(device->Start(options));
  return device;
}

absl::Status ConnectCudaDevices(Device& first, Device& second) {
  auto* one = dynamic_cast<cuda::CudaDevice*>(&first);
  auto* other = dynamic_cast<cuda::CudaDevice*>(&second);
  if (one == nullptr || other == nullptr)
    return absl::InvalidArgumentError("only two CUDA devices can be connected");
  BERTH_RETURN_IF_ERROR(one->AddPeer(*other));
  return other->AddPeer(*one);
}

bool IsCudaDefaultStream(StreamHandle stream) { return cuda::IsDefault(stream); }

absl::StatusOr<int> GetCudaStreamOrdinal(Device& device, StreamHandle stream) {
  const auto* cuda_device = dynamic_cast<cuda::CudaDevice*>(&device);
  if (cuda_device == nullptr) {
    return absl::InvalidArgumentError("GetCudaStreamOrdinal: `device` is not a CUDA device");
  }
  return cuda_device->driver().GetStreamDevice(stream);
}

}  // namespace berth
