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
    is_rms = Kind == DecodeNorm::rms,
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

  static __device__ i64 first_output() { return i64{blockIdx.x} * outputs; }

  static __device__ Pack<X, N> load_x(const X* x, i64 column) { return Pack<X, N>::load(x + column); }

  static __device__ Elements load(const void* data, i64 offset) {
    return Elements::load(static_cast<const T*>(data) + offset);
  }
};

/// Says how to normalise x.
struct DecodeMoments {
  float mean;
  float correction;  ///< is what rounding left of the mean
  float r;

  /// Returns those of a layer norm. Any other layer starts with moments that change nothing.
  template <class Layer>
  static __device__ DecodeMoments of(const typename Layer::Input* x, float eps) {
    if constexpr (!Layer::is_centred) {
      return {0, 0, 1};
    }
    const auto mean_of = [&](unsigned round, auto terms) {
      Floats<2> sums{};
#pragma unroll
      for (i64 first = 0; first < Layer::inputs; first += Layer::unroll * Layer::step) {
        Layer::for_each_pack(
            first, [&](int, i64 column) { sums = sums + terms(Layer::load_x(x, column).to_floats()); });
      }
      return block_reduce<Layer::threads, Sum<2>>(sums, round) * (1.0F / Layer::inputs);
    };

    const float mean = mean_of(0, [](auto it) { return Floats<2>{it.sum()}; }).values[0];
    const auto [correction, squares] = mean_of(1, [&](auto it) {
                                         return Floats<2>{(it - mean).sum(), (it - mean).dot(it - mean, 0)};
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
  __device__ void load(const DecodeLinearParams& params, i64 first) {
    Layer::for_each_pack(first, [&](int i, i64 column) {
#pragma unroll
      for (int row = 0; row < Layer::rows; ++row) {
        const Strided<const void>& matrix = Layer::is_gated && row % 2 == 1 ? params.gate : params.weight;
        const i64 output = min(Layer::first_output() + (Layer::is_gated ? row / 2 : row), params.outputs - 1);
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

  /// Adds this round's products to `sums`, and the squares of x to `squares`.
  __device__ void multiply(const typename Layer::Input* x, i64 first, const DecodeMoments& moments,
                           Floats<Layer::rows>& sums, float& squares) const {
    Layer::for_each_pack(first, [&](int i, i64 column) {
      auto n = Layer::load_x(x, column).to_floats();
      if constexpr (Layer::is_centred) {
        // The difference is taken between halves, where it cannot overflow.
        n = ((n * 0.5F - 0.5F * moments.mean - 0.5F * moments.correction) * (2 * moments.r))
                .multiply_add(norm_weight[i].to_floats(), norm_bias[i].to_floats());
      } else if constexpr (Layer::is_rms) {
        squares = n.dot(n, squares);
        n = n * moments.r * norm_weight[i].to_floats();
      }
      sums = sums.map([&](float sum, int row) { return n.dot(weights[i][row].to_floats(), sum); });
    });
  }
};

/// Holds each warp's part of a block's sums, in shared memory.
template <class Layer>
struct DecodeSums {
  float products[Layer::threads];
  float squares[Layer::threads / warp_size];

  /// `weights` must hold the first round.
  __device__ void find(const DecodeLinearParams& params, const typename Layer::Input* x,
                       DecodeWeights<Layer>& weights, const DecodeMoments& moments) {
    Floats<Layer::rows> sums{};
    float own_squares = 0;
    weights.multiply(x, 0, moments, sums, own_squares);
#pragma unroll 1
    for (i64 first = Layer::unroll * Layer::step; first < Layer::inputs;
         first += Layer::unroll * Layer::step) {
      weights.load(params, first);
      weights.multiply(x, first, moments, sums, own_squares);
    }

    products[threadIdx.x] = scattered_sums(sums);
    if constexpr (Layer::is_rms) {
      const float total = scattered_sums(Floats<1>{own_squares});
      if (threadIdx.x % warp_size == 0) {
        squares[threadIdx.x / warp_size] = total;
      }
    }
    __syncthreads();
  }

  [[nodiscard]] __device__ float product(unsigned row) const {
    return over_warps(products + row * (warp_size / Layer::rows), warp_size);
  }

  [[nodiscard]] __device__ float mean_square() const {
    return over_warps(squares, 1) * (1.0F / Layer::inputs);
  }

  static __device__ float over_warps(const float* parts, i64 stride) {
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < Layer::threads / warp_size; ++warp) {
      total += parts[warp * stride];
    }
    return total;
  }
};

/// Holds what is added to one output.
template <class T, class Y>
struct DecodeTerms {
  Pack<T, 1> bias;
  Pack<Y, 1> residual;

  static __device__ DecodeTerms load(const DecodeLinearParams& params, i64 output, bool is_wanted) {
    return {load_or_zeros<1, T>(is_wanted ? params.bias : nullptr, output),
            load_or_zeros<1, Y>(is_wanted ? params.residual.data : nullptr,
                                params.residual.at(0, blockIdx.y, output))};
  }
};

template <class Y, bool ConstantWeights, class Layer>
__global__ void __launch_bounds__(Layer::threads, decode_resident_threads / Layer::threads)
    decode_linear(const DecodeLinearParams params) {
  using T = typename Layer::Element;
  if constexpr (!ConstantWeights) {
    ptx::await_previous_kernel();
  }
  DecodeWeights<Layer> weights;
  weights.load(params, 0);
  if constexpr (ConstantWeights) {
    ptx::start_next_kernel();
    ptx::await_previous_kernel();
  }

  // The threads that store the outputs start to load their terms now, unless a norm needs the registers.
  const i64 output = Layer::first_output() + threadIdx.x;
  const bool stores = threadIdx.x < Layer::outputs && output < params.outputs;
  auto terms = DecodeTerms<T, Y>::load(params, output, stores && !Layer::has_norm);

  const auto* const x =
      static_cast<const typename Layer::Input*>(params.x.data) + params.x.at(0, blockIdx.y, 0);
  __shared__ DecodeSums<Layer> sums;
  sums.find(params, x, weights, DecodeMoments::of<Layer>(x, params.eps));

  // An RMS norm can scale the products afterwards, unless x is so large or small that they could have left
  // the range of f32.
  float scale = 1;
  if constexpr (Layer::is_rms) {
    const float divisor = sums.mean_square() + params.eps;
    if (const bool is_moderate = divisor > 0x1p-40F && divisor < 0x1p40F; unlikely(!is_moderate)) {
      const DecodeMoments moments = DecodeMoments::in_f64<Layer>(x, params.eps);
      weights.load(params, 0);
      sums.find(params, x, weights, moments);
    } else {
      scale = rsqrtf(divisor);
    }
  }
  if (!stores) {
    return;
  }

  if constexpr (Layer::has_norm) {
    terms = DecodeTerms<T, Y>::load(params, output, true);
  }
  const auto product = [&](unsigned row) { return Floats<1>{nan_unless_finite(sums.product(row) * scale)}; };
  const Floats<1> z = product(Layer::is_gated ? 2 * threadIdx.x : threadIdx.x) + terms.bias.to_floats();
  const Floats<1> y = Layer::is_gated ? activated(params.activation, product(2 * threadIdx.x + 1)) * z
                                      : activated(params.activation, z);
  store_rounded<Y>(params.y.data, params.y.at(0, blockIdx.y, output), y + terms.residual.to_floats());
}

}  // namespace kiln
