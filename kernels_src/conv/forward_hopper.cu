// This kernel computes a convolution as an implicit GEMM with `wgmma` and TMA, on sm_90a. With a transposed
// weight it computes the gradient of the input.
//
// A tile is 64 or 128 output channels by one box of pixels, and each step of its sum is one tap of 64
// input channels. TMA fills in the padding. One load of a taller box, a strip, serves a whole column of taps.
//
// One block stays on each multiprocessor, with one warp that loads strips and one that loads filters. Its two
// consumers take tiles in turn, so that one's epilogue overlaps the other's products, or else share each
// tile, which loads less. Each consumer has a warp, its mover, that fetches the side input and stores the
// result.
#include "common/pipeline.cuh"
#include "common/warpgroup_product.cuh"
#include "conv/epilogue.cuh"

namespace kiln {

using ConvMaps = ConvMapsOf<ptx::TensorMap>;

struct ConvBarriers {
  Pipeline<most_conv_stages> strips;
  Pipeline<most_conv_stages> filters;
  Pipeline<1> results[2];
};

/// A consumer has 64 channels by `Pixels` pixels.
template <class T, int Pixels, bool Transposed>
class ConvBlock {
 public:
  __device__ ConvBlock(const ConvParams& params, const ConvStages& stages, const ConvMaps& maps)
      : params_(params), stages_(stages), maps_(maps) {}

  __device__ void initialise() const {
    barriers().strips.initialise(1, sharers() * warpgroup_warps);
    barriers().filters.initialise(1, sharers() * warpgroup_warps);
    for (Pipeline<1>& result : barriers().results) {
      result.initialise(1, warpgroup_size);
    }
    ptx::publish_shared_writes();
  }

  __device__ void load_strips() const {
    const int bytes = stages_.strip_rows * params_.boxes.box.row_pixels() * panel_row_bytes;
    Cursor<most_conv_stages> strip(stages_.strips);
    for_each_step([&](const Window& window, Place origin, Place tap) {
      if (tap.row == 0 || !stages_.has_strips) {
        ptx::Barrier& arrival = barriers().strips.acquire(strip.item());
        ptx::arrive_and_expect(arrival, bytes);
        load_box(strip_tile(strip.stage()), maps_.x, window.input_of(origin, tap), arrival);
        strip.advance();
      }
    });
  }

  __device__ void load_filters() const {
    Cursor<most_conv_stages> filter(stages_.filters);
    for_each_step([&](const Window& window, Place origin, Place tap) {
      ptx::Barrier& arrival = barriers().filters.acquire(filter.item());
      if (stages_.keeps_filters && filter.has_wrapped()) {
        ptx::arrive(arrival);
      } else {
        ptx::arrive_and_expect(arrival, sharers() * filter_bytes);
#pragma unroll 1
        for (int block = 0; block < sharers(); ++block) {
          load_box(filter_tile(filter.stage(), block), maps_.weight,
                   window.weight_of(origin.channel + block * block_channels, tap, Transposed), arrival);
        }
      }
      filter.advance();
    });
  }

  __device__ void move_results(int consumer) const {
    Pipeline<1>& results = barriers().results[consumer];
    unsigned item = 0;
    for_each_tile(consumer, [&](Place origin, int part, bool is_own) {
      if (!is_own) {
        return;
      }
      ptx::Barrier& arrival = results.acquire(item);
      if (params_.parts[part].epilogue.side_use == SideInput::none) {
        ptx::arrive(arrival);
      } else {
        ptx::arrive_and_expect(arrival, params_.boxes.box.pixels() * panel_row_bytes);
        load_box(result_tile(consumer), maps_.side[part], origin, arrival);
      }

      // The stage is free for the next item once the consumer has written this one's results there.
      results.acquire(++item);
      ptx::store_box(result_tile(consumer), maps_.y[part],
                     {origin.channel, origin.col, origin.sample, origin.row});
      ptx::await_stores_read();
    });
  }

  __device__ void consume(int consumer, int warp) const {
    Cursor<most_conv_stages> strip(stages_.strips);
    Cursor<most_conv_stages> filter(stages_.filters);
    const Turns<2> turns(consumer);
    Pipeline<1>& results = barriers().results[consumer];
    unsigned item = 0;
    for_each_tile(consumer, [&](Place origin, int part, bool is_own) {
      const Window& window = params_.parts[part].window;
      const int steps = window.steps(params_.x.channels);
      const int strip_steps = stages_.has_strips ? max(window.down.taps, 1) : 1;
      if (!is_own) {
        strip.skip(steps / strip_steps);
        filter.skip(steps);
        return;
      }

      const ConvEpilogue& epilogue = params_.parts[part].epilogue;
      const ChannelEpilogue<T> channels(epilogue, origin.channel + warp * fragment_rows);
      Sums<Pixels> sums{};
      if (!stages_.shares_tiles) {
        turns.await();
      }
      multiply(sums, own_block(consumer), steps, strip_steps, strip, filter, turns);

      results.await(item);
      channels.finish(epilogue, params_.boxes.box, sums, result_tile(consumer), origin, 0, 2 * warp);
      ptx::publish_shared_writes();
      results.release_by_thread(item++);
    });
  }

 private:
  enum : int { filter_bytes = block_channels * panel_row_bytes, result_bytes = Pixels * panel_row_bytes };

  static __device__ ConvBarriers& barriers() {
    static_assert(sizeof(ConvBarriers) <= conv_control_bytes);
    return *reinterpret_cast<ConvBarriers*>(ptx::aligned_shared_memory());
  }

  static __device__ char* result_tile(int consumer) {
    return ptx::aligned_shared_memory() + conv_control_bytes + consumer * result_bytes;
  }

  [[nodiscard]] __device__ char* filter_tile(unsigned stage, int block) const {
    return result_tile(2) + (stage * sharers() + block) * filter_bytes;
  }

  [[nodiscard]] __device__ char* strip_tile(unsigned stage) const {
    return filter_tile(stages_.filters, 0) + stage * stages_.strip_pixels * panel_row_bytes;
  }

  [[nodiscard]] __device__ int sharers() const { return stages_.shares_tiles ? 2 : 1; }

  /// Returns which block of a tile is a consumer's.
  [[nodiscard]] __device__ int own_block(int consumer) const { return stages_.shares_tiles ? consumer : 0; }

  /// Calls `visit(origin, part, is_own)` for each of the block's tiles, as one consumer sees them. Tiles with
  /// the same pixels go to neighbouring blocks, so that all but one find them in the L2 cache.
  template <class Visit>
  __device__ void for_each_tile(int consumer, Visit visit) const {
    int turn = 0;
    for (unsigned tile = blockIdx.x; tile < params_.boxes.count * params_.channel_tiles; tile += gridDim.x) {
      const int block = static_cast<int>(tile % params_.channel_tiles) * sharers() + own_block(consumer);
      const Place origin = params_.boxes.origin(tile / params_.channel_tiles, block * block_channels);
#pragma unroll 1
      for (int part = 0; part < params_.part_count; ++part, turn ^= 1) {
        visit(origin, part, stages_.shares_tiles || turn == consumer);
      }
    }
  }

  /// Calls `visit(window, origin, tap)` for each step of each tile.
  template <class Visit>
  __device__ void for_each_step(Visit visit) const {
    for_each_tile(0, [&](Place origin, int part, bool /*is_own*/) {
      const Window window = params_.parts[part].window;
      Place tap{};
#pragma unroll 1
      for (int steps = window.steps(params_.x.channels); steps > 0; --steps, window.advance(tap)) {
        visit(window, origin, tap);
      }
    });
  }

  static __device__ void load_box(char* tile, const ptx::TensorMap& map, Place at, ptx::Barrier& arrival) {
    ptx::load_box(tile, map, {at.channel, at.col, at.sample, at.row}, arrival);
  }

  /// Sums one tile. A step's stages are released once the next step has started, which keeps the tensor cores
  /// busy.
  __device__ void multiply(Sums<Pixels>& sums, int block, int steps, int strip_steps,
                           Cursor<most_conv_stages>& strip, Cursor<most_conv_stages>& filter,
                           const Turns<2>& turns) const {
    unsigned last_strip = 0;
    unsigned last_filter = 0;
    int tap = 0;
    const auto release_last = [&] {
      barriers().filters.release(last_filter);
      if (tap == 0) {
        barriers().strips.release(last_strip);
      }
    };

#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      if (tap == 0) {
        barriers().strips.await(strip.item());
      }
      barriers().filters.await(filter.item());
      const TileView<Pixels, false> pixels{ptx::shared_address(strip_tile(strip.stage())),
                                           tap * params_.boxes.box.row_pixels()};
      const TileView<block_channels, Transposed> filters{
          ptx::shared_address(filter_tile(filter.stage(), block)), 0};
      start_multiply<T, block_channels, Result::adds>(sums, filters, pixels);

      if (step > 0) {
        ptx::await_products<1>();
        release_last();
      }
      last_filter = filter.item();
      filter.advance();
      if (++tap == strip_steps) {
        tap = 0;
        last_strip = strip.item();
        strip.advance();
      }
    }
    if (!stages_.shares_tiles) {
      turns.pass();
    }

    finish_products<0>(sums);
    if (steps > 0) {
      release_last();
    }
  }

  const ConvParams& params_;
  const ConvStages& stages_;
  const ConvMaps& maps_;
};

template <class T, int Pixels, bool Transposed>
__global__ void __launch_bounds__(3 * warpgroup_size, 1)
    conv_hopper(const __grid_constant__ ConvParams params, const __grid_constant__ ConvStages stages,
                const __grid_constant__ ConvMaps maps) {
  ptx::await_previous_kernel();
  const ConvBlock<T, Pixels, Transposed> block(params, stages, maps);
  if (threadIdx.x == 0) {
    block.initialise();
  }
  __syncthreads();

  if (const int warp = warp_index(); warp < warpgroup_warps) {
    ptx::release_registers<56>();
    if (lane_index() != 0) {
      return;
    }
    if (warp < 2) {
      block.move_results(warp);
    } else if (warp == 2) {
      block.load_strips();
    } else {
      block.load_filters();
    }
  } else {
    ptx::claim_registers<224>();
    block.consume(warp / warpgroup_warps - 1, warp % warpgroup_warps);
  }
}

}  // namespace kiln
