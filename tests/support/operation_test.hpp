#pragma once

#include <functional>
#include <numeric>
#include <random>

#include "support/kernel_test.hpp"
#include "support/matrix.hpp"
#include "support/scattered.hpp"

namespace kiln::test {

inline constexpr std::array float_types = {DType::f32, DType::f16, DType::bf16};

/// For tests of operations, with a seeded source of data, shapes and placements.
class OperationTest : public KernelTest {
 protected:
  Values draw(std::int64_t count, double mean = 0, double spread = 1) {
    return normal_values(random_, count, mean, spread);
  }
  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  bool one_in(int chances) { return below(chances) == 0; }
  DType any_type() { return float_types.at(below(3)); }

  /// Up to 2^`bits`, with every order of magnitude as likely, and times 8 if `aligned`.
  std::int64_t any_width(int bits, bool aligned) { return (1 + below(2 << below(bits))) * (aligned ? 8 : 1); }

  Placement anywhere(bool aligned) {
    return aligned ? Placement{0, 8 * below(2)} : Placement{below(8), below(5)};
  }

  /// A matrix of `values`, with as many rows as they fill.
  Matrix holding(DType dtype, std::int64_t cols, const Values& values, Placement placement = {}) {
    Matrix matrix(runtime, dtype, std::ssize(values) / cols, cols, placement);
    matrix.write(values);
    return matrix;
  }

  /// One row of `values`.
  Matrix holding(DType dtype, const Values& values) { return holding(dtype, std::ssize(values), values); }

  /// Returns a tensor of `values` with any strides.
  Scattered holding_anyhow(DType dtype, const Dims& shape, const Values& values) {
    return {runtime, dtype, shape, values, &random_};
  }

  /// Returns a tensor of noise with any strides.
  Scattered scattered(DType dtype, const Dims& shape) {
    return holding_anyhow(dtype, shape, draw(Layout(shape).size()));
  }

  /// Runs what `queue(stream)` queues. On a GPU, every other call does so as a graph.
  void run(const std::function<void(StreamRef)>& queue) {
    if (on_harness() || ++runs_ % 2 == 0) {
      queue({});
      runtime.synchronize();
    } else {
      const Stream stream(runtime);
      const Graph graph(runtime, stream, [&] { queue(stream); });
      graph.launch(stream);
      stream.synchronize();
    }
  }

  /// The same for one operation, with a workspace of the size that it asks for in one call of three.
  template <class Args>
  void run(void (*operation)(Runtime&, const Args&, StreamRef), std::type_identity_t<Args> args) {
    const auto queue = [&](StreamRef stream) { operation(runtime, args, stream); };
    if constexpr (requires { workspace_bytes(runtime, args); }) {
      DeviceBuffer<std::byte> memory(runtime, one_in(3) ? workspace_bytes(runtime, args) : 0);
      args.workspace = {memory.data(), memory.size()};
      run(queue);
    } else {
      run(queue);
    }
  }

 private:
  int runs_ = 0;
  std::mt19937 random_{3};
};

class StatusWord {
 public:
  explicit StatusWord(Runtime& runtime) : word_(runtime, std::vector{0}) {}

  [[nodiscard]] std::int32_t* data() { return word_.data(); }

  /// It leaves zero.
  std::int32_t take() {
    const std::int32_t bits = word_.to_vector().front();
    word_.write(std::vector{0});
    return bits;
  }

 private:
  DeviceBuffer<std::int32_t> word_;
};

/// The gradient of `sum(seed * function(x))` by central differences, with a bound for them and for an f32
/// kernel on values near 1.
inline Results finite_differences(const std::function<Results(const Values&)>& function, Values x,
                                  const Values& seed) {
  constexpr double step = 1e-5;
  constexpr double bound = 1e-5;
  return tabulate(x.size(), [&](std::size_t i) {
    const auto at = [&](double value) {
      std::swap(x[i], value);
      const Values y = values_of(function(x));
      x[i] = value;
      return std::inner_product(y.begin(), y.end(), seed.begin(), 0.0);
    };
    return Bounded((at(x[i] + step) - at(x[i] - step)) / (2 * step), bound);
  });
}

}  // namespace kiln::test
