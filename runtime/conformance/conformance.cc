// The fixture, and the tests of memory. Those of queued work are in work_conformance.cc.

#include "berth/runtime/conformance/conformance.h"

#include <array>
#include <cstring>
#include <set>

#include "berth/base/status_matchers.h"

namespace berth {

using ::testing::ElementsAre;

void DeviceConformance::SetUp() { ASSERT_OK_AND_ASSIGN(device_, GetParam().open()); }

void DeviceConformance::TearDown() {
  if (device_ == nullptr) return;
  EXPECT_OK(device_->SynchronizeDevice());
  for (; !cleanups_.empty(); cleanups_.pop_back()) EXPECT_OK(cleanups_.back()());
  if (GetParam().verify) GetParam().verify(*device_);
}

DeviceAddress DeviceConformance::NewMemory(uint64_t bytes, MemoryType type) {
  const DeviceAddress address = device_->Allocate(type, bytes).value();
  cleanups_.push_back([=, this] { return device_->Free(type, address); });
  return address;
}

DeviceAddress DeviceConformance::NewWords(const std::vector<uint64_t>& words) {
  const DeviceAddress address = NewMemory(words.size() * sizeof(uint64_t));
  EXPECT_OK(device_->Write(address, std::as_bytes(std::span(words))));
  return address;
}

StreamHandle DeviceConformance::NewStream() {
  const StreamHandle stream = device_->CreateStream().value();
  cleanups_.push_back([=, this] { return device_->DestroyStream(stream); });
  return stream;
}

EventHandle DeviceConformance::NewEvent() {
  const EventHandle event = device_->CreateEvent().value();
  cleanups_.push_back([=, this] { return device_->DestroyEvent(event); });
  return event;
}

KernelHandle DeviceConformance::LoadAdd() {
  const auto add = [device = device_.get()](std::span<const std::byte> bytes) {
    std::array<uint64_t, 3> arguments;
    std::memcpy(arguments.data(), bytes.data(), sizeof(arguments));
    uint64_t value = 0;
    const auto value_bytes = std::as_writable_bytes(std::span(&value, 1));
    BERTH_RETURN_IF_ERROR(device->Read(value_bytes, DeviceAddress{arguments[1]}));
    value += arguments[2];
    return device->Write(DeviceAddress{arguments[0]}, value_bytes);
  };
  const KernelHandle kernel = device_->LoadKernel({"add", add, GetParam().add_image}).value();
  cleanups_.push_back([=, this] { return device_->UnloadKernel(kernel); });
  return kernel;
}

bool DeviceConformance::can_launch() const {
  return GetParam().runs_host_functions || !GetParam().add_image.empty();
}

std::vector<uint64_t> DeviceConformance::ReadWords(DeviceAddress address, size_t count) {
  std::vector<uint64_t> words(count);
  EXPECT_OK(device_->Read(std::as_writable_bytes(std::span(words)), address));
  return words;
}

namespace {

TEST_P(DeviceConformance, EveryMemoryTypeIsAlignedAndKeepsItsBytes) {
  for (int index = 0; index < kMemoryTypeCount; ++index) {
    const auto type = static_cast<MemoryType>(index);
    if (type == MemoryType::kHostSvm && !capabilities().host_svm) continue;
    SCOPED_TRACE(Name(type));
    std::set<DeviceAddress> addresses;
    for (uint64_t bytes : {8, 1000, 3 << 20}) {
      const DeviceAddress address = NewMemory(bytes, type);
      EXPECT_EQ(Bits(address) % device_->properties().alignment, 0);
      EXPECT_TRUE(addresses.insert(address).second);
      ASSERT_OK(device_->Write(address + (bytes - 8), std::as_bytes(std::span(&bytes, 1))));
      EXPECT_THAT(ReadWords(address + (bytes - 8), 1), ElementsAre(bytes));
    }
  }
}

TEST_P(DeviceConformance, TheHostCanDereferencePinnedAndSharedMemory) {
  for (MemoryType type : {MemoryType::kPinnedHost, MemoryType::kHostSvm}) {
    if (type == MemoryType::kHostSvm && !capabilities().host_svm) continue;
    const DeviceAddress address = NewMemory(8, type);
    *PointerTo<uint64_t>(address) = 42;
    EXPECT_THAT(ReadWords(address, 1), ElementsAre(42));
  }
}

TEST_P(DeviceConformance, LackOfMemoryIsResourceExhaustedAndHarmless) {
  ASSERT_OK_AND_ASSIGN(const MemoryInfo info, device_->GetMemoryInfo(MemoryType::kHbm));
  EXPECT_GT(info.free_bytes, 0);
  EXPECT_LE(info.free_bytes, info.total_bytes);
  const auto exhausted = StatusIs(absl::StatusCode::kResourceExhausted, "");
  EXPECT_THAT(device_->Allocate(MemoryType::kHbm, 2 * info.total_bytes), exhausted);
  if (capabilities().virtual_memory) {
    const uint64_t page = device_->properties().page_bytes;
    EXPECT_THAT(device_->CreatePhysical(2 * info.total_bytes / page * page), exhausted);
  }
  EXPECT_THAT(ReadWords(NewWords({7}), 1), ElementsAre(7));
}

TEST_P(DeviceConformance, OtherErrorsAreNotLackOfMemory) {
  const auto invalid = StatusIs(absl::StatusCode::kInvalidArgument, "");
  EXPECT_THAT(device_->Allocate(MemoryType::kHbm, 0), invalid);
  EXPECT_THAT(device_->Free(MemoryType::kHbm, NewMemory(4096) + 1024), invalid);
  EXPECT_THAT(device_->DestroyStream(StreamHandle{}), invalid);
}

TEST_P(DeviceConformance, AdjacentMappingsAreContiguousAndUnmapIndependently) {
  if (!capabilities().virtual_memory) GTEST_SKIP() << "no virtual memory";
  const uint64_t page = device_->properties().page_bytes;
  ASSERT_OK_AND_ASSIGN(const DeviceAddress base, device_->ReserveAddresses(4 * page));
  ASSERT_OK_AND_ASSIGN(const PhysicalHandle lower, device_->CreatePhysical(page));
  ASSERT_OK_AND_ASSIGN(const PhysicalHandle upper, device_->CreatePhysical(page));
  ASSERT_OK(device_->Map({base, page}, lower));
  ASSERT_OK(device_->Map({base + page, page}, upper));
  ASSERT_OK(device_->EnableAccess({base, 2 * page}));

  const uint64_t boundary_words[] = {11, 22};
  ASSERT_OK(device_->Write(base + (page - 8), std::as_bytes(std::span(boundary_words))));
  ASSERT_OK(device_->Unmap({base, page}));
  EXPECT_THAT(ReadWords(base + page, 1), ElementsAre(22));
  if (!capabilities().page_aliasing) {
    EXPECT_THAT(device_->Map({base + 2 * page, page}, lower),
                StatusIs(absl::StatusCode::kUnimplemented, ""));
  }

  EXPECT_OK(device_->Unmap({base + page, page}));
  EXPECT_OK(device_->ReleasePhysical(lower));
  EXPECT_OK(device_->ReleasePhysical(upper));
  EXPECT_OK(device_->FreeAddresses({base, 4 * page}));
}

TEST_P(DeviceConformance, PhysicalMemoryCanBeMappedTwiceAndMoved) {
  if (!capabilities().virtual_memory || !capabilities().page_aliasing) {
    GTEST_SKIP() << "no page aliasing";
  }
  const uint64_t page = device_->properties().page_bytes;
  ASSERT_OK_AND_ASSIGN(const DeviceAddress base, device_->ReserveAddresses(8 * page));
  EXPECT_EQ(Bits(base) % page, 0);
  ASSERT_OK_AND_ASSIGN(const PhysicalHandle one, device_->CreatePhysical(page));
  ASSERT_OK_AND_ASSIGN(const PhysicalHandle two, device_->CreatePhysical(2 * page));
  ASSERT_OK(device_->Map({base, page}, one));
  ASSERT_OK(device_->Map({base + page, 2 * page}, two));
  ASSERT_OK(device_->Map({base + 3 * page, page}, one));
  ASSERT_OK(device_->EnableAccess({base, 4 * page}));

  const uint64_t across[] = {11, 22};  // The last word of `two`, and the first of `one`.
  ASSERT_OK(device_->Write(base + (3 * page - 8), std::as_bytes(std::span(across))));
  EXPECT_THAT(ReadWords(base, 1), ElementsAre(22));

  ASSERT_OK(device_->Unmap({base + page, 3 * page}));
  ASSERT_OK(device_->Map({base + 6 * page, 2 * page}, two));
  ASSERT_OK(device_->EnableAccess({base + 6 * page, 2 * page}));
  EXPECT_THAT(ReadWords(base + (8 * page - 8), 1), ElementsAre(11));

  EXPECT_OK(device_->Unmap({base, page}));
  EXPECT_OK(device_->Unmap({base + 6 * page, 2 * page}));
  EXPECT_OK(device_->ReleasePhysical(one));
  EXPECT_OK(device_->ReleasePhysical(two));
  EXPECT_OK(device_->FreeAddresses({base, 8 * page}));
}

TEST_P(DeviceConformance, VirtualMemoryComesInWholePagesAndWholeMappings) {
  if (!capabilities().virtual_memory) GTEST_SKIP() << "no virtual memory";
  const uint64_t page = device_->properties().page_bytes;
  EXPECT_FALSE(device_->CreatePhysical(page + 4096).ok());
  ASSERT_OK_AND_ASSIGN(const DeviceAddress base, device_->ReserveAddresses(4 * page));
  ASSERT_OK_AND_ASSIGN(const PhysicalHandle physical, device_->CreatePhysical(2 * page));
  EXPECT_FALSE(device_->Map({base + 4096, 2 * page}, physical).ok());
  ASSERT_OK(device_->Map({base, 2 * page}, physical));
  EXPECT_FALSE(device_->Map({base + page, 2 * page}, physical).ok());
  EXPECT_FALSE(device_->Unmap({base, page}).ok());
  EXPECT_OK(device_->Unmap({base, 2 * page}));
  EXPECT_OK(device_->ReleasePhysical(physical));
  EXPECT_OK(device_->FreeAddresses({base, 4 * page}));
}

TEST_P(DeviceConformance, AnAbsentCapabilityIsUnimplemented) {
  const auto expect_absent = [](bool present, const auto& call) {
    if (present) return;
    EXPECT_THAT(call(), StatusIs(absl::StatusCode::kUnimplemented, ""));
  };
  const Capabilities& has = capabilities();
  expect_absent(has.virtual_memory, [&] { return device_->ReserveAddresses(2 << 20); });
  expect_absent(has.virtual_memory, [&] { return device_->CreatePhysical(2 << 20); });
  expect_absent(has.refresh_kernel, [&] { return device_->LaunchRefresh({}, {}); });
  expect_absent(has.scatter_kernel, [&] { return device_->LaunchScatter({}, {}); });
  expect_absent(has.host_svm, [&] { return device_->Allocate(MemoryType::kHostSvm, 8); });
  expect_absent(has.graphs, [&] { return device_->CreateGraph({}); });
  expect_absent(has.translation, [&] { return device_->Translate({}, {}); });
}

}  // namespace
}  // namespace berth
