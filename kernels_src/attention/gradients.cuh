// The backward kernels share this arithmetic and the layout of their scratch memory.
//
//     p  = exp(scale * q k^T + mask - log_sum)
//     ds = p * (dropout(do v^T) - delta),  where delta = sum(o * do)
//     dv = dropout(p)^T do,   dk = scale * ds^T q,   dq = scale * ds k
//
// A block owns a tile of keys and walks the tiles of queries that see it, for every head of its group. It
// forms the transposes of p and ds, which are then left operands in registers, and keeps dk and dv there too.
// Its part of dq is added to f32 sums in scratch memory, also transposed, in the layout of the fragments.
#pragma once

#include "attention/scores.cuh"

namespace kiln {

/// Returns the number of f32 sums of dq in one slice of a slot. They are those of whole panels.
template <class Variant, int Queries>
constexpr __device__ int slice_sums() {
  return (Variant::slice_width + panel_cols - 1) / panel_cols * panel_cols * Queries;
}

/// Returns where the sums of 16 columns and 8 queries start in a slice. Each lane has four of them.
template <int Queries>
__device__ inline int sums_index(int col, int query) {
  return col * Queries + query * fragment_rows;
}

/// Returns where this lane's four start among those sums, on a GPU that adds four at once.
__device__ inline int first_of_lane() {
  return 4 * lane_index();
}

/// Points to the scratch memory of one tile of queries of one head.
template <class Variant, int Queries>
class Slot {
 public:
  __device__ Slot(const AttentionBackwardParams& params, const Sequence& sequence, int head, int tile)
      : params_(params),
        index_(head * params.slots_per_head + sequence.number * params.slots_per_sequence +
               sequence.first_query / Queries + tile) {}

  [[nodiscard]] __device__ RowTerms<Queries>* terms() const { return &stored().terms; }
  [[nodiscard]] __device__ float* shifts() const { return stored().shifts; }

  [[nodiscard]] __device__ float* sums(int slice) const {
    return params_.dq_sums + (i64{index_} * Variant::slices + slice) * slice_sums<Variant, Queries>();
  }

 private:
  [[nodiscard]] __device__ StoredRowTerms<Queries>& stored() const {
    return static_cast<StoredRowTerms<Queries>*>(params_.row_terms)[index_];
  }

  const AttentionBackwardParams& params_;
  int index_;
};

/// Describes an item of work of the backward pass: one of the `Slices` of the columns of one tile of keys.
template <class Variant, class Tiles, int Slices>
struct KeyTile {
  Sequence sequence;
  int key_head;
  int slice;
  int first_key;

  __device__ explicit KeyTile(const Work& work)
      : sequence(work.sequence),
        key_head(work.head / Slices),
        slice(work.head % Slices),
        first_key(work.rank * Tiles::keys) {}

  /// Returns the tiles of queries that see these keys.
  [[nodiscard]] __device__ Interval query_tiles(const SequenceParams& batch) const {
    return Band::of(batch, sequence)
        .transposed()
        .seen_by(first_key, Tiles::keys)
        .template tiles<Tiles::queries>();
  }

  /// Calls `visit(head, tile)` for each step. Every tile of keys starts at the last queries. So under a
  /// causal mask too, one that takes its turn after another only has to stay a step behind it.
  template <class Visit>
  __device__ void for_each_step(const AttentionParams& params, Visit visit) const {
    const Interval tiles = query_tiles(params.batch);
#pragma unroll 1
    for (int head = key_head * params.group; head < (key_head + 1) * params.group; ++head) {
#pragma unroll 1
      for (int tile = tiles.end - 1; tile >= tiles.begin; --tile) {
        visit(head, tile);
      }
    }
  }

  /// Returns how many tiles of keys add to a tile of queries before this one, if they do so in order.
  [[nodiscard]] __device__ int turn_at(const SequenceParams& batch, int query_tile) const {
    const Interval keys = Band::of(batch, sequence).seen_by(query_tile * Tiles::queries, Tiles::queries);
    return first_key / Tiles::keys - keys.begin / Tiles::keys;
  }

  /// Stores a warp's part of dk or dv, times `factor`. Keys that nothing sees get zeros.
  template <int Cols>
  __device__ void store(const HeadRows& tensor, int first_row, int first_col, Sums<Cols>& sums,
                        float factor) const {
    using T = typename Variant::Element;
    T* const first = row_of<T>(tensor, sequence.sample, key_head, sequence.first_key + first_row) + first_col;
    sums.scale_rows(Floats<2>::all(factor));
    store_rows<Variant::is_aligned>(sums.template rounded<T>(), first, tensor.row_stride,
                                    sequence.keys - first_row, min(Variant::head_size - first_col, Cols));
  }
};

/// Does the arithmetic between the products, for a warp's 16 keys and `Cols` of a tile's queries.
template <class Variant, int Queries, int Cols = Queries>
class GradientStep {
 public:
  /// The warp's queries start at `first_col` of the tile.
  __device__ GradientStep(const AttentionBackwardParams& params, const Sequence& sequence, int head, int tile,
                          const RowTerms<Queries>& terms, int first_col = 0)
      : params_(params),
        sequence_(sequence),
        terms_(terms),
        head_(head),
        tile_(tile),
        first_col_(first_col) {}

  /// Says which weights the forward pass kept.
  [[nodiscard]] __device__ Operand<Cols> kept(int first_key) const {
    return DropoutOf<Variant, true>(params_.forward, sequence_, head_)
        .template kept<Cols>(first_key, first_query());
  }

  /// Masks the scores, and shifts them as the forward pass did.
  __device__ void adjust(Sums<Cols>& scores, int first_key) const {
    ScoreMask<Variant, true>(params_.forward, sequence_, head_).apply(scores, first_key, first_query());
    if (terms_.has_shifts != 0) {
      for_each_with(Slot<Variant, Queries>(params_, sequence_, head_, tile_).shifts(), scores,
                    [](float& score, float shift, int) { score -= shift; });
    }
  }

  /// Replaces the adjusted scores by the probabilities.
  __device__ void find_probabilities(Sums<Cols>& scores) const {
    for_each_with(terms_.offsets, scores, [&](float& score, float offset, int) {
      score = ptx::exp2(fmaf(score, params_.forward.rate, offset));
    });
  }

  /// Replaces the gradients of the probabilities by those of the scores, short of a constant factor.
  __device__ void find_score_gradients(Sums<Cols>& gradients, const Sums<Cols>& probabilities,
                                       const Operand<Cols>& kept) const {
    for_each_with(terms_.deltas, gradients, [&](float& gradient, float delta, int i) {
      gradient =
          probabilities.values[i] * (kept_or_zero(gradient, kept.steps[i / 8][i / 2 % 4], i % 2) - delta);
    });
  }

 private:
  [[nodiscard]] __device__ int first_query() const { return tile_ * Queries + first_col_; }

  /// Calls `visit(value, term, index)` for each of the sums, with the term of its query.
  template <class Visit>
  __device__ void for_each_with(const float* terms, Sums<Cols>& sums, Visit visit) const {
#pragma unroll
    for (int block = 0; block < Cols / 8; ++block) {
      const Floats<2> pair =
          Pack<float, 2>::load(&terms[first_col_ + fragment_col() + 8 * block]).to_floats();
#pragma unroll
      for (int i = 4 * block; i < 4 * block + 4; ++i) {
        visit(sums.values[i], pair.values[i % 2], i);
      }
    }
  }

  const AttentionBackwardParams& params_;
  const Sequence& sequence_;
  const RowTerms<Queries>& terms_;
  int head_;
  int tile_;
  int first_col_;
};

/// Returns the factor that dv still lacks after its last product. dk and dq also lack the scale.
__device__ inline float gradient_factor(const AttentionParams& params, const Work& work) {
  return work.factor(params.batch) * params.dropout.kept_scale;
}

}  // namespace kiln
