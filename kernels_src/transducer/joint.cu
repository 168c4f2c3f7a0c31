// The joint of a sample's frames f and its labels' states g:
//
//     h[t, u] = (f[t] + g[u]) * mask / (1 - p)
//     df[t]   = sum over u of dh[t, u] * mask / (1 - p), and dg[u] likewise over t
//
// The forward pass only writes: a thread keeps a pack of one frame, and g comes from the cache. The backward
// pass reads dh once for both sums.
#include "common/philox.cuh"
#include "common/row_params.hpp"
#include "common/tile.cuh"
#include "transducer/batch.cuh"

namespace kiln {

/// A slab is one frame of one sample. An element's random bits depend on its coordinates alone, so every
/// layout drops the same ones.
template <class T, int N, bool HasDropout>
__global__ void __launch_bounds__(most_tile_threads) transducer_joint(const JointParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling);
  const i64 column = tile.place * N;
  const Sample sample(params.batch, tile.slab / params.batch.most_frames);
  const int t = static_cast<int>(tile.slab % params.batch.most_frames);
  const int width = t < sample.frames ? sample.width : 0;
  const auto store = [&](i64 u, const Floats<N>& h, const Floats<N>& mask) {
    const int row = sample.row_of(t, static_cast<int>(u));
    store_rounded<T>(params.h.data, params.h.at(0, row, column), h);
    if (params.mask.data != nullptr) {
      store_rounded<Flag>(params.mask.data, params.mask.at(0, row, column), mask);
    }
  };

  const Floats<N> f = load_or_zeros<N, T>(params.f.data, params.f.at(sample.index, t, column)).to_floats();
  const u64 key = params.seed + (params.step != nullptr ? *params.step * 0x9e3779b97f4a7c15ULL : 0);
  tile.before(width).walk(
      [&](i64 u, const Floats<N>& g) {
        const Floats<N> sum = f + g;
        const Words<4> bits = HasDropout
                                  ? philox(key, {static_cast<unsigned>(column / 8), static_cast<unsigned>(u),
                                                 static_cast<unsigned>(t), sample.index})
                                  : Words<4>();
        const auto passes = [&](int i) {
          return !(params.has_relu && sum.values[i] <= 0) &&
                 (!HasDropout ||
                  half_word(bits, static_cast<unsigned>(column) % 8 + i) >= params.dropped_below);
        };
        store(u, (HasDropout ? sum * params.kept_scale : sum).map([&](float it, int i) {
          return passes(i) ? it : 0;
        }),
              sum.map([&](float, int i) { return passes(i) ? 1.0F : 0.0F; }));
      },
      [&](i64 u) { return load_or_zeros<N, T>(params.g.data, params.g.at(sample.index, u, column)); });

  if (params.batch.offsets == nullptr) {
    tile.walk([&](i64 u) {
      if (u >= width) {
        store(u, Floats<N>::all(-1), {});
      }
    });
  }
  if (t == 0 && threadIdx.x == 0) {
    sample.report(params.batch);
  }
}

/// Adds the warps' `sums` up, and stores the block's `count` columns of that. Rounds take two buffers in
/// turn, so one barrier is enough.
template <int N>
__device__ inline void store_band_sums(const Floats<N>& sums, int round, float* partial, i64 count) {
  __shared__ __align__(16) float buffers[2][joint_warps][warp_size * N];
  auto& handed = buffers[round % 2];
  Pack<f32, N>::round(sums).store(&handed[threadIdx.x / warp_size][threadIdx.x % warp_size * N]);
  __syncthreads();

  if (threadIdx.x < warp_size * N && threadIdx.x < count) {
    partial[threadIdx.x] =
        Floats<joint_warps>().map([&](float, int warp) { return handed[warp][threadIdx.x]; }).sum();
  }
}

/// A block has a warp's worth of packs in a band of frames, and goes through the labels. Each thread keeps df
/// of a few frames. What the band adds to dg is left for `total_dg`.
template <class T, int N, bool HasMask>
__global__ void __launch_bounds__(joint_warps* warp_size, 2)
    transducer_joint_backward(const JointBackwardParams params) {
  ptx::await_previous_kernel();
  const auto column_blocks = static_cast<unsigned>((params.cols / N + warp_size - 1) / warp_size);
  const unsigned band = blockIdx.x / column_blocks;
  const i64 block_column = i64{blockIdx.x % column_blocks} * warp_size * N;
  const i64 column = min(block_column + i64{threadIdx.x % warp_size} * N, params.cols - N);
  const Sample sample(params.batch, band / params.bands);
  const int band_frame = static_cast<int>(band % params.bands) * joint_band_frames;
  const int frame = band_frame + static_cast<int>(threadIdx.x / warp_size) * tile_unroll;

  Floats<N> df[tile_unroll] = {};
  for (int u = 0; u < (band_frame < sample.frames ? sample.width : 0); ++u) {
    Pack<T, N> dh[tile_unroll];
    Pack<Flag, N> mask[tile_unroll];
#pragma unroll
    for (int i = 0; i < tile_unroll; ++i) {
      const int row = sample.row_of(min(frame + i, sample.frames - 1), u);
      dh[i] = Pack<T, N>::load(static_cast<const T*>(params.dh.data) + params.dh.at(0, row, column));
      mask[i] = load_or_zeros<N, Flag>(HasMask ? params.mask.data : nullptr, params.mask.at(0, row, column));
    }

    Floats<N> dg{};
#pragma unroll
    for (int i = 0; i < tile_unroll; ++i) {
      if (frame + i < sample.frames) {
        const Floats<N> passed = mask[i].to_floats();
        const Floats<N> e = dh[i].to_floats().map(
            [&](float it, int j) { return !HasMask || passed.values[j] != 0 ? it : 0; });
        df[i] = df[i] + e;
        dg = dg + e;
      }
    }
    store_band_sums(dg, u,
                    params.partials + (i64{band} * params.batch.most_width + u) * params.cols + block_column,
                    params.cols - block_column);
  }

#pragma unroll
  for (int i = 0; i < tile_unroll; ++i) {
    if (frame + i < params.batch.most_frames) {
      store_rounded<T>(params.df.data, params.df.at(sample.index, frame + i, column),
                       df[i] * params.kept_scale);
    }
  }
}

/// A slab is a sample.
template <class T, int N>
__global__ void __launch_bounds__(most_tile_threads) total_dg(const JointBackwardParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling);
  const i64 column = tile.place * N;
  const Sample sample(params.batch, tile.slab);
  const int bands = (sample.frames + joint_band_frames - 1) / joint_band_frames;

  tile.walk([&](i64 u) {
    Floats<N> total{};
#pragma unroll 4
    for (int band = 0; band < (u < sample.width ? bands : 0); ++band) {
      const i64 row = (i64{tile.slab} * params.bands + band) * params.batch.most_width + u;
      total = total + Pack<f32, N>::load(params.partials + row * params.cols + column).to_floats();
    }
    store_rounded<T>(params.dg.data, params.dg.at(tile.slab, u, column), total * params.kept_scale);
  });
  if (threadIdx.x == 0) {
    sample.report(params.batch);
  }
}

}  // namespace kiln
