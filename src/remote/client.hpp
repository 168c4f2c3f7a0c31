#pragma once

#include <cstdint>
#include <memory>

#include "core/mutex.hpp"
#include "remote/transfer_loop.hpp"

namespace kiln::remote {

/// Starts transfers with one server. libcurl is loaded, and a thread started, for the first of them.
/// Thread-safe.
class Client {
 public:
  Client(const Server& server, Seconds timeout) : server_(server), timeout_(timeout) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  /// Drops all transfers, and does not wait.
  ~Client();

  /// Whatever goes wrong is in the transfer's answer.
  std::shared_ptr<Transfer> start(Request request);

 private:
  void abandon_if_forked();

  const Server& server_;
  Seconds timeout_;

  Mutex mutex_;
  std::shared_ptr<TransferLoop> loop_;
  std::int64_t process_ = 0;  // the process that the loop's thread runs in
};

}  // namespace kiln::remote
