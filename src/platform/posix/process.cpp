#include "platform/process.hpp"

#include <csignal>
#include <exception>
#include <system_error>

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/fail.hpp"

namespace kiln::platform {
namespace {

struct Task {
  const std::function<void()>* work;
  std::exception_ptr error;
};

void* run_task(void* argument) {
  auto* const task = static_cast<Task*>(argument);
  try {
    (*task->work)();
  } catch (...) {
    task->error = std::current_exception();
  }
  return nullptr;
}

/// Starts a thread with all signals blocked but those of its own faults. It inherits its creator's mask.
int start_quiet_thread(pthread_t& thread, const pthread_attr_t& attributes, Task& task) {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    sigdelset(&blocked, fault);
  }

  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  const int error = pthread_create(&thread, &attributes, run_task, &task);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

/// exit() destroys the calling thread's thread-local objects before it does anything else.
struct ExitHook {
  void (*hook)() = nullptr;

  ExitHook() = default;
  ExitHook(const ExitHook&) = delete;
  ExitHook& operator=(const ExitHook&) = delete;

  ~ExitHook() { hook(); }
};

}  // namespace

void run_on_own_stack(std::size_t stack_bytes, const std::function<void()>& work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);

  Task task{&work, nullptr};
  pthread_t thread{};
  const int error = start_quiet_thread(thread, attributes, task);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    fail(ErrorCode::system_failed, "cannot start a thread with a stack of {} MiB: {}", stack_bytes >> 20U,
         std::generic_category().message(error));
  }

  pthread_join(thread, nullptr);
  if (task.error) {
    std::rethrow_exception(task.error);
  }
}

void after_fork(void (*hook)()) {
  pthread_atfork(nullptr, nullptr, hook);
}

void before_main_thread_exits(void (*hook)()) {
  if (syscall(SYS_gettid) == getpid()) {
    thread_local ExitHook exit_hook;
    exit_hook.hook = hook;
  }
}

}  // namespace kiln::platform
