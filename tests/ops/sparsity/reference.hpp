#pragma once

#include <array>
#include <functional>

#include "support/values.hpp"

namespace kiln::test {

/// What 2:4 sparsity keeps of these `columns` of a dense weight, taken four by four.
inline double kept_of(const Values& weight, std::size_t cols, std::span<const std::int32_t> columns) {
  double total = 0;
  for (std::size_t row = 0; row < weight.size(); row += cols) {
    for (std::size_t first = 0; first < columns.size(); first += 4) {
      std::array<double, 4> stripe{};
      std::ranges::transform(columns.subspan(first, 4), stripe.begin(),
                             [&](int it) { return std::fabs(weight[row + it]); });
      std::ranges::sort(stripe, std::greater());
      total += stripe[0] + stripe[1];
    }
  }
  return total;
}

}  // namespace kiln::test
