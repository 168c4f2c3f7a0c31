#include "platform/thread.hpp"

#include <bit>
#include <cerrno>
#include <future>
#include <utility>

#include <process.h>

#include "core/fail.hpp"
#include "platform/exit.hpp"
#include "platform/windows/api.hpp"

namespace kiln::platform {
namespace {

unsigned WINAPI run_compile_task(void* task) {
  (*static_cast<std::packaged_task<void()>*>(task))();
  return 0;
}

}  // namespace

void run_on_compile_thread(std::size_t stack_bytes, const std::function<void()>& work,
                           const std::function<void()>& meanwhile) {
  std::packaged_task<void()> task(std::cref(work));
  const std::uintptr_t started = _beginthreadex(nullptr, static_cast<unsigned>(stack_bytes), run_compile_task,
                                                &task, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (started == 0) {
    fail(ErrorCode::system_failed, "cannot start a thread with a stack of {} MiB: {}", stack_bytes >> 20U,
         std::generic_category().message(errno));
  }

  const Descriptor thread(std::bit_cast<HANDLE>(started));
  meanwhile();
  run_abandonable([&] { WaitForSingleObject(thread.handle(), INFINITE); });
  task.get_future().get();
}

std::thread start_background_thread(std::function<void()> work) try {
  return std::thread(std::move(work));
} catch (const std::system_error& error) {
  fail(ErrorCode::system_failed, "cannot start a thread: {}", error.code().message());
}

}  // namespace kiln::platform
