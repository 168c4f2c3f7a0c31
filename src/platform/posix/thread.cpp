#include "platform/thread.hpp"

#include <array>
#include <cfenv>
#include <clocale>
#include <csignal>
#include <future>
#include <string_view>
#include <system_error>
#include <utility>

#include <pthread.h>
#include <sys/prctl.h>

#include "core/fail.hpp"
#include "platform/exit.hpp"

namespace kiln::platform {
namespace {

/// Compile threads are known by their name. Unlike a thread-local flag, the name passes to the threads that a
/// compiler starts, and means the same to every copy of kiln in the process.
constexpr const char* compile_thread_name = "kiln compile";

void* run_compile_task(void* task) {
  prctl(PR_SET_NAME, compile_thread_name);
  const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);  // NOLINT(misc-misplaced-const)
  uselocale(plain);
  std::fesetenv(FE_DFL_ENV);  // The compiler folds constants with the processor's own arithmetic.

  (*static_cast<std::packaged_task<void()>*>(task))();

  uselocale(LC_GLOBAL_LOCALE);
  freelocale(plain);
  return nullptr;
}

/// Blocks all signals but those of a thread's own faults, for a new thread to inherit.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }

  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

pthread_t start_compile_thread(std::size_t stack_bytes, std::packaged_task<void()>& task) {
  const BlockedSignals blocked;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run_compile_task, &task);
  pthread_attr_destroy(&attributes);

  if (error != 0) {
    fail(ErrorCode::system_failed, "cannot start a thread with a stack of {} MiB: {}", stack_bytes >> 20U,
         std::generic_category().message(error));
  }
  return thread;
}

}  // namespace

void run_on_compile_thread(std::size_t stack_bytes, const std::function<void()>& work,
                           const std::function<void()>& meanwhile) {
  std::packaged_task<void()> task(std::cref(work));
  const pthread_t thread = start_compile_thread(stack_bytes, task);
  meanwhile();
  run_abandonable([&] { pthread_join(thread, nullptr); });
  task.get_future().get();
}

bool is_compile_thread() {
  std::array<char, 16> name{};
  return prctl(PR_GET_NAME, name.data()) == 0 && std::string_view(name.data()) == compile_thread_name;
}

std::thread start_background_thread(std::function<void()> work) try {
  const BlockedSignals blocked;
  return std::thread(std::move(work));
} catch (const std::system_error& error) {
  fail(ErrorCode::system_failed, "cannot start a thread: {}", error.code().message());
}

}  // namespace kiln::platform
