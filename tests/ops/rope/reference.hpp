// Rotary embedding as its formula, in float64. A row of x is one head, and all matrices are dense.
#pragma once

#include <functional>

#include <kiln/ops/rope.hpp>

#include "support/values.hpp"

namespace kiln::test {

struct RopeReference {
  std::size_t width;
  std::size_t rotated;
  ops::Pairing pairing = ops::Pairing::halves;
  std::function<std::int64_t(std::size_t row)> position_of;  ///< negative for a row that is copied
  Results cosines = {};
  Results sines = {};

  /// The hardware's sine is good to 2^-21 within one turn, and getting there rounds twice.
  void set_angles(const Values& angles) {
    constexpr double error = 0x1p-21 + 2 * 0x1p-23;
    cosines = tabulate(angles.size(), [&](std::size_t i) { return Bounded(std::cos(angles[i]), error); });
    sines = tabulate(angles.size(), [&](std::size_t i) { return Bounded(std::sin(angles[i]), error); });
  }

  [[nodiscard]] Results forward(const Values& x) const { return turn(x, false); }
  [[nodiscard]] Results backward(const Values& dy) const { return turn(dy, true); }

 private:
  [[nodiscard]] Results turn(const Values& x, bool transposed) const {
    Results y(x.begin(), x.end());
    for (std::size_t row = 0; row < x.size() / width; ++row) {
      const std::int64_t position = position_of(row);
      for (std::size_t pair = 0; position >= 0 && pair < rotated / 2; ++pair) {
        const std::size_t a = pairing == ops::Pairing::halves ? pair : 2 * pair;
        const std::size_t b = pairing == ops::Pairing::halves ? pair + rotated / 2 : a + 1;
        const Bounded* const cos = &cosines[position * rotated];
        const Bounded* const sin = &sines[position * rotated];
        const double* const in = &x[row * width];
        y[row * width + a] = transposed ? in[a] * cos[a] + in[b] * sin[b] : in[a] * cos[a] - in[b] * sin[a];
        y[row * width + b] = transposed ? in[b] * cos[b] - in[a] * sin[a] : in[b] * cos[b] + in[a] * sin[b];
      }
    }
    return y;
  }
};

}  // namespace kiln::test
