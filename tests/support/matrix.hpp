#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <gtest/gtest.h>

#include <kiln/kiln.hpp>

namespace kiln::test {

/// Where a matrix lies within its allocation, in elements.
struct Placement {
  std::int64_t offset = 0;   ///< from an aligned address
  std::int64_t padding = 0;  ///< between rows
};

/// A matrix on the device, of any type and placement. All around its elements are guard bytes, which read as
/// NaN in every type, as its elements do until they are written.
class Matrix {
 public:
  Matrix(Runtime& runtime, DType dtype, std::int64_t rows, std::int64_t cols, Placement placement = {});

  [[nodiscard]] Tensor tensor();

  /// The first row, as a tensor with one axis.
  [[nodiscard]] Tensor vector();

  /// Rounds `values` to the matrix's type, stores them, and returns what was stored.
  std::vector<double> write(std::span<const double> values);

  [[nodiscard]] std::vector<double> read(StreamRef stream = {}) const;
  [[nodiscard]] testing::AssertionResult guards_intact() const;

 private:
  [[nodiscard]] std::size_t byte_of(std::int64_t index) const;

  DType dtype_;
  std::int64_t rows_;
  std::int64_t cols_;
  Placement placement_;
  DeviceBuffer<unsigned char> bytes_;
};

/// The most that rounding to nearest changes `value` by.
double rounding_error(DType dtype, double value);

}  // namespace kiln::test
