#include "berth/runtime/ascend/ascend_device.h"

#include <stdlib.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/ascend/acl.h"
#include "berth/runtime/ascend/copier.h"
#include "berth/runtime/ascend/events.h"
#include "berth/runtime/common/checks.h"
#include "berth/runtime/common/handle_table.h"
#include "berth/runtime/common/pages.h"

namespace berth {
namespace ascend {
namespace {

// ACL loads binaries from files.
absl::StatusOr<Binary> LoadBinary(const Acl& acl, const std::string& image) {
  std::error_code ignored;
  std::string folder = std::filesystem::temp_directory_path(ignored) / "berth-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return SystemError("mkdtemp");
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder, ignored); };
  const std::string path = folder + "/kernel.o";
  BERTH_RETURN_IF_ERROR(WriteFile(path, image));
  Binary binary{};
  BERTH_RETURN_IF_ERROR(
      BERTH_ACL_CALL(acl, aclrtBinaryLoadFromFile, path.c_str(), nullptr, &binary));
  return binary;
}

class AscendDevice final : public Device {
 public:
  AscendDevice(const Acl& acl, int ordinal)
      : acl_(acl),
        properties_{.name = "ascend",
                    .ordinal = ordinal,
                    .capabilities = {.host_svm = false},
                    .alignment = kAlignment,
                    .tail_padding = kTailPadding},
        physical_{.device = static_cast<uint32_t>(ordinal)} {
    // A product without virtual memory may have the functions, and refuse them.
    size_t page_bytes = 0;
    if (acl_.has_virtual_memory_functions() &&
        BERTH_ACL_CALL(acl_, aclrtMemGetAllocationGranularity, &physical_, kMinimumGranularity,
                       &page_bytes)
            .ok()) {
      properties_.capabilities.virtual_memory = true;
      properties_.page_bytes = page_bytes;
    }
  }

  ~AscendDevice() override { SynchronizeDevice().IgnoreError(); }

  const DeviceProperties& properties() const override { return properties_; }

  absl::StatusOr<MemoryInfo> GetMemoryInfo(MemoryType type) override {
    if (IsHostMemory(type)) return HostMemoryInfo();
    MemoryInfo info;
    BERTH_RETURN_IF_ERROR(
        BERTH_ACL_CALL(acl_, aclrtGetMemInfo, kHbmAttribute, &info.free_bytes, &info.total_bytes));
    return info;
  }

  // The public calls cannot choose among the device's memories. aclrtMalloc adds the padding.
  absl::StatusOr<DeviceAddress> Allocate(MemoryType type, uint64_t bytes) override {
    BERTH_RETURN_IF_ERROR(CheckAllocation(properties_, type, bytes));
    DeviceAddress address{};
    if (IsHostMemory(type)) {
      BERTH_RETURN_IF_ERROR(BERTH_ACL_CALL(acl_, aclrtMallocHost, &address, bytes));
      copier_.AddPinned({address, bytes});
    } else {
      BERTH_RETURN_IF_ERROR(BERTH_ACL_CALL(acl_, aclrtMalloc, &address, bytes, kHugePagesFirst));
    }
    return address;
  }

  absl::Status Free(MemoryType type, DeviceAddress address) override {
    if (!IsHostMemory(type)) return BERTH_ACL_CALL(acl_, aclrtFree, address);
    copier_.RemovePinned(address);  // First: another thread may get the address next.
    return BERTH_ACL_CALL(acl_, aclrtFreeHost, address);
  }

  absl::StatusOr<DeviceAddress> ReserveAddresses(uint64_t bytes) override {
    BERTH_RETURN_IF_ERROR(CheckPages(properties_, bytes));
    DeviceAddress address{};
    BERTH_RETURN_IF_ERROR(BERTH_ACL_CALL(acl_, aclrtReserveMemAddress, &address, bytes, 0,
                                         DeviceAddress{}, kHugePageReservation));
    return address;
  }

  absl::Status FreeAddresses(AddressRange range) override {
    return BERTH_ACL_CALL(acl_, aclrtReleaseMemAddress, range.address);
  }

  absl::StatusOr<PhysicalHandle> CreatePhysical(uint64_t bytes) override {
    BERTH_RETURN_IF_ERROR(CheckPages(properties_, bytes));
    PhysicalHandle physical{};
    BERTH_RETURN_IF_ERROR(
        BERTH_ACL_CALL(acl_, aclrtMallocPhysical, &physical, bytes, &physical_, 0));
    return physical;
  }

  absl::Status ReleasePhysical(PhysicalHandle physical) override {
    return BERTH_ACL_CALL(acl_, aclrtFreePhysical, physical);
  }

  absl::Status Map(AddressRange range, PhysicalHandle physical) override {
    std::lock_guard lock(mutex_);
    BERTH_RETURN_IF_ERROR(
        BERTH_ACL_CALL(acl_, aclrtMapMem, range.address, range.bytes, 0, physical, 0));
    mappings_[range.address] = range.bytes;
    return absl::OkStatus();
  }

  // A mapping is accessible from the start.
  absl::Status EnableAccess(AddressRange range) override {
    std::lock_guard lock(mutex_);
    return CheckWholeMappings(range);
  }

  absl::Status Unmap(AddressRange range) override {
    std::lock_guard lock(mutex_);
    BERTH_RETURN_IF_ERROR(CheckWholeMappings(range));
    for (DeviceAddress at = range.address; at != range.end();) {
      BERTH_RETURN_IF_ERROR(BERTH_ACL_CALL(acl_, aclrtUnmapMem, at));
      at = at + mappings_.extract(at).mapped();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<StreamHandle> CreateStream() override {
    StreamHandle stream{};
    BERTH_RETURN_IF_ERROR(BERTH_ACL_CALL(acl_, aclrtCreateStream, &stream));
    ForgetId(stream);
    return stream;
  }

  // ACL wants a stream idle first. It is destroyed even if its work failed.
  absl::Status DestroyStream(StreamHandle stream) override {
    BERTH_RETURN_IF_ERROR(CheckNotDefault(stream));
    absl::Status status = SynchronizeStream(stream);
    ForgetId(stream);
    status.Update(BERTH_ACL_CALL(acl_, aclrtDestroyStream, stream));
    return status;
  }

  absl::Status SynchronizeStream(StreamHandle stream) override {
    return BERTH_ACL_CALL(acl_, aclrtSynchronizeStream, stream);
  }

  absl::Status SynchronizeDevice() override { return BERTH_ACL_CALL(acl_, aclrtSynchronizeDevice); }

  // ACL has no lasting identity for a stream, so two foreign streams with one handle get one id.
  // That is safe: the first had to be idle when it was destroyed.
  absl::StatusOr<StreamInfo> DescribeStream(StreamHandle stream) override {
    BERTH_ASSIGN_OR_RETURN(const uint64_t capture, GetCapture(stream));
    std::lock_guard lock(ids_mutex_);
    const auto [entry, added] = ids_.try_emplace(stream);
    if (added) entry->second = StreamId{++last_id_};
    return StreamInfo{entry->second, capture};
  }

  absl::StatusOr<std::shared_ptr<CaptureWatch>> WatchCapture(StreamHandle stream) override {
    BERTH_ASSIGN_OR_RETURN(const uint64_t capture, GetCapture(stream));
    if (capture == 0) return NotCapturing();
    return absl::UnimplementedError(
        "the stream is being captured, and the ascend back end cannot track how long a captured "
        "model uses its memory; allocate before aclmdlRICaptureBegin and free after "
        "aclmdlRIDestroy");
  }

  absl::StatusOr<EventHandle> CreateEvent() override { return events_.Create(); }
  absl::Status DestroyEvent(EventHandle event) override { return events_.Destroy(event); }
  absl::Status RecordEvent(EventHandle event, StreamHandle stream) override {
    return events_.Record(event, stream);
  }
  absl::Status WaitEvent(StreamHandle stream, EventHandle event) override {
    return events_.Wait(stream, event);
  }
  absl::StatusOr<bool> IsEventComplete(EventHandle event) override {
    return events_.IsComplete(event);
  }
  absl::Status SynchronizeEvent(EventHandle event) override { return events_.Synchronize(event); }

  absl::Status Write(DeviceAddress to, std::span<const std::byte> from) override {
    return Transfer({to, AddressOf(from.data()), from.size()},
                    copier_.IsPinned(to) ? kHostToHost : kHostToDevice);
  }

  absl::Status Read(std::span<std::byte> to, DeviceAddress from) override {
    return Transfer({AddressOf(to.data()), from, to.size()},
                    copier_.IsPinned(from) ? kHostToHost : kDeviceToHost);
  }

  absl::Status Copy(StreamHandle stream, const MemoryCopy& copy) override {
    return copier_.Queue(stream, copy);
  }

  absl::Status Upload(StreamHandle stream, DeviceAddress to,
                      std::span<const std::byte> from) override {
    return copier_.Queue(stream, {to, AddressOf(from.data()), from.size()}, kStagedToDevice);
  }

  absl::StatusOr<KernelHandle> LoadKernel(const KernelSource& source) override {
    if (source.image.empty()) return NoForm(properties_, source, "image");
    Kernel kernel;
    BERTH_ASSIGN_OR_RETURN(kernel.binary, LoadBinary(acl_, source.image));
    const absl::Status found = BERTH_ACL_CALL(acl_, aclrtBinaryGetFunction, kernel.binary,
                                              source.name.c_str(), &kernel.function);
    if (!found.ok()) {
      BERTH_ACL_CALL(acl_, aclrtBinaryUnLoad, kernel.binary).IgnoreError();
      return found;
    }
    std::lock_guard lock(mutex_);
    auto [handle, slot] = kernels_.Add();
    slot = kernel;
    return handle;
  }

  absl::Status UnloadKernel(KernelHandle handle) override {
    std::lock_guard lock(mutex_);
    BERTH_ASSIGN_OR_RETURN(const Kernel* kernel, kernels_.Get(handle));
    BERTH_RETURN_IF_ERROR(BERTH_ACL_CALL(acl_, aclrtBinaryUnLoad, kernel->binary));
    return kernels_.Remove(handle);
  }

  absl::Status Launch(StreamHandle stream, const KernelLaunch& launch) override {
    BERTH_ASSIGN_OR_RETURN(const Kernel* kernel, kernels_.Get(launch.kernel));
    const auto [x, y, z] = launch.shape.blocks;
    return BERTH_ACL_CALL(acl_, aclrtLaunchKernelWithHostArgs, kernel->function, x * y * z, stream,
                          nullptr, launch.arguments.data(), launch.arguments.size(), nullptr, 0);
  }

  absl::Status LaunchRefresh(StreamHandle, const RefreshLaunch&) override {
    return Lacks(properties_, "refresh kernel");
  }
  absl::Status LaunchScatter(StreamHandle, const ScatterLaunch&) override {
    return Lacks(properties_, "scatter kernel");
  }
  absl::Status Translate(StreamHandle, AddressRange) override {
    return Lacks(properties_, "address translation");
  }
  absl::StatusOr<GraphHandle> CreateGraph(std::span<const GraphNode>) override {
    return NoGraphs();
  }
  absl::Status UpdateGraph(GraphHandle, uint32_t, const GraphNode&) override { return NoGraphs(); }
  absl::Status LaunchGraph(StreamHandle, GraphHandle) override { return NoGraphs(); }
  absl::Status DestroyGraph(GraphHandle) override { return NoGraphs(); }

 private:
  struct Kernel {
    Binary binary{};
    Function function{};
  };

  absl::Status NoGraphs() const { return Lacks(properties_, "graphs"); }

  // As StreamInfo::capture. A library or a product without the query cannot capture either.
  absl::StatusOr<uint64_t> GetCapture(StreamHandle stream) {
    if (stream == StreamHandle{} || !supports_capture_) return 0;
    CaptureStatus capture_status = kNotCapturing;
    Model model{};
    const absl::Status status =
        BERTH_ACL_CALL(acl_, aclmdlRICaptureGetInfo, stream, &capture_status, &model);
    if (absl::IsUnimplemented(status)) {
      supports_capture_ = false;
      return 0;
    }
    BERTH_RETURN_IF_ERROR(status);
    // An invalidated capture may have no model.
    return capture_status == kNotCapturing ? 0 : std::max<uint64_t>(std::to_underlying(model), 1);
  }

  absl::Status CheckWholeMappings(AddressRange range) const {
    DeviceAddress at = range.address;
    for (auto next = mappings_.find(at); at < range.end() && next != mappings_.end();
         next = mappings_.find(at)) {
      at = at + next->second;
    }
    if (at == range.end()) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat(Describe(range), " is not a run of whole mappings"));
  }

  void ForgetId(StreamHandle stream) {
    std::lock_guard lock(ids_mutex_);
    ids_.erase(stream);
  }

  absl::Status Transfer(const MemoryCopy& copy, CopyKind kind) const {
    if (copy.bytes == 0) return absl::OkStatus();
    return BERTH_ACL_CALL(acl_, aclrtMemcpy, copy.to, copy.bytes, copy.from, copy.bytes, kind);
  }

  const Acl acl_;
  DeviceProperties properties_;
  const PhysicalProperties physical_;
  Events events_{acl_};
  Copier copier_{acl_, events_};

  std::mutex mutex_;
  std::unordered_map<DeviceAddress, uint64_t> mappings_;  // ACL undoes them one at a time.
  HandleTable<KernelHandle, Kernel> kernels_{"kernel"};

  std::atomic<bool> supports_capture_ = true;
  std::mutex ids_mutex_;
  std::unordered_map<StreamHandle, StreamId> ids_;
  uint64_t last_id_ = 0;
};

}  // namespace
}  // namespace ascend

absl::StatusOr<std::shared_ptr<Device>> OpenAscendDevice(const AscendOptions& options) {
  BERTH_ASSIGN_OR_RETURN(const ascend::Acl acl,
                         ascend::Acl::Open(options.libraries, options.ordinal));
  return std::make_shared<ascend::AscendDevice>(acl, options.ordinal);
}

}  // namespace berth
