#ifndef BERTH_MEMORY_CAPTURE_SCOPE_H_
#define BERTH_MEMORY_CAPTURE_SCOPE_H_

#include <functional>
#include <utility>

namespace berth {

// While it lives, a graph capture may be open. See CachingAllocator::AnnounceCapture.
class [[nodiscard]] CaptureScope {
 public:
  CaptureScope() = default;
  CaptureScope(CaptureScope&& other) noexcept : end_(std::exchange(other.end_, nullptr)) {}
  CaptureScope& operator=(CaptureScope other) noexcept {
    std::swap(end_, other.end_);
    return *this;
  }
  ~CaptureScope() {
    if (end_) end_();
  }

 private:
  friend class CachingAllocator;
  explicit CaptureScope(std::move_only_function<void()> end) : end_(std::move(end)) {}

  std::move_only_function<void()> end_;
};

}  // namespace berth

#endif  // BERTH_MEMORY_CAPTURE_SCOPE_H_
