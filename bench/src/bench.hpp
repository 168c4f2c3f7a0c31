// kiln's side of the benchmarks. bench/run adds the peers' times to the cases that this program prints.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include <kiln/kiln.hpp>

#include "bench_files.hpp"

namespace kiln::bench {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;

double median(std::vector<double> values);
double microseconds_since(Clock::time_point start);

/// Repeats the first `filled` bytes of device memory until there are `size`.
void repeat(Runtime& runtime, unsigned char* memory, std::size_t filled, std::size_t size);

class Bench {
 public:
  static constexpr int batches = 8;  // the first warms up
  static constexpr int calls_per_batch = 20;
  static constexpr int timed_calls = batches * calls_per_batch;

  explicit Bench(std::string filter);

  [[nodiscard]] Runtime& runtime() { return runtime_; }
  [[nodiscard]] const Stream& stream() const { return stream_; }

  /// Whether the filter is the family or, if it is none, part of "FAMILY NAME".
  [[nodiscard]] bool wants(std::string_view family, std::string_view name) const;

  /// The device's time for one `call(i)`, in microseconds: the median of several batches, starting with a
  /// cold cache. `i` counts the calls, for rotating through buffers.
  double device_time(const std::function<void(int)>& call) { return device_times({call}, 1).front(); }

  /// The same for several, with so many `rounds` of batches. They take turns, first in one order and then in
  /// the other, because the clock falls and rises with the card's power.
  std::vector<double> device_times(const std::vector<std::function<void(int)>>& calls, int rounds);

  /// Microseconds that moving `bytes` takes at the rate of a large device-to-device copy.
  double floor_for(double bytes);

  /// By the host's clock, from an idle GPU until a batch has been queued or, with `waits`, has run.
  double host_time(const std::function<void()>& call, bool waits);

  /// `problem` tells the peers what to run. `peers` has the times of those that are not in Python.
  void report(std::string_view family, std::string_view name, double us, double floor_us, Json problem,
              Json peers = Json::object());

  Json results();

 private:
  double copy_rate();

  std::string filter_;
  Runtime runtime_;
  Stream stream_;
  Kernel<void(long long)> delay_;
  DeviceBuffer<unsigned char> cache_flush_;
  double copy_bytes_per_us_ = 0;
  Json cases_ = Json::array();
};

/// Reports the host's time for each of two calls. They take turns, so that both see the same machine. A batch
/// is too short to fill the stream's queue, which would make the host wait for the device.
template <class Ours, class Bare>
void compare_host_times(Bench& bench, std::string_view family, std::string_view name, Json problem,
                        const Ours& ours, const Bare& bare) {
  constexpr int batches = 501;
  constexpr int calls_per_batch = 200;
  const auto time = [&](const auto& call) {
    bench.stream().synchronize();
    const auto start = Clock::now();
    for (int i = 0; i < calls_per_batch; ++i) {
      call();
    }
    return microseconds_since(start) / calls_per_batch;
  };

  std::vector<double> our_times;
  std::vector<double> bare_times;
  for (int batch = 0; batch < batches; ++batch) {
    our_times.push_back(time(ours));
    bare_times.push_back(time(bare));
  }
  bench.stream().synchronize();
  bench.report(family, name, median(our_times), median(bare_times), std::move(problem));
}

void bench_norms(Bench& bench);
void bench_softmaxes(Bench& bench);
void bench_losses(Bench& bench);
void bench_ropes(Bench& bench);
void bench_optimizers(Bench& bench);
void bench_dense_layers(Bench& bench);
void bench_training(Bench& bench);
void bench_models(Bench& bench);
void bench_channel_norms(Bench& bench);
void bench_transducers(Bench& bench);
void bench_indexing(Bench& bench);
void bench_copies(Bench& bench);
void bench_launches(Bench& bench);
void bench_c_interface(Bench& bench);
void bench_first_launches(Bench& bench);
void bench_deployment(Bench& bench);

// The parts that run in a fresh process. Each prints its times.
void run_first_launch_trial(std::string_view side, const std::filesystem::path& directory,
                            const std::string& kernel, int kernel_count);
void run_small_kernel_trial(const std::filesystem::path& cache, bool pushes);
void run_preload_trial(std::string_view side, const std::filesystem::path& directory);

}  // namespace kiln::bench
