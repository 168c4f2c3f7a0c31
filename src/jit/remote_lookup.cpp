#include "jit/remote_lookup.hpp"

#include <algorithm>
#include <utility>

namespace kiln::detail {
namespace {

using remote::Seconds;

constexpr Seconds time_between_checks{0.01};

/// A slow processor verifies so many bytes in a second. A wait may be overrun by the time for a small object.
constexpr double verified_bytes_per_second = 250e6;
constexpr Seconds time_to_verify_small{0.02};

}  // namespace

RemoteLookup::RemoteLookup(RemoteCache& remote, const Wanted& wanted, RemoteBatch* batch, bool may_compile)
    : remote_(remote),
      wanted_(wanted),
      batch_(batch),
      may_compile_(may_compile),
      request_(wanted.inputs.request()) {
  // A batch costs a server that is down only a few requests, and so does not back off.
  is_over_ = batch == nullptr && may_compile && remote.backoff().is_paused();
}

std::optional<Fetched> RemoteLookup::wait(const std::function<void()>& on_wait) {
  const Counters::Timer timer(remote_.counters(), &RuntimeCounters::remote_time);
  const Seconds limit = may_compile_ ? remote_.budget().available() : Seconds::max();
  if (may_compile_) {
    deadline_ = std::chrono::steady_clock::now() + limit + time_to_verify_small;
  }
  std::optional<Fetched> fetched = advance(true);
  while (!is_over_ && timer.elapsed() < limit) {
    on_wait();
    (pack_ ? pack_ : downloads_.front())->wait_for(std::min(time_between_checks, limit - timer.elapsed()));
    fetched = advance(true);
  }

  fetched = fetched ? std::move(fetched) : advance(false);
  deadline_.reset();
  if (may_compile_) {
    remote_.budget().note_wait(timer.elapsed(), fetched ? fetched->compile_time : Seconds::zero());
  }
  return fetched;
}

std::optional<Fetched> RemoteLookup::poll() {
  std::optional<Fetched> fetched = advance(false);
  if (fetched) {
    remote_.budget().note_wait({}, fetched->compile_time);
  }
  return fetched;
}

void RemoteLookup::note_compile(Seconds compile_time) {
  // An object that has come too late is not worth verifying.
  for (const auto& download : downloads_) {
    if (download->is_done() && download->answer().kind == remote::Answer::Kind::done) {
      if (download->answer().elapsed < compile_time) {
        remote_.budget().note_late_answer(download->answer().elapsed);
      }
      remote_.backoff().note_answer();
      return;
    }
  }

  advance(false);
  if (!is_over_ && std::chrono::steady_clock::now() - start_ >= remote_.settings().wait) {
    remote_.counters().count(&RuntimeCounters::remote_faults);
    remote_.warn(remote_.about("did not answer within KILN_REMOTE_WAIT, so kernels are compiled here"));
    if (batch_ == nullptr && remote_.settings().wait > Seconds::zero()) {
      remote_.backoff().note_stall();
    }
  }
}

/// Looks at what has arrived. With `waits_for_closest`, it stops at the first download that has not.
std::optional<Fetched> RemoteLookup::advance(bool waits_for_closest) {
  is_over_ = is_over_ || gives_up();
  if (is_over_) {
    return std::nullopt;
  }

  std::optional<Fetched> fetched;
  if (!has_taken_from_batch_) {
    pack_ = batch_ != nullptr ? batch_->advance(remote_, wanted_.lookup) : nullptr;
    if (pack_) {
      return std::nullopt;
    }
    has_taken_from_batch_ = true;
    fetched = take_from_batch();
  }

  for (auto download = downloads_.begin(); !fetched && !gives_up() && download != downloads_.end();) {
    if (!(*download)->is_done()) {
      download = waits_for_closest ? downloads_.end() : download + 1;
    } else if ((*download)->answer().kind == remote::Answer::Kind::nonsense &&
               std::exchange(is_prefetched_, false)) {
      // The object may only have been too large for its share of the batch's memory.
      downloads_ = start_downloads(remote_, request_, wanted_.gpu_target);
      download = downloads_.begin();
    } else {
      fetched = consider((*download)->answer());
      download = downloads_.erase(download);
    }
  }
  if (fetched || gives_up() || downloads_.empty()) {
    conclude(fetched.has_value());
  }
  return fetched;
}

/// Returns the pack's object if that serves, and else sees to it that the single objects are being
/// downloaded.
std::optional<Fetched> RemoteLookup::take_from_batch() {
  RemoteBatch::Prefetched found = batch_ != nullptr ? batch_->take(request_) : RemoteBatch::Prefetched();
  std::optional<Fetched> fetched = found.packed.empty() ? std::nullopt : consider(found.packed);
  if (!fetched && found.failure) {
    failure_ = std::move(found.failure);
  } else if (!fetched) {
    is_prefetched_ = !found.downloads.empty();
    downloads_ =
        is_prefetched_ ? std::move(found.downloads) : start_downloads(remote_, request_, wanted_.gpu_target);
  }
  return fetched;
}

std::optional<Fetched> RemoteLookup::consider(const remote::Answer& answer) {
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
  const auto start = std::chrono::steady_clock::now();
  if (deadline_ &&
      start + Seconds(static_cast<double>(object.size()) / verified_bytes_per_second) > *deadline_) {
    note({"it is too large to verify in what is left of KILN_REMOTE_WAIT", false});
    return std::nullopt;
  }

  Objection objection;
  std::optional<Fetched> fetched = examine(object, wanted_, remote_.keyring(), objection);
  if (!fetched) {
    if (objection.is_rejection) {
      remote_.budget().note_rejection(std::chrono::steady_clock::now() - start);
    }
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
    remote_.backoff().note_answer();
    if (is_hit || !has_rejected) {
      counters.count(is_hit ? &RuntimeCounters::remote_hits : &RuntimeCounters::remote_misses);
    }
    return;
  }

  counters.count(&RuntimeCounters::remote_faults);
  if (may_compile_) {
    remote_.warn(remote_.about("cannot be used: " + failure_->problem));
  }
  failure_->kind == remote::Answer::Kind::fault ? remote_.backoff().note_fault()
                                                : remote_.backoff().note_refusal();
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
