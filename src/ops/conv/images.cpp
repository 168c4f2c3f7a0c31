#include "ops/conv/images.hpp"

#include <algorithm>
#include <optional>

#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

constexpr int chunk_channels = 8;

void* advanced(void* data, std::int64_t elements) {
  return data != nullptr ? static_cast<std::uint16_t*>(data) + elements : nullptr;
}

/// Returns an image as one column of pixels, if they all lie equally far apart.
std::optional<Image> as_column(const Image& image) {
  Image column{image.data, 0, 0, 0, 1, 1, 1, 1, image.channels};
  for (const auto& [size, stride] :
       {std::pair(image.cols, image.col_stride), std::pair(image.rows, image.row_stride),
        std::pair(image.samples, image.sample_stride)}) {
    if (column.rows == 1) {
      column.row_stride = stride;
    } else if (size != 1 && stride != column.rows * column.row_stride) {
      return std::nullopt;
    }
    column.rows *= size;
  }
  return column;
}

void simplify_axis(int& size, long long& stride, WindowAxis& axis, int outputs) {
  size = std::clamp((outputs - 1) * axis.stride + axis.taps - axis.padding, 0, size);
  if (is_pointwise(axis)) {
    size = static_cast<int>(divide_up(size, axis.stride));
    stride *= std::exchange(axis.stride, 1);
  }
}

}  // namespace

Image image_of(const ConstTensor& tensor) {
  if (!tensor.has_value()) {
    return {};
  }
  const Dims& strides = tensor.strides();
  const auto size = [&](int axis) { return static_cast<int>(tensor.shape()[axis]); };
  return {const_cast<void*>(tensor.data()),
          strides[0],
          strides[1],
          strides[2],
          strides[3],
          size(0),
          size(1),
          size(2),
          size(3)};
}

Image dense_image(void* data, const Image& shape) {
  const std::int64_t channels = divide_up(shape.channels, chunk_channels) * chunk_channels;
  return {data,
          channels * shape.cols * shape.rows,
          channels * shape.cols,
          channels,
          1,
          shape.samples,
          shape.rows,
          shape.cols,
          static_cast<int>(channels)};
}

std::int64_t pixels_of(const Image& image) {
  return std::int64_t{image.samples} * image.rows * image.cols;
}

bool suits_matrix_kernels(const Image& image, std::size_t element_bytes) {
  const auto suits = [](int size, std::int64_t stride) {
    return size == 1 || (stride > 0 && stride % chunk_channels == 0);
  };
  return image.channels % chunk_channels == 0 && image.channel_stride == 1 &&
         is_aligned(image.data, chunk_channels * element_bytes) &&
         suits(image.samples, image.sample_stride) && suits(image.rows, image.row_stride) &&
         suits(image.cols, image.col_stride);
}

Image rows_of(const Image& image, int first, int count, int step) {
  Image rows = image;
  rows.data = advanced(image.data, first * image.row_stride);
  rows.row_stride *= step;
  rows.rows = count;
  return rows;
}

Image cols_of(const Image& image, int first, int count, int step) {
  Image cols = image;
  cols.data = advanced(image.data, first * image.col_stride);
  cols.col_stride *= step;
  cols.cols = count;
  return cols;
}

std::int64_t output_side(std::int64_t input, const WindowAxis& axis) {
  const std::int64_t room = input + std::int64_t{2} * axis.padding - axis.taps;
  return room >= 0 ? room / axis.stride + 1 : 0;
}

WindowAxis gradient_axis(const WindowAxis& forward, int first) {
  const int lowest_tap = (first + forward.padding) % forward.stride;
  const auto taps = static_cast<int>(divide_up(forward.taps - lowest_tap, forward.stride));
  return {.taps = taps,
          .stride = 1,
          .padding = taps - 1 - (first + forward.padding) / forward.stride,
          .first_tap = lowest_tap + (taps - 1) * forward.stride,
          .tap_step = -forward.stride};
}

void simplify(Image& x, Window& window, std::initializer_list<Image*> outputs) {
  const Image y = **outputs.begin();
  simplify_axis(x.rows, x.row_stride, window.down, y.rows);
  simplify_axis(x.cols, x.col_stride, window.across, y.cols);

  if (is_pointwise(window.down) && is_pointwise(window.across) && x.rows == y.rows && x.cols == y.cols &&
      as_column(x) &&
      std::ranges::all_of(outputs, [](const Image* it) { return as_column(*it).has_value(); })) {
    x = as_column(x).value_or(x);
    for (Image* const output : outputs) {
      *output = as_column(*output).value_or(*output);
    }
  }
}

void turn_if_flat(Image& x, Window& window, std::initializer_list<Image*> others) {
  const auto turn = [](Image* image) {
    std::swap(image->rows, image->cols);
    std::swap(image->row_stride, image->col_stride);
  };
  if ((*others.begin())->rows == 1 && window.down.taps == 1) {
    std::swap(window.down, window.across);
    turn(&x);
    std::ranges::for_each(others, turn);
  }
}

}  // namespace kiln::ops
