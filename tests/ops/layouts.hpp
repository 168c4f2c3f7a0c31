// This frame runs a call again and again, with each of its tensors in turn in each layout that callers have.
// The results must be those of dense tensors.
#pragma once

#include <deque>
#include <functional>
#include <numeric>
#include <optional>
#include <ostream>
#include <random>
#include <string_view>

#include "ops/copy/reference.hpp"
#include "support/kernel_test.hpp"
#include "support/values.hpp"

namespace kiln::test {

enum class OddLayout : std::uint8_t {
  expanded_rows,    ///< The first axis has a stride of 0.
  expanded_scalar,  ///< Every axis has a stride of 0, as the gradient of a sum does.
  transposed,       ///< The last two axes are swapped in memory.
  channels_last,    ///< The second axis is innermost in memory.
  stepped_rows,     ///< The first axis takes every other index of a larger tensor.
  stepped_cols,     ///< The last axis takes every other index of a larger tensor.
};

inline constexpr std::array<std::string_view, 6> odd_layout_names = {
    "expanded along its first axis", "expanded from a scalar",     "transposed", "channels last",
    "stepped along its first axis",  "stepped along its last axis"};

inline bool is_expanded(OddLayout layout) {
  return layout <= OddLayout::expanded_scalar;
}

/// Returns the strides of `shape` in `layout`, or nothing if the shape has too few axes for that to be new.
inline std::optional<Dims> strides_in(OddLayout layout, const Dims& shape) {
  constexpr std::array min_ranks = {2, 1, 2, 3, 2, 1};
  const int rank = shape.rank();
  if (rank < min_ranks.at(static_cast<std::size_t>(layout))) {
    return std::nullopt;
  }

  std::vector<int> innermost_first(rank);
  std::iota(innermost_first.rbegin(), innermost_first.rend(), 0);
  if (layout == OddLayout::transposed) {
    std::swap(innermost_first[0], innermost_first[1]);
  } else if (layout == OddLayout::channels_last) {
    std::rotate(innermost_first.begin(), innermost_first.end() - 2, innermost_first.end() - 1);
  }

  std::vector<std::int64_t> strides(rank);
  std::int64_t next = layout == OddLayout::stepped_cols ? 2 : 1;
  for (const int axis : innermost_first) {
    strides[axis] = layout == OddLayout::expanded_scalar ? 0 : next;
    next *= shape[axis];
  }
  if (layout == OddLayout::expanded_rows || layout == OddLayout::stepped_rows) {
    strides.front() *= layout == OddLayout::stepped_rows ? 2 : 0;
  }
  return Dims(strides);
}

/// Makes the tensors of one run of a call. They are numbered in the order in which the call asks for them,
/// and hold the same values in every run.
class CallTensors {
 public:
  struct Change {
    std::size_t tensor;
    OddLayout layout;
    bool only_values = false;  ///< keeps the tensor dense, with the values that it would have in `layout`
  };

  /// Holds one tensor and the bytes between its elements.
  struct Stored {
    DType dtype;
    Layout layout;
    bool is_written;
    bool may_expand;
    std::vector<unsigned char> before;
    DeviceBuffer<unsigned char> memory;

    [[nodiscard]] Tensor view_of(unsigned char* bytes) const {
      return {bytes, dtype, layout.shape(), layout.strides()};
    }

    /// Returns the elements' bytes in row-major order.
    [[nodiscard]] std::vector<unsigned char> elements() const {
      std::vector<unsigned char> dense(layout.size() * size_of(dtype));
      reference_copy(view_of(memory.to_vector().data()), {dense.data(), dtype, layout.shape()});
      return dense;
    }

    /// Says whether all bytes are as they were, apart from the elements of an output.
    [[nodiscard]] bool is_otherwise_untouched() const {
      std::vector<unsigned char> after = memory.to_vector();
      std::vector<unsigned char> expected = before;
      if (is_written) {
        reference_copy(view_of(after.data()), view_of(expected.data()));
      }
      return after == expected;
    }
  };

  explicit CallTensors(Runtime& owner, std::optional<Change> change = {}) : runtime(owner), change_(change) {}

  /// Returns an input from 0.25 to 1.25, which suits variances and second moments too.
  ConstTensor in(const Dims& shape, DType dtype = DType::f32) {
    return add(dtype, shape, drawn(shape), false, true);
  }

  /// Returns an input of integers from 0 to `bound - 1`.
  ConstTensor indices(DType dtype, const Dims& shape, int bound) {
    Values values(Layout(shape).size());
    std::ranges::generate(values, [&] { return static_cast<double>(random_() % bound); });
    return add(dtype, shape, values, false, true);
  }

  /// Returns an input whose values depend on each other, and which is therefore never expanded.
  ConstTensor given(DType dtype, const Dims& shape, const Values& values) {
    return add(dtype, shape, values, false, false);
  }

  /// Returns a tensor that the call writes, and may read first.
  Tensor out(const Dims& shape, DType dtype = DType::f32) {
    return add(dtype, shape, drawn(shape), true, false);
  }

  Runtime& runtime;
  std::deque<Stored> stored;
  std::vector<std::int32_t> returned;  ///< what a call gives back on the host

 private:
  Values drawn(const Dims& shape) {
    Values values(Layout(shape).size());
    std::ranges::generate(values, [&] { return 0.25 + static_cast<double>(random_() % 4096) / 4096; });
    return values;
  }

  Tensor add(DType dtype, const Dims& shape, const Values& values, bool is_written, bool may_expand) {
    constexpr unsigned char filler = 0xff;  // This reads as NaN or -1.
    std::vector<unsigned char> dense(values.size() * size_of(dtype));
    encode(dtype, values, dense.data());
    const Tensor dense_view(dense.data(), dtype, shape);

    const bool is_changed = change_ && change_->tensor == stored.size();
    const Dims strides =
        is_changed ? strides_in(change_->layout, shape).value_or(Dims()) : dense_view.strides();
    Stored& tensor = stored.emplace_back(Stored{dtype, {shape, strides}, is_written, may_expand, {}, {}});
    tensor.before.assign(2 * dense.size(), filler);
    reference_copy(dense_view, tensor.view_of(tensor.before.data()));

    if (is_changed && change_->only_values) {
      reference_copy(tensor.view_of(tensor.before.data()), dense_view);
      tensor.before = dense;
      tensor.layout = Layout(shape);
    }
    tensor.memory = DeviceBuffer<unsigned char>(runtime, tensor.before);
    return tensor.view_of(tensor.memory.data());
  }

  std::optional<Change> change_;
  std::mt19937 random_{5};
};

/// Says how closely the results in another layout must match those of dense tensors.
enum class Agreement : std::uint8_t {
  bits,      ///< The same kernel runs on the same values.
  rounding,  ///< The layout may choose another kernel, or the order of sums varies.
};

struct LayoutCase {
  std::string_view operation;
  void (*call)(CallTensors& t);
  Agreement agreement = Agreement::bits;
  std::string_view form = {};  ///< tells apart the cases of one operation

  /// Prints the name of the case's test.
  friend std::ostream& operator<<(std::ostream& out, const LayoutCase& it) {
    return out << it.operation << (it.form.empty() ? "" : "_") << it.form;
  }
};

// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest's way
class LayoutsTest : public KernelTest, public testing::WithParamInterface<LayoutCase> {
 protected:
  CallTensors results_with(std::optional<CallTensors::Change> change) {
    CallTensors tensors(runtime, change);
    GetParam().call(tensors);
    runtime.synchronize();
    return tensors;
  }

  static void expect_same_results(const CallTensors& got, const CallTensors& dense) {
    EXPECT_EQ(got.returned, dense.returned);
    for (std::size_t i = 0; i < got.stored.size(); ++i) {
      const CallTensors::Stored& tensor = got.stored[i];
      EXPECT_TRUE(tensor.is_otherwise_untouched()) << "in tensor " << i;
      if (GetParam().agreement == Agreement::bits || !tensor.is_written) {
        EXPECT_TRUE(tensor.elements() == dense.stored[i].elements()) << "in tensor " << i;
      } else {
        EXPECT_EQ(mismatch_beyond_rounding(tensor, dense.stored[i]), "") << "in tensor " << i;
      }
    }
  }

 private:
  /// The sums have under a hundred f32 terms, so their order moves a result by far less than this bound, and
  /// a misplaced element by far more.
  static std::string mismatch_beyond_rounding(const CallTensors::Stored& got,
                                              const CallTensors::Stored& dense) {
    const auto values_in = [](const CallTensors::Stored& tensor) {
      Values values(tensor.layout.size());
      decode(tensor.dtype, tensor.elements().data(), values);
      return values;
    };

    Results expected;
    for (const double value : values_in(dense)) {
      expected.emplace_back(value, 2e-5 * (1 + std::fabs(value)));
    }
    return first_mismatch(values_in(got), expected, got.dtype, expected.size());
  }
};

}  // namespace kiln::test
