// The norms as their formulas, in float64.
#pragma once

#include <cmath>
#include <span>

#include "norm/params.hpp"

namespace kiln::test {

struct RowStatistics {
  double mean;  ///< 0 for RMS norm
  double rstd;

  [[nodiscard]] double normalise(double x) const { return (x - mean) * rstd; }
};

inline RowStatistics reference_statistics(Norm kind, std::span<const double> row, double eps) {
  const auto cols = static_cast<double>(row.size());
  double sum = 0;
  for (const double x : row) {
    sum += x;
  }
  const double mean = kind == Norm::layer ? sum / cols : 0;

  double squares = 0;
  for (const double x : row) {
    squares += (x - mean) * (x - mean);
  }
  return {mean, 1 / std::sqrt(squares / cols + eps)};
}

}  // namespace kiln::test
