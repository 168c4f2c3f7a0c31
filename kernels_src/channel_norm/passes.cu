// The passes of batch norm and group norm over their elements, with coefficients from merges.cu:
//
//     a = (x - mean) * scale + bias + residual        y  = gate(a)
//     e = dy * gate'(a)                               dx = e * scale - offset - (x - mean) * slope
//
// A thread keeps to a pack of channels or, if these come first, to one channel. So its coefficients and its
// sums stay in registers. The second pass of each pair goes backwards, to start on what the first left in the
// cache.
#include "channel_norm/layer.cuh"
#include "common/reduce.cuh"
#include "common/sigmoid.cuh"
#include "common/tile.cuh"

namespace kiln {

/// A thread's elements. With the channels first, a tile's rows are the packs of one channel in all of a slab.
template <class T, int N, bool ChannelsLast>
class ChannelTile : public Tile<ChannelsLast ? Adjacent::places : Adjacent::rows> {
 public:
  enum : int { channels = ChannelsLast ? N : 1 };

  __device__ ChannelTile(const ChannelPassParams& params, Order order)
      : ChannelTile::Tile(params.tiling, order), params_(params), channel_(this->place * channels) {}

  /// A source for `walk`, of zeros unless it is `Wanted`.
  template <bool Wanted = true>
  __device__ auto rows_of(const Strided<const void>& tensor) const {
    return [this, &tensor](i64 row) {
      return Wanted ? Pack<T, N>::load(static_cast<const T*>(tensor.data) + offset(tensor, row))
                    : Pack<T, N>();
    };
  }

  __device__ void store(const Strided<void>& tensor, i64 row, const Floats<N>& values) const {
    store_rounded<T>(tensor.data, offset(tensor, row), values);
  }

  /// `value(channel)` for each element of a pack.
  template <class Value>
  __device__ Floats<N> per_channel(Value value) const {
    return ChannelsLast ? Floats<N>().map([&](float, int i) { return value(channel_ + i); })
                        : Floats<N>::all(value(channel_));
  }

  __device__ Floats<N> coefficient(Coefficient which) const {
    const float* const first = params_.layer.coefficient(which, this->slab, channel_);
    return ChannelsLast ? Pack<f32, N>::load(first).to_floats() : Floats<N>::all(*first);
  }

  /// Reduces two numbers for each element of a pack, and their count, over the block. It writes the band's
  /// record from `finish(total)`.
  template <class OfOne, class OfAll, class Finish>
  __device__ void record(const Floats<N>& first, const Floats<N>& second, float count, Finish finish) const {
    Floats<2 * channels + 1> total{};
    if constexpr (ChannelsLast) {
      total = total.map(
          [&](float, int i) { return i == 2 * N ? count : (i < N ? first : second).values[i % N]; });
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        total = OfOne::combine(total, {first.values[i], second.values[i], count});
      }
    }

    total = finish(this->template reduce<OfAll>(total));
    if (this->leads()) {
      float* const numbers = params_.records + this->band * params_.layer.record_size();
#pragma unroll
      for (int i = 0; i < 2 * channels; ++i) {
        numbers[i / channels * params_.layer.channels + channel_ + i % channels] = total.values[i];
      }
      if (channel_ == 0) {
        numbers[2 * params_.layer.channels] = total.values[2 * channels];
      }
    }
  }

 private:
  template <class Void>
  __device__ i64 offset(const Strided<Void>& tensor, i64 row) const {
    if constexpr (ChannelsLast) {
      return tensor.at(this->slab, row, channel_);
    } else {
      const auto sample = static_cast<i64>(__umul64hi(row + 1, params_.inverse_pixel_packs));
      return tensor.at(this->slab, sample, (channel_ - sample) * params_.pixels + row * N);
    }
  }

  const ChannelPassParams& params_;
  i64 channel_;
};

/// Both passes round it alike, so that they agree on its sign.
template <bool HasResidual, int N>
__device__ inline Floats<N> gate_input(const Floats<N>& centred, const Floats<N>& scale,
                                       const Floats<N>& bias, const Floats<N>& residual) {
  const Floats<N> a = centred.map([&](float it, int i) { return fmaf(it, scale.values[i], bias.values[i]); });
  return HasResidual ? a + residual : a;
}

template <Gate Which, int N>
__device__ inline Floats<N> gated(const Floats<N>& a) {
  return a.map([](float it, int) {
    if constexpr (Which == Gate::silu) {
      return it * sigmoid(it);
    } else {
      return Which == Gate::relu && it < 0 ? 0 : it;
    }
  });
}

template <Gate Which, int N>
__device__ inline Floats<N> through_gate(const Floats<N>& dy, const Floats<N>& a) {
  return a.map([&](float it, int i) {
    if constexpr (Which == Gate::silu) {
      const float open = sigmoid(it);
      return dy.values[i] * open * (1 + it * (1 - open));
    } else {
      return Which == Gate::relu && it <= 0 ? 0 : dy.values[i];
    }
  });
}

/// By Welford's method, on distances from the thread's first element, so that a large mean costs no digits.
template <class T, int N, bool ChannelsLast>
__global__ void __launch_bounds__(most_tile_threads, resident_moment_blocks)
    channel_moments(const ChannelPassParams params) {
  ptx::await_previous_kernel();
  using Elements = ChannelTile<T, N, ChannelsLast>;
  const Elements tile(params, Order::forwards);
  const Floats<N> origin = tile.peek(tile.rows_of(params.x));

  Floats<N> shift{};
  Floats<N> spread{};
  float count = 0;
  tile.walk(
      [&](i64, const Floats<N>& x) {
        const Floats<N> distance = x - origin - shift;
        const float share = ptx::reciprocal(++count);
        shift = shift + distance * share;
        spread = spread + distance * distance * (1 - share);
      },
      tile.rows_of(params.x));

  using OfAll = Moments<Elements::channels>;
  tile.template record<Moments<1>, OfAll>(origin + shift, spread, count, [](const auto& total) {
    return total.map([&](float it, int i) {
      return i / Elements::channels == 1 ? OfAll::variance(total, i % Elements::channels) : it;
    });
  });
}

template <class T, int N, bool ChannelsLast, Gate Which, bool HasResidual>
__global__ void __launch_bounds__(most_tile_threads) channel_norm(const ChannelPassParams params) {
  ptx::await_previous_kernel();
  const ChannelTile<T, N, ChannelsLast> tile(params, Order::backwards);
  const Floats<N> mean = tile.coefficient(Coefficient::mean);
  const Floats<N> scale = tile.coefficient(Coefficient::scale);
  const Floats<N> bias = tile.coefficient(Coefficient::bias);

  tile.walk(
      [&](i64 row, const Floats<N>& x, const Floats<N>& residual) {
        tile.store(params.y, row, gated<Which>(gate_input<HasResidual>(x - mean, scale, bias, residual)));
      },
      tile.rows_of(params.x), tile.template rows_of<HasResidual>(params.residual));
}

/// The sums of e and of e * (x - mean).
template <class T, int N, bool ChannelsLast, Gate Which, bool HasResidual>
__global__ void __launch_bounds__(most_tile_threads, resident_gradient_blocks)
    channel_gradient_sums(const ChannelPassParams params) {
  ptx::await_previous_kernel();
  using Elements = ChannelTile<T, N, ChannelsLast>;
  const Elements tile(params, Order::forwards);
  const ChannelLayer& layer = params.layer;
  const Floats<N> mean = tile.per_channel([&](i64 it) { return layer.mean[group_of(layer, tile.slab, it)]; });
  const Floats<N> scale = tile.per_channel(
      [&](i64 it) { return scale_of(layer, it, layer.rstd[group_of(layer, tile.slab, it)]); });
  const Floats<N> bias = tile.per_channel([&](i64 it) { return element_or(layer.bias, it, 0); });

  Floats<N> sums{};
  Floats<N> products{};
  float count = 0;
  tile.walk(
      [&](i64 row, const Floats<N>& dy, const Floats<N>& x, const Floats<N>& residual) {
        const Floats<N> e = through_gate<Which>(dy, gate_input<HasResidual>(x - mean, scale, bias, residual));
        sums = sums + e;
        products = products + e * (x - mean);
        ++count;
        if (params.dresidual.data != nullptr) {
          tile.store(params.dresidual, row, e);
        }
      },
      tile.rows_of(params.dy), tile.rows_of(params.x), tile.template rows_of<HasResidual>(params.residual));

  tile.template record<Sum<3>, Sum<2 * Elements::channels + 1>>(sums, products, count,
                                                                [](const auto& total) { return total; });
}

template <class T, int N, bool ChannelsLast, Gate Which, bool HasResidual>
__global__ void __launch_bounds__(most_tile_threads, resident_gradient_blocks)
    channel_norm_backward(const ChannelPassParams params) {
  ptx::await_previous_kernel();
  const ChannelTile<T, N, ChannelsLast> tile(params, Order::backwards);
  const Floats<N> mean = tile.coefficient(Coefficient::mean);
  const Floats<N> scale = tile.coefficient(Coefficient::scale);
  const Floats<N> bias = tile.coefficient(Coefficient::bias);
  const Floats<N> offset = tile.coefficient(Coefficient::offset);
  const Floats<N> slope = tile.coefficient(Coefficient::slope);

  tile.walk(
      [&](i64 row, const Floats<N>& dy, const Floats<N>& x, const Floats<N>& residual) {
        const Floats<N> e = through_gate<Which>(dy, gate_input<HasResidual>(x - mean, scale, bias, residual));
        tile.store(params.y, row, e * scale - offset - (x - mean) * slope);
      },
      tile.rows_of(params.dy), tile.rows_of(params.x), tile.template rows_of<HasResidual>(params.residual));
}

}  // namespace kiln
