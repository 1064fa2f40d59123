#ifndef BERTH_RUNTIME_CONFORMANCE_CONFORMANCE_H_
#define BERTH_RUNTIME_CONFORMANCE_CONFORMANCE_H_

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/runtime/device.h"
#include "gtest/gtest.h"

namespace berth {

// A back end under test.
struct ConformanceTarget {
  std::string name;
  std::function<absl::StatusOr<std::shared_ptr<Device>>()> open;
  // For an accelerator, the image of the one kernel that the tests launch:
  //   void add(uint64_t* to, const uint64_t* from, uint64_t addend) { *to = *from + addend; }
  // Without one, the tests that launch it are skipped there.
  std::string add_image;
  bool runs_host_functions = false;
  // Called after each test, once the device is idle and all that the test made is given back.
  std::function<void(Device&)> verify;

  friend void PrintTo(const ConformanceTarget& target, std::ostream* out) { *out << target.name; }
};

// What every Device must do. Run it on a back end with:
//   INSTANTIATE_TEST_SUITE_P(Mine, DeviceConformance, testing::Values(ConformanceTarget{...}),
//                            testing::PrintToStringParamName());
class DeviceConformance : public testing::TestWithParam<ConformanceTarget> {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Each is given back after the test.
  DeviceAddress NewMemory(uint64_t bytes, MemoryType type = MemoryType::kHbm);
  DeviceAddress NewWords(const std::vector<uint64_t>& words);
  StreamHandle NewStream();
  EventHandle NewEvent();
  KernelHandle LoadAdd();

  bool can_launch() const;
  const Capabilities& capabilities() const { return device_->properties().capabilities; }
  std::vector<uint64_t> ReadWords(DeviceAddress address, size_t count);

  std::shared_ptr<Device> device_;
  std::vector<std::move_only_function<absl::Status()>> cleanups_;  // Run last to first.
};

}  // namespace berth

#endif  // BERTH_RUNTIME_CONFORMANCE_CONFORMANCE_H_
