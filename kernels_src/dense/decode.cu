// This kernel computes a dense layer for one row of x, with its norm, gate and residual. Reading the weights
// should take all the time of decoding, so the bus must stay busy between kernels too.
//
// A block has a few rows of the weights, and its threads take their packs in turn. Each block finds the norm
// of x for itself, which saves a kernel. If the weights are constant, a block loads its first ones before it
// waits for the previous kernel. The blocks that fit on the GPU beside that kernel hold several microseconds'
// worth of weights in their registers.
#include "common/activations.cuh"
#include "common/slow_path.cuh"
#include "common/status.cuh"
#include "common/thread_columns.cuh"
#include "dense/params.hpp"

namespace kiln {

/// Describes a layer, and how threads share it out. A thread has packs of `N` elements. In each round it
/// loads `Unroll` of them from each of `Rows` rows, of which the gate has every other one.
template <class T, class X, DecodeNorm Kind, bool Gated, i64 Inputs, int N, int Threads, int Rows, int Unroll>
struct DecodeLayer {
  using Element = T;
  using Input = X;
  using Elements = Pack<T, N>;
  using Block = RowLayout<1, Threads, 1, 0, true, Split::never, Keep::nowhere>;
  enum : bool {
    is_gated = Gated,
    has_norm = Kind != DecodeNorm::none,
    is_centred = Kind == DecodeNorm::layer
  };
  enum : int { threads = Threads, rows = Rows, unroll = Unroll, outputs = Gated ? Rows / 2 : Rows };
  enum : i64 { inputs = Inputs, step = i64{Threads} * N };

  /// Calls `visit(i, column)` for this thread's packs of the round that starts at the column `first`.
  template <class Visit>
  static __device__ void for_each_pack(i64 first, Visit visit) {
    __builtin_assume(threadIdx.x < Threads);
#pragma unroll
    for (int i = 0; i < Unroll; ++i) {
      if (const i64 column = first + i * step + i64{threadIdx.x} * N;
          Inputs % (Unroll * step) == 0 || column < Inputs) {
        visit(i, column);
      }
    }
  }

  static __device__ Pack<X, N> load_x(const X* x, i64 column) { return Pack<X, N>::load(x + column); }

  static __device__ Elements load(const void* data, i64 offset) {
    return Elements::load(static_cast<const T*>(data) + offset);
  }
};

/// Says how to normalise x.
struct DecodeMoments {
  float mean = 0;
  float correction = 0;  ///< is what rounding left of the mean
  float r = 1;

  template <class Layer>
  static __device__ DecodeMoments of(const typename Layer::Input* x, float eps) {
    const auto mean_of = [&](unsigned round, auto terms) {
      Floats<2> sums{};
#pragma unroll
      for (i64 first = 0; first < Layer::inputs; first += Layer::unroll * Layer::step) {
        Layer::for_each_pack(
            first, [&](int, i64 column) { sums = sums + terms(Layer::load_x(x, column).to_floats()); });
      }
      return block_reduce<Layer::threads, Sum<2>>(sums, round) * (1.0F / Layer::inputs);
    };

    const float mean =
        Layer::is_centred ? mean_of(0, [](auto it) { return Floats<2>{it.sum()}; }).values[0] : 0;
    const auto [correction, squares] =
        mean_of(1, [&](auto it) {
          return Floats<2>{Layer::is_centred ? (it - mean).sum() : 0, (it - mean).dot(it - mean, 0)};
        }).values;
    const float divisor = squares - correction * correction + eps;
    if (unlikely(!(divisor >= 0x1p-100F && divisor < 0x1p127F && correction * correction <= divisor))) {
      return in_f64<Layer>(x, eps);
    }
    return {mean, correction, rsqrtf(divisor)};
  }

  /// Serves a row whose variance f32 cannot give.
  template <class Layer>
  static __device__ DecodeMoments in_f64(const typename Layer::Input* x, float eps) {
    const auto mean_of = [&](auto term) {
      return sum_in_f64<typename Layer::Block>(
                 Layer::inputs, [&](const EdgeChunk& chunk) { return term(widen(chunk.load(x))); }) /
             Layer::inputs;
    };
    const double mean = Layer::is_centred ? mean_of([](double it) { return it; }) : 0;
    const double variance = mean_of([&](double it) { return (it - mean) * (it - mean); });
    const auto rounded = static_cast<float>(mean);
    return {rounded, static_cast<float>(mean - rounded),
            static_cast<float>(rsqrt(nan_unless_finite(variance) + eps))};
  }
};

/// Holds a thread's parameters for one round.
template <class Layer>
struct DecodeWeights {
  typename Layer::Elements weights[Layer::unroll][Layer::rows];
  typename Layer::Elements norm_weight[Layer::unroll];
  typename Layer::Elements norm_bias[Layer::unroll];

  /// Rows past the last one repeat the last.
  __device__ void load(const DecodeLinearParams& params, i64 first_output, i64 first) {
    Layer::for_each_pack(first, [&](int i, i64 column) {
#pragma unroll
      for (int row = 0; row < Layer::rows; ++row) {
        const Strided<const void>& matrix = Layer::is_gated && row % 2 == 1 ? params.gate : params.weight;
        const i64 output = min(first_output + (Layer::is_gated ? row / 2 : row), params.outputs - 1);
        weights[i][row] = Layer::load(matrix.data, matrix.at(0, output, column));
      }
      if constexpr (Layer::has_norm) {
        norm_weight[i] = Layer::load(params.norm_weight, column);
      }
      if constexpr (Layer::is_centred) {
        norm_bias[i] = Layer::load(params.norm_bias, column);
      }
    });
  }

  __device__ void multiply(const typename Layer::Input* x, i64 first, const DecodeMoments& moments,
                           Floats<Layer::rows>& sums) const {
    Layer::for_each_pack(first, [&](int i, i64 column) {
      auto n = Layer::load_x(x, column).to_floats();
      if constexpr (Layer::is_centred) {
        // The difference is taken between halves, where it cannot overflow.
        n = ((n * 0.5F - 0.5F * moments.mean - 0.5F * moments.correction) * (2 * moments.r))
                .multiply_add(norm_weight[i].to_floats(), norm_bias[i].to_floats());
      } else if constexpr (Layer::has_norm) {
        n = n * moments.r * norm_weight[i].to_floats();
      }
      sums = sums.map([&](float sum, int row) { return n.dot(weights[i][row].to_floats(), sum); });
    });
  }
};

template <class Y, bool ConstantWeights, class Layer>
__global__ void __launch_bounds__(Layer::threads, decode_resident_threads / Layer::threads)
    decode_linear(const DecodeLinearParams params) {
  using T = typename Layer::Element;
  const i64 first_output = i64{blockIdx.x} * Layer::outputs;
  if constexpr (!ConstantWeights) {
    ptx::await_previous_kernel();
  }
  DecodeWeights<Layer> weights;
  weights.load(params, first_output, 0);
  if constexpr (ConstantWeights) {
    ptx::start_next_kernel();
    ptx::await_previous_kernel();
  }

  // The threads that store the outputs start to load their terms now.
  const i64 output = first_output + threadIdx.x;
  const bool stores = threadIdx.x < Layer::outputs && output < params.outputs;
  const auto bias = load_or_zeros<1, T>(stores ? params.bias : nullptr, output);
  const auto residual =
      load_or_zeros<1, Y>(stores ? params.residual.data : nullptr, params.residual.at(0, blockIdx.y, output));

  const auto* const x =
      static_cast<const typename Layer::Input*>(params.x.data) + params.x.at(0, blockIdx.y, 0);
  const DecodeMoments moments = Layer::has_norm ? DecodeMoments::of<Layer>(x, params.eps) : DecodeMoments();
  Floats<Layer::rows> sums{};
  weights.multiply(x, 0, moments, sums);
#pragma unroll 1
  for (i64 first = Layer::unroll * Layer::step; first < Layer::inputs; first += Layer::unroll * Layer::step) {
    weights.load(params, first_output, first);
    weights.multiply(x, first, moments, sums);
  }

  __shared__ float totals[Layer::threads];
  totals[threadIdx.x] = scattered_sums(sums);
  __syncthreads();
  if (!stores) {
    return;
  }

  const auto product = [&](unsigned row) {
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < Layer::threads / warp_size; ++warp) {
      total += totals[warp * warp_size + row * (warp_size / Layer::rows)];
    }
    return Floats<1>{nan_unless_finite(total)};
  };
  const Floats<1> z = product(Layer::is_gated ? 2 * threadIdx.x : threadIdx.x) + bias.to_floats();
  const Floats<1> y = Layer::is_gated ? activated(params.activation, product(2 * threadIdx.x + 1)) * z
                                      : activated(params.activation, z);
  store_rounded<Y>(params.y.data, params.y.at(0, blockIdx.y, output), y + residual.to_floats());
}

}  // namespace kiln
