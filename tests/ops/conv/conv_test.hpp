#pragma once

#include <deque>

#include "ops/conv/reference.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {

/// The parameter says whether the test takes the portable kernels.
// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest's way
class ConvolutionTest : public OperationTest, public testing::WithParamInterface<bool> {
 public:
  static std::string path_of(const testing::TestParamInfo<bool>& path) {
    return path.param ? "Portable" : "Fastest";
  }

 protected:
  /// Returns a tensor that lasts as long as the test's case.
  Scattered& make(DType its_type, const Dims& shape, const Values& values) {
    return tensors.emplace_back(scatters ? holding_anyhow(its_type, shape, values)
                                         : Scattered(runtime, its_type, shape, values));
  }

  Scattered& noise(const Dims& shape, double spread = 1) {
    return make(dtype, shape, draw(Layout(shape).size(), 0, spread));
  }

  /// Returns noise of a type that a scale, a bias or a weight's gradient may have.
  Scattered& parameter(const Dims& shape) {
    return make(one_in(2) ? DType::f32 : dtype, shape, draw(Layout(shape).size()));
  }

  static Tensor given_if(bool is_given, Scattered& tensor) { return is_given ? tensor.tensor() : Tensor(); }

  /// Returns `results` plus what a gradient held before, if the call `accumulates`.
  static Results added_to(const Scattered& gradient, bool accumulates, const Results& results) {
    return tabulate(results.size(),
                    [&](auto i) { return results[i] + (accumulates ? gradient.values()[i] : 0); });
  }

  DType dtype = DType::bf16;
  bool scatters = false;
  std::deque<Scattered> tensors;
};

}  // namespace kiln::test
