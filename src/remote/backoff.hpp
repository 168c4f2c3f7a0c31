#pragma once

#include <chrono>
#include <string_view>

#include "cache/store.hpp"
#include "core/mutex.hpp"
#include "remote/settings.hpp"

namespace kiln::remote {

/// Pauses the lookups on a server that has failed, for longer each time. Thread-safe.
class Backoff {
 public:
  /// The processes that share `store` also share the pauses of the `server`.
  Backoff(const cache::Store& store, std::string_view server);

  [[nodiscard]] bool is_paused() const;

  void note_answer();

  /// The third fault in a row starts a pause.
  void note_fault();

  /// Starts a pause at once, so that the other processes need not each wait for a server that stalls.
  void note_stall();

  /// Starts a pause of this runtime alone, since other processes may have other credentials.
  void note_refusal();

 private:
  using Clock = std::chrono::system_clock;

  struct Pause {
    Clock::time_point end = {};
    std::uint64_t count = 0;  ///< of the pauses in a row, each of which is twice as long as the last
  };

  [[nodiscard]] Pause latest_pause() const;
  void start_pause(bool is_shared);
  void share(const Pause& pause) const;

  const cache::Store& store_;
  cache::Key key_;

  mutable Mutex mutex_;
  int faults_ = 0;
  Pause pause_;
};

}  // namespace kiln::remote
