#include "ops/dense/large_layers.hpp"

#include <algorithm>
#include <array>

#include <kiln/tensor_map.hpp>

#include "dense/params.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile layer_hopper_file = shipped_file("dense/layer_hopper.cu");

constexpr int box_cols = 64;
constexpr int result_box_rows = 16;

// Costs are times for one output of a full wave of tiles, in units of one term of its sum. They are from an
// H100.

/// A second pass for the activation costs this much.
constexpr double second_pass_cost = 400;
constexpr double epilogue_cost = 64;

struct LayerTile {
  int cols;
  double term_cost;
};

constexpr std::array<LayerTile, 2> layer_tiles = {{{192, 1}, {128, 1.1}}};

bool has_layer_kernel(const DenseTypes& types, const Gpu& gpu) {
  return gpu.has_wgmma() && types.factors != DType::f32 && types.result == types.factors;
}

KernelName layer_kernel(const DenseTypes& types, const LayerTile& tile) {
  return {layer_hopper_file, "kiln::layer_hopper", types.factors, types.bias, tile.cols};
}

bool suits_layer_kernel(const Matmul& it) {
  // The kernel counts the rows and columns of whole tiles in 32 bits.
  constexpr std::int64_t most_extent = 1 << 30;
  return it.c.batch == 1 && it.alpha == 1 && it.beta == 0 && !it.a.is_transposed && it.b.is_transposed &&
         pack_size_of({&it.a, &it.b, &it.c, &it.z}) > 1 &&
         std::max({it.c.rows(), it.c.cols(), it.a.cols()}) <= most_extent;
}

TensorMap map_of(const Call& call, const DenseMatrix& it, int box_rows) {
  if (!it.is_given) {
    return {};
  }
  return make_tensor_map(
      call.runtime(),
      {it.data, it.dtype, {1, 1, it.stored_rows, it.stored_cols}, {it.stride, it.stride, it.stride, 1}},
      {.box = {1, 1, box_rows, box_cols}, .swizzle_bytes = 128, .l2_promotion_bytes = 256}, call.stream());
}

}  // namespace

std::vector<KernelName> large_layer_kernels(const DenseTypes& types, const Gpu& gpu) {
  if (!has_layer_kernel(types, gpu)) {
    return {};
  }
  return {layer_kernel(types, layer_tiles[0]), layer_kernel(types, layer_tiles[1])};
}

bool try_large_layer(const Call& call, const DenseTypes& types, const Matmul& matmul) {
  const std::int64_t clusters = call.gpu().multiprocessors / layer_cluster_blocks;
  if (!has_layer_kernel(types, call.gpu()) || clusters == 0 || !suits_layer_kernel(matmul)) {
    return false;
  }

  constexpr std::int64_t cluster_rows = std::int64_t{layer_cluster_blocks} * layer_tile_rows;
  const DenseMatrix& y = matmul.c;
  const auto terms = static_cast<double>(matmul.a.cols());
  const std::int64_t down = divide_up(y.rows(), cluster_rows);
  const auto cost_with = [&](const LayerTile& tile) {
    const std::int64_t waves = divide_up(down * divide_up(y.cols(), tile.cols), clusters);
    return static_cast<double>(waves * clusters * cluster_rows * tile.cols) *
           (terms * tile.term_cost + epilogue_cost);
  };
  const LayerTile tile = std::ranges::min(layer_tiles, {}, cost_with);
  const KernelName kernel = layer_kernel(types, tile);
  if (cost_with(tile) > static_cast<double>(y.rows() * y.cols()) * (terms + second_pass_cost) ||
      call.largest_cluster(kernel) < layer_cluster_blocks) {
    return false;
  }

  const std::int64_t across = divide_up(y.cols(), tile.cols);
  call.launch(
      kernel,
      {.grid = std::min(down * across, clusters) * layer_cluster_blocks,
       .block = int{layer_threads},
       .cluster = int{layer_cluster_blocks},
       .shared_bytes = static_cast<std::size_t>(layer_shared_bytes(tile.cols))},
      LayerParams{matmul.bias.data, static_cast<int>(y.cols()),
                  static_cast<int>(divide_up(matmul.a.cols(), box_cols)), static_cast<unsigned>(down),
                  static_cast<unsigned>(across), static_cast<ActivationKind>(matmul.activation),
                  matmul.z.is_given},
      LayerMapsOf<TensorMap>{map_of(call, matmul.a, layer_tile_rows),
                             map_of(call, matmul.b, tile.cols / layer_cluster_blocks),
                             map_of(call, y, result_box_rows), map_of(call, matmul.z, result_box_rows)});
  return true;
}

}  // namespace kiln::ops
