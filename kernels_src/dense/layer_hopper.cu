// This kernel computes y = activation(x weight' + bias) with `wgmma` and TMA, on sm_90a. It serves the
// activations that cuBLASLt has no epilogue for.
//
// One block stays on each multiprocessor, with a thread that loads and two consumers. The consumers take
// tiles in turn, so that the activation of one overlaps the products of the other. The two blocks of a
// cluster have tiles with the same outputs, and each loads half of their weights for both.
#include "common/activations.cuh"
#include "common/pipeline.cuh"
#include "common/ptx_matrix.cuh"
#include "common/warpgroup_product.cuh"
#include "dense/params.hpp"

namespace kiln {

using LayerMaps = LayerMapsOf<ptx::TensorMap>;

/// A tile has `layer_tile_rows` rows of x by `Cols` outputs.
template <class T, class Bias, int Cols>
class LayerBlock {
 public:
  __device__ LayerBlock(const LayerParams& params, const LayerMaps& maps) : params_(params), maps_(maps) {}

  static __device__ void initialise() {
    static_assert(sizeof(Shared) <= layer_shared_bytes(Cols));
    shared().steps.initialise(1, layer_cluster_blocks * warpgroup_warps);
    ptx::publish_barriers();
  }

  __device__ void load() const {
    constexpr int own_outputs = Cols / layer_cluster_blocks;
    unsigned item = 0;
    for (unsigned tile = first_tile(); tile < tile_count(); tile += clusters()) {
      const Corner corner = corner_of(tile);
#pragma unroll 1
      for (int step = 0; step < params_.steps; ++step, ++item) {
        ptx::Barrier& arrival = shared().steps.acquire(item);
        Stage& stage = shared().stages[Steps::stage_of(item)];
        ptx::arrive_and_expect(arrival, sizeof stage);
        ptx::load_box(stage.x.data(), maps_.x, {step * panel_cols, corner.row, 0, 0}, arrival);
        ptx::load_box_to_pair(stage.weight.bytes[0][rank() * own_outputs], maps_.weight,
                              {step * panel_cols, corner.col + rank() * own_outputs, 0, 0}, arrival);
      }
    }

    // This block must outlive the other's last arrivals at its barriers.
    for (int stage = 0; stage < layer_stages(Cols); ++stage) {
      shared().steps.acquire(item++);
    }
  }

  /// `warp` counts through both consumers.
  __device__ void consume(int warp) const {
    const int consumer = warp / warpgroup_warps;
    const Turns<2> turns(consumer);
    unsigned item = consumer * params_.steps;
    for (unsigned tile = first_tile() + consumer * clusters(); tile < tile_count();
         tile += 2 * clusters(), item += 2 * params_.steps) {
      Corner corner = corner_of(tile);
      Sums<Cols> upper = bias_from(corner.col);
      Sums<Cols> lower = upper;
      pin(upper);
      pin(lower);
      multiply(upper, lower, item, turns);

      corner.row += warp % warpgroup_warps * fragment_rows;
      finish(upper, shared().results[warp], corner);
      finish(lower, shared().results[warp], {corner.row + warpgroup_rows, corner.col});
    }
    if (lane_index() == 0) {
      ptx::await_stores_read();
    }
  }

 private:
  using Panel = Floats<panel_cols / 2>;
  using Steps = Pipeline<layer_stages(Cols)>;
  using ResultTile = SharedTile<fragment_rows, panel_cols>;

  struct Stage {
    SharedTile<layer_tile_rows, panel_cols> x;
    SharedTile<Cols, panel_cols> weight;
  };

  struct Shared {
    Stage stages[layer_stages(Cols)];
    ResultTile results[2 * warpgroup_warps];
    Steps steps;
  };

  struct Corner {
    int row;
    int col;
  };

  static __device__ Shared& shared() { return *reinterpret_cast<Shared*>(ptx::aligned_shared_memory()); }
  static __device__ int rank() { return static_cast<int>(blockIdx.x % layer_cluster_blocks); }
  static __device__ unsigned first_tile() { return blockIdx.x / layer_cluster_blocks; }
  static __device__ unsigned clusters() { return gridDim.x / layer_cluster_blocks; }
  [[nodiscard]] __device__ unsigned tile_count() const { return params_.tiles_down * params_.tiles_across; }

  /// Returns where this block's half of a cluster's tile starts. Tiles are taken in bands of a few rows, so
  /// that those which run together share both factors in the L2 cache.
  [[nodiscard]] __device__ Corner corner_of(unsigned tile) const {
    constexpr unsigned band_tiles = 8;
    const unsigned first = tile / (band_tiles * params_.tiles_across) * band_tiles;
    const unsigned within = tile - first * params_.tiles_across;
    const unsigned height = min(band_tiles, params_.tiles_down - first);
    return {(static_cast<int>(first + within % height) * layer_cluster_blocks + rank()) * layer_tile_rows,
            static_cast<int>(within / height) * Cols};
  }

  [[nodiscard]] __device__ Sums<Cols> bias_from(int first_col) const {
    Sums<Cols> sums;
    sums.for_each([&](float& value, int, int col) {
      const int output = min(first_col + fragment_col() + col, params_.outputs - 1);
      value = load_or_zeros<1, Bias>(params_.bias, output).to_floats().values[0];
    });
    return sums;
  }

  /// Sums one tile. A step's stage is released once the next step has started, which keeps the tensor cores
  /// busy.
  __device__ void multiply(Sums<Cols>& upper, Sums<Cols>& lower, unsigned item, const Turns<2>& turns) const {
    turns.await();
#pragma unroll 1
    for (int step = 0; step < params_.steps; ++step, ++item) {
      shared().steps.await(item);
      const Stage& stage = shared().stages[Steps::stage_of(item)];
      const auto weight = within_block(stage.weight.rows_from(0));
      start_multiply<T, panel_cols, Result::adds>(upper, within_block(stage.x.rows_from(0)), weight);
      if (step > 0) {
        ptx::await_products<1>();
        shared().steps.release_in_pair(item - 1);
      }
      start_multiply<T, panel_cols, Result::adds>(lower, within_block(stage.x.rows_from(warpgroup_rows)),
                                                  weight);
    }
    turns.pass();
    finish_products<0>(upper, lower);
    shared().steps.release_in_pair(item - 1);
  }

  /// Stores a warp's 16 rows, a panel at a time.
  __device__ void finish(const Sums<Cols>& sums, ResultTile& tile, Corner corner) const {
#pragma unroll
    for (int panel = 0; panel < Cols / panel_cols; ++panel, corner.col += panel_cols) {
      const Panel z = Panel().map([&](float, int i) { return sums.values[panel * Panel::size + i]; });
      if (params_.stores_z) {
        store(z, tile, maps_.z, corner);
      }
      store(activated(params_.activation, z), tile, maps_.y, corner);
    }
  }

  static __device__ void store(const Panel& values, ResultTile& tile, const ptx::TensorMap& map,
                               Corner corner) {
    const auto rounded = Pack<T, Panel::size>::round(values).opaque();
    const int lane = lane_index();
    if (lane == 0) {
      ptx::await_stores_read();
    }
    __syncwarp();
#pragma unroll
    for (int step = 0; step < panel_cols / 16; ++step) {
      const int word = 4 * step;
      const int byte = ((2 * step + lane / 16) ^ lane % 8) * chunk_bytes;
      ptx::store_matrices(rounded.words + word, ptx::shared_address(&tile.bytes[0][lane % 16][byte]));
    }
    ptx::publish_shared_writes();
    __syncwarp();
    if (lane == 0) {
      ptx::store_box(tile.data(), map, {corner.col, corner.row, 0, 0});
    }
  }

  const LayerParams& params_;
  const LayerMaps& maps_;
};

template <class T, class Bias, int Cols>
__global__ void __launch_bounds__(layer_threads, 1)
    layer_hopper(const __grid_constant__ LayerParams params, const __grid_constant__ LayerMaps maps) {
  const LayerBlock<T, Bias, Cols> block(params, maps);
  if (threadIdx.x == 0) {
    block.initialise();
  }
  ptx::announce_cluster_start();
  ptx::await_cluster_start();
  ptx::await_previous_kernel();

  if (const int warp = warp_index(); warp < warpgroup_warps) {
    ptx::release_registers<24>();
    if (threadIdx.x == 0) {
      block.load();
    }
  } else {
    ptx::claim_registers<240>();
    block.consume(warp - warpgroup_warps);
  }
}

}  // namespace kiln
