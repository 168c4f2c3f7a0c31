// This kernel sums parts of a weight's gradient with `wgmma` and TMA, on sm_90a.
//
// Each consumer, a warpgroup, has one block of 64 filters by one group of `Panels` panels. A stage holds one
// box of dz for each block of filters, and the boxes of x for each group. The block's last warp loads them,
// with a lane for each box.
#include "common/pipeline.cuh"
#include "common/warpgroup_product.cuh"
#include "conv/weight_tile.cuh"

namespace kiln {

using WeightGradientMaps = WeightGradientMapsOf<ptx::TensorMap>;

template <class T, int Panels>
class WeightGradientBlock {
 public:
  __device__ explicit WeightGradientBlock(const WeightGradientParams& params)
      : params_(params),
        tile_(params),
        box_bytes_(params.boxes.box.pixels() * panel_row_bytes),
        panel_bytes_(params.has_strips ? params.boxes.box.row_pixels() * panel_row_bytes : box_bytes_),
        group_bytes_(box_bytes_ + (Panels - 1) * panel_bytes_),
        stage_bytes_(params.filter_blocks * box_bytes_ + params.groups * group_bytes_) {}

  static __device__ Pipeline<most_conv_stages>& pipeline() {
    return *reinterpret_cast<Pipeline<most_conv_stages>*>(ptx::aligned_shared_memory());
  }

  __device__ void produce(const WeightGradientMaps& maps) const {
    const int lane = lane_index();
    const bool loads_dz = lane < params_.filter_blocks;
    const int panel = (lane - params_.filter_blocks) * (params_.has_strips ? Panels : 1);
    if (panel >= params_.groups * Panels) {
      return;
    }

    const Place tap = tile_.tap(max(panel, 0));
    const int offset = loads_dz ? dz_offset(lane) : x_offset(panel / Panels) + panel % Panels * panel_bytes_;
    Cursor<most_conv_stages> cursor(params_.stages);
#pragma unroll 1
    for (int step = 0; step < tile_.steps(); ++step, cursor.advance()) {
      const Place origin = tile_.origin(step, lane);
      const Place at = loads_dz ? origin : params_.window.input_of(origin, tap);
      ptx::Barrier& arrival = pipeline().acquire(cursor.item());
      if (lane == 0) {
        ptx::arrive_and_expect(arrival, stage_bytes_);
      }
      ptx::load_box(stage(cursor) + offset, loads_dz ? maps.dz : maps.x,
                    {at.channel, at.col, at.sample, at.row}, arrival);
    }
  }

  __device__ void consume(int consumer, int warp) const {
    const int filter_block = consumer % params_.filter_blocks;
    const int group = consumer / params_.filter_blocks;
    Sums<Panels * block_channels> sums{};
    Cursor<most_conv_stages> cursor(params_.stages);
    unsigned last = 0;
#pragma unroll 1
    for (int step = 0; step < tile_.steps(); ++step, cursor.advance()) {
      const unsigned address = ptx::shared_address(stage(cursor));
      pipeline().await(cursor.item());
#pragma unroll 1
      for (int offset = 0; offset < box_bytes_; offset += 16 * panel_row_bytes) {
        start_multiply<T, 16, Result::adds>(sums, PanelsView{address + dz_offset(filter_block) + offset, 0},
                                            PanelsView{address + x_offset(group) + offset, panel_bytes_});
        if (offset == 0 && step > 0) {
          ptx::await_products<1>();
          pipeline().release(last);
        }
      }
      last = cursor.item();
    }
    finish_products<0>(sums);
    tile_.template store<T>(sums, filter_block, warp, group);
  }

 private:
  [[nodiscard]] __device__ char* stage(const Cursor<most_conv_stages>& cursor) const {
    const unsigned offset = conv_control_bytes + cursor.stage() * stage_bytes_;
    return ptx::aligned_shared_memory() + offset;
  }

  [[nodiscard]] __device__ int dz_offset(int filter_block) const { return filter_block * box_bytes_; }

  [[nodiscard]] __device__ int x_offset(int group) const {
    return dz_offset(params_.filter_blocks) + group * group_bytes_;
  }

  const WeightGradientParams& params_;
  WeightTile<Panels> tile_;
  int box_bytes_;
  int panel_bytes_;  ///< from one panel of a group to the next, which overlap in a strip
  int group_bytes_;
  int stage_bytes_;
};

template <class T, int Panels, int MostConsumers>
__global__ void __launch_bounds__(MostConsumers* warpgroup_size + warp_size, 1)
    weight_gradient_hopper(const __grid_constant__ WeightGradientParams params,
                           const __grid_constant__ WeightGradientMaps maps) {
  ptx::await_previous_kernel();
  const WeightGradientBlock<T, Panels> block(params);
  const int consumer_warps = params.filter_blocks * params.groups * warpgroup_warps;
  if (threadIdx.x == 0) {
    block.pipeline().initialise(1, consumer_warps);
    ptx::publish_shared_writes();
  }
  __syncthreads();

  if (const int warp = warp_index(); warp < consumer_warps) {
    block.consume(warp / warpgroup_warps, warp % warpgroup_warps);
  } else {
    block.produce(maps);
  }
}

}  // namespace kiln
