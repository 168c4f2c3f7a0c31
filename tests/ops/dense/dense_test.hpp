#pragma once

#include <deque>

#include "ops/dense/reference.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {

using ops::Activation;

inline constexpr std::array all_activations = {Activation::none,      Activation::relu,
                                               Activation::gelu_tanh, Activation::gelu_erf,
                                               Activation::sigmoid,   Activation::silu};

/// A matrix on the device, with what it holds.
struct Factor {
  Factor(Runtime& runtime, DType dtype, const Values& values, std::int64_t rows, std::int64_t cols,
         Placement placement)
      : matrix(runtime, dtype, rows, cols, placement), grid{exactly(matrix.write(values)), rows, cols} {}

  Matrix matrix;
  Grid grid;
};

class DenseTest : public OperationTest {
 protected:
  Factor drawn(DType dtype, std::int64_t rows, std::int64_t cols, Placement placement = {},
               double spread = 1) {
    return {runtime, dtype, draw(rows * cols, 0, spread), rows, cols, placement};
  }

  Activation any_activation() { return all_activations.at(below(5)); }

  /// Returns an extent that is often 0 or 1.
  std::int64_t any_extent(bool aligned) {
    return one_in(6) ? below(2) : any_width(aligned ? scaled(5, 3) : scaled(8, 5), aligned);
  }
};

}  // namespace kiln::test
