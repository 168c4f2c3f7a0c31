#include "ops/common/check.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "core/tensor.hpp"

namespace kiln::ops {
namespace {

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

Rows Check::rows(const Argument& tensor, int axes) const {
  usable(tensor);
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

  Rows rows{tensor.name, tensor.data, tensor.dtype, outer->size, inner->size, outer->stride};
  if (layout.size() > 0) {
    const std::int64_t last_row = (rows.rows - 1) * rows.stride;
    const auto address = reinterpret_cast<std::uintptr_t>(rows.data);
    rows.begin = address + std::min<std::int64_t>(last_row, 0) * size_of(rows.dtype);
    rows.end = address + (std::max<std::int64_t>(last_row, 0) + rows.cols) * size_of(rows.dtype);
  }
  return rows;
}

Rows Check::output_rows(const Argument& tensor, const Argument& model, int axes) const {
  if (tensor.given && tensor.layout.shape() != model.layout.shape()) {
    refuse("{} has the shape {}, but {} has {}", tensor.name, to_string(tensor.layout.shape()), model.name,
           to_string(model.layout.shape()));
  }

  const Rows output = rows(tensor, axes);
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
  if (!std::ranges::equal(shape, wanted)) {
    refuse("{} has the shape {}, but must have one element per column: {} has {}, and a row is its last {}",
           tensor.name, to_string(shape), model.name, to_string(model.layout.shape()), axes_text(axes));
  }
  return rows(tensor, axes);
}

Rows Check::per_row(const Argument& tensor, const Rows& model) const {
  if (!tensor.given) {
    return {};
  }
  if (tensor.dtype != DType::f32) {
    refuse("{} is {}, but must be f32", tensor.name, name_of(tensor.dtype));
  }
  if (tensor.layout.size() != model.rows) {
    refuse("{} has {} elements, but {} has {} rows", tensor.name, tensor.layout.size(), model.name,
           model.rows);
  }
  return rows(tensor, tensor.layout.rank());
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

void Check::usable(const Argument& tensor) const {
  if (!tensor.given) {
    refuse("{} is required, but was left out", tensor.name);
  }
  if (tensor.dtype != DType::f32 && tensor.dtype != DType::f16 && tensor.dtype != DType::bf16) {
    refuse("{} is {}, but must be f32, f16 or bf16", tensor.name, name_of(tensor.dtype));
  }
  if (tensor.data == nullptr && tensor.layout.size() > 0) {
    refuse("{} has the shape {}, but its pointer is null", tensor.name, to_string(tensor.layout.shape()));
  }
  if ((reinterpret_cast<std::uintptr_t>(tensor.data) & (size_of(tensor.dtype) - 1)) != 0) {
    refuse("{} is {}, but its pointer {} is not a multiple of {}", tensor.name, name_of(tensor.dtype),
           tensor.data, size_of(tensor.dtype));
  }
}

}  // namespace kiln::ops
