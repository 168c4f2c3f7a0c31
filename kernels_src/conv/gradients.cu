// These kernels come before and after the products of a convolution's backward pass.
#include "common/column_reduce.cuh"
#include "common/tile.cuh"
#include "conv/images.cuh"

namespace kiln {

/// Takes dy back through ReLU and the mask. Each output is that times its scale, and the parts sum it.
template <class T>
__global__ void __launch_bounds__(max_tile_threads)
    epilogue_gradient(const __grid_constant__ EpilogueGradientParams params) {
  ptx::await_previous_kernel();
  constexpr int n = chunk_cols;
  const Tile<> tile(params.tiling);
  const int channel = static_cast<int>(tile.column_pack) * n;
  const auto scales_of = [&](int output) {
    return Floats<n>().map([&](float, int i) { return value_of<T>(params.scales[output], channel + i, 1); });
  };
  const Floats<n> scales[2] = {scales_of(0), scales_of(1)};

  Floats<n> sums{};
  tile.walk(
      [&](i64 row, const Floats<n>& dy, const Floats<n>& y, const Floats<n>& mask) {
        const Floats<n> dz = dy.map([&](float value, int i) {
          const bool is_dropped = (params.y.data != nullptr && y.values[i] <= 0) ||
                                  (params.mask.data != nullptr && mask.values[i] == 0);
          return is_dropped ? 0 : value;
        });
        sums = sums + dz;
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          if (const Strided<void>& output = params.outputs[i]; output.data != nullptr) {
            store_rounded<T>(output.data, output.at(0, row, channel), dz * scales[i]);
          }
        }
      },
      [&](i64 row) { return load_or_zeros<n, T>(params.dy.data, params.dy.at(0, row, channel)); },
      [&](i64 row) { return load_or_zeros<n, T>(params.y.data, params.y.at(0, row, channel)); },
      [&](i64 row) { return load_or_zeros<n, Flag>(params.mask.data, params.mask.at(0, row, channel)); });

  if (params.parts != nullptr) {
    sums = tile.reduce<Sum<n>>(sums);
    if (tile.is_leader()) {
      store_rounded<float>(params.parts, tile.band * params.tiling.places * n + channel, sums);
    }
  }
}

/// Writes four neighbouring channels of the sums, as far as they exist.
template <class T>
__device__ inline void write_sums(const GradientSums& to, Place at, const Floats<4>& totals) {
  const Image& sums = to.image;
  T* const first = pixel_at<T>(sums, at) + at.channel * sums.channel_stride;
  if (to.is_in_packs) {
    store_rounded<T>(first, 0, totals + load_or_zeros<4, T>(to.accumulates ? first : nullptr, 0).to_floats());
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (at.channel + i < sums.channels) {
      T& sum = first[i * sums.channel_stride];
      sum = from_float<T>(totals.values[i] + (to.accumulates ? to_float(sum) : 0));
    }
  }
}

/// Adds up the parts of dweight or dbias, in a fixed order.
template <class T>
__global__ void __launch_bounds__(image_threads) sum_parts(const __grid_constant__ SumPartsParams params) {
  ptx::await_previous_kernel();
  const Image& sums = params.sums.image;
  const int pixel_fours = params.part_channels / 4;
  const i64 fours = i64{sums.samples} * sums.rows * sums.cols * pixel_fours;
  reduce_columns<image_threads, Sum<4>>(
      params.count, fours, params.depth,
      [&](i64 part, i64 four) {
        return Pack<float, 4>::load(params.parts + 4 * (part * fours + four)).to_floats();
      },
      [&](i64 four, const Floats<4>& totals) {
        const Place at = place_of_piece(sums, four, pixel_fours, 4);
        if (params.sums.is_f32) {
          write_sums<float>(params.sums, at, totals);
        } else {
          write_sums<T>(params.sums, at, totals);
        }
      });
}

}  // namespace kiln
