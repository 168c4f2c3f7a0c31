#include "remote/patience.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include <kiln/error.hpp>

#include "core/bytes.hpp"
#include "core/digest.hpp"

namespace kiln::remote {
namespace {

constexpr int faults_before_rest = 3;
constexpr Seconds first_rest{30};
constexpr Seconds longest_rest{600};

}  // namespace

Patience::Patience(Seconds limit, const cache::Store& store, std::string_view server)
    : limit_(limit),
      store_(store),
      key_{{std::string(cache::remote_folder), std::string(cache::rests_directory)}, to_hex(digest(server))} {
}

Seconds Patience::allowance() const {
  const std::scoped_lock lock(mutex_);
  return limit_ - debt_;
}

void Patience::note_wait(Seconds waited, Seconds saved) {
  const std::scoped_lock lock(mutex_);
  debt_ = std::clamp(debt_ + waited - saved, Seconds::zero(), limit_);
}

void Patience::forgive() {
  const std::scoped_lock lock(mutex_);
  debt_ = {};
}

bool Patience::is_resting() const {
  const std::scoped_lock lock(mutex_);
  const Seconds left = latest_rest().end - Clock::now();
  return left > Seconds::zero() && left <= longest_rest;  // A clock that was ahead may have written more.
}

void Patience::note_answer() {
  const std::scoped_lock lock(mutex_);
  const bool has_rested = latest_rest().count > 0;
  faults_ = 0;
  rest_ = {};
  if (has_rested) {
    share(rest_);
  }
}

void Patience::note_fault() {
  const std::scoped_lock lock(mutex_);
  if (++faults_ >= faults_before_rest) {
    start_rest(true);
  }
}

void Patience::note_stall() {
  const std::scoped_lock lock(mutex_);
  start_rest(true);
}

void Patience::note_refusal() {
  const std::scoped_lock lock(mutex_);
  start_rest(false);
}

Patience::Rest Patience::latest_rest() const {
  const std::string payload = store_.read(key_).value_or("");
  ByteReader reader(payload);
  const auto end = std::chrono::seconds(static_cast<std::uint32_t>(reader.number()));
  const Rest shared{Clock::time_point(end), reader.number()};
  return shared.end > rest_.end ? shared : rest_;
}

/// The length is partly random, so that machines which failed together do not come back together.
void Patience::start_rest(bool is_shared) {
  const Rest last = latest_rest();
  if (last.end > Clock::now() && last.end - Clock::now() <= longest_rest) {
    return;  // Another lookup has met the same fault.
  }

  std::random_device random;
  const Seconds most = std::min(first_rest * std::exp2(static_cast<double>(last.count)), longest_rest);
  const Seconds length = most * std::uniform_real_distribution(0.75, 1.0)(random);
  rest_ = {Clock::now() + std::chrono::floor<Clock::duration>(length), last.count + 1};
  if (is_shared) {
    share(rest_);
  }
}

void Patience::share(const Rest& rest) const try {
  ByteWriter writer;
  writer.number(std::chrono::floor<std::chrono::seconds>(rest.end.time_since_epoch()).count());
  writer.number(rest.count);
  if (store_.is_on()) {
    store_.write_lasting(key_, writer.bytes());
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): each process then finds out for itself
}

}  // namespace kiln::remote
