#ifndef BERTH_TRACE_EXIT_CALLBACK_H_
#define BERTH_TRACE_EXIT_CALLBACK_H_

#include <functional>

namespace berth {

// Calls `callback` if the process calls exit() or quick_exit(), or returns from main(), while this
// object exists. A forked child does not call the callbacks that it inherits.
class ExitCallback {
 public:
  explicit ExitCallback(std::move_only_function<void()> callback);
  ExitCallback(const ExitCallback&) = delete;
  ExitCallback& operator=(const ExitCallback&) = delete;
  ~ExitCallback();  // Waits if another thread is running the callback.

 private:
  std::move_only_function<void()> callback_;
};

}  // namespace berth

#endif  // BERTH_TRACE_EXIT_CALLBACK_H_
