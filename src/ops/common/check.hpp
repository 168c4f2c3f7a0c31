// The checks that operations make of their tensors. Each error names the operation, the argument and both
// sides of a mismatch. A check that passes allocates nothing.
#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>

#include <kiln/ops/common.hpp>
#include <kiln/tensor.hpp>

#include "core/fail.hpp"

namespace kiln::ops {

/// `bytes` is a power of two.
inline bool is_aligned(const void* address, std::size_t bytes) {
  return (reinterpret_cast<std::uintptr_t>(address) & (bytes - 1)) == 0;
}

/// The extents above 1 among the first `axes` of a shape, followed by zeros.
std::array<std::int64_t, Dims::max_rank> long_axes(const Dims& shape, int axes);

/// A tensor argument with its name. It refers to the tensor's layout, and so must not outlive it.
struct Argument {
  template <class Void>
  Argument(std::string_view argument_name, const BasicTensor<Void>& tensor)
      : name(argument_name),
        layout(tensor),
        data(tensor.data()),
        dtype(tensor.dtype()),
        given(tensor.has_value()) {}

  std::string_view name;
  const Layout& layout;
  const void* data;
  DType dtype;
  bool given;
};

/// A checked tensor, seen as rows of adjacent elements. One that was left out has no rows and null data.
struct Rows {
  std::string_view name;
  const void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t stride = 0;   ///< elements from one row to the next; 0 if there is only one
  std::uintptr_t begin = 0;  ///< the lowest byte of any row
  std::uintptr_t end = 0;    ///< past the highest; 0 if there are no elements

  static Rows of_bytes(std::string_view name, const void* data, std::size_t bytes) {
    const auto begin = reinterpret_cast<std::uintptr_t>(data);
    return {name,
            data,
            DType::u8,
            1,
            static_cast<std::int64_t>(bytes),
            0,
            begin,
            data != nullptr ? begin + bytes : 0};
  }

  /// Whether every row starts on a multiple of `bytes`, which is a power of two.
  [[nodiscard]] bool aligned_to(std::size_t bytes) const {
    const std::uintptr_t stride_bytes = static_cast<std::uintptr_t>(stride) * size_of(dtype);
    return ((reinterpret_cast<std::uintptr_t>(data) | stride_bytes) & (bytes - 1)) == 0;
  }
};

class Check {
 public:
  explicit Check(std::string_view operation) : operation_(operation) {}

  void required(std::string_view name, bool is_given) const;
  void required(const Argument& tensor) const { required(tensor.name, tensor.given); }
  void one_or_both(const Argument& first, const Argument& second) const;

  /// A loss takes `dloss`, and a `scale` other than 1, only if it has a gradient for them to multiply.
  void gradient_factors(const ConstTensor& dloss, float scale, const Tensor& dlogits) const;

  /// A required floating-point tensor whose last `axes` axes are dense, and whose others step by one stride.
  [[nodiscard]] Rows rows(const Argument& tensor, int axes) const;
  [[nodiscard]] Rows rows(const Argument& tensor, int axes, DType dtype) const;

  /// The same for one shaped like `model`.
  [[nodiscard]] Rows rows_like(const Argument& tensor, const Argument& model, int axes) const;

  /// The same for an optional one, which must have the `model`'s type too.
  [[nodiscard]] Rows twin(const Argument& tensor, const Argument& model, int axes) const {
    same_type(model, tensor);
    return tensor.given ? rows_like(tensor, model, axes) : Rows();
  }

  [[nodiscard]] Rows output_twin(const Argument& tensor, const Argument& model, int axes) const {
    same_type(model, tensor);
    return tensor.given ? output_rows(tensor, model, axes) : Rows();
  }

  /// Like `rows_like`, for an output, whose rows must not overlap each other.
  [[nodiscard]] Rows output_rows(const Argument& tensor, const Argument& model, int axes) const;

  /// An optional dense tensor shaped like the last `axes` axes of `model`, as one row.
  [[nodiscard]] Rows per_column(const Argument& tensor, const Argument& model, int axes) const;

  /// An optional dense tensor with one element for each row of `model`, in any shape, as one row.
  [[nodiscard]] Rows per_row(const Argument& tensor, const Rows& model, DType dtype = DType::f32) const {
    return tensor.given ? given_per_row(tensor, model, dtype) : Rows();
  }

  /// Where both a tensor with one element for each row and the rows of `model` have several axes, these must
  /// agree. It would otherwise be taken though it is transposed.
  void same_leading_axes(const Argument& tensor, const Argument& model, int axes = 1) const {
    if (tensor.layout.rank() > 1) {
      require_leading_axes(tensor, model, axes);
    }
  }

  /// An optional tensor of one element.
  [[nodiscard]] Rows scalar(const Argument& tensor, DType dtype = DType::f32) const;

  /// A required dense tensor of any shape, as one row.
  [[nodiscard]] Rows dense(const Argument& tensor, DType dtype) const;

  /// An optional dense tensor of the `shape` that goes with `model`, as one row. Without a `dtype`, any
  /// floating-point type will do.
  [[nodiscard]] Rows shaped(const Argument& tensor, const Dims& shape, const Argument& model,
                            std::optional<DType> dtype = {}) const;

  /// `pattern` is such as "[rows, features]".
  void rank(const Argument& tensor, int axes, std::string_view pattern) const;

  /// A required tensor with any strides, as one row from its lowest element to its highest. Without a
  /// `dtype`, any floating-point type will do.
  [[nodiscard]] Rows span(const Argument& tensor, std::optional<DType> dtype = {}) const;

  /// The same for an output shaped like `model`, whose elements must not overlap each other.
  [[nodiscard]] Rows output_span(const Argument& tensor, const Argument& model) const;

  [[nodiscard]] Rows workspace(const Workspace& workspace) const;

  /// An optional flag or status word.
  [[nodiscard]] Rows word(std::string_view name, const std::int32_t* address) const;
  [[nodiscard]] Rows status_word(const std::int32_t* status) const { return word("status", status); }

  /// `bytes` is a power of two.
  void aligned(std::string_view name, const void* address, std::size_t bytes) const {
    if (!is_aligned(address, bytes)) {
      refuse("{} is at {}, which is not a multiple of {}", name, address, bytes);
    }
  }

  /// For an enum that counts from 0 to `last`.
  template <class Enum>
  void enumerator(std::string_view name, Enum value, Enum last) const {
    if (value > last) {
      refuse("{} is {}, but must be one of its enumerators", name, static_cast<int>(value));
    }
  }

  void at_least(std::string_view name, std::int64_t value, std::int64_t least) const {
    if (value < least) {
      refuse("{} is {}, but must be at least {}", name, value, least);
    }
  }

  void finite(std::string_view name, float value) const {
    if (!std::isfinite(value)) {
      refuse("{} is {}, but must be finite", name, value);
    }
  }

  void finite_and_not_negative(std::string_view name, float value) const {
    if (!std::isfinite(value) || value < 0) {
      refuse("{} is {}, but must be finite and not negative", name, value);
    }
  }

  void fraction(std::string_view name, float value) const {
    if (std::isnan(value) || value < 0 || value > 1) {
      refuse("{} is {}, but must be from 0 to 1", name, value);
    }
  }

  /// Passes if either was left out.
  void same_type(const Argument& first, const Argument& second) const;

  /// No byte of `output` may belong to any of the `others`.
  template <std::same_as<Rows>... Others>
  void disjoint(const Rows& output, const Others&... others) const {
    ((spans_meet(output, others) ? require_interleaved(output, others, "") : void()), ...);
  }

  /// `output` may be the very same rows as `input`, but not overlap them otherwise.
  void same_or_disjoint(const Rows& output, const Rows& input) const {
    const bool same = output.data == input.data && output.stride == input.stride &&
                      size_of(output.dtype) == size_of(input.dtype);
    if (!same && spans_meet(output, input)) {
      require_interleaved(output, input,
                          ". To work in place, both need the same address, strides and element size");
    }
  }

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... arguments) const {
    refuse_with(format, fmt::make_format_args(arguments...));
  }

 private:
  static bool spans_meet(const Rows& first, const Rows& second) {
    return first.begin < second.end && second.begin < first.end;
  }

  void require_leading_axes(const Argument& tensor, const Argument& model, int axes) const;
  void require_interleaved(const Rows& output, const Rows& other, std::string_view advice) const;
  [[noreturn]] void refuse_with(fmt::string_view format, fmt::format_args arguments) const;
  void usable(const Argument& tensor, std::optional<DType> dtype) const;
  void same_shape(const Argument& tensor, const Argument& model) const;
  [[nodiscard]] Rows rows_of(const Argument& tensor, int axes) const;
  [[nodiscard]] Rows merged_rows(const Argument& tensor, int axes) const;
  [[nodiscard]] Rows given_per_row(const Argument& tensor, const Rows& model, DType dtype) const;

  std::string_view operation_;
};

}  // namespace kiln::ops
