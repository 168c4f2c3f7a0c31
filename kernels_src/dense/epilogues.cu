// These kernels apply a bias, an activation or its derivative where cuBLASLt has no epilogue for that.
//
// Each makes one pass over memory. A thread keeps to one pack of columns and walks down the rows
// (common/tile.cuh), so its bias or its sums stay in registers.
#include "common/activations.cuh"
#include "common/column_reduce.cuh"
#include "common/reduce.cuh"
#include "common/tile.cuh"
#include "dense/params.hpp"

namespace kiln {

/// Computes y = activation(factor * x + bias), which may be in place. It starts on the rows that a matmul
/// wrote last, which are still in the L2 cache.
template <class X, class Y, class Bias, int N>
__global__ void __launch_bounds__(max_tile_threads) activate(const ActivateParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling, Order::backwards);
  const i64 column = tile.column_pack * N;
  const Floats<N> bias = load_or_zeros<N, Bias>(params.bias, column).to_floats();

  tile.walk(
      [&](i64 row, const Floats<N>& x) {
        store_rounded<Y>(params.y.data, params.y.at(tile.slab, row, column),
                         activated(params.activation, x * params.factor + bias));
      },
      [&](i64 row) { return load_or_zeros<N, X>(params.x.data, params.x.at(tile.slab, row, column)); });
}

/// Computes y = activation(z), where z = sums + beta * y + bias. The sums are f32, so each output is rounded
/// only once.
template <class Y, class Bias, int N>
__global__ void __launch_bounds__(max_tile_threads) finish_product(const FinishParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling, Order::backwards);
  const i64 column = tile.column_pack * N;
  const Floats<N> bias = load_or_zeros<N, Bias>(params.bias, column).to_floats();
  const void* const added_to = params.beta != 0 ? params.y.data : nullptr;

  tile.walk(
      [&](i64 row, const Floats<N>& sums, const Floats<N>& before) {
        const Floats<N> z = sums + before * params.beta + bias;
        store_rounded<Y>(params.y.data, params.y.at(tile.slab, row, column), activated(params.activation, z));
        if (params.z.data != nullptr) {
          store_rounded<Y>(params.z.data, params.z.at(tile.slab, row, column), z);
        }
      },
      [&](i64 row) {
        return load_or_zeros<N, f32>(params.sums.data, params.sums.at(tile.slab, row, column));
      },
      [&](i64 row) { return load_or_zeros<N, Y>(added_to, params.y.at(tile.slab, row, column)); });
}

/// Computes dz = dy * activation'(z), which may be in place, and each band's part of the bias gradient.
template <class Dy, class T, int N>
__global__ void __launch_bounds__(max_tile_threads) apply_slope(const SlopeParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling);
  const i64 column = tile.column_pack * N;

  Floats<N> total{};
  tile.walk(
      [&](i64 row, const Floats<N>& dy, const Floats<N>& kept) {
        const Floats<N> dz = times_derivative(params.activation, dy, kept);
        total = total + dz;
        if (params.dz.data != nullptr) {
          store_rounded<T>(params.dz.data, params.dz.at(0, row, column), dz);
        }
      },
      [&](i64 row) { return load_or_zeros<N, Dy>(params.dy.data, params.dy.at(0, row, column)); },
      [&](i64 row) { return load_or_zeros<N, T>(params.kept.data, params.kept.at(0, row, column)); });

  if (params.partials != nullptr) {
    total = tile.reduce<Sum<N>>(total);
    if (tile.is_leader()) {
      store_rounded<f32>(params.partials, tile.band * params.cols + column, total);
    }
  }
}

/// Adds up the bands' parts of the bias gradient, in a fixed order.
template <class Bias>
__global__ void __launch_bounds__(bias_sum_threads) sum_bias_gradient(const BiasSumParams params) {
  ptx::await_previous_kernel();
  reduce_columns<bias_sum_threads, Sum<1>>(
      params.bands, params.cols, bias_sum_depth,
      [&](i64 band, i64 column) { return Floats<1>{params.partials[band * params.cols + column]}; },
      [&](i64 column, const Floats<1>& total) {
        const auto before = load_or_zeros<1, Bias>(params.accumulates ? params.dbias : nullptr, column);
        store_rounded<Bias>(params.dbias, column, before.to_floats() + total);
      });
}

}  // namespace kiln
