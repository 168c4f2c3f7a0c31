// What the operations' benchmarks share: their data, their check and their report.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>

#include "bench.hpp"
#include "support/values.hpp"

namespace kiln::bench {

using test::Results;
using test::Values;

enum class Passes : std::uint8_t { forward, backward, both };

inline constexpr std::array dtypes = {DType::bf16, DType::f32};

struct Case {
  std::string_view family;
  std::string_view op;
  std::string_view variant;  ///< may be empty
  Passes passes;
  Dims shape;
  DType dtype = DType::f32;

  /// Such as "softmax causal backward 32x2048x2048 bf16".
  [[nodiscard]] std::string name() const;
};

/// A tensor on the device that repeats a short period of values, once for each call that needs its own.
class Operand {
 public:
  Operand(Runtime& runtime, DType dtype, const Dims& shape, const Values& period, int copies);

  [[nodiscard]] Tensor at(int call);
  [[nodiscard]] std::size_t bytes() const { return Layout(shape_).size() * size_of(dtype_); }

  /// The period, as it was rounded.
  [[nodiscard]] const Values& values() const { return values_; }

  /// Throws unless the elements from `first` on are as `expected`.
  void require(const Results& expected, std::int64_t first = 0) const;

  [[nodiscard]] Values read(std::int64_t first, std::size_t count) const;

 private:
  Runtime& runtime_;
  DType dtype_;
  Dims shape_;
  int copies_;
  std::size_t pitch_;
  DeviceBuffer<unsigned char> memory_;
  Values values_;
};

/// One case. Its rows repeat every `period()`, so that a float64 reference can check them quickly.
class Workload {
 public:
  /// A row is the last `axes` of the shape.
  Workload(Bench& bench, const Case& of, int axes = 1);

  /// How many of a tensor it takes for the cache not to hold them.
  static int copies_for(std::size_t bytes);

  [[nodiscard]] std::int64_t cols() const { return cols_; }
  [[nodiscard]] std::int64_t rows() const { return Layout(case_.shape).size() / cols(); }
  [[nodiscard]] std::int64_t period() const { return period_; }
  [[nodiscard]] double periods() const { return static_cast<double>(rows()) / static_cast<double>(period_); }

  [[nodiscard]] Values noise(std::int64_t count) { return test::normal_values(random_, count); }

  /// Values from 0 to below `bound`.
  [[nodiscard]] Values integers(std::int64_t count, std::int64_t bound);

  // Each operand counts towards the floor. Those of the case's shape, and those with one element for each
  // row, differ from call to call if they are small, so that the cache does not hold them.

  Operand& input() { return input(noise(period_ * cols())); }
  Operand& input(const Values& period) { return add(case_.dtype, case_.shape, period, copies_); }
  Operand& output() { return input({NAN}); }
  Operand& per_row(const Values& period, DType dtype = DType::f32) {
    return add(dtype, {rows()}, period, copies_);
  }
  Operand& shared(DType dtype, const Dims& shape, const Values& period) {
    return add(dtype, shape, period, 1);
  }

  /// For one that a second pass reads again.
  void count_again(const Operand& operand) { bytes_ += static_cast<double>(operand.bytes()); }

  /// Takes bytes that need not be moved off the floor.
  void spare(double bytes) { bytes_ -= bytes; }

  /// Times `call`, runs `check(first_row)` for the first period and the last, and reports. `details` go to
  /// the peers.
  void run(const std::function<void(int)>& call, const std::function<void(std::int64_t)>& check,
           Json details = Json::object());

 private:
  Operand& add(DType dtype, const Dims& shape, const Values& period, int copies);

  Bench& bench_;
  Case case_;
  std::int64_t cols_;
  std::int64_t period_;
  int copies_;
  double bytes_ = 0;
  std::mt19937 random_{1};
  std::deque<Operand> operands_;
};

/// Runs `measure` on the case in each type, if the filter wants it.
void for_each_dtype(Bench& bench, Case of, void (*measure)(Bench&, const Case&));

/// A sum over one period, as that over all.
Results times(Results sums, double periods);

}  // namespace kiln::bench
