// Random multi-stream programs, judged by the sim device's race detector, which shares no logic
// with the allocator. BERTH_TEST_PROGRAMS sets how many run.

#include <cstdint>
#include <cstdlib>
#include <print>

#include "berth/base/status_matchers.h"
#include "berth/tests/allocator_random_program.h"

namespace berth {
namespace {

TEST(AllocatorSafetyTest, RandomProgramsNeverRaceOrLeak) {
  const char* const wanted = std::getenv("BERTH_TEST_PROGRAMS");
  const int programs = wanted != nullptr ? std::atoi(wanted) : 500;
  for (int seed = 0; seed < programs; ++seed) {
    ASSERT_OK(RandomProgram(seed, Fault::kNone).Run(300, /*check_each_step=*/seed < 60))
        << "seed " << seed;
  }
}

TEST(AllocatorSafetyTest, TheDetectorCatchesPlantedFaults) {
  for (const Fault fault : {Fault::kWaitLearnsTheSendersPresent, Fault::kSecondStreamForgotten,
                            Fault::kHandleTakenForIdentity, Fault::kEventsAssumedComplete,
                            Fault::kPyTorchPolicyDropped, Fault::kPinnedMemoryStreamOrdered}) {
    bool caught = false;
    for (int seed = 0; seed < 200 && !caught; ++seed) {
      RandomProgram program(seed, fault);
      program.Run(300, /*check_each_step=*/false).IgnoreError();
      caught = program.sim().counters().races > 0;
    }
    EXPECT_TRUE(caught) << "fault " << static_cast<int>(fault);
  }
}

// Allocation, trimming and shutdown all happen in these programs.
TEST(AllocatorSafetyTest, AnyOneDeviceCallMayFail) {
  uint64_t faults = 0, reported = 0;
  for (int seed = 0; seed < 6; ++seed) {
    for (uint64_t call = 1;; ++call, ++faults) {
      RandomProgram program(seed, Fault::kNone);
      program.tolerate_device_errors();
      program.sim().FailNthCall(call);
      ASSERT_OK(program.Run(100, /*check_each_step=*/false))
          << "seed " << seed << ", call " << call;
      reported += program.errors_survived();
      if (program.sim().ClearFault()) break;
    }
  }
  EXPECT_GT(reported, faults / 3);
  RecordProperty("faults", static_cast<int>(faults));
  std::println("{} device calls failed in turn", faults);
}

}  // namespace
}  // namespace berth
