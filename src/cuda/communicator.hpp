// A communicator of NCCL that never waits for ever. NCCL itself has no timeout: its kernels spin until
// `ncclCommAbort` is called.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "cuda/nccl.hpp"

namespace kiln::cuda {

class WatchedCommunicator {
 public:
  using Seconds = std::chrono::duration<double>;

  /// The watchdog's thread calls these.
  struct Watch {
    Seconds timeout;
    std::function<std::optional<unsigned>()>
        running;                      ///< returns the number of the exchange that the GPU is in
    std::function<void()> giving_up;  ///< is called before the abort
  };

  struct Transfer {
    bool sends;
    int peer;  ///< is negative for none
    void* data;
  };

  /// Joins a new communicator in the current context.
  WatchedCommunicator(Nccl nccl, const Nccl::Id& id, int rank, int ranks, Watch watch);

  /// Borrows the host's communicator.
  WatchedCommunicator(Nccl nccl, ncclComm* communicator, Watch watch);

  WatchedCommunicator(const WatchedCommunicator&) = delete;
  WatchedCommunicator& operator=(const WatchedCommunicator&) = delete;
  ~WatchedCommunicator();

  /// Queues the `transfers` of so many `bytes` each as one group. Returns false if it has given up.
  [[nodiscard]] bool exchange(std::span<const Transfer> transfers, std::size_t bytes, CUstream_st* stream);

 private:
  /// Waits while `result` says that NCCL is still at work, but no longer than `limit`. Returns the last
  /// result.
  int await(int result, Seconds limit);

  /// Waits likewise. Gives up, and returns false, at the timeout.
  bool finish(int result, const char* action);
  void give_up();
  void watch();

  Nccl nccl_;
  Watch watch_;
  ncclComm* communicator_ = nullptr;
  bool is_own_;
  std::atomic<bool> has_given_up_ = false;
  std::timed_mutex use_mutex_;  ///< is held around each use of the communicator

  std::mutex stop_mutex_;
  std::condition_variable stop_signal_;
  bool stops_ = false;
  std::thread watchdog_;
};

}  // namespace kiln::cuda
