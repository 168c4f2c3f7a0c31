#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include <kiln/kiln.hpp>

#include "ops/common/broadcast.hpp"
#include "ops/copy/reference.hpp"
#include "support/values.hpp"

namespace kiln::test {

/// Returns the row-major index in `own` of the element that has `index` in `whole`, to which it broadcasts.
inline std::size_t broadcast_index(std::int64_t index, const Dims& whole, const Dims& own) {
  std::int64_t result = 0;
  for (int back = 0; back < whole.rank(); index /= ops::size_from_end(whole, back++)) {
    result += index % ops::size_from_end(whole, back) * ops::stride_from_end(Layout(own), back);
  }
  return result;
}

/// A tensor on the device whose axes may be in any order, stepped, reversed and misaligned. The bytes between
/// its elements read as NaN.
class Scattered {
 public:
  /// Without `random`, it is dense and aligned.
  Scattered(Runtime& runtime, DType dtype, const Dims& shape, const Values& values,
            std::mt19937* random = nullptr)
      : dtype_(dtype), shape_(shape), strides_(shape.rank()), values_(rounded_to(dtype, values)) {
    const auto sometimes = [&](unsigned chances) { return random != nullptr && (*random)() % chances == 0; };
    std::vector<int> order(shape.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    if (sometimes(2)) {
      std::ranges::shuffle(order, *random);
    }

    std::int64_t reach = 1;
    offset_ = sometimes(3) ? 1 + static_cast<std::int64_t>((*random)() % 7) : 0;
    for (const int axis : order) {
      reach += sometimes(6) ? 1 : 0;
      strides_[axis] = sometimes(12) ? -reach : reach;
      offset_ += strides_[axis] < 0 ? reach * std::max<std::int64_t>(shape[axis] - 1, 0) : 0;
      reach *= std::max<std::int64_t>(shape[axis], 1);
    }

    std::vector<unsigned char> dense(values_.size() * size_of(dtype));
    encode(dtype, values_, dense.data());
    before_.assign((reach + 8) * size_of(dtype), 0xff);
    reference_copy({dense.data(), dtype, shape}, view_of(before_.data()));
    memory_ = DeviceBuffer<unsigned char>(runtime, before_);
  }

  [[nodiscard]] Tensor tensor() { return view_of(memory_.data()); }

  /// Returns the values that it was made with, as they were rounded.
  [[nodiscard]] const Values& values() const { return values_; }

  [[nodiscard]] double at(std::int64_t index, const Dims& whole) const {
    return values_[broadcast_index(index, whole, shape_)];
  }

  [[nodiscard]] Values read() const {
    std::vector<unsigned char> dense(values_.size() * size_of(dtype_));
    reference_copy(view_of(memory_.to_vector().data()), {dense.data(), dtype_, shape_});
    Values values(values_.size());
    decode(dtype_, dense.data(), values);
    return values;
  }

  /// Says whether each element is within its bound, and nothing else was written.
  [[nodiscard]] testing::AssertionResult holds(const Results& expected) const {
    std::vector<unsigned char> after = memory_.to_vector();
    std::vector<unsigned char> allowed = before_;
    reference_copy(view_of(after.data()), view_of(allowed.data()));
    const std::string mismatch =
        after == allowed ? first_mismatch(read(), expected, dtype_,
                                          std::max<std::int64_t>(ops::size_from_end(shape_, 0), 1))
                         : "bytes between the elements were written";
    if (mismatch.empty()) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << mismatch << ", with the strides " << testing::PrintToString(strides_);
  }

 private:
  [[nodiscard]] Tensor view_of(unsigned char* bytes) const {
    return {bytes + offset_ * size_of(dtype_), dtype_, shape_, strides_};
  }

  DType dtype_;
  Dims shape_;
  std::vector<std::int64_t> strides_;
  std::int64_t offset_;
  Values values_;
  std::vector<unsigned char> before_;
  DeviceBuffer<unsigned char> memory_;
};

}  // namespace kiln::test
