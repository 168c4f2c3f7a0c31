#include "runtime/background.hpp"

#include <utility>

#include "platform/process.hpp"
#include "runtime/compile_gate.hpp"

namespace kiln::detail {

BackgroundThreads::~BackgroundThreads() {
  abandon_if_forked();
  for (Started& started : threads_) {
    started.thread.join();
  }
}

void BackgroundThreads::start(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  abandon_if_forked();
  for (Started& started : threads_) {
    if (started.is_done) {
      started.thread.join();
    }
  }
  threads_.remove_if([](const Started& it) { return !it.thread.joinable(); });

  Started& started = threads_.emplace_back();
  CompileGate::count_background_threads(1);
  try {
    started.thread = platform::start_quiet_thread([&started, work = std::move(work)] {
      work();
      CompileGate::count_background_threads(-1);
      started.is_done = true;
    });
  } catch (...) {
    CompileGate::count_background_threads(-1);
    threads_.pop_back();
    throw;
  }
}

/// A child has none of its parent's threads, and can neither join nor detach them.
void BackgroundThreads::abandon_if_forked() {
  if (std::exchange(process_, platform::process_id()) != platform::process_id()) {
    for (Started& started : threads_) {
      std::construct_at(&started.thread);
    }
    threads_.clear();
  }
}

}  // namespace kiln::detail
