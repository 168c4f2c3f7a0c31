#include "jit/remote_lookup.hpp"

#include <algorithm>
#include <utility>

namespace kiln::detail {
namespace {

using remote::Seconds;

constexpr Seconds time_between_checks{0.01};

}  // namespace

RemoteLookup::RemoteLookup(RemoteCache& remote, const Wanted& wanted, RemoteBatch* batch, bool may_compile)
    : remote_(remote),
      wanted_(wanted),
      batch_(batch),
      may_compile_(may_compile),
      request_(wanted.inputs.request()) {
  // A batch costs a server that is down only a few requests, and so takes no rest.
  is_over_ = batch == nullptr && may_compile && remote.patience().is_resting();
}

std::optional<Fetched> RemoteLookup::wait(const std::function<void()>& on_wait) {
  const Counters::Timer timer(remote_.counters(), &RuntimeCounters::remote_time);
  const Seconds allowance = may_compile_ ? remote_.patience().allowance() : Seconds::max();
  std::optional<Fetched> fetched = advance(true);
  while (!is_over_ && timer.elapsed() < allowance) {
    on_wait();
    (pack_ ? pack_ : downloads_.front())
        ->wait_for(std::min(time_between_checks, allowance - timer.elapsed()));
    fetched = advance(true);
  }

  fetched = fetched ? std::move(fetched) : advance(false);
  if (may_compile_) {
    remote_.patience().note_wait(timer.elapsed(), fetched ? fetched->compile_time : Seconds::zero());
  }
  return fetched;
}

std::optional<Fetched> RemoteLookup::poll() {
  std::optional<Fetched> fetched = advance(false);
  if (fetched) {
    remote_.patience().note_wait({}, fetched->compile_time);
  }
  return fetched;
}

void RemoteLookup::end_race(Seconds compile_time) {
  if (advance(false)) {
    if (answer_time_ < compile_time) {
      remote_.patience().forgive();
    }
    return;
  }

  if (!is_over_ && std::chrono::steady_clock::now() - start_ >= remote_.settings().wait) {
    remote_.counters().count(&RuntimeCounters::remote_faults);
    remote_.warn(remote_.about("did not answer within KILN_REMOTE_WAIT, so kernels are compiled here"));
    if (batch_ == nullptr && remote_.settings().wait > Seconds::zero()) {
      remote_.patience().note_stall();
    }
  }
}

/// Looks at what has arrived. With `waits_for_closest`, it stops at the first download that has not.
std::optional<Fetched> RemoteLookup::advance(bool waits_for_closest) {
  if (is_over_) {
    return std::nullopt;
  }

  std::optional<Fetched> fetched;
  if (!has_left_pack_) {
    pack_ = batch_ != nullptr ? batch_->advance(remote_, wanted_.lookup) : nullptr;
    if (pack_) {
      return std::nullopt;
    }
    has_left_pack_ = true;
    fetched = leave_pack();
  }

  for (auto download = downloads_.begin(); !fetched && download != downloads_.end();) {
    if ((*download)->is_done()) {
      fetched = consider((*download)->answer());
      download = downloads_.erase(download);
    } else {
      download = waits_for_closest ? downloads_.end() : download + 1;
    }
  }
  if (fetched || downloads_.empty()) {
    conclude(fetched.has_value());
  }
  return fetched;
}

/// Returns the pack's object if that serves, and else sees to it that the single objects are being
/// downloaded.
std::optional<Fetched> RemoteLookup::leave_pack() {
  RemoteBatch::Share share = batch_ != nullptr ? batch_->take_share(request_) : RemoteBatch::Share();
  std::optional<Fetched> fetched = share.member.empty() ? std::nullopt : consider(share.member);
  if (!fetched && share.failure) {
    failure_ = {remote::Answer::Kind::fault, std::move(*share.failure)};
  } else if (!fetched) {
    downloads_ = share.downloads.empty() ? start_downloads(remote_, request_, wanted_.gpu_target, true)
                                         : std::move(share.downloads);
  }
  return fetched;
}

std::optional<Fetched> RemoteLookup::consider(const remote::Answer& answer) {
  answer_time_ = answer.elapsed;
  if (answer.kind == remote::Answer::Kind::done) {
    return consider(answer.body);
  }

  if (answer.kind == remote::Answer::Kind::nonsense) {
    note({answer.problem, true});
  } else if (answer.is_failure()) {
    failure_ = answer;
  }
  return std::nullopt;
}

std::optional<Fetched> RemoteLookup::consider(std::string_view object) {
  Objection objection;
  std::optional<Fetched> fetched = examine(object, wanted_, remote_.keyring(), objection);
  if (!fetched) {
    note(std::move(objection));
  }
  return fetched;
}

void RemoteLookup::note(Objection objection) {
  if (objection.is_rejection) {
    remote_.warn(remote_.about("sent an object that is not used: " + objection.reason));
  } else {
    remote_.logger().write(LogLevel::info, "{}",
                           remote_.about("sent an object that was passed over: " + objection.reason));
  }
  if (!objection_ || !objection_->is_rejection) {
    objection_ = std::move(objection);
  }
}

void RemoteLookup::conclude(bool is_hit) {
  is_over_ = true;
  downloads_.clear();
  if (is_hit) {
    failure_.reset();
  }
  if (batch_ != nullptr) {
    batch_->note(failure_.value_or(remote::Answer{remote::Answer::Kind::done}));
  }

  Counters& counters = remote_.counters();
  const bool has_rejected = objection_ && objection_->is_rejection;
  if (has_rejected) {
    counters.count(&RuntimeCounters::remote_rejections);
  }
  if (!failure_) {
    remote_.patience().note_answer();
    if (is_hit || !has_rejected) {
      counters.count(is_hit ? &RuntimeCounters::remote_hits : &RuntimeCounters::remote_misses);
    }
    return;
  }

  counters.count(&RuntimeCounters::remote_faults);
  if (may_compile_) {
    remote_.warn(remote_.about("cannot be used: " + failure_->problem));
  }
  failure_->kind == remote::Answer::Kind::fault ? remote_.patience().note_fault()
                                                : remote_.patience().note_refusal();
}

std::string RemoteLookup::explain() const {
  if (failure_) {
    return remote_.about("cannot be used: " + failure_->problem);
  }
  if (objection_) {
    return remote_.about("has an object for it that is not used: " + objection_->reason);
  }
  return remote_.about(is_over_ ? "does not have it" : "has not answered yet");
}

}  // namespace kiln::detail
