#pragma once

#include <chrono>
#include <string_view>

#include "cache/store.hpp"
#include "core/mutex.hpp"
#include "remote/settings.hpp"

namespace kiln::remote {

/// Bounds what a server can cost the callers that could compile instead. Thread-safe.
///
/// Every wait is a debt, which only the compiles that hits have saved pay back. The debt never passes the
/// limit, so a server that is slow or empty costs no more than one that is dead.
class Patience {
 public:
  /// The processes that share `store` also share the rests of the `server`.
  Patience(Seconds limit, const cache::Store& store, std::string_view server);

  /// Returns how long the next lookup may wait.
  [[nodiscard]] Seconds allowance() const;

  void note_wait(Seconds waited, Seconds saved);

  /// Clears the debt, because an answer that nobody waited for would have beaten the compile.
  void forgive();

  /// Says whether the server has failed so recently that it is not to be asked.
  [[nodiscard]] bool is_resting() const;

  void note_answer();

  /// The third fault in a row starts a rest.
  void note_fault();

  /// Starts a rest at once, so that the other processes need not each wait for a server that stalls.
  void note_stall();

  /// Starts a rest of this runtime alone, since other processes may have other credentials.
  void note_refusal();

 private:
  using Clock = std::chrono::system_clock;

  struct Rest {
    Clock::time_point end = {};
    std::uint64_t count = 0;  ///< of the rests in a row, each of which is twice as long as the last
  };

  [[nodiscard]] Rest latest_rest() const;
  void start_rest(bool is_shared);
  void share(const Rest& rest) const;

  Seconds limit_;
  const cache::Store& store_;
  cache::Key key_;

  mutable Mutex mutex_;
  Seconds debt_ = {};
  int faults_ = 0;
  Rest rest_;
};

}  // namespace kiln::remote
