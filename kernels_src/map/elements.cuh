// These kernels apply a formula to each element of tensors with any strides.
#pragma once

#include "common/row_params.hpp"
#include "map/operands.cuh"
#include "map/tiles.cuh"  // A formula is compiled with all three kernels.

namespace kiln {

/// Neighbouring threads take neighbouring runs of the first output. Each has a few runs of one row, and
/// starts all of its loads before its first store, so that enough bytes are in flight to fill the bus.
template <class Formula, class... Tensors>
__global__ void __launch_bounds__(map_threads) map_elements(const __grid_constant__ MapParams params) {
  using Shape = MapShape<Tensors...>;
  const auto row = Shape::locate(params, u64{blockIdx.x} * map_threads + threadIdx.x);
  ptx::await_previous_kernel();

  typename Shape::Place places[Shape::slots];
  MapOperands<Tensors...> operands[Shape::slots];
#pragma unroll
  for (int slot = 0; slot < Shape::slots; ++slot) {
    places[slot] = Shape::run_in(params, row, slot);
  }
  MapOperands<Tensors...>::load(operands, params, places);
#pragma unroll
  for (int slot = 0; slot < Shape::slots; ++slot) {
    operands[slot].template apply<Formula>(params, places[slot]);
  }
}

/// Loads a square of an input, as one run for each of its `rows`. An input that is dense down the columns is
/// read in that direction, and transposed in the registers.
template <class Tensor, int N, class Operands, class Place>
__device__ inline void load_square(Operands (&square)[N], const MapParams& params, const Place& place,
                                   int rows) {
  if constexpr (Tensor::is_input) {
    using Line = Run<typename Tensor::Element, N>;
    const i64 col_stride = params.axes[0].strides[Tensor::index];
    const i64 row_stride = params.axes[1].strides[Tensor::index];
    const bool is_transposed = row_stride == 1 && col_stride > 1;
    const int line_count = is_transposed ? place.extent.end : rows;
    const i64 line_stride = is_transposed ? col_stride : row_stride;

    Line lines[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      lines[i] = Line::load(place.template address<Tensor>(params) + min(i, line_count - 1) * line_stride,
                            is_transposed ? 1 : col_stride, {0, is_transposed ? rows : place.extent.end});
    }
#pragma unroll
    for (int row = 0; row < N; ++row) {
      square[row].template of<Tensor>().run =
          is_transposed ? Line::of([&](int col) { return lines[col].bits(row); }) : lines[row];
    }
  }
}

/// Serves inputs that are dense along another axis than the first output is. A thread takes a square of the
/// two axes, so that it reads and writes whole vectors in both directions without shared memory.
template <class Formula, class... Tensors>
__global__ void __launch_bounds__(map_threads) map_transposed(const __grid_constant__ MapParams params) {
  using Shape = MapShape<Tensors...>;
  constexpr int side = Shape::run_length;
  const auto [matrix, tile_row, tile_col] =
      TileIndex::of(params, (u64{blockIdx.x} * map_threads + threadIdx.x) / warp_size);
  const auto col = static_cast<i64>(tile_col * map_tile_cols + threadIdx.x % map_tile_cols) * side;
  const auto row =
      static_cast<i64>(tile_row * map_tile_rows + threadIdx.x % warp_size / map_tile_cols) * side;
  ptx::await_previous_kernel();
  if (matrix >= params.outer_count || col >= params.cols || row >= params.rows) {
    return;
  }

  auto place = Shape::Place::origin();
  place.col = col;
  place.extent.end = static_cast<int>(min(params.cols - col, i64{side}));
  place.step(params, matrix, 2, params.rank);
  place.step(params.axes[1], row);
  const int rows = static_cast<int>(min(params.rows - row, i64{side}));

  MapOperands<Tensors...> square[side];
  (load_square<Tensors>(square, params, place, rows), ...);
#pragma unroll
  for (int i = 0; i < side; ++i) {
    place.exists = i < rows;
    square[i].template apply<Formula>(params, place);
    place.step(params.axes[1], 1);
  }
}

}  // namespace kiln
