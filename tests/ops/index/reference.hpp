// The formulas of docs/operations/index.md. The benchmarks use this file too.
#pragma once

#include "support/values.hpp"

namespace kiln::test {

struct IndexReference {
  Values index;
  std::size_t sources;
  std::size_t cols;

  /// picked[index[i]] * other[i]
  [[nodiscard]] Results gathered(const Values& picked, const Values& other) const {
    return tabulate(other.size(), [&](std::size_t i) {
      return is_valid(i) ? Bounded(picked[source_of(i)]) * other[i] : 0;
    });
  }

  /// The sums of first[i] * second[i] in the rows index[i]. They are added one by one, in any order.
  [[nodiscard]] Results scattered(const Values& first, const Values& second) const {
    Results sums(sources * cols);
    Values counts(sums.size());
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (is_valid(i)) {
        sums[source_of(i)].value += first[i] * second[i];
        sums[source_of(i)].error += f32_rounding * std::fabs(first[i] * second[i]);
        ++counts[source_of(i)];
      }
    }
    return tabulate(sums.size(), [&](std::size_t i) {
      return Bounded(sums[i].value, sums[i].error * (2 + std::sqrt(counts[i])));
    });
  }

  [[nodiscard]] Results ddy(const Values& a, const Values& b, const Values& dda, const Values& ddb) const {
    const Results first = gathered(dda, b);
    const Results second = gathered(a, ddb);
    return tabulate(b.size(), [&](std::size_t i) { return first[i] + second[i]; });
  }

  [[nodiscard]] bool is_valid(std::size_t i) const {
    return index[i / cols] >= 0 && index[i / cols] < static_cast<double>(sources);
  }

  [[nodiscard]] std::size_t source_of(std::size_t i) const {
    return static_cast<std::size_t>(index[i / cols]) * cols + i % cols;
  }
};

}  // namespace kiln::test
