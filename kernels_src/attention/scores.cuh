// These classes mask one head's scores and drop its weights. The forward pass has queries in the rows of its
// fragments, and the backward pass, which is `Transposed`, has keys there.
#pragma once

#include "attention/band.cuh"
#include "attention/variant.cuh"
#include "attention/work.cuh"
#include "common/dropout.cuh"
#include "common/optional.cuh"
#include "common/ptx_matrix.cuh"

namespace kiln {

template <class Variant, bool Transposed>
class ScoreMask {
 public:
  __device__ ScoreMask(const AttentionParams& params, const Sequence& sequence, int head)
      : params_(params),
        band_(Transposed ? Band::of(params.batch, sequence).transposed() : Band::of(params.batch, sequence)),
        start_(sequence.sample * params.mask.sample_stride + head * params.mask.head_stride) {}

  /// Makes hidden scores minus infinity. With an additive mask, it scales the others and adds that.
  template <int Cols>
  __device__ void apply(Sums<Cols>& scores, int first_row, int first_col) const {
    if constexpr (Variant::mask() == MaskKind::hiding) {
      for_each_entry<Flag>(scores, first_row, first_col, [](float& score, Flag entry) {
        score = entry.bits != 0 ? minus_infinity() : score;
      });
    } else if constexpr (Variant::mask() == MaskKind::additive) {
      for_each_entry<typename Variant::Element>(scores, first_row, first_col, [&](float& score, auto entry) {
        score = fmaf(score, params_.scale, to_float(entry));
      });
    }
    band_.hide_outside(scores, first_row, first_col);
  }

 private:
  /// Calls `visit` with each score and its entry in the mask, which reads as 0 outside the matrix.
  template <class Entry, int Cols, class Visit>
  __device__ void for_each_entry(Sums<Cols>& scores, int first_row, int first_col, Visit visit) const {
    const i64 row_stride = Transposed ? 1 : params_.mask.row_stride;
    const i64 col_stride = Transposed ? params_.mask.row_stride : 1;
    const int own_col = first_col + fragment_col();
    const Entry* const entries = static_cast<const Entry*>(params_.mask.data) + start_ + own_col * col_stride;
    const Entry* const rows[2] = {entries + min(first_row + fragment_row(0), band_.rows - 1) * row_stride,
                                  entries + min(first_row + fragment_row(1), band_.rows - 1) * row_stride};
    const int cols = band_.cols - own_col;
    scores.for_each([&](float& score, int half, int col) {
      visit(score, col < cols ? rows[half][col * col_stride] : Entry());
    });
  }

  const AttentionParams& params_;
  Band band_;
  i64 start_;
};

/// One draw decides on a lane's eight weights in a patch of 16 queries and 16 keys.
template <bool Transposed>
class WeightDropout {
 public:
  __device__ WeightDropout(const AttentionParams& params, const Sequence& sequence, int head)
      : dropout_(params.dropout), matrix_(static_cast<unsigned>(sequence.number) * params.heads + head) {}

  /// Returns all ones for each weight that is kept, and zeros for the others.
  template <int Cols>
  __device__ Operand<Cols> kept(int first_row, int first_col) const {
    Operand<Cols> kept;
#pragma unroll
    for (int step = 0; step < Cols / 16; ++step) {
      const unsigned row = static_cast<unsigned>(first_row) / 16;
      const unsigned col = static_cast<unsigned>(first_col) / 16 + step;
      const Words<4> bits =
          dropout_.kept((Transposed ? row : col) * warp_size + lane_index(), Transposed ? col : row, matrix_);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        kept.steps[step][i] =
            Transposed ? ptx::transpose_matrix(bits.values[i / 2 + i % 2 * 2]) : bits.values[i];
      }
    }
    return kept;
  }

 private:
  Dropout dropout_;
  unsigned matrix_;
};

/// Stands in for `WeightDropout` where nothing is dropped.
struct NoDropout {
  __device__ NoDropout(const AttentionParams& /*params*/, const Sequence& /*sequence*/, int /*head*/) {}

  template <int Cols>
  __device__ Operand<Cols> kept(int /*first_row*/, int /*first_col*/) const {
    Operand<Cols> kept;
#pragma unroll
    for (int i = 0; i < Cols / 4; ++i) {
      kept.steps[i / 4][i % 4] = ~0U;
    }
    return kept;
  }
};

template <class Variant, bool Transposed>
using DropoutOf = Optional<Variant::drops, WeightDropout<Transposed>, NoDropout>;

/// Rounds the weights for their product with v, and drops all but those that are `kept`.
template <class T, int Cols>
__device__ inline Operand<Cols> rounded_weights(const Sums<Cols>& weights, const Operand<Cols>& kept) {
  Operand<Cols> operand = weights.template rounded<T>();
#pragma unroll
  for (int i = 0; i < Cols / 4; ++i) {
    operand.steps[i / 4][i % 4] &= kept.steps[i / 4][i % 4];
  }
  return operand;
}

}  // namespace kiln
