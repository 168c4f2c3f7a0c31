// These kernels compute the gradients of layer norm and RMS norm (norm/gradients.cuh) for many rows, and read
// each row once.
//
// Each team walks over many rows, and each of its threads keeps the sums for its own columns in registers; a
// second kernel then adds up the teams. That leaves no registers for the rows. They wait in shared memory,
// where the next one arrives while the team makes its two passes over the present one.
//
// The host makes the number of teams a multiple of the pack size. All rows of one team are then aligned
// alike, and a thread owns the same columns in each, whatever the width.
#include "common/column_reduce.cuh"
#include "common/optional.cuh"
#include "common/pacer.cuh"
#include "common/reduce.cuh"
#include "common/row_queue.cuh"
#include "norm/gradient_row.cuh"

namespace kiln {

/// Accumulates the sums over rows of a thread's columns, in registers. A layout without slots keeps them in
/// the team's row of partial sums instead.
template <class Layout>
class ColumnSums {
 public:
  __device__ ColumnSums(float* partials, const ThreadColumns<Layout>& columns) : partials_(partials) {
    if constexpr (Layout::slots == 0) {
      columns.for_each_pack([&](auto chunk) { chunk.store_anywhere(partials_, chunk.zeros()); });
    }
  }

  __device__ void add(const EdgeChunk& chunk, const Floats<1>& terms) {
    sums_.edge[chunk.slot] = sums_.edge[chunk.slot] + terms;
  }

  __device__ void add(const typename ThreadColumns<Layout>::BodyChunk& chunk,
                      const Floats<Layout::pack_size>& terms) {
    if constexpr (Layout::slots > 0) {
      sums_.packs[chunk.slot] = sums_.packs[chunk.slot] + terms;
    } else {
      chunk.store_anywhere(partials_, chunk.load(partials_) + terms);
    }
  }

  /// Stores the sums. Teams that share a block first add theirs up, in the shared memory that the rows took.
  template <i64 Cols>
  __device__ void flush(const ThreadColumns<Layout>& columns) const {
    constexpr int teams = Layout::block_threads / Layout::threads;
    if constexpr (teams == 1) {
      store(partials_, columns);
    } else {
      auto* const all = SharedMemory().take<float>(teams * Cols);
      __syncthreads();
      store(all + threadIdx.x / Layout::threads * Cols, columns);
      __syncthreads();
      for (int column = static_cast<int>(threadIdx.x); column < Cols; column += Layout::block_threads) {
        float total = 0;
#pragma unroll 8
        for (int team = 0; team < teams; ++team) {
          total += all[team * Cols + column];
        }
        partials_[column] = total;
      }
    }
  }

 private:
  __device__ void store(float* row, const ThreadColumns<Layout>& columns) const {
    if constexpr (Layout::slots > 0) {
      columns.for_each_pack([&](auto chunk) { chunk.store_anywhere(row, sums_.packs[chunk.slot]); });
    }
    columns.for_each_edge([&](auto chunk) { chunk.store(row, sums_.edge[chunk.slot]); });
  }

  float* partials_;
  PerChunk<Layout, Floats<Layout::pack_size>, Floats<1>> sums_{};
};

/// Prefetches everything that a team reads through shared memory.
template <class Formula, class Layout, int Stages>
class Inputs {
 public:
  __device__ Inputs(const NormBackwardParams& params, i64 team, SharedMemory shared = {})
      : weight_(shared, params.weight, 0, 0),
        bias_(shared, params.bias, 0, 0),
        dy_(shared, params.dy, team * params.dy_stride, params.teams * params.dy_stride),
        saved_(shared, params.saved, team * params.saved_stride, params.teams * params.saved_stride),
        dsum_(shared, params.dsum, team * params.dsum_stride, params.teams * params.dsum_stride),
        mean_(shared, params.mean, team, params.teams),
        rstd_(shared, params.rstd, team, params.teams) {}

  __device__ void fetch_parameters(const ThreadColumns<Layout>& columns) const {
    weight_.fetch(0, columns);
    bias_.fetch(0, columns);
  }

  __device__ void fetch(unsigned round, const ThreadColumns<Layout>& columns) const {
    dy_.fetch(round, columns);
    saved_.fetch(round, columns);
    dsum_.fetch(round, columns);
    mean_.fetch(round);
    rstd_.fetch(round);
  }

  __device__ Formula formula(unsigned round) const { return {mean_.read(round), rstd_.read(round)}; }

  template <class AnyChunk>
  __device__ auto terms(const Formula& formula, unsigned round, const AnyChunk& chunk) const {
    return formula.terms(dy_.read(round, chunk), saved_.read(round, chunk), weight_.read(0, chunk),
                         bias_.read(0, chunk));
  }

  template <class AnyChunk>
  __device__ auto dsum(unsigned round, const AnyChunk& chunk) const {
    return dsum_.read(round, chunk);
  }

 private:
  using ParameterQueue = RowQueue<typename Formula::Parameter, Layout, (Stages > 0 ? 1 : 0)>;

  Optional<Formula::has_weight, ParameterQueue> weight_;
  Optional<Formula::has_bias, ParameterQueue> bias_;
  RowQueue<typename Formula::Dy, Layout, Stages> dy_;
  RowQueue<typename Formula::SavedType, Layout, Stages> saved_;
  Optional<Formula::has_dsum, RowQueue<typename Formula::Dx, Layout, Stages>> dsum_;
  Optional<Formula::has_mean, ValueQueue<Layout, Stages>> mean_;
  ValueQueue<Layout, Stages> rstd_;
};

template <class Formula, bool WithDbias, i64 Cols, class Layout, int Stages, unsigned RoundsPerTick>
__global__ void __launch_bounds__(Layout::block_threads, norm_resident_threads / Layout::block_threads)
    norm_backward_persistent(const NormBackwardParams params) {
  ptx::await_previous_kernel();
  const i64 team = Layout::team(Cols);
  const i64 partial = blockIdx.x / Layout::segments(Cols);

  const unsigned rounds = params.whole_rounds + (team < params.rows_left_over ? 1 : 0);
  auto* const first_dx = static_cast<typename Formula::Dx*>(params.dx) + team * params.dx_stride;
  const ThreadColumns<Layout> columns(Cols, first_dx);
  const Inputs<Formula, Layout, Stages> inputs(params, team);
  ColumnSums<Layout> dweight(params.partials + partial * Cols, columns);
  Optional<WithDbias, ColumnSums<Layout>> dbias(params.partials + (params.partial_rows + partial) * Cols,
                                                columns);

  const Pacer<RoundsPerTick> pacer(params.pace, Layout::is_leader(Cols), params.inverse_teams);

  const auto fetch = [&](unsigned round) {
    if (round < rounds) {
      inputs.fetch(round, columns);
    }
    ptx::close_copy_group();
  };
  inputs.fetch_parameters(columns);
  constexpr int ahead = Stages > 0 ? Stages - 1 : 0;
#pragma unroll 1
  for (unsigned round = 0; round != ahead; ++round) {
    fetch(round);
  }

  // Returns false, without having stored its dx, for a row that needs the slow path.
  const auto fast_round = [&](unsigned round) {
    const unsigned count = pacer.begin(round);
    fetch(round + ahead);
    ptx::await_copies<ahead>();

    // A row that needs recentring goes through the fast path with an r of 0, and so adds nothing to dweight.
    const Formula saved = inputs.formula(round);
    const Formula formula = saved.needs_recentring() ? Formula{0, 0} : saved;

    Floats<2> sums{};
    columns.for_each([&](auto chunk) {
      const auto terms = inputs.terms(formula, round, chunk);
      sums = sums + terms.sums();
      dweight.add(chunk, terms.dy * terms.n);
      dbias.add(chunk, terms.dy);
    });
    const Floats<2> means = team_sum<Layout>(sums, round) * (1.0F / Cols);

    const bool is_fast = formula.suits_f32(means) && formula.r != 0;
    columns.for_each([&](auto chunk) {
      chunk.store_if(is_fast, first_dx + round * params.teams * params.dx_stride,
                     formula.dx(inputs.terms(formula, round, chunk), means, inputs.dsum(round, chunk)));
    });
    pacer.end(round, count);
    return is_fast;
  };

  const auto finish_slowly = [&](unsigned round) {
    const i64 row = team + round * params.teams;
    const Formula rough = inputs.formula(round);
    const Formula exact = recentred<Cols, Layout>(rough, params, row);
    if (rough.needs_recentring()) {
      columns.for_each([&](auto chunk) {
        const auto terms = inputs.terms(exact, round, chunk);
        dweight.add(chunk, terms.dy * terms.n);
      });
    }
    store_dx_in_f64<Cols, Layout>(exact, params, row);
  };

  // The inner loop has none of the slow path's code, and so stays compact.
  for (unsigned round = 0; round < rounds; ++round) {
    while (round < rounds && fast_round(round)) {
      ++round;
    }
    if (unlikely_after_fast_path(round < rounds)) {
      finish_slowly(ptx::opaque(round));
    }
  }

  dweight.template flush<Cols>(columns);
  dbias.template flush<Cols>(columns);
}

/// Adds up the teams' sums, into gradients of type G.
template <class G, bool WithDbias>
__global__ void __launch_bounds__(norm_total_threads) norm_backward_total(const NormBackwardParams params) {
  ptx::await_previous_kernel();
  const auto term = [&](i64 team, i64 column) {
    const float* const partial = params.partials + team * params.cols + column;
    return Floats<2>{*partial, WithDbias ? partial[params.partial_rows * params.cols] : 0.0F};
  };
  reduce_columns<norm_total_threads, Sum<2>>(
      params.partial_rows, params.cols, params.depth, term,
      [&](i64 column, const Floats<2>& sums) { store_parameter_gradients<G>(params, column, sums); });
}

}  // namespace kiln
