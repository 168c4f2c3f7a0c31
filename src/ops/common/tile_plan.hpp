// The host's side of `Tile` in kernels_src/common/tile.cuh.
#pragma once

#include <cstdint>

#include <kiln/launch.hpp>

#include "common/tile_params.hpp"

namespace kiln::ops {

/// The rows that a thread loads at once.
inline constexpr int tile_unroll = 4;

struct TileProblem {
  std::int64_t slabs;
  std::int64_t rows;
  std::int64_t places;
  bool rows_are_adjacent = false;
};

struct TilePlan {
  Tiling tiling;
  std::int64_t slabs;

  [[nodiscard]] std::int64_t bands() const { return slabs * tiling.row_blocks; }
  [[nodiscard]] LaunchConfig launch_config() const {
    return {.grid = bands() * tiling.place_blocks, .block = tiling.width * tiling.depth};
  }
};

/// For a kernel without a reduction: many short blocks, each of which loads `rounds` times.
TilePlan plan_tiles(const TileProblem& problem, int rounds = 1);

/// For one that leaves a partial result for each band: at most `blocks` blocks, unless one band of each slab
/// takes more.
TilePlan plan_few_tiles(const TileProblem& problem, std::int64_t blocks);

}  // namespace kiln::ops
