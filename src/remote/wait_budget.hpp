#pragma once

#include "core/mutex.hpp"
#include "remote/settings.hpp"

namespace kiln::remote {

/// Bounds what a server can cost the callers that could compile instead. Thread-safe.
///
/// Every wait is spent from the budget, and only the compiles that hits have saved refill it. So a server
/// that is slow or empty costs no more than one that is dead.
class WaitBudget {
 public:
  explicit WaitBudget(Seconds limit) : limit_(limit) {}

  /// Returns how long the next lookup may wait.
  [[nodiscard]] Seconds available() const;

  void note_wait(Seconds waited, Seconds saved);

  /// Lets the next lookup wait for an answer as quick as this one, which would have beaten the compile. Such
  /// waits may overdraw the budget by a tenth.
  void note_late_answer(Seconds answer_time);

  /// Counts the time that it took to verify an object that was then rejected.
  void note_rejection(Seconds verifying);

  /// Says whether the server has sent so much forged data that it is not to be asked again.
  [[nodiscard]] bool is_wasted() const;

 private:
  Seconds limit_;

  mutable Mutex mutex_;
  Seconds spent_ = {};
  Seconds probe_ = {};
  Seconds wasted_ = {};
};

}  // namespace kiln::remote
