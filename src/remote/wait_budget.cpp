#include "remote/wait_budget.hpp"

#include <algorithm>

namespace kiln::remote {
namespace {

constexpr double with_overdraft = 1.1;
constexpr Seconds most_wasted{0.05};

}  // namespace

Seconds WaitBudget::available() const {
  const std::scoped_lock lock(mutex_);
  return std::max(limit_ - spent_, std::min(probe_, limit_ * with_overdraft - spent_));
}

void WaitBudget::note_wait(Seconds waited, Seconds saved) {
  const std::scoped_lock lock(mutex_);
  spent_ = std::clamp(spent_ + waited - saved, Seconds::zero(), limit_ * with_overdraft);
  probe_ = {};
}

void WaitBudget::note_late_answer(Seconds answer_time) {
  const std::scoped_lock lock(mutex_);
  probe_ = 2 * answer_time;
}

void WaitBudget::note_rejection(Seconds verifying) {
  const std::scoped_lock lock(mutex_);
  wasted_ += verifying;
}

bool WaitBudget::is_wasted() const {
  const std::scoped_lock lock(mutex_);
  return wasted_ > most_wasted;
}

}  // namespace kiln::remote
