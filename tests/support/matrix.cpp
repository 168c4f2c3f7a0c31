#include "support/matrix.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace kiln::test {
namespace {

constexpr std::size_t guard_size = 256;
constexpr unsigned char guard_byte = 0xff;

/// Calls `visit` with a value of the C++ type for `dtype`.
template <class Visit>
void with_type(DType dtype, Visit visit) {
  if (dtype == DType::f32) {
    visit(float{});
  } else if (dtype == DType::f16) {
    visit(Half{});
  } else {
    visit(BFloat16{});
  }
}

}  // namespace

Matrix::Matrix(Runtime& runtime, DType dtype, std::int64_t rows, std::int64_t cols, Placement placement)
    : dtype_(dtype),
      rows_(rows),
      cols_(cols),
      placement_(placement),
      bytes_(runtime, std::vector(byte_of(rows * cols) + guard_size, guard_byte)) {}

Tensor Matrix::tensor() {
  return {bytes_.data() + byte_of(0), dtype_, {rows_, cols_}, {cols_ + placement_.padding, 1}};
}

Tensor Matrix::vector() {
  return {bytes_.data() + byte_of(0), dtype_, {cols_}};
}

std::vector<double> Matrix::write(std::span<const double> values) {
  std::vector<unsigned char> bytes(bytes_.size(), guard_byte);
  with_type(dtype_, [&]<class T>(T) {
    for (std::int64_t i = 0; i < rows_ * cols_; ++i) {
      const T element(static_cast<float>(values[i]));
      std::memcpy(&bytes[byte_of(i)], &element, sizeof element);
    }
  });
  bytes_.write(bytes);
  return read();
}

std::vector<double> Matrix::read(StreamRef stream) const {
  const std::vector<unsigned char> bytes = bytes_.to_vector(stream);
  std::vector<double> values(rows_ * cols_);
  with_type(dtype_, [&](auto element) {
    for (std::int64_t i = 0; i < rows_ * cols_; ++i) {
      std::memcpy(&element, &bytes[byte_of(i)], sizeof element);
      values[i] = static_cast<float>(element);
    }
  });
  return values;
}

testing::AssertionResult Matrix::guards_intact() const {
  std::vector<unsigned char> bytes = bytes_.to_vector();
  for (std::int64_t row = 0; row < rows_; ++row) {
    std::memset(&bytes[byte_of(row * cols_)], guard_byte, cols_ * size_of(dtype_));
  }

  const auto damage = std::ranges::find_if(bytes, [](unsigned char byte) { return byte != guard_byte; });
  if (damage != bytes.end()) {
    return testing::AssertionFailure()
           << "byte " << damage - bytes.begin() << " was written; the first element is at " << byte_of(0);
  }
  return testing::AssertionSuccess();
}

std::size_t Matrix::byte_of(std::int64_t index) const {
  return guard_size + (placement_.offset + index + index / cols_ * placement_.padding) * size_of(dtype_);
}

double rounding_error(DType dtype, double value) {
  if (dtype == DType::f16) {
    return std::max(0x1p-11 * std::fabs(value), 0x1p-25);  // the second for subnormals
  }
  return (dtype == DType::f32 ? 0x1p-24 : 0x1p-8) * std::fabs(value);
}

}  // namespace kiln::test
