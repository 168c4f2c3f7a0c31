// This kernel computes a convolution as an implicit GEMM with `mma.sync`, on any GPU. With a transposed
// weight it computes the gradient of the input.
//
// A block has `Blocks` blocks of 64 output channels by one box of pixels, and each of its four warps has half
// of both. Each step of the sum is one tap of 64 input channels.
#include "common/warp_product.cuh"
#include "conv/epilogue.cuh"

namespace kiln {

template <class T, int Blocks, int Stages, bool Transposed>
__global__ void __launch_bounds__(portable_conv_threads) conv(const __grid_constant__ ConvParams params) {
  ptx::await_previous_kernel();
  constexpr int pixels = portable_conv_pixels;
  constexpr int fragments = 2 * Blocks;
  struct Stage {
    SharedTile<pixels, block_channels> x;
    SharedTile<block_channels, block_channels> filters[Blocks];
  };
  auto* const stages = reinterpret_cast<Stage*>(ptx::aligned_shared_memory());

  const ConvPart& part = params.parts[blockIdx.y];
  const Window& window = part.window;
  const Box& box = params.boxes.box;
  const auto origin_of = [&](int block) {
    const int first_block = static_cast<int>(blockIdx.x % params.channel_tiles) * Blocks;
    return params.boxes.origin(blockIdx.x / params.channel_tiles, (first_block + block) * block_channels);
  };
  const Place origin = origin_of(0);
  const int warp = warp_index();
  const int own_block = warp % 2 * fragments * fragment_rows / block_channels;
  const int own_channel = warp % 2 * fragments * fragment_rows % block_channels;
  const int own_pixel = warp / 2 * (pixels / 2);

  Sums<pixels / 2> sums[fragments] = {};
  Place tap{};
  run_in_stages<Stages>(
      window.steps(params.x.channels),
      [&](int /*step*/, int stage) {
        BoxView{params.x, box, window.input_of(origin, tap), window.down.stride, window.across.stride}
            .load<pixels>(stages[stage].x.data());
#pragma unroll
        for (int block = 0; block < Blocks; ++block) {
          const Place at = window.weight_of(origin.channel + block * block_channels, tap, Transposed);
          BoxView{params.weight, Box::of_filters(), at}.load<block_channels>(
              stages[stage].filters[block].data());
        }
        window.advance(tap);
      },
      [&](int stage) {
        const TileView<block_channels, Transposed> filters{
            ptx::shared_address(&stages[stage].filters[own_block]), own_channel};
        warp_multiply<T, block_channels>(sums, filters, stages[stage].x.rows_from(own_pixel));
      });

  // The results of each block of channels take the place of one stage's pixels.
  static_assert(Blocks <= Stages);
  if (part.epilogue.side_use != SideInput::none) {
#pragma unroll
    for (int block = 0; block < Blocks; ++block) {
      BoxView{part.epilogue.side, box, origin_of(block)}.load<pixels>(stages[block].x.data());
    }
    ptx::close_copy_group();
    ptx::await_copies<0>();
    __syncthreads();
  }

  const Place own_origin = origin_of(own_block);
#pragma unroll
  for (int fragment = 0; fragment < fragments; ++fragment) {
    const int channel = own_channel + fragment * fragment_rows;
    ChannelEpilogue<T>(part.epilogue, own_origin.channel + channel)
        .finish(part.epilogue, box, sums[fragment], stages[own_block].x.data(), own_origin, own_pixel,
                channel / chunk_cols);
  }
  __syncthreads();
#pragma unroll
  for (int block = 0; block < Blocks; ++block) {
    BoxView{part.y, box, origin_of(block)}.store<pixels>(stages[block].x.data());
  }
}

}  // namespace kiln
