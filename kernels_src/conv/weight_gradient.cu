// This kernel sums parts of a weight's gradient with `mma.sync`, on any GPU. A block has two blocks of 64
// filters by two panels, and each of its four warps has one of each.
#include "common/warp_product.cuh"
#include "conv/weight_tile.cuh"

namespace kiln {

template <class T, int Stages>
__global__ void __launch_bounds__(portable_conv_threads)
    weight_gradient(const __grid_constant__ WeightGradientParams params) {
  ptx::await_previous_kernel();
  constexpr int pixels = portable_gradient_pixels;
  constexpr int fragments = block_channels / fragment_rows;
  struct Stage {
    SharedTile<pixels, block_channels> dz[2];
    SharedTile<pixels, block_channels> x[2];
  };
  auto* const stages = reinterpret_cast<Stage*>(ptx::aligned_shared_memory());

  const WeightTile<1> tile(params);
  const Window& window = params.window;
  const Box& box = params.boxes.box;
  const Place taps[2] = {tile.tap(0), tile.tap(1)};
  const int filter_block = warp_index() % 2;
  const int group = warp_index() / 2;
  Sums<block_channels> sums[fragments] = {};
  run_in_stages<Stages>(
      tile.steps(),
      [&](int step, int stage) {
        Place origin = tile.origin(step, 0);
#pragma unroll
        for (int i = 0; i < 2; ++i, origin.channel += block_channels) {
          BoxView{params.dz, box, origin}.load<pixels>(stages[stage].dz[i].data());
          BoxView{params.x, box, window.input_of(origin, taps[i]), window.down.stride, window.across.stride}
              .load<pixels>(stages[stage].x[i].data());
        }
      },
      [&](int stage) {
        warp_multiply<T, pixels>(sums, stages[stage].dz[filter_block].cols_from(0),
                                 stages[stage].x[group].cols_from(0));
      });

#pragma unroll
  for (int fragment = 0; fragment < fragments; ++fragment) {
    tile.store<T>(sums[fragment], filter_block, fragment, group);
  }
}

}  // namespace kiln
