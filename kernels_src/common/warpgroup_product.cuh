// These are the matrix products of a warpgroup, by `wgmma`. They have 64 rows, of which each warp holds 16,
// and run in the background while the warps go on.
#pragma once

#include "common/ptx_wgmma.cuh"
#include "common/shared_tile.cuh"

namespace kiln {

enum : int { warpgroup_warps = 4, warpgroup_size = 128, warpgroup_rows = 64 };

/// Says whether a product is added to its sums or replaces them.
enum class Result : bool { replaces, adds };

/// Returns a view without the number of its block, which an address has in a cluster.
template <int Rows, bool Transposed>
__device__ inline TileView<Rows, Transposed> within_block(TileView<Rows, Transposed> view) {
  return {view.address & 0x3ffffU, view.first};
}

/// Returns the descriptor of the 16 elements of a view's sum in this `step`. A transposed view must start at
/// a panel, or lie within one. The fields count in 16 bytes. In a cluster, the view must be `within_block`.
template <int Rows, bool Transposed>
__device__ inline u64 operand_of_step(TileView<Rows, Transposed> view, int step) {
  constexpr unsigned panel_bytes = Rows * panel_row_bytes;
  const unsigned start =
      Transposed ? (view.first >> 6) * panel_bytes + (view.first & 63) * 2 : view.first * panel_row_bytes;
  const unsigned offset = Transposed ? 16 * step * panel_row_bytes : step / 4 * panel_bytes + step % 4 * 32;

  constexpr unsigned to_next_panel = panel_bytes / 16 << 16;
  constexpr u64 to_next_eight_rows = u64{8 * panel_row_bytes / 16} << 32;
  constexpr u64 swizzle_of_128_bytes = u64{1} << 62;
  return swizzle_of_128_bytes | to_next_eight_rows |
         ((view.address + start) / 16 + (offset / 16 + to_next_panel));
}

/// Describes an operand that is summed down its columns, and whose panels lie any distance apart.
struct PanelsView {
  enum : bool { is_transposed = true };

  unsigned address;
  int panel_bytes;
};

__device__ inline u64 operand_of_step(PanelsView view, int step) {
  // A tile without rows leaves the field for that distance at 0.
  return operand_of_step(TileView<0, true>{view.address, 0}, step) + (view.panel_bytes / 16 << 16);
}

template <int Depth>
__device__ inline const auto& operand_of_step(const Operand<Depth>& operand, int step) {
  return operand.steps[step];
}

template <int Cols>
__device__ inline void pin(Sums<Cols>& sums) {
  sums.for_each([](float& value, int, int) { ptx::pin(value); });
}

template <int Cols>
__device__ inline void pin(Operand<Cols>& operand) {
#pragma unroll
  for (int i = 0; i < Cols / 4; ++i) {
    ptx::pin(operand.steps[i / 4][i % 4]);
  }
}

template <int Rows, bool Transposed>
__device__ inline void pin(TileView<Rows, Transposed> /*view*/) {}

__device__ inline void pin(PanelsView /*view*/) {}

/// Gives its argument's type without qualifiers, for `decltype`.
template <class T>
__device__ T type_of(T value);

/// Starts `left` times `right`, summing over `Depth` elements. `right` is a view of a tile, and `left` is a
/// view or an operand. Nothing may touch the sums or the operands until `finish_products` has covered it.
template <class T, int Depth, Result Mode, int Cols, class Left, class Right>
__device__ inline void start_multiply(Sums<Cols>& sums, Left&& left, Right right) {
  using LeftOperand = decltype(type_of(left));
  pin(sums);
  pin(left);
  ptx::begin_products();
#pragma unroll
  for (int step = 0; step < Depth / 16; ++step) {
    ptx::start_product<IsBf16<T>::value, Cols, LeftOperand::is_transposed, Right::is_transposed>(
        sums.values, operand_of_step(left, step), operand_of_step(right, step),
        Mode == Result::adds || step > 0);
  }
  ptx::close_product_group();
}

/// Waits for all but the `Pending` latest products. The sums and operands that are then `released` may be
/// used.
template <int Pending, class... Registers>
__device__ inline void finish_products(Registers&... released) {
  ptx::await_products<Pending>();
  (pin(released), ...);
}

}  // namespace kiln
