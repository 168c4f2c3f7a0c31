#include "cuda/communicator.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "cuda/driver.hpp"
#include "platform/thread.hpp"

namespace kiln::cuda {

WatchedCommunicator::WatchedCommunicator(Nccl nccl, const Nccl::Id& id, int rank, int ranks, Watch watch)
    : nccl_(std::move(nccl)), watch_(std::move(watch)), is_own_(true) {
  if (!finish(nccl_.start_joining(communicator_, id, rank, ranks), "make a communicator")) {
    fail(ErrorCode::peer_failed, "not all {} ranks have joined the communicator within {} s", ranks,
         watch_.timeout.count());
  }
  watchdog_ = platform::start_background_thread([this] { this->watch(); });
}

WatchedCommunicator::WatchedCommunicator(Nccl nccl, ncclComm* communicator, Watch watch)
    : nccl_(std::move(nccl)),
      watch_(std::move(watch)),
      communicator_(communicator),
      is_own_(false),
      watchdog_(platform::start_background_thread([this] { this->watch(); })) {}

WatchedCommunicator::~WatchedCommunicator() {
  {
    const std::scoped_lock lock(stop_mutex_);
    stops_ = true;
  }
  stop_signal_.notify_one();
  watchdog_.join();

  // What this rank has sent may not have left yet. Unlike `ncclCommDestroy`, these two steps do not wait for
  // ever for ranks that are gone.
  if (is_own_ && !has_given_up_ && Driver::usable()) {
    await(nccl_.start_flushing(communicator_), std::min(watch_.timeout, Seconds(2)));
    nccl_.abort(communicator_);
  }
}

bool WatchedCommunicator::exchange(std::span<const Transfer> transfers, std::size_t bytes,
                                   CUstream_st* stream) {
  const std::scoped_lock lock(use_mutex_);
  if (has_given_up_) {
    return false;
  }
  const int result = nccl_.in_group([&] {
    int first_error = 0;
    for (const Transfer& it : transfers) {
      if (it.peer >= 0 && (first_error == 0 || first_error == Nccl::in_progress)) {
        first_error = nccl_.transfer(communicator_, it.sends, it.data, bytes, it.peer, stream);
      }
    }
    return first_error;
  });
  return finish(result, "exchange halos");
}

int WatchedCommunicator::await(int result, Seconds limit) {
  const auto start = std::chrono::steady_clock::now();
  while (result == Nccl::in_progress && !has_given_up_ && std::chrono::steady_clock::now() - start < limit) {
    std::this_thread::yield();
    result = nccl_.state(communicator_);
  }
  return result;
}

bool WatchedCommunicator::finish(int result, const char* action) {
  result = await(result, watch_.timeout);
  if (result == 0 || has_given_up_) {
    return !has_given_up_;
  }

  // A communicator is of no use after an error.
  give_up();
  if (result != Nccl::in_progress && result != Nccl::remote_error) {
    nccl_.check(result, action);
  }
  return false;
}

void WatchedCommunicator::give_up() {
  if (!has_given_up_.exchange(true)) {
    watch_.giving_up();
    nccl_.abort(communicator_);
  }
}

void WatchedCommunicator::watch() {
  constexpr std::chrono::milliseconds interval(100);
  std::optional<unsigned> last;
  auto since = std::chrono::steady_clock::now();
  std::unique_lock lock(stop_mutex_);
  while (!stop_signal_.wait_for(lock, interval, [&] { return stops_; }) && Driver::usable()) {
    const auto now = std::chrono::steady_clock::now();
    if (const std::optional running = watch_.running(); !running || running != last) {
      last = running;
      since = now;
    } else if (now - since > watch_.timeout) {
      // The flag ends `await`. A thread that keeps the lock even so is blocked inside NCCL, from where only
      // the abort frees it.
      if (!has_given_up_.exchange(true)) {
        watch_.giving_up();
        const std::unique_lock use(use_mutex_, std::chrono::system_clock::now() + std::chrono::seconds(1));
        nccl_.abort(communicator_);
      }
      return;
    }
  }
}

}  // namespace kiln::cuda
