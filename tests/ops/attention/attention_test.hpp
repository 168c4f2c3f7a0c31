// The frame of the tests of attention's results: tensors on the device, and the verdict on an output.
#pragma once

#include <kiln/ops/attention.hpp>

#include "ops/attention/reference.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {

/// Holds a tensor of [samples, heads, rows, cols], or of a packed batch, with its values on the host too.
class HeadTensor {
 public:
  enum class Order : std::uint8_t { heads_first, rows_first, packed };

  HeadTensor(Runtime& runtime, DType dtype, const Dims& shape, Order order, Placement placement = {})
      : matrix(runtime, dtype, shape[0] * shape[1] * shape[2], shape[3], placement),
        values(Layout(shape).size()),
        shape_(shape),
        order_(order) {}

  [[nodiscard]] Tensor tensor() {
    if (order_ != Order::rows_first) {
      return matrix.tensor(order_ == Order::packed ? Dims(shape_[2], shape_[1], shape_[3]) : shape_);
    }
    const Tensor stored = matrix.tensor({shape_[0], shape_[2], shape_[1], shape_[3]});
    const Dims& strides = stored.strides();
    return {stored.data(), stored.dtype(), shape_, {strides[0], strides[2], strides[1], 1}};
  }

  /// Returns where a row starts in `values`.
  [[nodiscard]] std::int64_t index_of(std::int64_t sample, std::int64_t head, std::int64_t row) const {
    const std::int64_t within =
        order_ == Order::heads_first ? head * shape_[2] + row : row * shape_[1] + head;
    return (sample * shape_[1] * shape_[2] + within) * shape_[3];
  }

  [[nodiscard]] std::span<double> row(std::int64_t sample, std::int64_t head, std::int64_t row) {
    return std::span(values).subspan(index_of(sample, head, row), shape_[3]);
  }

  [[nodiscard]] Values rows(std::int64_t sample, std::int64_t head, std::int64_t first, std::int64_t count) {
    Values result;
    for (std::int64_t i = first; i < first + count; ++i) {
      std::ranges::copy(row(sample, head, i), std::back_inserter(result));
    }
    return result;
  }

  /// Adds `terms` to the rows from `first` on of a vector like `values`.
  void add_rows(Values& sums, std::int64_t sample, std::int64_t head, std::int64_t first,
                const Values& terms) const {
    for (std::int64_t i = 0; i < std::ssize(terms); ++i) {
      sums[index_of(sample, head, first + i / shape_[3]) + i % shape_[3]] += terms[i];
    }
  }

  void write() { values = matrix.write(values); }

  Matrix matrix;
  Values values;

 private:
  Dims shape_;
  Order order_;
};

/// Holds an output as float64 gives it, and as plain PyTorch would in its type.
struct ExpectedOutput {
  explicit ExpectedOutput(const HeadTensor& like) : exact(like.values.size()), plain(exact) {}

  /// The largest error may be twice the plain one, plus a unit in the last place, plus f32's rounding of sums
  /// that cancel.
  [[nodiscard]] testing::AssertionResult is_met_by(const Matrix& output, DType dtype) const {
    double plain_error = 0;
    double largest = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) {
      plain_error = std::max(plain_error, std::fabs(plain[i] - exact[i]));
      largest = std::max(largest, std::fabs(exact[i]));
    }

    const double bound = 2 * plain_error + 2 * rounding_error(dtype, largest) + 1e-5;
    const Values got = output.read();
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (!(std::fabs(got[i] - exact[i]) <= bound)) {
        return testing::AssertionFailure()
               << formatted("element {} is {}, but should be {} +- {}", i, got[i], exact[i], bound);
      }
    }
    return output.guards_intact();
  }

  Values exact;
  Values plain;
};

inline bool are_all_nan(std::span<const double> values) {
  return std::ranges::all_of(values, [](double it) { return std::isnan(it); });
}

inline bool are_all_zero(std::span<const double> values) {
  return std::ranges::all_of(values, [](double it) { return it == 0; });
}

/// Holds i32 on the device. Without any, its tensor is absent.
class Integers {
 public:
  Integers(Runtime& runtime, const std::vector<int>& values) : buffer_(runtime, values) {}

  [[nodiscard]] ConstTensor tensor() const {
    return buffer_.size() > 0 ? ConstTensor(buffer_.data(), {buffer_.size()}) : ConstTensor();
  }

 private:
  DeviceBuffer<int> buffer_;
};

}  // namespace kiln::test
