#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

#include <kiln/runtime.hpp>

namespace kiln::detail {

/// Thread-safe.
class Counters {
 public:
  using Time = std::chrono::duration<double>;

  /// Adds its own lifetime to one of the times.
  class Timer {
   public:
    Timer(Counters& counters, Time RuntimeCounters::* time) : counters_(counters), time_(time) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { counters_.add(time_, elapsed()); }

    [[nodiscard]] Time elapsed() const { return std::chrono::steady_clock::now() - start_; }

   private:
    Counters& counters_;
    Time RuntimeCounters::* time_;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  };

  void count(std::uint64_t RuntimeCounters::* counter) { add(counter, std::uint64_t{1}); }

  [[nodiscard]] RuntimeCounters values() const {
    const std::scoped_lock lock(mutex_);
    return values_;
  }

 private:
  template <class T>
  void add(T RuntimeCounters::* counter, T amount) {
    const std::scoped_lock lock(mutex_);
    values_.*counter += amount;
  }

  mutable std::mutex mutex_;
  RuntimeCounters values_;
};

}  // namespace kiln::detail
