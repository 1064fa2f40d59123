#ifndef BERTH_RUNTIME_CUDA_DRIVER_H_
#define BERTH_RUNTIME_CUDA_DRIVER_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/runtime/cuda/driver_api.h"

// Calls a function of a Driver's API, and gives a status that names it.
#define BERTH_CUDA_CALL(driver, symbol, ...) \
  (driver).Call(#symbol, (driver).api().symbol __VA_OPT__(, ) __VA_ARGS__)

namespace berth::cuda {

// The driver's functions, and one device's primary context, which frameworks use too. Thread-safe.
class Driver {
 public:
  // While it lives, the context is current on this thread, and the thread is in relaxed capture
  // mode, so that allocating or polling does not break somebody's capture. Both are then restored.
  class Scope {
   public:
    explicit Scope(const Driver& driver);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Api& api_;
    bool pushed_ = false;
    bool relaxed_ = false;
    CaptureMode mode_ = kRelaxedMode;
  };

  static absl::StatusOr<std::shared_ptr<const Driver>> Open(const std::string& library,
                                                            int ordinal);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  const Api& api() const { return api_; }
  int device() const { return device_; }
  Context context() const { return context_; }

  template <class Function, class... Arguments>
  absl::Status Call(std::string_view symbol, Function* function, Arguments... arguments) const {
    const Scope scope(*this);
    return Check(symbol, function(arguments...));
  }
  absl::Status Check(std::string_view symbol, Result result) const {
    return result == kSuccess ? absl::OkStatus() : Error(symbol, result);
  }
  // The device that `stream` belongs to. For a default stream, that is this one.
  absl::StatusOr<int> GetStreamDevice(StreamHandle stream) const;
  // Fails for another GPU's stream, whose work no event or synchronisation here would cover.
  absl::Status CheckOwnStream(StreamHandle stream) const;

 private:
  Driver() = default;
  absl::Status Error(std::string_view symbol, Result result) const;
  absl::Status Attach(int ordinal);

  Api api_;
  int device_ = 0;
  Context context_{};
};

}  // namespace berth::cuda

#endif  // BERTH_RUNTIME_CUDA_DRIVER_H_
