// This kernel sums parts of a weight's gradient with `mma.sync`, on any GPU. Each of a block's four warps has
// one block of 64 filters by one panel.
#include "common/warp_product.cuh"
#include "conv/weight_tile.cuh"

namespace kiln {

template <class T>
__global__ void __launch_bounds__(portable_conv_threads)
    weight_gradient(const __grid_constant__ WeightGradientParams params) {
  ptx::await_previous_kernel();
  constexpr int pixels = portable_gradient_pixels;
  const auto boxes_of = [&](int stage) {
    return reinterpret_cast<SharedTile<pixels, block_channels>*>(ptx::aligned_shared_memory()) +
           stage * (params.filter_blocks + params.groups);
  };

  const WeightTile<1> tile(params);
  const Window& window = params.window;
  const int filter_block = warp_index() % params.filter_blocks;
  const int group = warp_index() / params.filter_blocks;
  constexpr int fragments = block_channels / fragment_rows;
  Sums<block_channels> sums[fragments] = {};
  run_in_stages<portable_gradient_stages>(
      tile.steps(),
      [&](int step, int stage) {
        auto* box = boxes_of(stage);
        Place origin = tile.origin(step, 0);
        for (int block = 0; block < params.filter_blocks; ++block, origin.channel += block_channels) {
          BoxView{params.dz, params.boxes.box, origin}.load<pixels>(box++->data());
        }
        for (int panel = 0; panel < params.groups; ++panel) {
          BoxView{params.x, params.boxes.box, window.input_of(origin, tile.tap(panel)), window.down.stride,
                  window.across.stride}
              .load<pixels>(box++->data());
        }
      },
      [&](int stage) {
        warp_multiply<T, pixels>(sums, boxes_of(stage)[filter_block].cols_from(0),
                                 boxes_of(stage)[params.filter_blocks + group].cols_from(0));
      });

#pragma unroll
  for (int fragment = 0; fragment < fragments; ++fragment) {
    tile.store(sums[fragment], filter_block, fragment, group);
  }
}

}  // namespace kiln
