// What the models of instructions can ask of the scheduler, on behalf of the thread that is running.
#pragma once

#include <array>
#include <functional>
#include <span>

namespace harness {

constexpr unsigned warp_lanes = 32;

/// Returns the thread's index in its block.
unsigned thread_rank();

/// Returns its block's index in the cluster.
unsigned block_rank();

std::span<char> dynamic_shared();

/// Lets other threads run until `is_met` says so.
void wait_until(const std::function<bool()>& is_met);

using Offers = std::array<void*, warp_lanes>;

/// Waits for the whole warp, and has `complete` called once with what each lane has `offered`.
void meet_warp(void* offered, void (*complete)(const Offers& offers));

/// Ends the process, since the kernel has done something that a GPU does not allow.
[[noreturn]] void stop_kernel(const char* fault);

}  // namespace harness
