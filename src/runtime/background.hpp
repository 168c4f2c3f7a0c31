#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace kiln::detail {

/// The threads that a runtime has started, which it joins when it goes. Thread-safe.
class BackgroundThreads {
 public:
  BackgroundThreads() = default;
  BackgroundThreads(const BackgroundThreads&) = delete;
  BackgroundThreads& operator=(const BackgroundThreads&) = delete;
  ~BackgroundThreads();

  /// `work` must not throw.
  void start(std::function<void()> work);

 private:
  struct Started {
    std::thread thread;
    std::atomic<bool> is_done = false;
  };

  void abandon_if_forked();

  std::mutex mutex_;
  std::list<Started> threads_;
  std::int64_t process_ = 0;  // that they run in
};

}  // namespace kiln::detail
