#include "platform/terminal.hpp"

#include <csignal>
#include <cstdio>
#include <utility>

#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "platform/environment.hpp"

namespace kiln::platform {
namespace {

constexpr int dismissal = SIGUSR1;

sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, dismissal}) {
    sigaddset(&signals, signal);
  }
  return signals;
}

}  // namespace

std::optional<int> terminal_width() {
  if (isatty(STDERR_FILENO) == 0 || variable("TERM") == "dumb") {
    return std::nullopt;
  }
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

InterruptWatch::InterruptWatch(std::function<void()> react) {
  const sigset_t signals = watched_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  watcher_ = std::thread([this, signals, react = std::move(react)] {
    if (sigwait(&signals, &signal_) == 0 && signal_ != dismissal) {
      react();
    }
  });
}

InterruptWatch::~InterruptWatch() {
  pthread_kill(watcher_.native_handle(), dismissal);
  watcher_.join();

  const sigset_t signals = watched_signals();
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  if (signal_ != dismissal) {
    std::fflush(stdout);
    std::raise(signal_);
  }
}

}  // namespace kiln::platform
