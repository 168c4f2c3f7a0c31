// The threads that kiln starts. They take none of the host's signals, and nor do the threads that they start.
#pragma once

#include <cstddef>
#include <functional>
#include <thread>

namespace kiln::platform {

/// Runs `work` on a new thread with a stack of `stack_bytes`, waits for it and rethrows what it threw. The
/// thread has the "C" locale and default rounding. Before it waits, the caller does `meanwhile`, which must
/// not throw.
void run_on_compile_thread(
    std::size_t stack_bytes, const std::function<void()>& work,
    const std::function<void()>& meanwhile = [] {});

/// Says whether the caller is such a thread, or one that a compiler started from it. Only POSIX has this.
bool is_compile_thread();

std::thread start_background_thread(std::function<void()> work);

}  // namespace kiln::platform
