#include "ops/common/tile_plan.hpp"

#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

/// With no rows dealt out yet. A block is at most `widest` places across, and all are about equally full.
Tiling block_for(const TileProblem& problem, std::int64_t widest) {
  const std::int64_t rows = std::max<std::int64_t>(problem.rows, 1);
  const std::int64_t places = std::max<std::int64_t>(problem.places, 1);
  const auto useful_depth =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(divide_up(rows, tile_unroll))));
  const std::int64_t room =
      std::max<std::int64_t>(most_tile_threads / useful_depth, problem.rows_are_adjacent ? 1 : widest);

  const std::int64_t place_blocks = divide_up(places, room);
  const std::int64_t width = divide_up(places, place_blocks);
  return {.rows = problem.rows,
          .places = problem.places,
          .rows_per_block = 0,
          .row_blocks = 0,
          .place_blocks = static_cast<unsigned>(place_blocks),
          .width = static_cast<unsigned>(width),
          .depth = static_cast<unsigned>(std::min(most_tile_threads / width, useful_depth))};
}

TilePlan with_rounds(const TileProblem& problem, Tiling tiling, std::int64_t rounds) {
  tiling.rows_per_block = std::max<std::int64_t>(rounds, 1) * tile_unroll * tiling.depth;
  tiling.row_blocks =
      static_cast<unsigned>(std::max<std::int64_t>(divide_up(problem.rows, tiling.rows_per_block), 1));
  return {tiling, problem.slabs};
}

}  // namespace

TilePlan plan_tiles(const TileProblem& problem, int rounds) {
  return with_rounds(problem, block_for(problem, most_tile_threads), rounds);
}

TilePlan plan_few_tiles(const TileProblem& problem, std::int64_t blocks) {
  // Narrow blocks make for few bands, and this is still wide enough for whole lines of memory.
  constexpr std::int64_t widest = 64;
  const Tiling tiling = block_for(problem, widest);
  const std::int64_t row_blocks =
      std::max<std::int64_t>(blocks / (std::max<std::int64_t>(problem.slabs, 1) * tiling.place_blocks), 1);
  return with_rounds(problem, tiling, divide_up(problem.rows, row_blocks * tile_unroll * tiling.depth));
}

}  // namespace kiln::ops
