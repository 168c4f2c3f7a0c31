#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include <kiln/runtime.hpp>

namespace kiln::detail {

/// Keeps a runtime's `RuntimeCounters`. It is thread-safe without a lock, as timers add to it in destructors.
class Counters {
 public:
  using Time = std::chrono::duration<double>;

  /// Adds the time between its construction and its destruction to one counter.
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
    const auto read = [](auto& counter) { return std::atomic_ref(counter).load(); };
    return {read(values_.memory_hits),       read(values_.disk_hits),     read(values_.compiles),
            read(values_.compile_time),      read(values_.disk_time),     read(values_.wait_time),
            read(values_.load_time),         read(values_.remote_hits),   read(values_.remote_misses),
            read(values_.remote_rejections), read(values_.remote_faults), read(values_.remote_time)};
  }

 private:
  template <class T>
  void add(T RuntimeCounters::* counter, T amount) {
    const std::atomic_ref total(values_.*counter);
    for (T before = total; !total.compare_exchange_weak(before, before + amount);) {
    }
  }

  mutable RuntimeCounters values_;  // std::atomic_ref cannot refer to a constant
};

}  // namespace kiln::detail
