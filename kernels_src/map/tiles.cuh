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

  /// Holds this thread's elements of an input as they were loaded, each in a register of its own. Packing
  /// them would wait for them, and hold up the next input's loads.
  template <class Tensor>
  struct Loaded {
    typename Arithmetic<typename Tensor::Element>::Bits bits[thread_rows][N];
  };

  /// Starts to load an input, whose tile starts at `corner`. Past the edges it loads the last row or column
  /// again, so that no branch makes one load wait for another. The host has made sure that offsets within a
  /// tile fit in 32 bits.
  template <class Tensor, class Place>
  __device__ Loaded<Tensor> load(const MapParams& params, const Place& corner) const {
    Loaded<Tensor> loaded{};
    if constexpr (Tensor::is_input) {
      using Bits = typename Arithmetic<typename Tensor::Element>::Bits;
      const auto* const first = reinterpret_cast<const Bits*>(corner.template address<Tensor>(params));
      const auto col_stride = static_cast<int>(params.axes[0].strides[Tensor::index]);
      const auto row_stride = static_cast<int>(params.axes[1].strides[Tensor::index]);
      const bool swaps = is_transposed<Tensor>(params);
#pragma unroll
      for (int index = 0; index < thread_rows; ++index) {
        const int row = swaps ? lane() : own_row(index);
        const int col = swaps ? own_row(index) : lane();
#pragma unroll
        for (int i = 0; i < N; ++i) {
          loaded.bits[index][i] =
              first[min(row, last_row_) * row_stride + min(i * warp_size + col, last_col_) * col_stride];
        }
      }
    }
    return loaded;
  }

  /// Makes this thread's runs of an input. A run has one element of each square, so all squares are
  /// transposed at once.
  template <class Tensor, class Operands>
  static __device__ void deal(Operands (&runs)[thread_rows], const Loaded<Tensor>& loaded,
                              const MapParams& params, void* shared) {
    if constexpr (Tensor::is_input) {
      using Line = Run<typename Tensor::Element, N>;
      const auto for_each = [&](auto visit) {
#pragma unroll
        for (int index = 0; index < thread_rows; ++index) {
          visit(runs[index].template of<Tensor>().run, index);
        }
      };
      for_each([&](Line& run, int index) { run = Line::of([&](int i) { return loaded.bits[index][i]; }); });
      if (is_transposed<Tensor>(params)) {
        auto* const square = static_cast<Line(*)[warp_size + 1]>(shared);
        __syncthreads();
        for_each([&](const Line& run, int index) { square[own_row(index)][lane()] = run; });
        __syncthreads();
        for_each([&](Line& run, int index) { run = square[lane()][own_row(index)]; });
      }
    }
  }

 private:
  template <class Tensor>
  static __device__ bool is_transposed(const MapParams& params) {
    return params.axes[1].strides[Tensor::index] == 1 && params.axes[0].strides[Tensor::index] > 1;
  }

  int last_row_;
  int last_col_;
};

template <class Formula, class... Tensors>
__global__ void __launch_bounds__(map_threads) map_tiles(const __grid_constant__ MapParams params) {
  using Shape = MapShape<Tensors...>;
  using Tile = MapTile<Shape::run_length>;
  constexpr int widest_bytes = ((sizeof(typename Tensors::Element) > 4) || ...) ? 8 : Shape::widest_bytes;
  __shared__ __align__(16) u64 shared[Shape::run_length * warp_size * (warp_size + 1) * widest_bytes / 8];

  const auto [matrix, tile_row, tile_col] = TileIndex::of(params, blockIdx.x);
  const auto row = static_cast<i64>(tile_row) * warp_size;
  auto place = Shape::Place::origin();
  place.col = static_cast<i64>(tile_col) * warp_size * Shape::run_length;
  place.step(params, matrix, 2, params.rank);
  place.step(params.axes[1], row);
  const Tile tile(params, row, place.col);
  ptx::await_previous_kernel();
  if (row >= params.rows) {
    return;
  }

  MapOperands<Tensors...> runs[Tile::thread_rows];
  [&](const auto&... loaded) {
    (Tile::deal(runs, loaded, params, shared), ...);
  }(tile.template load<Tensors>(params, place)...);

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
