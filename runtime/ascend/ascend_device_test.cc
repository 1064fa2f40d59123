#include "berth/runtime/ascend/ascend_device.h"

#include <numeric>

#include "berth/base/status_matchers.h"
#include "berth/runtime/conformance/add_ptx.h"
#include "berth/runtime/conformance/conformance.h"
#include "berth/runtime/standin/standin.h"

namespace berth {
namespace {

SimDevice& Hardware() { return standin::Load(standin::kAclLibrary); }

absl::StatusOr<std::shared_ptr<Device>> Open() {
  return OpenAscendDevice({.libraries = {"libabsent.so", standin::kAclLibrary}});
}

absl::StatusOr<std::shared_ptr<Device>> OpenWithoutVirtualMemory() {
  Hardware().FailCall(SimCall::kGetMemoryInfo, absl::UnknownError("207000"));
  auto device = Open();
  EXPECT_FALSE(device.value()->properties().capabilities.virtual_memory);
  return device;
}

void ExpectNoRace(Device&) { EXPECT_EQ(Hardware().counters().races, 0) << Hardware().Check(); }

INSTANTIATE_TEST_SUITE_P(
    Ascend, DeviceConformance,
    testing::Values(ConformanceTarget{"Full", Open, kAddPtx, false, ExpectNoRace},
                    ConformanceTarget{"NoVirtualMemory", OpenWithoutVirtualMemory, kAddPtx, false,
                                      ExpectNoRace}),
    testing::PrintToStringParamName());

TEST(OpenAscendDevice, SaysWhatIsMissing) {
  EXPECT_THAT(OpenAscendDevice({.libraries = {"libabsent.so"}}),
              StatusIs(absl::StatusCode::kUnavailable, "cannot load the Ascend runtime"));
  EXPECT_THAT(OpenAscendDevice({.ordinal = 9, .libraries = {standin::kAclLibrary}}),
              StatusIs(absl::StatusCode::kUnavailable, "device 9: aclrtSetDevice"));
}

TEST(AscendDevice, LongUnalignedCopiesOnTwoStreamsKeepTheirBytesAndLeakNothing) {
  {
    ASSERT_OK_AND_ASSIGN(const auto device, Open());
    std::vector<uint32_t> words(700'000);
    const uint64_t bytes = words.size() * sizeof(uint32_t);
    ASSERT_OK_AND_ASSIGN(const DeviceAddress memory, device->Allocate(MemoryType::kHbm, 5 * bytes));
    ASSERT_OK_AND_ASSIGN(const StreamHandle side, device->CreateStream());
    for (uint64_t half : {0, 1}) {
      std::ranges::iota(words, half * 1'000'000);
      ASSERT_OK(device->Write(memory + half * bytes, std::as_bytes(std::span(words))));
      ASSERT_OK(device->Copy(half == 0 ? StreamHandle{} : side,
                             {memory + ((2 + half) * bytes + 4), memory + half * bytes, bytes}));
    }
    ASSERT_OK(device->DestroyStream(side));
    ASSERT_OK(device->SynchronizeDevice());
    for (uint64_t half : {0, 1}) {
      std::vector<uint32_t> copied(words.size());
      std::ranges::iota(words, half * 1'000'000);
      ASSERT_OK(device->Read(std::as_writable_bytes(std::span(copied)),
                             memory + ((2 + half) * bytes + 4)));
      EXPECT_TRUE(copied == words);
    }
    ASSERT_OK(device->Free(MemoryType::kHbm, memory));
    ExpectNoRace(*device);
  }
  EXPECT_EQ(Hardware().live_objects().total(), 0);
}

}  // namespace
}  // namespace berth
