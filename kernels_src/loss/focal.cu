// Sigmoid focal loss. With z = -x at the label's class and z = x elsewhere, every element has one formula:
//
//     q = sigmoid(z)     E = softplus(z) - z * s / 2     a = alpha at the label's class, else 1 - alpha
//     loss = sum(a * q^gamma * E) / count
//     dz   = dloss * a * q^gamma * (gamma * (1 - q) * E + q - s / 2) / count
//
// Rows are short and often odd, so dense logits are walked as one flat array of packs, which may straddle
// rows. The arithmetic is the limit, not memory: one exponential serves q, its logarithm and E.
#include "common/log_sum_exp.cuh"
#include "common/piece.cuh"
#include "common/reduce.cuh"
#include "common/status.cuh"
#include "loss/params.hpp"

namespace kiln {

/// log(1 + e) for e from 0 to 1, to 1 part in 10^5 for 16-bit logits.
template <class T>
__device__ inline float log_of_one_plus(float e) {
  if constexpr (sizeof(T) == 4) {
    return log1pf(e);
  } else {
    // The hardware's logarithm has an absolute error, which would swamp a small result.
    constexpr float ln_of_2 = 0.693147180559945309F;
    return e < 1.0F / 32 ? e * (1 + e * (e * (1.0F / 3) - 0.5F)) : ptx::log2(1 + e) * ln_of_2;
  }
}

struct FocalTerm {
  float loss;
  float slope;  ///< its derivative by z
};

/// Without the weight a. `Squared` says that gamma is 2, as it nearly always is.
template <class T, bool Squared>
__device__ inline FocalTerm focal_term(float z, const FocalParams& params) {
  const float e = fast_exp(-fabsf(z));
  const float larger = ptx::reciprocal(1 + e);
  const float smaller = e * larger;
  const float q = z >= 0 ? larger : smaller;
  const float tail = log_of_one_plus<T>(e);

  const float entropy = fmaxf(z, 0.0F) + tail - z * (params.smoothing / 2);
  const float power = Squared ? q * q : fast_exp(params.gamma * (fminf(z, 0.0F) - tail));
  return {power * entropy,
          power * (params.gamma * (z >= 0 ? smaller : larger) * entropy + (q - params.smoothing / 2))};
}

/// One row's label, as its elements need it.
struct FocalRow {
  int positive;  ///< the label's class, or -1
  int classes;   ///< how many columns count: none in a row that is skipped

  __device__ FocalRow(const FocalParams& params, i64 row) {
    const i64 label = params.labels[row < params.rows ? row : params.rows - 1];
    if (label >= params.classes) {
      raise_status(params.status, status_bit::bad_label);
    }
    const bool skipped = label == focal_ignored_label || label >= params.classes;
    positive = label < 0 ? -1 : static_cast<int>(label);
    classes = skipped ? 0 : static_cast<int>(params.classes);
  }
};

/// Adds N elements' loss to `loss`, and returns their gradient. They start at `column` of `row`, and go on
/// into the next row at most.
template <class T, bool Squared, int N>
__device__ inline Floats<N> focal_piece(const FocalParams& params, const Floats<N>& x, i64 row, int column,
                                        float dloss, float& loss) {
  const auto bits_below = [](int count) { return (1U << max(0, min(count, N))) - 1; };
  const auto bit_at = [&](int place) { return bits_below(place + 1) ^ bits_below(place); };

  const FocalRow here(params, row);
  unsigned counted = bits_below(here.classes - column);
  unsigned positive = bit_at(here.positive - column);
  if (const int in_row = static_cast<int>(params.cols) - column; N > 1 && in_row < N) {
    const FocalRow next(params, row + 1);
    counted |= bits_below(next.classes) << in_row;
    positive = (positive & bits_below(in_row)) | (bit_at(next.positive) << in_row);
  }

  return x.map([&](float logit, int i) {
    const bool is_positive = (positive >> i & 1U) != 0;
    const bool is_counted = (counted >> i & 1U) != 0;
    const FocalTerm term = focal_term<T, Squared>(is_positive ? -logit : logit, params);
    const float signed_weight = is_positive ? -params.alpha : 1 - params.alpha;
    if (is_counted) {
      loss += term.loss * fabsf(signed_weight);
    }
    return is_counted ? term.slope * dloss * signed_weight : 0.0F;
  });
}

/// With a `PackSize` above 1, the tensors are dense and aligned, and a row has at least that many columns.
template <class T, bool WithLoss, bool WithGradient, bool Squared, int PackSize, int Cols>
__global__ void __launch_bounds__(focal_threads) focal_loss(const FocalParams params) {
  const auto* const logits = static_cast<const T*>(params.logits);
  auto* const dlogits = static_cast<T*>(params.dlogits);
  const float dloss = (params.dloss != nullptr ? *params.dloss : 1.0F) / *params.count;
  const i64 size = params.rows * Cols;
  const i64 first =
      (static_cast<i64>(blockIdx.x) * focal_packs_per_thread * focal_threads + threadIdx.x) * PackSize;
  constexpr i64 step = static_cast<i64>(focal_threads) * PackSize;
  float loss = 0;

  const auto do_element = [&](i64 index) {
    const i64 row = index / Cols;
    const int column = static_cast<int>(index % Cols);
    const Floats<1> x{to_float(logits[row * params.logits_stride + column])};
    const Floats<1> gradient = focal_piece<T, Squared>(params, x, row, column, dloss, loss);
    if constexpr (WithGradient) {
      dlogits[row * params.dlogits_stride + column] = from_float<T>(gradient.values[0]);
    }
  };

  if constexpr (PackSize == 1) {
    for (i64 index = first; index < min(size, first + focal_packs_per_thread * step); index += step) {
      do_element(index);
    }
  } else {
    Pack<T, PackSize> packs[focal_packs_per_thread];
#pragma unroll
    for (int slot = 0; slot < focal_packs_per_thread; ++slot) {
      if (first + slot * step + PackSize <= size) {
        packs[slot] = Pack<T, PackSize>::template load<Access::plain>(logits + first + slot * step);
      }
    }

#pragma unroll
    for (int slot = 0; slot < focal_packs_per_thread; ++slot) {
      if (const i64 index = first + slot * step; index + PackSize <= size) {
        const auto gradient = focal_piece<T, Squared>(params, packs[slot].to_floats(), index / Cols,
                                                      static_cast<int>(index % Cols), dloss, loss);
        if constexpr (WithGradient) {
          Pack<T, PackSize>::store(dlogits + index, gradient);
        }
      }
    }
    if (blockIdx.x == 0 && threadIdx.x < size % PackSize) {
      do_element(size - 1 - threadIdx.x);
    }
  }

  if constexpr (WithLoss) {
    const float total = block_reduce<focal_threads, Sum<1>>(Floats<1>{loss}).values[0];
    if (threadIdx.x == 0) {
      params.partials[blockIdx.x] = total;
    }
  }
}

/// One block adds up the others' parts, in a fixed order.
template <int Threads>
__global__ void __launch_bounds__(Threads) focal_total(const FocalTotalParams params) {
  Floats<1> total{};
#pragma unroll 8
  for (i64 block = threadIdx.x; block < params.blocks; block += Threads) {
    total.values[0] += params.partials[block];
  }

  total = block_reduce<Threads, Sum<1>>(total);
  if (threadIdx.x == 0) {
    *params.loss = params.blocks > 0 ? total.values[0] / *params.count : 0.0F;
  }
}

}  // namespace kiln
