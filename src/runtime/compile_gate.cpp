#include "runtime/compile_gate.hpp"

#include <limits>

#include "core/fail.hpp"
#include "platform/process.hpp"

namespace kiln::detail {

CompileGate::CompileGate(int limit) : limit_(limit), process_(platform::process_id()) {}

CompileGate& CompileGate::of_process() {
  // Never destroyed: other threads may still come to it while the process exits.
  static auto* const gate = new CompileGate(std::numeric_limits<int>::max());
  platform::before_main_thread_exits([] { gate->close(); });
  return *gate;
}

void CompileGate::run(const std::function<void()>& compile) {
  {
    std::unique_lock lock(mutex_);
    const int drains_before = drains_;
    const auto is_cancelled = [&] { return closed_ || drains_ != drains_before; };
    changed_.wait(lock, [&] { return is_cancelled() || running_ < limit_; });
    if (is_cancelled()) {
      fail(ErrorCode::shut_down,
           "a compile was cancelled, because the runtime was shut down or the process is exiting");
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
  // A forked child has the counts, but not the threads that would lower them.
  if (platform::process_id() != process_) {
    return;
  }

  std::unique_lock lock(mutex_);
  ++drains_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return running_ == 0; });
}

void CompileGate::close() {
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }
  drain();
}

void CompileGate::leave() {
  const std::scoped_lock lock(mutex_);
  --running_;
  changed_.notify_all();
}

}  // namespace kiln::detail
