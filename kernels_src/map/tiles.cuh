// This kernel transposes inputs whose rows are not aligned, and so take no vector accesses. The lanes of a
// warp access neighbouring elements in every tensor, and shared memory turns the inputs that are read down
// the columns.
#pragma once

#include "common/row_params.hpp"
#include "map/operands.cuh"

namespace kiln {

/// A block's tile is N squares side by side, each with a warp's size for its side. A thread has one column of
/// each square, in a few neighbouring rows.
template <int N>
class MapTile {
 public:
  enum : int { thread_rows = warp_size * warp_size / map_threads };

  __device__ MapTile(const MapParams& params, i64 row, i64 col)
      : last_row_(static_cast<int>(min(params.rows - row, i64{warp_size})) - 1),
        last_col_(static_cast<int>(min(params.cols - col, i64{N} * warp_size)) - 1) {}

  static __device__ int lane() { return static_cast<int>(threadIdx.x % warp_size); }
  static __device__ int own_row(int index) {
    return static_cast<int>(threadIdx.x / warp_size) * thread_rows + index;
  }

  __device__ bool has_own_row(int index) const { return own_row(index) <= last_row_; }
  __device__ int own_cols() const { return (last_col_ - lane() + warp_size) / warp_size; }

  /// Loads this thread's runs of an input, whose tile starts at `corner`. Past the edges it loads the last
  /// row or column again, so that no branch makes one load wait for another. The host has made sure that
  /// offsets within a tile fit in 32 bits.
  template <class Tensor, class Operands, class Place>
  __device__ void load(Operands (&runs)[thread_rows], const MapParams& params, const Place& corner,
                       void* shared) const {
    if constexpr (Tensor::is_input) {
      using Line = Run<typename Tensor::Element, N>;
      using Bits = typename Line::Bits;
      const auto* const first = reinterpret_cast<const Bits*>(corner.template address<Tensor>(params));
      const auto col_stride = static_cast<int>(params.axes[0].strides[Tensor::index]);
      const auto row_stride = static_cast<int>(params.axes[1].strides[Tensor::index]);
      Bits bits[thread_rows][N];
      if (row_stride == 1 && col_stride > 1) {
        auto* const squares = static_cast<Bits(*)[warp_size][warp_size + 1]>(shared);
        const Bits* const down = first + min(lane(), last_row_);
        for_each([&](int row, int i) {
          const int offset = min(i * warp_size + own_row(row), last_col_) * col_stride;
          bits[row][i] = down[offset];
        });
        __syncthreads();
        for_each([&](int row, int i) { squares[i][own_row(row)][lane()] = bits[row][i]; });
        __syncthreads();
        for_each([&](int row, int i) { bits[row][i] = squares[i][lane()][own_row(row)]; });
      } else {
        for_each([&](int row, int i) {
          bits[row][i] = first[min(own_row(row), last_row_) * row_stride +
                               min(i * warp_size + lane(), last_col_) * col_stride];
        });
      }
#pragma unroll
      for (int row = 0; row < thread_rows; ++row) {
        runs[row].template of<Tensor>().run = Line::of([&](int i) { return bits[row][i]; });
      }
    }
  }

 private:
  template <class Visit>
  static __device__ void for_each(Visit visit) {
#pragma unroll
    for (int row = 0; row < thread_rows; ++row) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        visit(row, i);
      }
    }
  }

  int last_row_;
  int last_col_;
};

template <class Formula, class... Tensors>
__global__ void __launch_bounds__(map_threads) map_tiles(const __grid_constant__ MapParams params) {
  using Shape = MapShape<Tensors...>;
  using Tile = MapTile<Shape::run_length>;
  constexpr int widest_bytes = ((sizeof(typename Tensors::Element) > 4) || ...) ? 8 : Shape::widest_bytes;
  __shared__ u64 shared[Shape::run_length * warp_size * (warp_size + 1) * widest_bytes / 8];

  const auto [strip, tile_row] = divide(blockIdx.x, params.axes[1]);
  const auto [matrix, tile_col] = divide(strip, params.axes[0]);
  const auto row = static_cast<i64>(tile_row) * warp_size;
  auto place = Shape::Place::origin();
  place.col = static_cast<i64>(tile_col) * warp_size * Shape::run_length;
  place.step(params, matrix, 2, params.rank);
  place.step(params.axes[1], row);
  const Tile tile(params, row, place.col);
  ptx::await_previous_kernel();

  MapOperands<Tensors...> runs[Tile::thread_rows];
  (tile.template load<Tensors>(runs, params, place, shared), ...);

  place.col += Tile::lane();
  place.col_step = warp_size;
  place.extent.end = tile.own_cols();
  place.step(params.axes[1], Tile::own_row(0));
#pragma unroll
  for (int i = 0; i < Tile::thread_rows; ++i) {
    place.exists = tile.has_own_row(i);
    runs[i].template apply<Formula>(params, place);
    place.step(params.axes[1], 1);
  }
}

}  // namespace kiln
