// The one thread on which all of a client's transfers run. A name lookup can outlast any limit on time, so no
// caller's thread waits within libcurl, and nobody joins this one. It touches nothing of the host's or the
// runtime's.
#pragma once

#include <chrono>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

#include "remote/attempt.hpp"

namespace kiln::remote {

/// A request, with its answer once there is one. Letting go of it gives it up.
class Transfer {
 public:
  explicit Transfer(Request request) : request_(std::move(request)) {}

  /// Returns whether the answer came within `time`.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  bool wait_for(Seconds time) const { return answer_.wait_for(time) == std::future_status::ready; }
  [[nodiscard]] bool is_done() const { return wait_for({}); }
  [[nodiscard]] const Answer& answer() const { return answer_.get(); }

 private:
  friend class TransferLoop;

  Request request_;
  std::promise<Answer> promise_;
  std::shared_future<Answer> answer_ = promise_.get_future();
  std::chrono::steady_clock::time_point start_;
  int attempts_ = 0;
  bool has_read_credentials_again_ = false;
};

class TransferLoop {
 public:
  /// Starts the thread, which shares the loop until `close` is called.
  static std::shared_ptr<TransferLoop> start(Server server, Seconds timeout);

  TransferLoop(Server server, Seconds timeout) : server_(std::move(server)), timeout_(timeout) {}

  // These two may be called on any thread, and do not wait.
  void add(const std::shared_ptr<Transfer>& transfer);
  void close();

 private:
  using Clock = std::chrono::steady_clock;

  struct Running {
    std::shared_ptr<Transfer> transfer;
    std::unique_ptr<Attempt> attempt;
  };

  void run();
  bool take_arrivals();
  void start_due();
  void start_attempt(const std::shared_ptr<Transfer>& transfer);
  void finish_ended();
  void conclude(const std::shared_ptr<Transfer>& transfer, Answer answer);
  [[nodiscard]] std::optional<Seconds> wait_before_retry(const Transfer& transfer, const Answer& answer);
  void queue(const std::shared_ptr<Transfer>& transfer, Seconds wait);
  [[nodiscard]] int milliseconds_to_sleep() const;
  void refuse_all(const std::string& problem);

  const Server server_;
  const Seconds timeout_;

  // This guards the four members below. It is no kiln::Mutex, because a destructor closes the loop.
  std::mutex mutex_;
  std::vector<std::shared_ptr<Transfer>> arrivals_;
  curl::Multi* multi_ = nullptr;
  bool is_closed_ = false;
  std::string end_reason_;  // why the thread has ended, if it has

  std::multimap<Clock::time_point, std::shared_ptr<Transfer>> queued_;  // by when each is due
  std::map<curl::Easy*, Running> running_;
  std::optional<Credentials> credentials_;
  std::minstd_rand random_{std::random_device{}()};
};

}  // namespace kiln::remote
