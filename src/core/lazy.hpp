#pragma once

#include <atomic>
#include <memory>
#include <mutex>

namespace kiln {

/// A value that is made at first use, and read without a lock afterwards. If making it throws, the next use
/// tries again.
template <class T>
class Lazy {
 public:
  template <class Make>
  T& get(Make make) {
    if (T* const value = peek()) {
      return *value;
    }

    const std::scoped_lock lock(mutex_);
    if (!owner_) {
      owner_.reset(new T(make()));  // NOLINT(modernize-make-unique): that would need a movable T
      value_.store(owner_.get(), std::memory_order_release);
    }
    return *owner_;
  }

  /// The value, or null if it was not made yet.
  [[nodiscard]] T* peek() const { return value_.load(std::memory_order_acquire); }

 private:
  std::atomic<T*> value_{nullptr};
  std::mutex mutex_;
  std::unique_ptr<T> owner_;
};

}  // namespace kiln
