#include "berth/integrations/onnx/crash_note.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>

#include "gtest/gtest.h"

namespace berth::onnx {
namespace {

using testing::ExitedWithCode;

constexpr int kNotedStatus = 2;
constexpr int kEarlierStatus = 7;

// Each of these runs in a process of its own.
void Start() {
  for (const int number : {SIGABRT, SIGSEGV})
    std::signal(number, [](int) { _exit(kEarlierStatus); });
  ExitOnNotedCrash(kNotedStatus);
}

void Fault() {
  *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
}

void AwaitAnothersSignal() {
  // TSan cannot handle it inside fork() or on its own thread, so it is sent to the main thread,
  // which blocks it until the sender has exited.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGABRT);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  const pid_t receiver = getpid();
  const pid_t sender = fork();
  if (sender == 0) _exit(syscall(SYS_tgkill, receiver, receiver, SIGABRT));
  waitpid(sender, nullptr, 0);
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
}

void UnderNote(void (*crash)()) {
  Start();
  const std::string place = "node 'n'";
  const CrashNote note(place);
  crash();
}

void AfterNote(void (*crash)()) {
  UnderNote([] {});
  crash();
}

TEST(CrashNoteTest, NamesThePlace) {
  EXPECT_EXIT(UnderNote(Fault), ExitedWithCode(kNotedStatus), "node 'n': ONNX Runtime crashed");
  EXPECT_EXIT(UnderNote(std::abort), ExitedWithCode(kNotedStatus), "node 'n'");
}

TEST(CrashNoteTest, OtherCrashesReachTheEarlierHandler) {
  EXPECT_EXIT(AfterNote(Fault), ExitedWithCode(kEarlierStatus), "");
  EXPECT_EXIT(AfterNote(std::abort), ExitedWithCode(kEarlierStatus), "");
}

TEST(CrashNoteTest, SignalFromAnotherProcessIsNotTheNodesFault) {
  EXPECT_EXIT(UnderNote(AwaitAnothersSignal), ExitedWithCode(kEarlierStatus), "");
}

}  // namespace
}  // namespace berth::onnx
