// These kernels compute batch norm and group norm (steps.cuh) in two passes over the elements, with a kernel
// of merges.cu between them.
//
// A thread keeps to the same channels while it walks down a tile (common/tile.cuh), so its sums and
// coefficients stay in registers. The second pass goes backwards, to start on what the first left in the L2
// cache.
#include "channel_norm/steps.cuh"
#include "common/tile.cuh"

namespace kiln {

/// Locates a thread's elements. With the channels first, a tile's rows are the packs of one channel in all of
/// a slab.
template <class T, int N, bool ChannelsLast>
class ChannelTile : public Tile<ChannelsLast ? Adjacent::columns : Adjacent::rows> {
 public:
  enum : int { pack_size = N, channels = ChannelsLast ? N : 1 };

  __device__ ChannelTile(const ChannelPassParams& params, Order order)
      : ChannelTile::Tile(params.tiling, order), params_(params), channel_(this->column_pack * channels) {}

  /// Returns a source for `walk` that loads from `tensor`.
  __device__ auto rows_of(const Strided<const void>& tensor) const {
    return [this, &tensor](i64 row) {
      return Pack<T, N>::load(static_cast<const T*>(tensor.data) + offset(tensor, row));
    };
  }

  __device__ void store(const Strided<void>& tensor, i64 row, const Floats<N>& values) const {
    Pack<T, N>::round(values).store_whole(static_cast<T*>(tensor.data) + offset(tensor, row));
  }

  /// Returns `value(channel)` for each element of a pack.
  template <class Value>
  __device__ Floats<N> per_channel(Value value) const {
    return ChannelsLast ? Floats<N>().map([&](float, int i) { return value(channel_ + i); })
                        : Floats<N>::all(value(channel_));
  }

  __device__ i64 channel() const { return channel_; }

  /// Reduces the threads' numbers over the block, and writes the band's record from `finish(total)`.
  template <class OfOne, class OfAll, class Finish>
  __device__ void record(const Partials<N>& own, Finish finish) const {
    Floats<2 * channels + 1> total{};
    if constexpr (ChannelsLast) {
      total = total.map([&](float, int i) {
        return i == 2 * N ? own.count : (i < N ? own.first : own.second).values[i % N];
      });
    } else {
      total = own.template merged<OfOne>();
    }

    total = finish(this->template reduce<OfAll>(total));
    if (this->is_leader()) {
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

/// Calls `step` with a source of the residual, or with none.
template <bool HasResidual, class Elements, class Step>
__device__ inline void with_residual(const Elements& tile, const ChannelPassParams& params, Step step) {
  if constexpr (HasResidual) {
    step(tile.rows_of(params.residual));
  } else {
    step();
  }
}

template <class T, int N, bool ChannelsLast>
__global__ void __launch_bounds__(max_tile_threads, resident_moment_blocks)
    channel_moments(const ChannelPassParams params) {
  ptx::await_previous_kernel();
  using Elements = ChannelTile<T, N, ChannelsLast>;
  using OfAll = Moments<Elements::channels>;
  const Elements tile(params, Order::forwards);
  tile.template record<Moments<1>, OfAll>(moments_of(tile, tile.rows_of(params.x)), [](const auto& total) {
    return total.map([&](float it, int i) {
      return i / Elements::channels == 1 ? OfAll::variance(total, i % Elements::channels) : it;
    });
  });
}

template <class T, int N, bool ChannelsLast, ChannelActivation Which, bool HasResidual>
__global__ void __launch_bounds__(max_tile_threads) channel_norm(const ChannelPassParams params) {
  ptx::await_previous_kernel();
  const ChannelTile<T, N, ChannelsLast> tile(params, Order::backwards);
  with_residual<HasResidual>(tile, params, [&](auto... residual) {
    normalize<Which>(tile, CoefficientTable::of_slab(params.layer, tile.slab), params.y,
                     tile.rows_of(params.x), residual...);
  });
}

template <class T, int N, bool ChannelsLast, ChannelActivation Which, bool HasResidual>
__global__ void __launch_bounds__(max_tile_threads, resident_gradient_blocks)
    channel_gradient_sums(const ChannelPassParams params) {
  ptx::await_previous_kernel();
  using Elements = ChannelTile<T, N, ChannelsLast>;
  const Elements tile(params, Order::forwards);
  const ChannelLayer& layer = params.layer;
  const Affine<N> affine{tile.per_channel([&](i64 it) { return layer.mean[group_of(layer, tile.slab, it)]; }),
                         tile.per_channel([&](i64 it) {
                           return weight_and_bias_of(layer, it).weight *
                                  layer.rstd[group_of(layer, tile.slab, it)];
                         }),
                         tile.per_channel([&](i64 it) { return weight_and_bias_of(layer, it).bias; })};

  const auto keep = [&](i64 row, const Floats<N>& e) {
    if (params.dresidual.data != nullptr) {
      tile.store(params.dresidual, row, e);
    }
  };
  with_residual<HasResidual>(tile, params, [&](auto... residual) {
    tile.template record<Sum<3>, Sum<2 * Elements::channels + 1>>(
        gradient_sums_of<Which>(tile, affine, keep, tile.rows_of(params.dy), tile.rows_of(params.x),
                                residual...),
        [](const auto& total) { return total; });
  });
}

template <class T, int N, bool ChannelsLast, ChannelActivation Which, bool HasResidual>
__global__ void __launch_bounds__(max_tile_threads, resident_gradient_blocks)
    channel_norm_backward(const ChannelPassParams params) {
  ptx::await_previous_kernel();
  const ChannelTile<T, N, ChannelsLast> tile(params, Order::backwards);
  with_residual<HasResidual>(tile, params, [&](auto... residual) {
    differentiate<Which>(tile, CoefficientTable::of_slab(params.layer, tile.slab), params.y,
                         tile.rows_of(params.dy), tile.rows_of(params.x), residual...);
  });
}

}  // namespace kiln
