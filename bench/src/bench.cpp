#include "bench.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <random>
#include <utility>

#include "core/format.hpp"
#include "core/text.hpp"
#include "runtime/access.hpp"

namespace kiln::bench {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

void repeat(Runtime& runtime, unsigned char* memory, std::size_t filled, std::size_t size) {
  for (; filled < size; filled *= 2) {
    copy(runtime, memory + filled, memory, std::min(filled, size - filled));
  }
  runtime.synchronize();
}

Bench::Bench(std::string filter)
    : filter_(std::move(filter)),
      stream_(runtime_),
      delay_(runtime_.program(Source::embedded(bench_files(), "delay.cu")).kernel<void(long long)>("delay")),
      cache_flush_(runtime_, std::size_t{1} << 28U) {}

bool Bench::wants(std::string_view family, std::string_view name) const {
  constexpr auto families =
      std::to_array<std::string_view>({"runtime", "calls", "norm", "softmax", "loss", "rope", "optim",
                                       "dense", "channel_norm", "transducer", "index", "copy", "model"});
  return std::ranges::count(families, filter_) > 0 ? family == filter_
                                                   : contains(formatted("{} {}", family, name), filter_);
}

// bench/peers/timing.py times the peers the same way.
std::vector<double> Bench::device_times(const std::vector<std::function<void(int)>>& calls, int rounds) {
  constexpr long long delay_cycles = 4'000'000;  // about 2 ms

  zero(runtime_, cache_flush_.data(), cache_flush_.size(), stream_);
  Event start(runtime_);
  Event end(runtime_);
  std::vector<std::vector<double>> times(calls.size());
  int count = 0;
  for (int batch = 0; batch < rounds * batches; ++batch) {
    for (std::size_t turn = 0; turn < calls.size(); ++turn) {
      const std::size_t side = batch % 2 == 0 ? turn : calls.size() - 1 - turn;
      delay_.launch({.stream = stream_}, delay_cycles);
      start.record(stream_);
      for (int i = 0; i < calls_per_batch; ++i) {
        calls[side](count++);
      }
      end.record(stream_);
      times[side].push_back(end.since(start).count() * 1e6 / calls_per_batch);
    }
  }

  std::vector<double> medians(calls.size());
  std::ranges::transform(times, medians.begin(),
                         [](const std::vector<double>& it) { return median({it.begin() + 1, it.end()}); });
  return medians;
}

double Bench::host_time(const std::function<void()>& call, bool waits) {
  std::vector<double> times;
  for (int batch = 0; batch < batches; ++batch) {
    stream_.synchronize();
    const auto start = Clock::now();
    for (int i = 0; i < calls_per_batch; ++i) {
      call();
    }
    if (waits) {
      stream_.synchronize();
    }
    times.push_back(microseconds_since(start) / calls_per_batch);
  }
  stream_.synchronize();
  return median({times.begin() + 1, times.end()});
}

double Bench::copy_rate() {
  if (copy_bytes_per_us_ == 0) {
    constexpr std::size_t bytes = std::size_t{1} << 30U;
    std::vector<unsigned char> noise(4'000'037);
    std::ranges::generate(
        noise, [random = std::mt19937(1)]() mutable { return static_cast<unsigned char>(random()); });
    DeviceBuffer<unsigned char> source(runtime_, bytes);
    DeviceBuffer<unsigned char> destination(runtime_, bytes);
    source.write(noise);
    repeat(runtime_, source.data(), noise.size(), bytes);
    copy_bytes_per_us_ = 2.0 * bytes / device_time([&](int) {
                           copy(runtime_, destination.data(), source.data(), bytes, stream_);
                         });
  }
  return copy_bytes_per_us_;
}

double Bench::floor_for(double bytes) {
  return bytes / copy_rate();
}

void Bench::report(std::string_view family, std::string_view name, double us, double floor_us, Json problem,
                   Json peers) {
  std::fputs(formatted("{}: {:.2f} us, floor {:.2f} us\n", name, us, floor_us).c_str(), stderr);
  cases_.push_back({{"family", family},
                    {"name", name},
                    {"us", us},
                    {"floor_us", floor_us},
                    {"problem", std::move(problem)},
                    {"peers", std::move(peers)}});
}

Json Bench::results() {
  detail::RuntimeState& state = *detail::Access::state(runtime_);
  const cuda::Version driver = state.gpus().driver().version();
  return {{"gpu", runtime_.devices().front().name},
          {"cuda", state.compiler(driver).files().version.text()},
          {"copy_gb_per_s", copy_rate() / 1e3},
          {"cases", cases_}};
}

}  // namespace kiln::bench
