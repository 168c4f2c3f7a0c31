#include "ops/dense/matrices.hpp"

#include <span>
#include <utility>

#include "ops/common/broadcast.hpp"
#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

/// A panel of 64 MiB has enough of cuBLASLt's tiles to fill an H100 several times.
constexpr std::int64_t max_panel_floats = std::int64_t{1} << 24U;

/// cuBLASLt's largest tiles have this many rows.
constexpr std::int64_t matmul_tile_rows = 256;

/// cuBLASLt's fastest kernels need rows that start at multiples of this many elements.
constexpr std::int64_t sum_stride_step = 8;

/// Returns the extents and strides of a layout as a matrix, with a stride of 0 if it has no usable one.
inline DenseMatrix matrix_in(const Layout& layout, LeadingAxes leading) {
  const Dims& shape = layout.shape();
  const Dims& strides = layout.strides();
  const int last = layout.rank() - 1;
  const bool is_batch = leading == LeadingAxes::batch && last > 1;
  DenseMatrix it{.stored_rows = 1, .stored_cols = shape[last]};
  bool is_usable = true;
  for (int axis = 0; is_batch && axis < last - 1; ++axis) {
    is_usable = is_usable && (shape[axis] <= 1 || strides[axis] >= 0);
  }
  for (int axis = last - 1; axis >= (is_batch ? last - 1 : 0); --axis) {
    it.stride = it.stored_rows == 1 ? strides[axis] : it.stride;
    is_usable = is_usable && (shape[axis] == 1 || strides[axis] == it.stride * it.stored_rows);
    it.stored_rows *= shape[axis];
  }

  const bool is_empty = layout.size() == 0;
  if (strides[last] != 1 && shape[last] != 1 && !is_empty) {
    is_usable = is_usable && (it.stride == 1 || it.stored_rows == 1);
    std::swap(it.stored_rows, it.stored_cols);
    it.stride = strides[last];
    it.is_transposed = true;
  }

  // cuBLASLt asks for a valid leading dimension even where it has no use for one.
  if (it.stored_rows == 1 || is_empty) {
    it.stride = std::max<std::int64_t>(it.stored_cols, 1);
  }
  is_usable = is_empty || (is_usable && it.stride >= it.stored_cols && it.stride <= max_matmul_extent);
  it.stride = is_usable ? it.stride : 0;
  return it;
}

std::int64_t in_whole_tiles(std::int64_t rows) {
  return rows < matmul_tile_rows ? rows : rows / matmul_tile_rows * matmul_tile_rows;
}

void skip_elements(DenseMatrix& matrix, std::int64_t elements) {
  matrix.data = static_cast<std::byte*>(matrix.data) + elements * size_of(matrix.dtype);
}

}  // namespace

int pack_size_of(std::initializer_list<const DenseMatrix*> matrices) {
  const int pack_size = pack_size_for({(*matrices.begin())->dtype});
  const auto is_in_packs = [&](const DenseMatrix* it) {
    return ((it->stored_cols | it->batch_stride) & (pack_size - 1)) == 0 &&
           it->aligned_to(std::min(size_of(it->dtype) * pack_size, access_bytes));
  };
  return std::ranges::all_of(matrices, is_in_packs) ? pack_size : 1;
}

DenseMatrix matrix_of(const Rows& tensor, LeadingAxes leading) {
  if (tensor.layout == nullptr) {
    return {};
  }

  DenseMatrix matrix = matrix_in(*tensor.layout, leading);
  matrix.data = tensor.as();
  matrix.dtype = tensor.dtype;
  matrix.is_given = true;
  return matrix;
}

bool suits_cublaslt(const Layout& layout, LeadingAxes leading, bool may_be_transposed) {
  const DenseMatrix matrix = matrix_in(layout, leading);
  return matrix.stride > 0 && (may_be_transposed || !matrix.is_transposed);
}

MatmulBatches::MatmulBatches(const Layout& a, const Layout& b, const Layout& c) {
  std::size_t count = 1;
  for (int back = 2; back < c.rank(); ++back) {
    const Axis axis{size_from_end(c, back),
                    {stride_from_end(a, back), stride_from_end(b, back), stride_from_end(c, back)}};
    Axis& last = axes_[count - 1];
    const auto carries_on = [&](std::int64_t inner, std::int64_t outer) {
      return inner * last.size == outer;
    };
    if (last.size == 1) {
      last = axis;
    } else if (axis.size == 1 || std::ranges::equal(last.strides, axis.strides, carries_on)) {
      last.size *= axis.size;
    } else {
      axes_[count++] = axis;
    }
  }
  std::swap(axes_.front(), *std::ranges::max_element(axes_, {}, &Axis::size));
}

std::int64_t MatmulBatches::count() const {
  std::int64_t count = 1;
  for (const Axis& axis : std::span(axes_).subspan(1)) {
    count *= axis.size;
  }
  return count;
}

Matmul MatmulBatches::at(Matmul first, std::int64_t index) const {
  const std::array matrices = {&first.a, &first.b, &first.c};
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    DenseMatrix& matrix = *matrices[i];
    matrix.batch_stride = axes_.front().strides[i];
    matrix.batch = matrix.batch_stride != 0 || &matrix == &first.c ? axes_.front().size : 1;
    std::int64_t rest = index;
    for (std::size_t axis = 1; rest > 0; rest /= axes_[axis++].size) {
      skip_elements(matrix, rest % axes_[axis].size * axes_[axis].strides[i]);
    }
  }
  return first;
}

Matmul Panel::part_of(Matmul whole) const {
  // A factor that the whole batch shares has a batch stride of 0, and so stays where it is.
  for (DenseMatrix* const matrix : {&whole.a, &whole.b, &whole.c, &whole.z}) {
    matrix->batch = std::min(matrix->batch, matrices);
    skip_elements(*matrix, first_matrix * matrix->batch_stride);
    if (matrix != &whole.b && matrix->is_given) {
      (matrix->is_transposed ? matrix->stored_cols : matrix->stored_rows) = rows;
      skip_elements(*matrix, first_row * (matrix->is_transposed ? 1 : matrix->stride));
    }
  }
  return whole;
}

Panels::Panels(std::int64_t batch, std::int64_t rows, std::int64_t cols)
    : batch_(batch),
      rows_(rows),
      cols_(cols),
      stride_(divide_up(cols, sum_stride_step) * sum_stride_step),
      max_rows_(std::max<std::int64_t>(max_panel_floats / std::max<std::int64_t>(stride_, 1), 1)),
      panel_rows_(rows <= max_rows_ ? std::max<std::int64_t>(rows, 1) : in_whole_tiles(max_rows_)),
      panel_matrices_(rows <= max_rows_ ? max_rows_ / panel_rows_ : 1) {}

std::int64_t Panels::count() const {
  return cols_ > 0 ? divide_up(batch_, panel_matrices_) * divide_up(rows_, panel_rows_) : 0;
}

Panel Panels::at(std::int64_t index) const {
  const std::int64_t per_matrix = divide_up(rows_, panel_rows_);
  const std::int64_t first_matrix = index / per_matrix * panel_matrices_;
  const std::int64_t first_row = index % per_matrix * panel_rows_;
  return {first_matrix, std::min(panel_matrices_, batch_ - first_matrix), first_row,
          std::min(panel_rows_, rows_ - first_row)};
}

std::size_t Panels::scratch_bytes() const {
  return sizeof(float) * std::min(batch_ * rows_, max_rows_) * stride_;
}

DenseMatrix Panels::sums_in(void* scratch, const Panel& panel) const {
  const std::int64_t batch_stride = panel.matrices > 1 ? panel.rows * stride_ : 0;
  return {scratch, DType::f32, panel.rows, cols_, stride_, panel.matrices, batch_stride, false, true};
}

}  // namespace kiln::ops
