#include "berth/trace/exit_callback.h"

#include <pthread.h>

#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

namespace berth {
namespace {

struct CallbackRegistry {
  std::mutex mutex;
  std::vector<std::move_only_function<void()>*> callbacks;
};

// Never destroyed, because a static object may own an ExitCallback.
CallbackRegistry& GetRegistry() {
  static CallbackRegistry& registry = *new CallbackRegistry;
  return registry;
}

void RunCallbacks() {
  const std::scoped_lock lock(GetRegistry().mutex);
  for (auto* const callback : std::exchange(GetRegistry().callbacks, {})) (*callback)();
}

void InstallHandlers() {
  pthread_atfork([] { GetRegistry().mutex.lock(); }, [] { GetRegistry().mutex.unlock(); },
                 [] {
                   GetRegistry().callbacks.clear();
                   GetRegistry().mutex.unlock();
                 });
  std::atexit(RunCallbacks);
  std::at_quick_exit(RunCallbacks);
}

}  // namespace

ExitCallback::ExitCallback(std::move_only_function<void()> callback)
    : callback_(std::move(callback)) {
  CallbackRegistry& registry = GetRegistry();
  static std::once_flag installed;
  std::call_once(installed, InstallHandlers);
  const std::scoped_lock lock(registry.mutex);
  registry.callbacks.push_back(&callback_);
}

ExitCallback::~ExitCallback() {
  const std::scoped_lock lock(GetRegistry().mutex);
  std::erase(GetRegistry().callbacks, &callback_);
}

}  // namespace berth
