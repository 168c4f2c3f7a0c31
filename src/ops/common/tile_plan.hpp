// The host's side of `Tile` in kernels_src/common/tile.cuh.
#pragma once

#include <cstdint>

#include <kiln/launch.hpp>

#include "common/tile_params.hpp"
#include "ops/common/row_plan.hpp"

namespace kiln::ops {

struct TileProblem {
  std::int64_t slabs;
  std::int64_t rows;
  std::int64_t places;
  bool rows_are_adjacent = false;
  std::int64_t thread_rows = tile_unroll;  ///< a block is no deeper than gives each thread about so many
};

struct TilePlan {
  Tiling tiling;
  std::int64_t slabs;

  [[nodiscard]] std::int64_t bands() const { return slabs * tiling.row_blocks; }
  [[nodiscard]] LaunchConfig launch_config() const {
    return {.grid = bands() * tiling.place_blocks, .block = tiling.width * tiling.depth};
  }
};

/// Plans a kernel without a reduction, with many short blocks, each of which loads `rounds` times.
TilePlan plan_tiles(const TileProblem& problem, int rounds = 1);

/// Plans a kernel that leaves a partial result for each band, with at most `blocks` blocks, unless one band
/// of each slab takes more. They take the rounds in turn, and so move down each slab together.
TilePlan plan_few_tiles(const TileProblem& problem, std::int64_t blocks);

/// Returns the most bands times columns that `plan_few_tiles` gives, whatever the rows and packs.
std::int64_t most_band_columns(std::int64_t slabs, std::int64_t cols, std::int64_t blocks);

/// Returns `pack_size` if all the `tensors` are whole aligned packs, and otherwise 1, since tiles have no
/// edges.
int tile_pack_size(std::initializer_list<const Rows*> tensors, int pack_size);

/// Returns a kernel's view of a checked tensor whose slabs are `rows` of its rows.
template <class Void>
Strided<Void> strided(Void* data, const Rows& tensor, std::int64_t rows = 0) {
  return {data, tensor.stride, rows * tensor.stride};
}

}  // namespace kiln::ops
