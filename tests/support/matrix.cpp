#include "support/matrix.hpp"

#include <algorithm>
#include <cstring>

namespace kiln::test {
namespace {

constexpr std::size_t guard_size = 256;
constexpr unsigned char guard_byte = 0xff;

}  // namespace

Matrix::Matrix(Runtime& runtime, DType dtype, std::int64_t rows, std::int64_t cols, Placement placement)
    : dtype_(dtype),
      rows_(rows),
      cols_(cols),
      placement_(placement),
      bytes_(runtime, std::vector(byte_of(rows * cols) + guard_size, guard_byte)) {}

Tensor Matrix::tensor() {
  return tensor({rows_, cols_});
}

Tensor Matrix::tensor(const Dims& shape) {
  std::vector<std::int64_t> strides(shape.rank(), 1);
  for (int axis = shape.rank() - 2; axis >= 0; --axis) {
    strides[axis] =
        axis == shape.rank() - 2 ? cols_ + placement_.padding : strides[axis + 1] * shape[axis + 1];
  }
  return {bytes_.data() + byte_of(0), dtype_, shape, Dims(strides)};
}

Tensor Matrix::vector() {
  return {bytes_.data() + byte_of(0), dtype_, {cols_}};
}

Values Matrix::write(const Values& values) {
  std::vector<unsigned char> bytes(bytes_.size(), guard_byte);
  for (std::int64_t row = 0; row < rows_; ++row) {
    encode(dtype_, std::span(values).subspan(row * cols_, cols_), &bytes[byte_of(row * cols_)]);
  }
  bytes_.write(bytes);
  written_ = std::move(bytes);
  return read();
}

Values Matrix::read(StreamRef stream) const {
  const std::vector<unsigned char> bytes = bytes_.to_vector(stream);
  Values values(rows_ * cols_);
  for (std::int64_t row = 0; row < rows_; ++row) {
    decode(dtype_, &bytes[byte_of(row * cols_)], std::span(values).subspan(row * cols_, cols_));
  }
  return values;
}

testing::AssertionResult Matrix::holds(const Results& expected) const {
  if (const std::string mismatch = first_mismatch(read(), expected, dtype_, cols_); !mismatch.empty()) {
    return testing::AssertionFailure() << mismatch;
  }
  return guards_intact();
}

bool Matrix::unchanged() const {
  return bytes_.to_vector() == written_;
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
  return guard_size +
         (placement_.offset + index + index / std::max<std::int64_t>(cols_, 1) * placement_.padding) *
             size_of(dtype_);
}

}  // namespace kiln::test
