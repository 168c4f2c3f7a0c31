#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>

namespace kiln::detail {

/// Bounds the compiles that run at once, and lets their owner wait for them.
class CompileGate {
 public:
  explicit CompileGate(int limit);

  /// The gate that every compile passes too. It closes when the main thread starts to exit, because NVRTC's
  /// static destructors would pull its state from under a running compile.
  static CompileGate& of_process();

  /// Counts a thread of kiln's own, for all its life, as a compile that is under way.
  static void count_background_threads(int change);

  /// False in a child that was forked during a compile, and once an exit has killed the other threads.
  static bool is_whole_process();

  /// Throws in such a child. It has that compile's locks, and NVRTC's, but not the thread that would release
  /// them, so ask before taking any.
  static void require_whole_process();

  /// Waits for a turn and runs `compile`. Throws instead if the gate is drained or closed meanwhile.
  void run(const std::function<void()>& compile);

  /// Cancels those that are waiting for a turn, and waits for those that have one.
  void drain();

  /// Drains, and refuses all that come later.
  void close();

  /// For a long wait within `run`: throws if the gate was closed meanwhile.
  void require_open() const;

 private:
  void leave();

  const int limit_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int running_ = 0;
  int drains_ = 0;
  std::atomic<bool> closed_ = false;
};

}  // namespace kiln::detail
