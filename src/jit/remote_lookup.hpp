#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "jit/remote_batch.hpp"

namespace kiln::detail {

/// Asks the server of a remote cache for one binary. A caller that may compile waits only as long as the
/// cache's `WaitBudget` allows, and the lookup then goes on beside the compile.
class RemoteLookup {
 public:
  /// `batch` may be null. The remote must be usable.
  RemoteLookup(RemoteCache& remote, const Wanted& wanted, RemoteBatch* batch, bool may_compile);

  /// Returns the closest object that serves. `on_wait` is called now and then, and may end the wait by
  /// throwing.
  std::optional<Fetched> wait(const std::function<void()>& on_wait);

  /// Returns any object that has arrived since and serves, without waiting.
  std::optional<Fetched> poll();

  /// Learns from what has arrived during a compile that took so long.
  void note_compile(remote::Seconds compile_time);

  [[nodiscard]] bool has_failed() const { return failure_.has_value(); }
  [[nodiscard]] bool has_met_bad_object() const { return objection_.has_value(); }

  /// Returns a sentence that says why nothing was found.
  [[nodiscard]] std::string explain() const;

 private:
  [[nodiscard]] bool gives_up() const { return may_compile_ && remote_.budget().is_wasted(); }
  std::optional<Fetched> advance(bool waits_for_closest);
  std::optional<Fetched> take_from_batch();
  std::optional<Fetched> consider(const remote::Answer& answer);
  std::optional<Fetched> consider(std::string_view object);
  void note(Objection objection);
  void conclude(bool is_hit);

  RemoteCache& remote_;
  Wanted wanted_;
  RemoteBatch* batch_;
  bool may_compile_;
  std::string request_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::optional<std::chrono::time_point<std::chrono::steady_clock, remote::Seconds>> deadline_;  // of a wait

  bool has_taken_from_batch_ = false;
  bool is_prefetched_ = false;  // whether the batch has started `downloads_`
  bool is_over_ = false;
  std::shared_ptr<remote::Transfer> pack_;  // while that is awaited
  Transfers downloads_;                     // those that were not looked at yet
  std::optional<remote::Answer> failure_;
  std::optional<Objection> objection_;
};

}  // namespace kiln::detail
