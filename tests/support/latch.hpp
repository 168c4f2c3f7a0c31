#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

namespace kiln::test {

/// As std::latch, which can lose a wake-up in MinGW's libstdc++ 12.
class Latch {
 public:
  explicit Latch(std::ptrdiff_t count) : count_(count) {}

  void count_down() {
    const std::scoped_lock lock(mutex_);
    if (--count_ == 0) {
      opened_.notify_all();
    }
  }

  void wait() {
    std::unique_lock lock(mutex_);
    opened_.wait(lock, [this] { return count_ <= 0; });
  }

  void arrive_and_wait() {
    count_down();
    wait();
  }

 private:
  std::mutex mutex_;
  std::condition_variable opened_;
  std::ptrdiff_t count_;
};

}  // namespace kiln::test
