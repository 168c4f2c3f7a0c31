// One head's attention as its formula. Matrices are dense and row-major.
#pragma once

#include <cmath>
#include <optional>

#include "support/values.hpp"

namespace kiln::test {

/// Returns `left` times `right`, which have `depth` columns and rows. Either may be given as its transpose.
inline Values product(const Values& left, bool transposes_left, const Values& right, bool transposes_right,
                      std::size_t rows, std::size_t depth, std::size_t cols) {
  Values result(rows * cols);
  const std::size_t left_step = transposes_left ? rows : 1;
  const std::size_t right_step = transposes_right ? 1 : cols;
  for (std::size_t i = 0; i < result.size() && depth > 0; ++i) {
    const double* const a = left.data() + i / cols * (transposes_left ? 1 : depth);
    const double* const b = right.data() + i % cols * (transposes_right ? depth : 1);
    double sum = 0;
    for (std::size_t k = 0; k < depth; ++k) {
      sum += a[k * left_step] * b[k * right_step];
    }
    result[i] = sum;
  }
  return result;
}

struct AttentionHead {
  std::size_t queries;
  std::size_t keys;
  std::size_t head_size;
  double scale;
  Values q;
  Values k;
  Values v;
  Values d_o;
  Values bias;  ///< for each score, with minus infinity for a hidden one
  Values kept;  ///< for each score, dropout's factor

  struct Results {
    Values o;
    Values log_sums;
    Values dq;
    Values dk;
    Values dv;
  };

  /// Computes in float64. With a `dtype`, each step's result is rounded to it, as plain PyTorch would.
  [[nodiscard]] Results compute(std::optional<DType> dtype = {}) const {
    const auto stored = [&](const Values& values) { return dtype ? rounded_to(*dtype, values) : values; };
    const auto mapped = [&](Values values, auto function) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = function(values[i], i);
      }
      return stored(values);
    };
    const auto scaled = [&](double value, std::size_t) { return value * scale; };
    const auto dropped = [&](double value, std::size_t i) { return value * kept[i]; };

    Results results;
    Values p = mapped(stored(product(q, false, k, true, queries, head_size, keys)), scaled);
    p = mapped(p,
               [&](double score, std::size_t i) { return bias[i] == -HUGE_VAL ? bias[i] : score + bias[i]; });
    for (std::size_t row = 0; row < queries; ++row) {
      results.log_sums.push_back(softmax_in_place(std::span(p).subspan(row * keys, keys)));
    }
    p = stored(p);
    const Values weights = mapped(p, dropped);
    results.o = stored(product(weights, false, v, false, queries, keys, head_size));
    if (d_o.empty() && queries > 0) {
      return results;
    }

    const Values dp = mapped(stored(product(d_o, false, v, true, queries, head_size, keys)), dropped);
    Values deltas(queries);
    for (std::size_t i = 0; i < p.size(); ++i) {
      deltas[i / keys] += p[i] * dp[i];
    }
    const Values ds =
        mapped(mapped(p, [&](double it, std::size_t i) { return it * (dp[i] - deltas[i / keys]); }), scaled);
    results.dq = stored(product(ds, false, k, false, queries, keys, head_size));
    results.dk = stored(product(ds, true, q, false, keys, queries, head_size));
    results.dv = stored(product(weights, true, d_o, false, keys, queries, head_size));
    return results;
  }

  /// Returns the logarithm of the sum. A row that is wholly hidden becomes zeros.
  static double softmax_in_place(std::span<double> row) {
    const double peak = row.empty() ? -HUGE_VAL : std::ranges::max(row);
    double sum = 0;
    for (double& it : row) {
      it = it == -HUGE_VAL ? 0 : std::exp(it - peak);
      sum += it;
    }
    for (double& it : row) {
      it = sum == 0 ? 0 : it / sum;
    }
    return peak + std::log(sum);
  }
};

}  // namespace kiln::test
