#include "ops/common/row_plan.hpp"

#include <algorithm>
#include <bit>

#include "core/format.hpp"

namespace kiln::ops {

std::string RowPlan::layout() const {
  return formatted("kiln::RowLayout<{}, {}, {}, {}, {}, {}, {}>", cols, pack_size, threads, rows_per_block,
                   min_blocks, alignment == Alignment::packs, residence == Residence::registers);
}

RowPlan plan_rows(const RowProblem& problem, cuda::Capability /*gpu*/) {
  const std::int64_t packs = std::max<std::int64_t>(problem.cols / problem.pack_size, 1);
  const auto threads = static_cast<std::int16_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>((packs + 3) / 4, 1024))));
  return {problem.cols,
          static_cast<std::int16_t>(problem.pack_size),
          threads,
          static_cast<std::int16_t>(threads <= 32 ? 128 / threads : 1),
          0,
          problem.alignment,
          packs <= 4096 ? Residence::registers : Residence::memory};
}

}  // namespace kiln::ops
