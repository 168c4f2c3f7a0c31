#include "runtime/compile_gate.hpp"

#include <limits>

#include "core/fail.hpp"
#include "platform/process.hpp"

namespace kiln::detail {

namespace {

constinit std::atomic<bool> forked_during_compile{false};
constinit std::atomic<int> background_threads{0};

[[noreturn]] void cancel() {
  fail(ErrorCode::shut_down,
       "a compile was cancelled, because the runtime was shut down or the process is exiting");
}

}  // namespace

CompileGate::CompileGate(int limit) : limit_(limit) {}

CompileGate& CompileGate::of_process() {
  // Never destroyed: other threads may still come to it while the process exits.
  static auto* const gate = new CompileGate(std::numeric_limits<int>::max());
  static std::once_flag once;
  std::call_once(once, [] {
    platform::after_fork([] { forked_during_compile = gate->running_ > 0 || background_threads > 0; });
  });
  platform::before_main_thread_exits([] { gate->close(); });
  return *gate;
}

void CompileGate::count_background_threads(int change) {
  background_threads += change;
}

bool CompileGate::is_whole_process() {
  return !forked_during_compile && !platform::are_other_threads_killed();
}

void CompileGate::require_whole_process() {
  if (forked_during_compile) {
    fail(ErrorCode::shut_down,
         "kiln cannot be used in a process that was forked during a compile or a preload. Fork before or "
         "after it, or start the child with exec");
  }
}

void CompileGate::run(const std::function<void()>& compile) {
  {
    std::unique_lock lock(mutex_);
    const int drains_before = drains_;
    const auto is_cancelled = [&] { return closed_ || drains_ != drains_before; };
    changed_.wait(lock, [&] { return is_cancelled() || running_ < limit_; });
    if (is_cancelled()) {
      cancel();
    }
    ++running_;
  }

  try {
    compile();
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

void CompileGate::drain() {
  if (!is_whole_process()) {
    return;
  }

  std::unique_lock lock(mutex_);
  ++drains_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return running_ == 0; });
}

void CompileGate::close() {
  closed_ = true;
  drain();
}

void CompileGate::require_open() const {
  if (closed_) {
    cancel();
  }
}

void CompileGate::leave() {
  const std::scoped_lock lock(mutex_);
  --running_;
  changed_.notify_all();
}

}  // namespace kiln::detail
