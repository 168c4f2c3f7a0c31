#include "remote/backoff.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include <kiln/error.hpp>

#include "core/bytes.hpp"
#include "core/digest.hpp"

namespace kiln::remote {
namespace {

constexpr int faults_before_pause = 3;
constexpr Seconds first_pause{30};
constexpr Seconds longest_pause{600};

}  // namespace

Backoff::Backoff(const cache::Store& store, std::string_view server)
    : store_(store),
      key_{{std::string(cache::remote_folder), std::string(cache::backoff_directory)},
           to_hex(digest(server))} {}

bool Backoff::is_paused() const {
  const std::scoped_lock lock(mutex_);
  const Seconds left = latest_pause().end - Clock::now();
  return left > Seconds::zero() && left <= longest_pause;  // A clock that was ahead may have written more.
}

void Backoff::note_answer() {
  const std::scoped_lock lock(mutex_);
  const bool has_paused = latest_pause().count > 0;
  faults_ = 0;
  pause_ = {};
  if (has_paused) {
    share(pause_);
  }
}

void Backoff::note_fault() {
  const std::scoped_lock lock(mutex_);
  if (++faults_ >= faults_before_pause) {
    start_pause(true);
  }
}

void Backoff::note_stall() {
  const std::scoped_lock lock(mutex_);
  start_pause(true);
}

void Backoff::note_refusal() {
  const std::scoped_lock lock(mutex_);
  start_pause(false);
}

Backoff::Pause Backoff::latest_pause() const {
  const std::string payload = store_.read(key_).value_or("");
  ByteReader reader(payload);
  const auto end = std::chrono::seconds(static_cast<std::uint32_t>(reader.number()));
  const Pause shared{Clock::time_point(end), reader.number()};
  return shared.end > pause_.end ? shared : pause_;
}

/// The length is partly random, so that machines which failed together do not come back together.
void Backoff::start_pause(bool is_shared) {
  const Pause last = latest_pause();
  if (last.end > Clock::now() && last.end - Clock::now() <= longest_pause) {
    return;  // Another lookup has met the same fault.
  }

  std::random_device random;
  const Seconds most = std::min(first_pause * std::exp2(static_cast<double>(last.count)), longest_pause);
  const Seconds length = most * std::uniform_real_distribution(0.75, 1.0)(random);
  pause_ = {Clock::now() + std::chrono::floor<Clock::duration>(length), last.count + 1};
  if (is_shared) {
    share(pause_);
  }
}

void Backoff::share(const Pause& pause) const try {
  ByteWriter writer;
  writer.number(std::chrono::floor<std::chrono::seconds>(pause.end.time_since_epoch()).count());
  writer.number(pause.count);
  if (store_.is_on()) {
    store_.write_lasting(key_, writer.bytes());
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): each process then finds out for itself
}

}  // namespace kiln::remote
