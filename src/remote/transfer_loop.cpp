#include "remote/transfer_loop.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <kiln/error.hpp>

#include "platform/exit.hpp"
#include "platform/shared_library.hpp"
#include "platform/thread.hpp"

namespace kiln::remote {
namespace {

/// That is 16 lookups, each under three names.
constexpr std::size_t most_running = 48;

// These follow the standard mode of AWS's clients, except that the waits start shorter and a push tries
// harder.
constexpr int download_attempts = 3;
constexpr int upload_attempts = 8;
constexpr Seconds first_backoff{0.1};
constexpr Seconds longest_backoff{20};

bool is_given_up(const std::shared_ptr<Transfer>& transfer) {
  return transfer.use_count() == 1;
}

}  // namespace

std::shared_ptr<TransferLoop> TransferLoop::start(Server server, Seconds timeout) {
  // The thread may outlive every runtime, and so the plugin that kiln is part of must stay.
  platform::ModuleReference(&most_running).keep_for_ever();

  const auto loop = std::make_shared<TransferLoop>(std::move(server), timeout);
  const auto work = [loop] {
    try {
      loop->run();
    } catch (const std::exception& error) {
      loop->refuse_all(error.what());
      if (!loop->running_.empty() || loop->multi_ != nullptr) {
        platform::leak(new std::shared_ptr(loop));  // The process is exiting, so libcurl must not be called.
      }
    }
  };
  try {
    platform::start_background_thread(work).detach();
  } catch (const std::exception& error) {
    loop->refuse_all(error.what());
  }
  return loop;
}

void TransferLoop::add(const std::shared_ptr<Transfer>& transfer) {
  const std::scoped_lock lock(mutex_);
  if (!end_reason_.empty()) {
    transfer->promise_.set_value({Answer::Kind::refusal, end_reason_});
    return;
  }
  arrivals_.push_back(transfer);
  if (multi_ != nullptr) {
    curl::functions().multi_wakeup(multi_);
  }
}

void TransferLoop::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  if (multi_ != nullptr) {
    curl::functions().multi_wakeup(multi_);
  }
}

/// An exit waits for the work within libcurl, but not for the sleep between.
void TransferLoop::run() {
  {
    const platform::ExitDelay delay;
    curl::Multi* const multi = curl::functions().multi_init();
    const std::scoped_lock lock(mutex_);
    multi_ = multi;
  }

  const curl::Functions& curl = curl::functions();
  while (take_arrivals()) {
    {
      const platform::ExitDelay delay;
      start_due();
      int running = 0;
      curl.multi_perform(multi_, &running);
      finish_ended();
    }
    curl.multi_poll(multi_, nullptr, 0, milliseconds_to_sleep(), nullptr);
  }

  const platform::ExitDelay delay;
  running_.clear();
  curl.multi_cleanup(std::exchange(multi_, nullptr));
}

/// Returns false once the loop is closed.
bool TransferLoop::take_arrivals() {
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Transfer>& transfer : std::exchange(arrivals_, {})) {
    queue(transfer, transfer->request_.delay);
  }
  return !is_closed_;
}

void TransferLoop::queue(const std::shared_ptr<Transfer>& transfer, Seconds wait) {
  const bool goes_first = transfer->request_.is_urgent && wait == Seconds::zero();
  queued_.emplace(goes_first ? Clock::time_point() : Clock::now() + std::chrono::ceil<Clock::duration>(wait),
                  transfer);
}

void TransferLoop::start_due() {
  // A small download that nobody wants runs to its end, which keeps its connection open.
  std::erase_if(running_, [](const auto& it) {
    const std::shared_ptr<Transfer>& transfer = it.second.transfer;
    return is_given_up(transfer) && (transfer->request_.is_pack() || transfer->request_.upload);
  });

  while (!queued_.empty() && queued_.begin()->first <= Clock::now() && running_.size() < most_running) {
    if (const auto node = queued_.extract(queued_.begin()); !is_given_up(node.mapped())) {
      start_attempt(node.mapped());
    }
  }
}

void TransferLoop::start_attempt(const std::shared_ptr<Transfer>& transfer) try {
  if (transfer->attempts_++ == 0) {
    transfer->start_ = Clock::now();
  }
  // S3 answers an unsigned request as it does a miss, so nothing shows that a file has appeared since.
  if (!credentials_ || (server_.is_s3() && credentials_->user.empty())) {
    credentials_ = server_.read_credentials();
  }

  Request request = transfer->request_;
  if (request.yields_to_existing) {
    request.upload = nullptr;
  }
  const bool has_deadline = !request.upload && !request.is_pack();
  auto attempt = std::make_unique<Attempt>(
      multi_, server_, *credentials_, std::move(request),
      timeout_ - (has_deadline ? Clock::now() - transfer->start_ : Clock::duration()));
  curl::Easy* const handle = attempt->handle();
  running_.emplace(handle, Running{transfer, std::move(attempt)});
} catch (const Error& error) {
  transfer->promise_.set_value({Answer::Kind::refusal, error.what()});
}

void TransferLoop::finish_ended() {
  int left = 0;
  while (const curl::Message* const message = curl::functions().multi_info_read(multi_, &left)) {
    const auto node = running_.extract(message->easy);
    conclude(node.mapped().transfer, node.mapped().attempt->finish(message->data.result));
  }
}

/// Queues the transfer's next request, or else gives it its answer.
void TransferLoop::conclude(const std::shared_ptr<Transfer>& transfer, Answer answer) {
  using enum Answer::Kind;
  answer.elapsed = Clock::now() - transfer->start_;
  if (transfer->request_.yields_to_existing && (answer.kind == absent || answer.kind == nonsense)) {
    transfer->request_.yields_to_existing = false;
    queue(transfer, {});
  } else if (answer.kind == expired && !std::exchange(transfer->has_read_credentials_again_, true)) {
    credentials_.reset();
    queue(transfer, {});
  } else if (const std::optional<Seconds> wait = wait_before_retry(*transfer, answer)) {
    queue(transfer, *wait);
  } else {
    transfer->promise_.set_value(std::move(answer));
  }
}

/// The wait is random, so that machines which failed together do not try again together.
std::optional<Seconds> TransferLoop::wait_before_retry(const Transfer& transfer, const Answer& answer) {
  const bool is_upload = transfer.request_.upload != nullptr;
  if (answer.kind != Answer::Kind::fault ||
      transfer.attempts_ >= (is_upload ? upload_attempts : download_attempts)) {
    return std::nullopt;
  }

  const Seconds most = std::min(first_backoff * std::exp2(transfer.attempts_ - 1), longest_backoff);
  const Seconds wait = std::max(most * std::uniform_real_distribution(0.0, 1.0)(random_), answer.retry_after);
  const bool is_in_time = is_upload ? wait <= longest_backoff : answer.elapsed + wait < timeout_;
  return is_in_time ? std::optional(wait) : std::nullopt;
}

/// A transfer that was given up is noticed within a second. With none, only an arrival ends the sleep.
int TransferLoop::milliseconds_to_sleep() const {
  using std::chrono::milliseconds;
  milliseconds sleep =
      running_.empty() ? milliseconds(std::chrono::hours(1)) : milliseconds(std::chrono::seconds(1));
  if (!queued_.empty() && running_.size() < most_running) {
    sleep = std::clamp(std::chrono::ceil<milliseconds>(queued_.begin()->first - Clock::now()),
                       milliseconds(0), sleep);
  }
  return static_cast<int>(sleep.count());
}

void TransferLoop::refuse_all(const std::string& problem) {
  const std::scoped_lock lock(mutex_);
  end_reason_ = problem;
  for (const auto& [due, transfer] : queued_) {
    arrivals_.push_back(transfer);
  }
  for (const auto& [handle, it] : running_) {
    arrivals_.push_back(it.transfer);
  }
  for (const std::shared_ptr<Transfer>& transfer : std::exchange(arrivals_, {})) {
    transfer->promise_.set_value({Answer::Kind::refusal, problem});
  }
}

}  // namespace kiln::remote
