// For the kiln command alone: the library leaves the terminal and the signals to its host.
#pragma once

#include <functional>
#include <optional>
#include <thread>

namespace kiln::platform {

/// The columns of standard error, if that is a terminal that can redraw a line.
std::optional<int> terminal_width();

/// While it lives, Ctrl-C or a request to terminate calls `react`, once, on a thread of its own. Make it
/// before any other thread.
class InterruptWatch {
 public:
  explicit InterruptWatch(std::function<void()> react);
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

  /// If a signal came, it now ends the process, which is how a shell's loop knows to stop.
  ~InterruptWatch();

 private:
  int signal_ = 0;
  std::thread watcher_;
};

}  // namespace kiln::platform
