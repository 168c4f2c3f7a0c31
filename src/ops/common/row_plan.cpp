#include "ops/common/row_plan.hpp"

#include <algorithm>
#include <bit>

#include "core/format.hpp"

namespace kiln::ops {
namespace {

// The figures were measured on an H100. They are within the limits of every supported GPU.

/// Enough loads in flight to cover the memory's latency, in few enough registers for many blocks to share a
/// multiprocessor, so that some load while others add up.
constexpr std::int64_t usual_packs_per_thread = 4;

/// A smaller team would use only part of each 128-byte line that it touches.
constexpr std::int64_t least_coalesced_team = 8;

/// Teams that fit in a warp share a block of this size.
constexpr int shared_block_threads = 128;
constexpr int warp_size = 32;

/// Past this team, giving each thread more beats adding threads, which leaves too few blocks resident. Only a
/// row that keeps a multiprocessor busy by itself gets a larger one.
constexpr std::int64_t largest_usual_team = 256;
constexpr std::int64_t most_packs_of_usual_team = 15 * largest_usual_team;
constexpr std::int64_t half_block = 512;
constexpr std::int64_t full_block = 1024;

/// Half of a multiprocessor's registers.
constexpr std::int64_t most_resident_packs = 8192;

std::int64_t divide_up(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

std::int64_t team_for(std::int64_t packs, Alignment alignment) {
  if (packs > most_packs_of_usual_team) {
    // Loading the parameters skewed, or the row again, takes more warps to hide.
    return alignment == Alignment::packs && packs <= most_resident_packs ? half_block : full_block;
  }

  const std::int64_t wanted =
      std::max(divide_up(packs, usual_packs_per_thread), std::min(packs, least_coalesced_team));
  if (wanted <= warp_size) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(wanted)));
  }
  return std::min(divide_up(wanted, warp_size) * warp_size, largest_usual_team);
}

}  // namespace

std::string RowPlan::layout() const {
  return formatted("kiln::RowLayout<{}, {}, {}, {}, {}, {}>", cols, pack_size, threads, rows_per_block,
                   alignment == Alignment::packs, residence == Residence::registers);
}

RowPlan plan_rows(const RowProblem& problem, cuda::Capability /*gpu*/) {
  const std::int64_t packs = problem.cols / problem.pack_size;
  const auto threads = static_cast<std::int16_t>(team_for(packs, problem.alignment));
  return {
      .cols = problem.cols,
      .pack_size = static_cast<std::int16_t>(problem.pack_size),
      .threads = threads,
      .rows_per_block = static_cast<std::int16_t>(threads <= warp_size ? shared_block_threads / threads : 1),
      .alignment = problem.alignment,
      .residence = packs <= most_resident_packs ? Residence::registers : Residence::memory,
  };
}

}  // namespace kiln::ops
