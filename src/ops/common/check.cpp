#include "ops/common/check.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>

#include "common/status.hpp"
#include "core/tensor.hpp"

namespace kiln::ops {
namespace {

static_assert(status_bad_label == status_bit::bad_label && status_bad_offset == status_bit::bad_offset &&
              status_bad_length == status_bit::bad_length && status_bad_index == status_bit::bad_index);

std::string axes_text(int axes) {
  return formatted("{} {}", axes, axes == 1 ? "axis" : "axes");
}

/// Axes that walk through memory as a single one would.
struct Run {
  std::int64_t size = 1;
  std::int64_t stride = 0;  ///< 0 if the size is 1
};

std::optional<Run> merge_axes(const Layout& layout, int begin, int end) {
  Run run;
  for (int axis = end - 1; axis >= begin; --axis) {
    const std::int64_t size = layout.shape()[axis];
    const std::int64_t stride = layout.strides()[axis];
    if (size > 1 && layout.size() > 0) {
      if (run.size > 1 && stride != run.stride * run.size) {
        return std::nullopt;
      }
      run.stride = run.size > 1 ? run.stride : stride;
    }
    run.size *= size;
  }
  return run;
}

inline Rows rows_along(const Argument& tensor, Run outer, std::int64_t cols) {
  Rows rows{tensor.name, tensor.data, tensor.dtype, outer.size, cols, outer.stride};
  if (tensor.layout.size() > 0) {
    const std::int64_t last_row = (rows.rows - 1) * rows.stride;
    const auto address = reinterpret_cast<std::uintptr_t>(rows.data);
    rows.begin = address + std::min<std::int64_t>(last_row, 0) * size_of(rows.dtype);
    rows.end = address + (std::max<std::int64_t>(last_row, 0) + rows.cols) * size_of(rows.dtype);
  }
  return rows;
}

/// For a few numbers, this takes a fraction of the time of the memcmp that `std::equal` calls.
inline bool is_shaped(const Dims& shape, std::span<const std::int64_t> wanted) {
  return std::ranges::equal(shape, wanted, [](std::int64_t a, std::int64_t b) { return a == b; });
}

/// Whether rows whose spans meet still share no byte, as column ranges of one matrix do not. Rows with
/// different pitches are taken to overlap.
bool interleave(const Rows& first, const Rows& second) {
  const auto bytes = [](const Rows& rows, std::int64_t elements) {
    return std::abs(elements) * static_cast<std::int64_t>(size_of(rows.dtype));
  };
  const std::int64_t first_pitch = bytes(first, first.stride);
  const std::int64_t second_pitch = bytes(second, second.stride);
  const std::int64_t pitch = std::max(first_pitch, second_pitch);
  if (pitch == 0 || (first_pitch != 0 && second_pitch != 0 && first_pitch != second_pitch)) {
    return false;
  }

  const std::int64_t second_column =
      (static_cast<std::int64_t>(second.begin - first.begin) % pitch + pitch) % pitch;
  return second_column >= bytes(first, first.cols) && second_column + bytes(second, second.cols) <= pitch;
}

}  // namespace

std::array<std::int64_t, Dims::max_rank> long_axes(const Dims& shape, int axes) {
  std::array<std::int64_t, Dims::max_rank> extents{};
  std::copy_if(shape.begin(), shape.begin() + axes, extents.begin(), [](std::int64_t it) { return it > 1; });
  return extents;
}

void Check::required(std::string_view name, bool is_given) const {
  if (!is_given) {
    refuse("{} is required, but was left out", name);
  }
}

void Check::one_or_both(const Argument& first, const Argument& second) const {
  if (!first.given && !second.given) {
    refuse("needs {}, {} or both, but has neither", first.name, second.name);
  }
}

void Check::gradient_factors(const ConstTensor& dloss, float scale, const Tensor& dlogits) const {
  finite("scale", scale);
  if (!dlogits.has_value() && (dloss.has_value() || scale != 1)) {
    refuse("{} applies to the gradient alone, but dlogits was left out",
           dloss.has_value() ? "dloss" : "scale");
  }
}

Rows Check::rows(const Argument& tensor, int axes) const {
  usable(tensor, std::nullopt);
  return rows_of(tensor, axes);
}

Rows Check::rows(const Argument& tensor, int axes, DType dtype) const {
  usable(tensor, dtype);
  return rows_of(tensor, axes);
}

inline Rows Check::rows_of(const Argument& tensor, int axes) const {
  // Most are a plain matrix or vector, which has no axes to merge.
  const Layout& layout = tensor.layout;
  const int last = layout.rank() - 1;
  if (axes == 1 && (last == 0 || last == 1) && layout.strides()[last] == 1 && layout.size() > 0) {
    const std::int64_t rows = last == 1 ? layout.shape()[0] : 1;
    return rows_along(tensor, {rows, rows > 1 ? layout.strides()[0] : 0}, layout.shape()[last]);
  }
  return merged_rows(tensor, axes);
}

Rows Check::merged_rows(const Argument& tensor, int axes) const {
  const Layout& layout = tensor.layout;
  if (axes > layout.rank()) {
    refuse("{} has the shape {}, but needs at least {}", tensor.name, to_string(layout.shape()),
           axes_text(axes));
  }

  const auto inner = merge_axes(layout, layout.rank() - axes, layout.rank());
  const auto outer = merge_axes(layout, 0, layout.rank() - axes);
  if (!inner || (inner->size > 1 && layout.size() > 0 && inner->stride != 1)) {
    refuse("{} has the shape {} and the strides {}, but its last {} must be dense", tensor.name,
           to_string(layout.shape()), to_string(layout.strides()), axes_text(axes));
  }
  if (!outer) {
    refuse("{} has the shape {} and the strides {}, but its rows must be evenly spaced", tensor.name,
           to_string(layout.shape()), to_string(layout.strides()));
  }
  return rows_along(tensor, *outer, inner->size);
}

void Check::same_shape(const Argument& tensor, const Argument& model) const {
  if (tensor.given && !is_shaped(tensor.layout.shape(), model.layout.shape())) {
    refuse("{} has the shape {}, but {} has {}", tensor.name, to_string(tensor.layout.shape()), model.name,
           to_string(model.layout.shape()));
  }
}

Rows Check::rows_like(const Argument& tensor, const Argument& model, int axes) const {
  same_shape(tensor, model);
  return rows(tensor, axes);
}

Rows Check::output_rows(const Argument& tensor, const Argument& model, int axes) const {
  const Rows output = rows_like(tensor, model, axes);
  if (output.rows > 1 && std::abs(output.stride) < output.cols) {
    refuse("the rows of {} overlap each other: they have {} elements, but are {} apart", tensor.name,
           output.cols, output.stride);
  }
  return output;
}

Rows Check::per_column(const Argument& tensor, const Argument& model, int axes) const {
  if (!tensor.given) {
    return {};
  }

  const Dims& shape = tensor.layout.shape();
  const std::span<const std::int64_t> wanted(model.layout.shape().end() - axes, model.layout.shape().end());
  if (!is_shaped(shape, wanted)) {
    refuse("{} has the shape {}, but must have one element per column: {} has {}, and a row is its last {}",
           tensor.name, to_string(shape), model.name, to_string(model.layout.shape()), axes_text(axes));
  }
  return rows(tensor, axes);
}

Rows Check::given_per_row(const Argument& tensor, const Rows& model, DType dtype) const {
  if (tensor.layout.size() != model.rows) {
    refuse("{} has {} elements, but {} has {} rows", tensor.name, tensor.layout.size(), model.name,
           model.rows);
  }
  return dense(tensor, dtype);
}

void Check::require_leading_axes(const Argument& tensor, const Argument& model, int axes) const {
  const auto own = long_axes(tensor.layout.shape(), tensor.layout.rank());
  const auto wanted = long_axes(model.layout.shape(), model.layout.rank() - axes);
  if (own[1] != 0 && wanted[1] != 0 && own != wanted) {
    refuse("{} has the shape {}, but {} has {}", tensor.name, to_string(tensor.layout.shape()), model.name,
           to_string(model.layout.shape()));
  }
}

Rows Check::scalar(const Argument& tensor, DType dtype) const {
  if (tensor.given && tensor.layout.size() != 1) {
    refuse("{} has {} elements, but must have one", tensor.name, tensor.layout.size());
  }
  return tensor.given ? dense(tensor, dtype) : Rows();
}

Rows Check::dense(const Argument& tensor, DType dtype) const {
  usable(tensor, dtype);
  return rows_of(tensor, tensor.layout.rank());
}

Rows Check::shaped(const Argument& tensor, const Dims& shape, const Argument& model,
                   std::optional<DType> dtype) const {
  if (!tensor.given) {
    return {};
  }
  if (!is_shaped(tensor.layout.shape(), shape)) {
    refuse("{} has the shape {}, but must have {} to go with {}, which has {}", tensor.name,
           to_string(tensor.layout.shape()), to_string(shape), model.name, to_string(model.layout.shape()));
  }
  usable(tensor, dtype);
  return rows_of(tensor, shape.rank());
}

void Check::rank(const Argument& tensor, int axes, std::string_view pattern) const {
  required(tensor);
  if (tensor.layout.rank() != axes) {
    refuse("{} has the shape {}, but must be {}", tensor.name, to_string(tensor.layout.shape()), pattern);
  }
}

Rows Check::span(const Argument& tensor, std::optional<DType> dtype) const {
  usable(tensor, dtype);
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (int axis = 0; axis < tensor.layout.rank(); ++axis) {
    const std::int64_t reach = (tensor.layout.shape()[axis] - 1) * tensor.layout.strides()[axis];
    (reach < 0 ? lowest : highest) += reach;
  }

  Rows span{tensor.name, tensor.data, tensor.dtype, 1, highest + 1 - lowest};
  if (tensor.layout.size() > 0) {
    span.begin = reinterpret_cast<std::uintptr_t>(tensor.data) + lowest * size_of(tensor.dtype);
    span.end = span.begin + span.cols * size_of(tensor.dtype);
  }
  return span;
}

Rows Check::output_span(const Argument& tensor, const Argument& model) const {
  same_shape(tensor, model);
  const Layout& layout = tensor.layout;

  // Each axis must step past all that the axes with smaller strides reach.
  for (int axis = 0; axis < layout.rank() && layout.size() > 0; ++axis) {
    const std::int64_t stride = std::abs(layout.strides()[axis]);
    std::int64_t inner_reach = 0;
    for (int other = 0; other < layout.rank(); ++other) {
      if (const std::int64_t step = std::abs(layout.strides()[other]); other != axis && step <= stride) {
        inner_reach += step * (layout.shape()[other] - 1);
      }
    }
    if (layout.shape()[axis] > 1 && stride <= inner_reach) {
      refuse("the elements of {} overlap each other: it has the shape {} and the strides {}", tensor.name,
             to_string(layout.shape()), to_string(layout.strides()));
    }
  }
  return span(tensor);
}

Rows Check::workspace(const Workspace& workspace) const {
  if (workspace.data == nullptr && workspace.bytes > 0) {
    refuse("the workspace has {} bytes, but its pointer is null", workspace.bytes);
  }
  return Rows::of_bytes("the workspace", workspace.data, workspace.bytes);
}

Rows Check::word(std::string_view name, const std::int32_t* address) const {
  aligned(name, address, sizeof *address);
  return Rows::of_bytes(name, address, sizeof *address);
}

void Check::same_type(const Argument& first, const Argument& second) const {
  if (first.given && second.given && first.dtype != second.dtype) {
    refuse("{} is {}, but {} is {}; they must have one type", second.name, name_of(second.dtype), first.name,
           name_of(first.dtype));
  }
}

void Check::require_interleaved(const Rows& output, const Rows& other, std::string_view advice) const {
  if (!interleave(output, other)) {
    refuse("{} overlaps {} in memory{}", output.name, other.name, advice);
  }
}

void Check::refuse_with(fmt::string_view format, fmt::format_args arguments) const {
  fail(ErrorCode::invalid_argument, "{}: {}", operation_, format_erased(format, arguments));
}

void Check::usable(const Argument& tensor, std::optional<DType> dtype) const {
  required(tensor);
  const bool is_floating =
      tensor.dtype == DType::f32 || tensor.dtype == DType::f16 || tensor.dtype == DType::bf16;
  if (dtype ? tensor.dtype != *dtype : !is_floating) {
    refuse("{} is {}, but must be {}", tensor.name, name_of(tensor.dtype),
           dtype ? name_of(*dtype) : "f32, f16 or bf16");
  }
  if (tensor.data == nullptr && tensor.layout.size() > 0) {
    refuse("{} has the shape {}, but its pointer is null", tensor.name, to_string(tensor.layout.shape()));
  }
  if (!is_aligned(tensor.data, size_of(tensor.dtype))) {
    refuse("{} is {}, but its pointer {} is not a multiple of {}", tensor.name, name_of(tensor.dtype),
           tensor.data, size_of(tensor.dtype));
  }
}

}  // namespace kiln::ops
