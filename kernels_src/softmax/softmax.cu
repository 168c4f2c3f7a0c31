// These kernels compute a scaled softmax along rows, over the columns that a mask or causality leaves
// visible, and its gradient.
//
//     forward:   y = exp(scale * (x - max(x))) / sum(exp(scale * (x - max(x))))
//     backward:  dx = scale * y * (dy - sum(y * dy))
//
// An additive mask is added to scale * x. Dropout gives a second output, whose gradient dy then is.
//
// A team of threads holds a row in registers (common/row.cuh), so the row is read once and needs one
// reduction. Packs past the causal limit are never loaded. The width is a run-time value, since it is a
// sequence length.
#include "common/dropout.cuh"
#include "common/log_sum_exp.cuh"
#include "common/optional.cuh"
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "common/staged_rows.cuh"
#include "common/status.cuh"
#include "softmax/params.hpp"

namespace kiln {

/// Limits the keys that a row may see. The last query sees them all, and each earlier one sees one fewer.
template <bool Causal>
class CausalLimit {
 public:
  __device__ CausalLimit(const SoftmaxParams& params, i64 row)
      : limit_(Causal ? params.cols - (params.queries - 1 - row % params.queries) : params.cols) {}

  /// Returns the part of `columns` that has to be loaded.
  template <class Layout>
  __device__ ThreadColumns<Layout> part_of(const ThreadColumns<Layout>& columns) const {
    return Causal ? columns.before(limit_) : columns;
  }

  /// Returns `values`, with `hidden` in the columns past the limit.
  template <int N, bool Aligned>
  __device__ Floats<N> apply(const ColumnChunk<N, Aligned>& chunk, const Floats<N>& values,
                             float hidden) const {
    const int visible = Causal ? chunk.index_of(limit_) : N;
    return values.map([&](float value, int i) { return i < visible ? value : hidden; });
  }

  /// Stores `compute(chunk)` for the chunks that were loaded, and zeros in the rest of `columns`.
  template <class Layout, class T, class Compute>
  __device__ void store(const ThreadColumns<Layout>& columns, T* output, Compute compute) const {
    const ThreadColumns<Layout> seen = part_of(columns);
    columns.store(output,
                  [&](auto chunk) { return !Causal || seen.has(chunk) ? compute(chunk) : chunk.zeros(); });
  }

 private:
  i64 limit_;
};

/// Holds a row's index and the offset of its mask.
struct MaskedRow {
  i64 row;
  i64 mask_start;
};

/// Returns a team's row. Heads usually share a mask, so neighbouring teams take the same query of each head,
/// and find the mask in L2.
__device__ inline MaskedRow masked_row_of(const SoftmaxParams& params, i64 team) {
  const i64 position = team / params.heads;
  const i64 head = team - position * params.heads;
  const i64 batch = position / params.queries;
  const i64 query = position - batch * params.queries;
  return {
      (batch * params.heads + head) * params.queries + query,
      batch * params.mask_batch_stride + head * params.mask_head_stride + query * params.mask_query_stride};
}

/// Draws dropout's factors for one row. Each eight columns share a draw, wherever the row's packs start.
class RowDropout {
 public:
  __device__ RowDropout(const DropoutParams& params, i64 row)
      : dropout_(params), row_(row), kept_scale_(params.kept_scale) {}

  template <int N, bool Aligned>
  __device__ Floats<N> apply(const ColumnChunk<N, Aligned>& chunk, const Floats<N>& values) const {
    const auto draw = [&](i64 col) {
      return dropout_.kept(static_cast<unsigned>(col / 8), static_cast<unsigned>(row_),
                           static_cast<unsigned>(row_ >> 32));
    };
    const unsigned first = Aligned && N == 8 ? 0 : static_cast<unsigned>(chunk.column()) % 8;
    const Words<4> low = draw(chunk.column());
    const Words<4> high = Aligned ? low : draw(chunk.column() + 8);
    return values.map([&](float value, int i) {
      const unsigned kept = first + i < 8 ? half_word(low, first + i) : half_word(high, (first + i) % 8);
      return value * (kept != 0 ? kept_scale_ : 0);
    });
  }

 private:
  Dropout dropout_;
  i64 row_;
  float kept_scale_;
};

/// This reduction is `LogSumExp` at a rate that is known only at run time.
struct ScaledLogSumExp : LogSumExp<> {
  float rate;

  __device__ Value combine(const Value& a, const Value& b) const { return LogSumExp::combine(a, b, rate); }
};

template <class T, MaskKind Mask, bool Causal, bool Drops, class Layout>
__device__ inline void softmax_of_row(const SoftmaxParams& params) {
  const i64 team = Layout::team(params.cols);
  constexpr bool is_masked = Mask != MaskKind::none;
  const auto [row, mask_start] = is_masked ? masked_row_of(params, team) : MaskedRow{team, 0};
  T* const y = static_cast<T*>(params.output) + row * params.output_stride;
  const CausalLimit<Causal> causal_limit(params, row);
  const ThreadColumns<Layout> columns(params.cols, y);
  const ThreadColumns<Layout> seen = causal_limit.part_of(columns);
  SharedMemory shared;
  const Row<T, Layout> x(static_cast<const T*>(params.input) + row * params.input_stride, seen, shared);
  using Entry = Optional<Mask == MaskKind::additive, T, Flag>;
  const Optional<is_masked, Row<Entry, Layout>> mask(static_cast<const Entry*>(params.mask) + mask_start,
                                                     seen, shared);

  // The maximum is subtracted from exact scores, before the rest of the scale is applied. Rounding scale * x
  // first would blur large scores that differ by little, and could overflow.
  const auto scores = [&](auto chunk) {
    const auto entries = mask[chunk];
    const auto scaled = x[chunk].map([&](float it, int i) {
      if constexpr (Mask == MaskKind::additive) {
        return fmaf(it, params.exact_scale, entries.values[i] * params.mask_scale);
      } else {
        return entries.values[i] != 0 ? minus_infinity() : it * params.exact_scale;
      }
    });
    return causal_limit.apply(chunk, scaled, minus_infinity());
  };

  using Reduction = ScaledLogSumExp;
  Reduction::Value total = Reduction::identity();
  const auto add = [&](auto chunk) { Reduction::add(total, scores(chunk), params.rate); };
  if constexpr (Layout::keep() == Keep::registers) {
    // With the edge after the packs, short unaligned rows would spill a register.
    seen.for_each_edge(add);
    seen.for_each_pack(add);
  } else {
    seen.for_each(add);
  }
  total = team_reduce<Layout>(total, 0, Reduction{{}, params.rate});

  const float maximum = Reduction::maximum(total);
  const float reciprocal = Reduction::sum(total) == 0 ? 0.0F : ptx::reciprocal(Reduction::sum(total));
  const auto probabilities = [&](auto chunk) {
    return scores(chunk).map(
        [&](float score, int) { return fast_exp(score - maximum, params.rate) * reciprocal; });
  };
  if constexpr (Drops) {
    const RowDropout dropout(params.dropout, row);
    T* const dropped = static_cast<T*>(params.dropped) + row * params.dropped_stride;
    columns.for_each([&](auto chunk) {
      const auto values = !Causal || seen.has(chunk) ? probabilities(chunk) : chunk.zeros();
      chunk.store(y, values);
      chunk.store_anywhere(dropped, dropout.apply(chunk, values));
    });
  } else {
    causal_limit.store(columns, y, probabilities);
  }
}

template <class T, MaskKind Mask, bool Causal, bool Drops, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) softmax_forward(SoftmaxParams params) {
  ptx::await_previous_kernel();
  for_own_row<T, Layout>(params.rows, params.cols, {{params.input, params.input_stride}},
                         {params.output, params.output_stride},
                         [&] { softmax_of_row<T, Mask, Causal, Drops, Layout>(params); });
}

/// The backward pass needs no mask, since y is zero under it.
template <class T, bool Causal, bool Drops, class Layout>
__device__ inline void softmax_gradient_of_row(const SoftmaxParams& params) {
  const i64 row = Layout::team(params.cols);
  T* const dx = static_cast<T*>(params.output) + row * params.output_stride;
  const CausalLimit<Causal> causal_limit(params, row);
  const ThreadColumns<Layout> columns(params.cols, dx);
  const ThreadColumns<Layout> seen = causal_limit.part_of(columns);
  SharedMemory shared;
  const Row<T, Layout> y(static_cast<const T*>(params.input) + row * params.input_stride, seen, shared);
  const Row<T, Layout> dy(static_cast<const T*>(params.dy) + row * params.dy_stride, seen, shared);

  if (const i64 later = row + params.rows_ahead;
      Layout::split() == Split::cluster && later > row && later < params.rows) {
    seen.prefetch(static_cast<const T*>(params.input) + later * params.input_stride);
    seen.prefetch(static_cast<const T*>(params.dy) + later * params.dy_stride);
  }

  const auto gradients = [&](auto chunk) {
    if constexpr (Drops) {
      return RowDropout(params.dropout, row).apply(chunk, dy[chunk]);
    } else {
      return dy[chunk];
    }
  };

  Floats<1> dot{};
  seen.for_each([&](auto chunk) {
    dot.values[0] += causal_limit.apply(chunk, y[chunk] * gradients(chunk), 0.0F).sum();
  });

  // The difference is taken between halves, where it cannot overflow.
  const float half_dot = 0.5F * nan_unless_finite(team_sum<Layout>(dot).values[0]);
  causal_limit.store(columns, dx, [&](auto chunk) {
    return causal_limit.apply(chunk, y[chunk] * (gradients(chunk) * 0.5F - half_dot) * params.twice_scale,
                              0.0F);
  });
}

template <class T, bool Causal, bool Drops, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) softmax_backward(SoftmaxParams params) {
  ptx::await_previous_kernel();
  for_own_row<T, Layout>(params.rows, params.cols,
                         {{params.input, params.input_stride}, {params.dy, params.dy_stride}},
                         {params.output, params.output_stride},
                         [&] { softmax_gradient_of_row<T, Causal, Drops, Layout>(params); });
}

}  // namespace kiln
