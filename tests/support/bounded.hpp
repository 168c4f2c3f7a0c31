// Float64 arithmetic that also works out how far f32 arithmetic may be from it. A reference that is written
// as its formula so derives its own tolerance. The benchmarks use this file too.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace kiln::test {

inline constexpr double f32_rounding = 0x1p-24;

struct Bounded {
  Bounded(double exact = 0, double bound = 0) : value(exact), error(bound) {}

  double value;
  double error;  ///< to first order
};

using Results = std::vector<Bounded>;

/// After so many further roundings to f32. Tiny results may be flushed to zero, and infinite ones are exact.
inline Bounded rounded(double value, double error = 0, double roundings = 1) {
  constexpr double smallest_normal = 0x1p-126;
  return {value,
          std::isfinite(value) ? error + roundings * f32_rounding * std::fabs(value) + smallest_normal : 0};
}

inline Bounded operator+(Bounded a, Bounded b) {
  return rounded(a.value + b.value, a.error + b.error);
}

inline Bounded operator-(Bounded a, Bounded b) {
  return rounded(a.value - b.value, a.error + b.error);
}

inline Bounded operator*(Bounded a, Bounded b) {
  return rounded(a.value * b.value, std::fabs(a.value) * b.error + std::fabs(b.value) * a.error);
}

inline Bounded operator-(Bounded a) {
  return {-a.value, a.error};
}

/// As a product with the hardware's reciprocal, which is good to two roundings.
inline Bounded operator/(Bounded a, Bounded b) {
  return a * rounded(1 / b.value, b.error / (b.value * b.value), 2);
}

/// The hardware's is to the base 2 and good to four roundings. Changing the base rounds the exponent twice.
inline Bounded exp(Bounded a) {
  const double value = std::exp(a.value);
  return value == 0 ? Bounded() : rounded(value, value * a.error, 4 + 2 * std::fabs(a.value));
}

inline Bounded log(Bounded a) {
  return rounded(std::log(a.value), a.error / a.value, 2);
}

/// The bound holds at zero too, where the slope has none.
inline Bounded sqrt(Bounded a) {
  const double value = std::sqrt(a.value);
  return rounded(value, std::min(a.error / std::max(value, 1e-300), std::sqrt(a.error)));
}

inline Bounded sigmoid(Bounded z) {
  return z.value < -80 ? Bounded(0, 0x1p-100) : Bounded(1) / (exp(-z) + 1);
}

/// With the error of adding in pairs.
inline Bounded sum(std::span<const Bounded> terms) {
  Bounded total;
  const double roundings = 2 + std::log2(static_cast<double>(terms.size() + 1));
  for (const Bounded& term : terms) {
    total.value += term.value;
    total.error += rounded(term.value, term.error, roundings).error;
  }
  return total;
}

/// `term(i)` for each i below `count`.
template <class Term>
Results tabulate(std::size_t count, Term term) {
  Results results(count);
  for (std::size_t i = 0; i < count; ++i) {
    results[i] = term(i);
  }
  return results;
}

}  // namespace kiln::test
