#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <gtest/gtest.h>

#include <kiln/kiln.hpp>

#include "support/values.hpp"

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

  /// With its rows spread over the leading axes of `shape`.
  [[nodiscard]] Tensor tensor(const Dims& shape);

  /// The first row, as a tensor with one axis.
  [[nodiscard]] Tensor vector();

  /// Rounds `values` to the matrix's type, stores them, and returns what was stored.
  Values write(const Values& values);

  [[nodiscard]] Values read(StreamRef stream = {}) const;

  /// Whether each element is within its bound, and nothing else was written.
  [[nodiscard]] testing::AssertionResult holds(const Results& expected) const;

  /// Whether every byte is as `write` left it.
  [[nodiscard]] bool unchanged() const;
  [[nodiscard]] testing::AssertionResult guards_intact() const;

 private:
  [[nodiscard]] std::size_t byte_of(std::int64_t index) const;

  DType dtype_;
  std::int64_t rows_;
  std::int64_t cols_;
  Placement placement_;
  DeviceBuffer<unsigned char> bytes_;
  std::vector<unsigned char> written_;
};

}  // namespace kiln::test
