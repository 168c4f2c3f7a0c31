// The formulas of docs/operations/dense.md. The benchmarks use this file too.
#pragma once

#include <numbers>

#include <kiln/ops/dense.hpp>

#include "support/values.hpp"

namespace kiln::test {

/// A row-major matrix.
struct Grid {
  Results values;
  std::int64_t rows;
  std::int64_t cols;

  [[nodiscard]] Grid transposed() const {
    return {tabulate(values.size(), [&](std::size_t i) { return values[i % rows * cols + i / rows]; }), cols,
            rows};
  }

  [[nodiscard]] Results row_sums() const {
    return tabulate(rows, [&](std::size_t i) { return sum(std::span(values).subspan(i * cols, cols)); });
  }
};

/// a times the transpose of b. Tensor cores cut partial sums off in place of rounding them, and the order of
/// the terms is unknown, so its error grows with the root of their number. `unit` is that of each term or
/// sum.
inline Grid product_of_rows(const Grid& a, const Grid& b, double unit = 2 * f32_rounding) {
  const double roundings = 4 + std::sqrt(static_cast<double>(a.cols)) / 2;
  return {tabulate(a.rows * b.rows,
                   [&](std::size_t i) {
                     const Bounded* const x = a.values.data() + i / b.rows * a.cols;
                     const Bounded* const y = b.values.data() + i % b.rows * a.cols;
                     Bounded total;
                     for (std::int64_t k = 0; k < a.cols; ++k) {
                       total.value += x[k].value * y[k].value;
                       total.error +=
                           std::fabs(x[k].value) * (y[k].error + roundings * unit * std::fabs(y[k].value)) +
                           std::fabs(y[k].value) * x[k].error;
                     }
                     return total;
                   }),
          a.rows, b.rows};
}

/// Adds the `bias`, if there is one, to each row.
inline Results with_bias(const Results& product, const Values& bias) {
  return bias.empty()
             ? product
             : tabulate(product.size(), [&](std::size_t i) { return product[i] + bias[i % bias.size()]; });
}

/// SiLU counts too, since it is z times a gate as well.
inline bool is_gelu(ops::Activation activation) {
  return activation == ops::Activation::gelu_tanh || activation == ops::Activation::gelu_erf ||
         activation == ops::Activation::silu;
}

/// The share of z that GELU lets through, and its slope. For a `result` of 16 bits, an epilogue may find them
/// with the hardware's tanh.
inline std::pair<Bounded, Bounded> gelu_gate(ops::Activation activation, Bounded z, DType result) {
  using std::numbers::pi;
  if (activation == ops::Activation::silu) {
    return {sigmoid(z), sigmoid(z) * (Bounded(1) - sigmoid(z))};
  }
  if (activation == ops::Activation::gelu_erf) {
    const Bounded density = exp(-(z * z) * 0.5) * rounded(1 / std::sqrt(2 * pi));
    return {{std::erfc(-z.value / std::numbers::sqrt2) / 2, density.value * z.error + 4 * f32_rounding},
            density};
  }
  const Bounded factor = rounded(2 * std::sqrt(2 / pi));
  Bounded gate = sigmoid(factor * z * (z * z * rounded(0.044715) + 1));
  gate.error += result == DType::f32 ? 0 : 0x1p-17;
  return {gate, gate * (Bounded(1) - gate) * factor * (z * z * rounded(0.134145) + 1)};
}

inline Results activated(ops::Activation activation, const Results& z, DType result) {
  return tabulate(z.size(), [&](std::size_t i) {
    if (is_gelu(activation)) {
      return z[i] * gelu_gate(activation, z[i], result).first;
    }
    if (activation == ops::Activation::relu) {
      return Bounded(std::max(z[i].value, 0.0), z[i].error);
    }
    return activation == ops::Activation::sigmoid ? sigmoid(z[i]) : z[i];
  });
}

/// `kept` is z for GELU, and otherwise y.
inline Results times_slope(ops::Activation activation, const Results& dy, const Values& kept, DType result) {
  return tabulate(dy.size(), [&](std::size_t i) {
    if (is_gelu(activation)) {
      const auto [gate, gate_slope] = gelu_gate(activation, kept[i], result);
      return dy[i] * (gate + gate_slope * kept[i]);
    }
    if (activation == ops::Activation::relu) {
      return kept[i] > 0 ? dy[i] : 0;
    }
    return activation == ops::Activation::sigmoid ? dy[i] * (Bounded(1) - kept[i]) * kept[i] : dy[i];
  });
}

struct DenseGradients {
  Results dx;
  Results dweight;
  Results dbias;
};

inline DenseGradients dense_gradients(const Grid& dz, const Grid& x, const Grid& weight) {
  return {product_of_rows(dz, weight.transposed()).values,
          product_of_rows(dz.transposed(), x.transposed()).values, dz.transposed().row_sums()};
}

}  // namespace kiln::test
