#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <stdexcept>

#include <kiln/ops/norm.hpp>

#include "bench.hpp"
#include "core/format.hpp"
#include "ops/norm/check.hpp"

namespace kiln::bench {
namespace {

struct Shape {
  std::int64_t rows;
  std::int64_t cols;
};

/// About 2^27 elements each, far past any L2 cache.
constexpr std::array shapes = {
    Shape{131072, 768}, Shape{131072, 1024}, Shape{65536, 1600},  Shape{65536, 2048},
    Shape{49152, 2880}, Shape{32768, 4096},  Shape{24576, 5120},  Shape{18432, 7168},
    Shape{16384, 8192}, Shape{10240, 12288}, Shape{8192, 16384},  Shape{131072, 1001},
    Shape{32768, 4099}, Shape{32768, 4201},  Shape{12288, 11111}, Shape{8192, 16383},
};

constexpr float eps = 1e-5F;

template <class T>
std::vector<T> noise(std::size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::normal_distribution<float> normal;
  std::vector<T> values(count);
  std::ranges::generate(values, [&] { return T(normal(random)); });
  return values;
}

/// Checks one row of y against the formula in float64.
template <class T>
bool is_right(Norm kind, const std::vector<T>& x, const std::vector<T>& weight, const std::vector<T>& bias,
              const std::vector<T>& y) {
  const auto wide = [](T value) { return static_cast<double>(static_cast<float>(value)); };
  const auto cols = static_cast<double>(x.size());
  double mean = 0;
  double variance = 0;
  for (const T value : x) {
    mean += kind == Norm::layer ? wide(value) / cols : 0;
  }
  for (const T value : x) {
    variance += (wide(value) - mean) * (wide(value) - mean) / cols;
  }

  const double rounding = sizeof(T) == 4 ? 0x1p-24 : 0x1p-8;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double want = (wide(x[i]) - mean) / std::sqrt(variance + eps) * wide(weight[i]) +
                        (kind == Norm::layer ? wide(bias[i]) : 0);
    if (!(std::fabs(wide(y[i]) - want) <= rounding * std::fabs(want) + 1e-5)) {
      return false;
    }
  }
  return true;
}

template <class T>
void bench_norm(Bench& bench, Norm kind, Shape shape) {
  const auto [rows, cols] = shape;
  const std::string name = formatted("{} {}x{} {}", ops::name_of(kind), rows, cols, name_of(dtype_of<T>));
  if (!bench.wants("norm", name)) {
    return;
  }

  Runtime& runtime = bench.runtime();
  const DeviceBuffer<T> weight(runtime, noise<T>(cols, 1));
  const DeviceBuffer<T> bias(runtime, noise<T>(cols, 2));
  DeviceBuffer<T> x(runtime, rows * cols);
  DeviceBuffer<T> y(runtime, rows * cols);
  zero(runtime, y.data(), y.size() * sizeof(T));
  tile(runtime, x, noise<T>(1'000'003, 3));

  const ops::LayerNormArgs args{x.view({rows, cols}), weight.view({cols}), bias.view({cols}),
                                y.view({rows, cols}), eps};
  const double us = bench.device_time([&](int) {
    if (kind == Norm::layer) {
      ops::layer_norm(runtime, args, bench.stream());
    } else {
      ops::rms_norm(runtime, {args.x, args.weight, args.y, eps}, bench.stream());
    }
  });

  const auto row_of = [&](const DeviceBuffer<T>& matrix, std::int64_t row) {
    std::vector<T> values(shape.cols);
    copy(runtime, values.data(), matrix.data() + row * shape.cols, values.size() * sizeof(T));
    runtime.synchronize();
    return values;
  };
  for (const std::int64_t row : {std::int64_t{0}, rows / 3, rows - 1}) {
    if (!is_right(kind, row_of(x, row), weight.to_vector(), bias.to_vector(), row_of(y, row))) {
      throw std::runtime_error(formatted("{} gave a wrong result in row {}", name, row));
    }
  }

  const std::int64_t elements = (2 * rows + (kind == Norm::layer ? 2 : 1)) * cols;
  bench.report("norm", name, us, bench.floor_for(static_cast<double>(elements * sizeof(T))),
               {{"op", ops::name_of(kind)}, {"rows", rows}, {"cols", cols}, {"dtype", name_of(dtype_of<T>)}});
}

}  // namespace

void bench_norms(Bench& bench) {
  for (const Norm kind : {Norm::layer, Norm::rms}) {
    for (const Shape shape : shapes) {
      bench_norm<BFloat16>(bench, kind, shape);
      bench_norm<float>(bench, kind, shape);
    }
  }
}

}  // namespace kiln::bench
