// Views of images and windows, which turn every convolution and gradient into the one that the kernels do.
#pragma once

#include <cstdint>

#include <kiln/tensor.hpp>

#include "conv/params.hpp"

namespace kiln::ops {

/// Returns a tensor of four axes as an image, or an image without data if the tensor is absent.
Image image_of(const ConstTensor& tensor);

/// Returns a dense image with this shape, whose channels are rounded up to a multiple of 8.
Image dense_image(void* data, const Image& shape);

std::int64_t pixels_of(const Image& image);

/// Says whether each output reads a single input along this axis, and never the padding.
inline bool is_pointwise(const WindowAxis& axis) {
  return axis.taps == 1 && axis.padding == 0;
}

/// Says whether the matrix kernels can take an image of elements of so many bytes as it lies.
bool suits_matrix_kernels(const Image& image, std::size_t element_bytes);

/// Returns `count` rows of an image of 16-bit elements, which are `step` apart.
Image rows_of(const Image& image, int first, int count, int step = 1);

/// Returns columns likewise.
Image cols_of(const Image& image, int first, int count, int step = 1);

/// Returns the side of a convolution's output, or 0 if the filter does not fit the padded input.
std::int64_t output_side(std::int64_t input, const WindowAxis& axis);

/// The gradient of every `stride`th input from `first` on is a convolution of the output's gradient, with
/// those taps that reach these inputs in reverse order. This returns its window on one axis.
WindowAxis gradient_axis(const WindowAxis& forward, int first);

/// Gives the kernels an easier view of the same convolution. It drops the end of x that no tap reads, and
/// turns the stride of a single tap into one of x. If the filter is then 1 x 1, all pixels of x and of the
/// `outputs` become one axis where their layouts allow.
void simplify(Image& x, Window& window, std::initializer_list<Image*> outputs);

/// Boxes are tall. So if the filter and the first of the `others` have only one row, this exchanges the rows
/// and the columns of everything.
void turn_if_flat(Image& x, Window& window, std::initializer_list<Image*> others);

}  // namespace kiln::ops
