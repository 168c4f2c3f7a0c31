// These kernels compute the transducer (RNN-T) loss and its gradient. Here b and e are a cell's
// log-probabilities of the blank and of the next label, and (+) adds probabilities:
//
//     alpha(t, u) = (alpha(t - 1, u) + b(t - 1, u)) (+) (alpha(t, u - 1) + e(t, u - 1))
//     beta(t, u)  = (beta(t + 1, u) + b(t, u)) (+) (beta(t, u + 1) + e(t, u)),        loss = -beta(0, 0)
//     Pb = exp(alpha + b + beta(t + 1, u) + loss),    Pe = exp(alpha + e + beta(t, u + 1) + loss)
//     dx = dloss * ((Pb + Pe) * softmax(x) - Pb * [blank] - Pe * [label])
//
// A team of threads reads each cell's row of logits once, and leaves four numbers for the cell. A block for
// each sample then sweeps that small lattice for alpha or beta. A second read of the logits makes the
// gradient.
#include "common/optional.cuh"
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "transducer/lattice.cuh"

namespace kiln {

/// Stores each cell's log-probabilities, and the maximum and sum of its softmax.
template <class T, bool HasSoftmax, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) transducer_cells(const TransducerLossParams params) {
  ptx::await_previous_kernel();
  const i64 row = Layout::team(params.cols);
  if (row >= params.batch.cells) {
    return;
  }
  const Cell cell(params.batch, static_cast<int>(row));
  if (cell.is_padding()) {
    if (Layout::is_leader(params.cols)) {
      record_padding(params, cell, row);
    }
    return;
  }

  const T* const logits = static_cast<const T*>(params.logits) + row * params.logits_stride;
  const Exits<T> exits(params, logits, label_at(params, cell.sample.index, cell.u, cell.has_label()));

  using Reduction = LogSumExp<>;
  Reduction::Value total{0, 1};
  if constexpr (HasSoftmax) {
    const ThreadColumns<Layout> columns(params.cols, logits);
    SharedMemory shared;
    const Row<T, Layout, RowAlignment::same> x(logits, columns, shared);
    total = Reduction::identity();
    columns.for_each([&](auto chunk) { Reduction::add(total, x[chunk]); });
    total = team_reduce<Layout, Reduction>(total);
  }

  if (Layout::is_leader(params.cols)) {
    record_cell<HasSoftmax>(params, cell, exits, Reduction::maximum(total), Reduction::sum(total));
  }
}

/// Returns log(exp(a) + exp(b)). What it adds to the higher of the two is below 1, so f32 is enough for that
/// term.
__device__ inline double log_add_exp(double a, double b) {
  constexpr float log_of_2 = 0.693147180559945309F;
  const double higher = a > b ? a : b;
  const float ratio = fast_exp(-fabsf(static_cast<float>(a - b)));
  return a == minus_infinity() ? b : higher + log_of_2 * ptx::log2(1 + ratio);
}

/// Works out alpha, or beta, which is the same from the opposite corner. Each thread takes one label, a frame
/// behind its neighbour, so the block moves as an anti-diagonal. More labels than threads go strip by strip.
template <bool IsBeta>
class Wavefront {
 public:
  __device__ Wavefront(LatticeCell* lattice, const Sample& sample)
      : lattice_(lattice, sample), sample_(sample) {}

  /// Returns the value of this thread's last cell.
  __device__ double cross_strip(int first_label) const {
    __shared__ double exchanged[2][max_lattice_threads];
    const int rank = static_cast<int>(threadIdx.x);
    const int u = first_label + rank;
    const int steps = sample_.frames + min(sample_.width - first_label, static_cast<int>(blockDim.x)) - 1;

    double value = 0;
    double from_above = u == 0 ? 0 : minus_infinity();
    Walk walk = start_of(first_label, u);
    Walk ahead = walk;
    FetchedTransitions next = fetch(ahead);
    for (int first_step = 0; first_step < steps; first_step += fetched_steps) {
      const FetchedTransitions transitions = next;
      next = fetch(ahead);
#pragma unroll
      for (int i = 0; i < fetched_steps; ++i, advance(walk)) {
        if (has_cell(walk)) {
          const double from_side = rank > 0 ? exchanged[(i + 1) % 2][rank - 1] : from_strip_before(walk.t, u);
          const Step step =
              take_step(from_above, from_side, transitions.of_step[i].blank, transitions.of_step[i].emit);
          exchanged[i % 2][rank] = step.to_side;
          value = values()[index_of(walk)] = step.value;
          from_above = step.to_below;
        }
        __syncthreads();
      }
    }
    return value;
  }

 private:
  /// One wait for memory serves this many steps.
  enum : int { fetched_steps = 8 };

  /// Follows a thread down its label. It counts the wrapped diagonal too, which saves a division in each
  /// step.
  struct Walk {
    int t;
    int u;
    int diagonal;
  };

  __device__ Walk start_of(int first_label, int u) const {
    const unsigned diagonal = IsBeta ? sample_.frames - 1U + (sample_.width - 1 - first_label) : first_label;
    return {first_label - u, u, static_cast<int>(diagonal % sample_.frames)};
  }

  __device__ void advance(Walk& walk) const {
    ++walk.t;
    if constexpr (IsBeta) {
      walk.diagonal = (walk.diagonal > 0 ? walk.diagonal : sample_.frames) - 1;
    } else {
      walk.diagonal = walk.diagonal + 1 < sample_.frames ? walk.diagonal + 1 : 0;
    }
  }

  __device__ bool has_cell(const Walk& walk) const {
    return walk.t >= 0 && walk.t < sample_.frames && walk.u < sample_.width;
  }

  __device__ unsigned index_of(const Walk& walk) const {
    return lattice_.on_diagonal(walk.diagonal, IsBeta ? sample_.width - 1 - walk.u : walk.u);
  }

  struct FetchedTransitions {
    Transitions of_step[fetched_steps];
  };

  __device__ FetchedTransitions fetch(Walk& walk) const {
    FetchedTransitions transitions{};
#pragma unroll
    for (int i = 0; i < fetched_steps; ++i, advance(walk)) {
      if (has_cell(walk)) {
        transitions.of_step[i] = lattice_.transitions()[index_of(walk)];
      }
    }
    return transitions;
  }

  struct Step {
    double value;
    double to_below;
    double to_side;
  };

  /// Computes one cell. Beta includes the cell's own transitions, while alpha passes them on to the next
  /// cells.
  static __device__ Step take_step(double from_above, double from_side, float blank, float emit) {
    if constexpr (IsBeta) {
      const double beta = log_add_exp(from_above + blank, from_side + emit);
      return {beta, beta, beta};
    } else {
      const double alpha = log_add_exp(from_above, from_side);
      return {alpha, alpha + blank, alpha + emit};
    }
  }

  __device__ double* values() const { return IsBeta ? lattice_.betas() : lattice_.alphas(); }

  __device__ double from_strip_before(int t, int u) const {
    if (u == 0) {
      return minus_infinity();
    }
    if constexpr (IsBeta) {
      return values()[lattice_.index_of(sample_.frames - 1 - t, sample_.width - u)];
    } else {
      const unsigned index = lattice_.index_of(t, u - 1);
      return values()[index] + lattice_.transitions()[index].emit;
    }
  }

  Lattice lattice_;
  const Sample& sample_;
};

/// Says whether the samples' rows overlap, so that no row can be found by their ends. The whole block calls
/// it.
__device__ inline bool samples_overlap(const BatchParams& batch) {
  bool overlap = false;
  for (i64 i = threadIdx.x + 1; batch.ends != nullptr && i < batch.samples; i += blockDim.x) {
    overlap = overlap || ends_too_early(batch, i);
  }
  return __syncthreads_or(static_cast<int>(overlap)) != 0;
}

/// The whole block calls this too.
__device__ inline bool has_bad_label(const TransducerLossParams& params, const Sample& sample) {
  bool is_bad = false;
  for (i64 u = threadIdx.x; u < sample.width - 1; u += blockDim.x) {
    is_bad = is_bad || label_at(params, sample.index, u, true) < 0;
  }
  return __syncthreads_or(static_cast<int>(is_bad)) != 0;
}

/// Makes the gradient of a sample NaN if its paths may rest on a log-probability so low that f32 keeps too
/// few digits after the point to tell their shares. Only a sample with a huge loss is searched for one.
__device__ inline void mark_if_precision_is_lost(const Lattice& lattice) {
  constexpr float lowest_precise = -0x1p18F;
  const auto is_imprecise = [&](float log_p) { return log_p < lowest_precise && log_p != minus_infinity(); };

  double& total = *lattice.betas();
  const bool is_huge = total < lowest_precise;
  __syncthreads();
  for (unsigned i = threadIdx.x; is_huge && i < lattice.size(); i += blockDim.x) {
    if (const auto [blank, emit] = lattice.transitions()[i]; is_imprecise(blank) || is_imprecise(emit)) {
      total = not_a_number();
    }
  }
}

/// Sweeps the lattices. There is a block for each sample's beta and then, if a gradient is to follow, one for
/// each sample's alpha.
template <int Threads>
__global__ void __launch_bounds__(Threads) transducer_paths(const TransducerLossParams params) {
  ptx::await_previous_kernel();
  const Sample sample(params.batch, blockIdx.x % params.batch.samples);
  const bool is_beta = blockIdx.x == sample.index;
  const bool overlap = samples_overlap(params.batch);
  if (const int faults = sample.fault | (overlap ? status_bit::bad_offset : 0) |
                         (has_bad_label(params, sample) ? status_bit::bad_label : 0);
      faults != 0) {
    // The planes of overlapping samples have overwritten each other's marks.
    for (i64 row = i64{blockIdx.x} * blockDim.x + threadIdx.x; overlap && row < params.batch.cells;
         row += i64{gridDim.x} * blockDim.x) {
      mark_in(params.lattice, row) = mark_of_bad_sample(params.batch);
    }
    if (is_beta && threadIdx.x == 0) {
      params.loss[sample.index] = skipped_or_nan(params.batch.status);
      raise_status(params.batch.status, faults);
      if (sample.fault == 0) {
        mark_in(params.lattice, sample.first) = mark_of_bad_sample(params.batch);
      }
    }
    return;
  }

  for (int first = 0; first < sample.width; first += static_cast<int>(blockDim.x)) {
    const double last = is_beta ? Wavefront<true>(params.lattice, sample).cross_strip(first)
                                : Wavefront<false>(params.lattice, sample).cross_strip(first);
    if (is_beta && first + static_cast<int>(threadIdx.x) == sample.width - 1) {
      params.loss[sample.index] = static_cast<float>(-last);
    }
  }
  if (is_beta) {
    mark_if_precision_is_lost({params.lattice, sample});
  }
}

template <class T, bool HasSoftmax, class Layout>
__global__ void __launch_bounds__(Layout::block_threads)
    transducer_gradient(const TransducerLossParams params) {
  ptx::await_previous_kernel();
  const i64 row = Layout::team(params.cols);
  if (row >= params.batch.cells) {
    return;
  }

  T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
  const ThreadColumns<Layout> columns(params.cols, dlogits);
  const auto fill = [&](float value) {
    columns.store(dlogits, [&](auto chunk) { return chunk.zeros().map([&](float, int) { return value; }); });
  };
  const Cell cell(params.batch, static_cast<int>(row));
  if (cell.is_padding()) {
    fill(CellGradient(params, cell, row).constant);
    return;
  }

  SharedMemory shared;
  const Optional<HasSoftmax, Row<T, Layout>> x(
      static_cast<const T*>(params.logits) + row * params.logits_stride, columns, shared);
  const CellGradient terms(params, cell, row);
  if (terms.is_constant) {
    fill(terms.constant);
    return;
  }

  columns.store(dlogits, [&](auto chunk) {
    const auto gradient =
        x[chunk].map([&](float logit, int) { return terms.through_softmax<HasSoftmax>(logit); });
    if (!chunk.has(params.blank) && !chunk.has(terms.label)) {
      return gradient;
    }
    return gradient.map([&](float value, int i) {
      return terms.with_exits(value, i == chunk.index_of(params.blank), i == chunk.index_of(terms.label));
    });
  });
}

}  // namespace kiln
