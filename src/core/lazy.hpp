#pragma once

#include <atomic>
#include <memory>

#include "core/mutex.hpp"

namespace kiln {

/// A value that is made at first use, and read without a lock afterwards. If making it throws, the next use
/// tries again.
template <class T>
class Lazy {
 public:
  template <class Make>
  T& get(const Make& make) {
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

  /// Returns the value, or null if it was not made yet.
  [[nodiscard]] T* peek() const { return value_.load(std::memory_order_acquire); }

 private:
  std::atomic<T*> value_{nullptr};
  Mutex mutex_;
  std::unique_ptr<T> owner_;
};

/// Returns what `make` returned first, which is never destroyed. It stands in for a function-local static,
/// whose hidden lock would hang a child that was forked while another thread held it. Each lambda has a
/// value of its own, and threads that race may each call it.
template <class Make>
const auto& made_once(Make make) {
  using T = decltype(make());
  static constinit std::atomic<const T*> value{nullptr};

  const T* known = value.load(std::memory_order_acquire);
  if (known != nullptr) {
    return *known;
  }
  auto made = std::make_unique<const T>(make());
  return value.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

}  // namespace kiln
