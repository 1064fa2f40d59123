#ifndef BERTH_RUNTIME_MOCK_MOCK_DEVICE_H_
#define BERTH_RUNTIME_MOCK_MOCK_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "berth/runtime/device.h"
#include "gmock/gmock.h"

namespace berth {

// A gmock Device. Give it a real one, and every call without an action of its own goes there:
//
//   auto device = std::make_shared<testing::NiceMock<MockDevice>>(std::make_shared<SimDevice>());
//   EXPECT_CALL(*device, SynchronizeDevice).Times(0);
class MockDevice : public Device {
 public:
  MockDevice();  // Has default properties, and no other default action.
  explicit MockDevice(std::shared_ptr<Device> delegate);
  ~MockDevice() override;

  MOCK_METHOD(const DeviceProperties&, properties, (), (const, override));
  MOCK_METHOD(absl::StatusOr<MemoryInfo>, GetMemoryInfo, (MemoryType type), (override));
  MOCK_METHOD(absl::StatusOr<DeviceAddress>, Allocate, (MemoryType type, uint64_t bytes),
              (override));
  MOCK_METHOD(absl::Status, Free, (MemoryType type, DeviceAddress address), (override));
  MOCK_METHOD(absl::StatusOr<DeviceAddress>, ReserveAddresses, (uint64_t bytes), (override));
  MOCK_METHOD(absl::Status, FreeAddresses, (AddressRange range), (override));
  MOCK_METHOD(absl::StatusOr<PhysicalHandle>, CreatePhysical, (uint64_t bytes), (override));
  MOCK_METHOD(absl::Status, ReleasePhysical, (PhysicalHandle physical), (override));
  MOCK_METHOD(absl::Status, Map, (AddressRange range, PhysicalHandle physical), (override));
  MOCK_METHOD(absl::Status, EnableAccess, (AddressRange range), (override));
  MOCK_METHOD(absl::Status, Unmap, (AddressRange range), (override));
  MOCK_METHOD(absl::StatusOr<StreamHandle>, CreateStream, (), (override));
  MOCK_METHOD(absl::Status, DestroyStream, (StreamHandle stream), (override));
  MOCK_METHOD(absl::Status, SynchronizeStream, (StreamHandle stream), (override));
  MOCK_METHOD(absl::Status, SynchronizeDevice, (), (override));
  MOCK_METHOD(absl::StatusOr<StreamInfo>, DescribeStream, (StreamHandle stream), (override));
  MOCK_METHOD(absl::StatusOr<std::shared_ptr<CaptureWatch>>, WatchCapture, (StreamHandle stream),
              (override));
  MOCK_METHOD(std::vector<OpenCapture>, WatchOpenCaptures, (), (override));
  MOCK_METHOD(absl::StatusOr<EventHandle>, CreateEvent, (), (override));
  MOCK_METHOD(absl::Status, DestroyEvent, (EventHandle event), (override));
  MOCK_METHOD(absl::Status, RecordEvent, (EventHandle event, StreamHandle stream), (override));
  MOCK_METHOD(absl::Status, RecordDeviceEvent, (EventHandle event), (override));
  MOCK_METHOD(absl::Status, WaitEvent, (StreamHandle stream, EventHandle event), (override));
  MOCK_METHOD(absl::StatusOr<bool>, IsEventComplete, (EventHandle event), (override));
  MOCK_METHOD(absl::Status, SynchronizeEvent, (EventHandle event), (override));
  MOCK_METHOD(absl::StatusOr<bool>, SynchronizeEventUntil,
              (EventHandle event, std::chrono::steady_clock::time_point deadline), (override));
  MOCK_METHOD(absl::Status, Write, (DeviceAddress to, std::span<const std::byte> from), (override));
  MOCK_METHOD(absl::Status, Read, (std::span<std::byte> to, DeviceAddress from), (override));
  MOCK_METHOD(absl::Status, Copy, (StreamHandle stream, const MemoryCopy& copy), (override));
  MOCK_METHOD(absl::Status, Upload,
              (StreamHandle stream, DeviceAddress to, std::span<const std::byte> from), (override));
  MOCK_METHOD(absl::StatusOr<KernelHandle>, LoadKernel, (const KernelSource& source), (override));
  MOCK_METHOD(absl::Status, UnloadKernel, (KernelHandle kernel), (override));
  MOCK_METHOD(absl::Status, Launch, (StreamHandle stream, const KernelLaunch& launch), (override));
  MOCK_METHOD(absl::Status, LaunchRefresh, (StreamHandle stream, const RefreshLaunch& launch),
              (override));
  MOCK_METHOD(absl::Status, LaunchScatter, (StreamHandle stream, const ScatterLaunch& launch),
              (override));
  MOCK_METHOD(absl::Status, Translate, (StreamHandle stream, AddressRange range), (override));
  MOCK_METHOD(absl::StatusOr<GraphHandle>, CreateGraph, (std::span<const GraphNode> nodes),
              (override));
  MOCK_METHOD(absl::Status, UpdateGraph, (GraphHandle graph, uint32_t index, const GraphNode& node),
              (override));
  MOCK_METHOD(absl::Status, LaunchGraph, (StreamHandle stream, GraphHandle graph), (override));
  MOCK_METHOD(absl::Status, DestroyGraph, (GraphHandle graph), (override));

 private:
  std::shared_ptr<Device> delegate_;
};

}  // namespace berth

#endif  // BERTH_RUNTIME_MOCK_MOCK_DEVICE_H_
