// Tensors as cuBLASLt sees them, the matmuls that are made of them, and the panels of a large result.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>

#include <kiln/ops/define/checked.hpp>
#include <kiln/ops/dense.hpp>

#include "common/tile_params.hpp"

namespace kiln::ops {

/// cuBLASLt takes no larger extent or leading dimension.
inline constexpr std::int64_t max_matmul_extent = std::numeric_limits<std::int32_t>::max();

/// The types of a matmul or a layer. kiln's kernels for it depend on these, and on no width.
struct DenseTypes {
  DType factors;
  DType x;  ///< before it is rounded to the type of the factors
  DType result;
  DType bias;  ///< or of its gradient. Without either, it is the result's
};

/// A matrix or a batch of matrices. Its rows are dense in memory, or its columns if it is transposed.
struct DenseMatrix {
  void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t stored_rows = 0;
  std::int64_t stored_cols = 0;
  std::int64_t stride = 0;  ///< the leading dimension
  std::int64_t batch = 1;
  std::int64_t batch_stride = 0;
  bool is_transposed = false;
  bool is_given = false;

  /// Returns a matrix without gaps between its rows.
  static DenseMatrix packed(void* data, DType dtype, std::int64_t rows, std::int64_t cols) {
    return {data, dtype, rows, cols, std::max<std::int64_t>(cols, 1), 1, 0, false, true};
  }

  [[nodiscard]] std::int64_t rows() const { return is_transposed ? stored_cols : stored_rows; }
  [[nodiscard]] std::int64_t cols() const { return is_transposed ? stored_rows : stored_cols; }
  [[nodiscard]] bool is_empty() const { return batch == 0 || stored_rows == 0 || stored_cols == 0; }

  [[nodiscard]] DenseMatrix transposed() const {
    DenseMatrix other = *this;
    other.is_transposed = !is_transposed;
    return other;
  }

  /// Says whether every stored row of the first matrix starts on a multiple of `bytes`, a power of two.
  [[nodiscard]] bool aligned_to(std::size_t bytes) const {
    return ((reinterpret_cast<std::uintptr_t>(data) | stride * size_of(dtype)) & (bytes - 1)) == 0;
  }
};

inline Strided<const void> to_read(const DenseMatrix& matrix) {
  return {matrix.data, matrix.stride, matrix.batch_stride};
}

inline Strided<void> to_write(const DenseMatrix& matrix) {
  return {matrix.data, matrix.stride, matrix.batch_stride};
}

/// Returns the pack size of the first matrix's type if all `matrices` are whole aligned packs, and else 1.
int pack_size_of(std::initializer_list<const DenseMatrix*> matrices);

/// Says what the axes before a tensor's last two stand for: more rows, as in a layer, or a batch of matrices.
enum class LeadingAxes : std::uint8_t { rows, batch };

/// Returns a checked tensor as a matrix, or the first of a batch. Its stride is 0 if cuBLASLt cannot take its
/// layout.
DenseMatrix matrix_of(const Rows& tensor, LeadingAxes leading = LeadingAxes::rows);

/// Returns a checked bias, or its gradient, as one row that every row of a result shares.
inline DenseMatrix bias_row_of(const Rows& bias) {
  return {bias.as(), bias.dtype, bias.rows, bias.cols, 0, 1, 0, false, bias.layout != nullptr};
}

/// Says whether cuBLASLt takes a layout as it is. kiln's kernels take it too, unless it is transposed.
bool suits_cublaslt(const Layout& layout, LeadingAxes leading, bool may_be_transposed);

/// Describes c = activation(z), where z = alpha a b + beta c + bias.
struct Matmul {
  DenseMatrix a;
  DenseMatrix b;
  DenseMatrix c;
  float alpha = 1;
  float beta = 0;
  DenseMatrix bias = {};
  Activation activation = Activation::none;
  DenseMatrix z = {};

  [[nodiscard]] bool has_16_bit_result() const { return c.dtype != DType::f32; }

  /// Says whether cuBLASLt might round a b before it adds that to c, as it does on an H100.
  [[nodiscard]] bool adds_to_16_bits() const { return beta != 0 && has_16_bit_result(); }
};

/// Cuts a matmul with any batch axes into batches of one axis, as cuBLASLt takes them. Axes merge where all
/// three tensors allow it, the longest becomes the batch, and the others are looped over.
class MatmulBatches {
 public:
  /// The batch axes of a and b must broadcast to those of c.
  MatmulBatches(const Layout& a, const Layout& b, const Layout& c);

  [[nodiscard]] std::int64_t count() const;

  /// Returns a batch, given the matmul of the `first` matrices.
  [[nodiscard]] Matmul at(Matmul first, std::int64_t index) const;

 private:
  struct Axis {
    std::int64_t size = 1;
    std::array<std::int64_t, 3> strides = {};  ///< of a, b and c
  };

  std::array<Axis, Dims::max_rank - 2> axes_;
};

/// Says whether the activation's result or slope would change if its input were rounded first. ReLU's would
/// not.
constexpr bool is_curved(Activation activation) {
  return activation != Activation::none && activation != Activation::relu;
}

/// A range of the rows in a range of a batch's matrices.
struct Panel {
  std::int64_t first_matrix;
  std::int64_t matrices;
  std::int64_t first_row;
  std::int64_t rows;

  /// Returns the part of `whole` that gives this panel of its result.
  [[nodiscard]] Matmul part_of(Matmul whole) const;
};

/// A 16-bit result that needs more work after its matmul is first summed into f32 scratch memory. This cuts
/// such a result into panels, so that the memory has a limit.
class Panels {
 public:
  /// Cuts a result of so many matrices of `rows` by `cols`.
  Panels(std::int64_t batch, std::int64_t rows, std::int64_t cols);
  explicit Panels(const DenseMatrix& result) : Panels(result.batch, result.rows(), result.cols()) {}

  [[nodiscard]] std::int64_t count() const;
  [[nodiscard]] Panel at(std::int64_t index) const;

  /// Returns the scratch memory that holds any one panel, also of a result with fewer rows.
  [[nodiscard]] std::size_t scratch_bytes() const;

  /// Returns the f32 matrices that hold a panel's sums in `scratch`.
  [[nodiscard]] DenseMatrix sums_in(void* scratch, const Panel& panel) const;

 private:
  std::int64_t batch_;
  std::int64_t rows_;
  std::int64_t cols_;
  std::int64_t stride_;
  std::int64_t max_rows_;  // The scratch memory has room for this many.
  std::int64_t panel_rows_;
  std::int64_t panel_matrices_;
};

}  // namespace kiln::ops
