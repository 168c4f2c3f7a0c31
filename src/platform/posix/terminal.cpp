#include "platform/terminal.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>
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

struct InterruptWatch::State {
  int signal = 0;
  std::thread watcher;
};

std::vector<std::string> program_arguments(int count, char** arguments) {
  return {arguments + std::min(count, 1), arguments + count};
}

PlainStreams::PlainStreams() = default;

PlainStreams::~PlainStreams() = default;

std::optional<int> terminal_width() {
  if (isatty(STDERR_FILENO) == 0 || variable("TERM") == "dumb") {
    return std::nullopt;
  }
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

InterruptWatch::InterruptWatch(std::function<void()> react) : state_(std::make_unique<State>()) {
  const sigset_t signals = watched_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  state_->watcher = std::thread([this, signals, react = std::move(react)] {
    if (sigwait(&signals, &state_->signal) == 0 && state_->signal != dismissal) {
      react();
    }
  });
}

InterruptWatch::~InterruptWatch() {
  pthread_kill(state_->watcher.native_handle(), dismissal);
  state_->watcher.join();

  const sigset_t signals = watched_signals();
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  if (state_->signal != dismissal) {
    std::fflush(stdout);
    std::raise(state_->signal);
  }
}

}  // namespace kiln::platform
