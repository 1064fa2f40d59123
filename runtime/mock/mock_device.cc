#include "berth/runtime/mock/mock_device.h"

#include <utility>

namespace berth {

using ::testing::Invoke;

MockDevice::MockDevice() {
  ON_CALL(*this, properties).WillByDefault(testing::ReturnRefOfCopy(DeviceProperties{"mock"}));
}

MockDevice::MockDevice(std::shared_ptr<Device> delegate) : delegate_(std::move(delegate)) {
  Device* real = delegate_.get();
  ON_CALL(*this, properties).WillByDefault(Invoke(real, &Device::properties));
  ON_CALL(*this, GetMemoryInfo).WillByDefault(Invoke(real, &Device::GetMemoryInfo));
  ON_CALL(*this, Allocate).WillByDefault(Invoke(real, &Device::Allocate));
  ON_CALL(*this, Free).WillByDefault(Invoke(real, &Device::Free));
  ON_CALL(*this, ReserveAddresses).WillByDefault(Invoke(real, &Device::ReserveAddresses));
  ON_CALL(*this, FreeAddresses).WillByDefault(Invoke(real, &Device::FreeAddresses));
  ON_CALL(*this, CreatePhysical).WillByDefault(Invoke(real, &Device::CreatePhysical));
  ON_CALL(*this, ReleasePhysical).WillByDefault(Invoke(real, &Device::ReleasePhysical));
  ON_CALL(*this, Map).WillByDefault(Invoke(real, &Device::Map));
  ON_CALL(*this, EnableAccess).WillByDefault(Invoke(real, &Device::EnableAccess));
  ON_CALL(*this, Unmap).WillByDefault(Invoke(real, &Device::Unmap));
  ON_CALL(*this, CreateStream).WillByDefault(Invoke(real, &Device::CreateStream));
  ON_CALL(*this, DestroyStream).WillByDefault(Invoke(real, &Device::DestroyStream));
  ON_CALL(*this, SynchronizeStream).WillByDefault(Invoke(real, &Device::SynchronizeStream));
  ON_CALL(*this, SynchronizeDevice).WillByDefault(Invoke(real, &Device::SynchronizeDevice));
  ON_CALL(*this, DescribeStream).WillByDefault(Invoke(real, &Device::DescribeStream));
  ON_CALL(*this, WatchCapture).WillByDefault(Invoke(real, &Device::WatchCapture));
  ON_CALL(*this, WatchOpenCaptures).WillByDefault(Invoke(real, &Device::WatchOpenCaptures));
  ON_CALL(*this, CreateEvent).WillByDefault(Invoke(real, &Device::CreateEvent));
  ON_CALL(*this, DestroyEvent).WillByDefault(Invoke(real, &Device::DestroyEvent));
  ON_CALL(*this, RecordEvent).WillByDefault(Invoke(real, &Device::RecordEvent));
  ON_CALL(*this, RecordDeviceEvent).WillByDefault(Invoke(real, &Device::RecordDeviceEvent));
  ON_CALL(*this, WaitEvent).WillByDefault(Invoke(real, &Device::WaitEvent));
  ON_CALL(*this, IsEventComplete).WillByDefault(Invoke(real, &Device::IsEventComplete));
  ON_CALL(*this, SynchronizeEvent).WillByDefault(Invoke(real, &Device::SynchronizeEvent));
  ON_CALL(*this, SynchronizeEventUntil).WillByDefault(Invoke(real, &Device::SynchronizeEventUntil));
  ON_CALL(*this, Write).WillByDefault(Invoke(real, &Device::Write));
  ON_CALL(*this, Read).WillByDefault(Invoke(real, &Device::Read));
  ON_CALL(*this, Copy).WillByDefault(Invoke(real, &Device::Copy));
  ON_CALL(*this, Upload).WillByDefault(Invoke(real, &Device::Upload));
  ON_CALL(*this, LoadKernel).WillByDefault(Invoke(real, &Device::LoadKernel));
  ON_CALL(*this, UnloadKernel).WillByDefault(Invoke(real, &Device::UnloadKernel));
  ON_CALL(*this, Launch).WillByDefault(Invoke(real, &Device::Launch));
  ON_CALL(*this, LaunchRefresh).WillByDefault(Invoke(real, &Device::LaunchRefresh));
  ON_CALL(*this, LaunchScatter).WillByDefault(Invoke(real, &Device::LaunchScatter));
  ON_CALL(*this, Translate).WillByDefault(Invoke(real, &Device::Translate));
  ON_CALL(*this, CreateGraph).WillByDefault(Invoke(real, &Device::CreateGraph));
  ON_CALL(*this, UpdateGraph).WillByDefault(Invoke(real, &Device::UpdateGraph));
  ON_CALL(*this, LaunchGraph).WillByDefault(Invoke(real, &Device::LaunchGraph));
  ON_CALL(*this, DestroyGraph).WillByDefault(Invoke(real, &Device::DestroyGraph));
}

MockDevice::~MockDevice() = default;

}  // namespace berth
