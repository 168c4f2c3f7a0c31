#include "ops/common/row_plan.hpp"

#include <algorithm>
#include <bit>

#include "core/format.hpp"

namespace kiln::ops {
namespace {

// The figures were measured on an H100. They are within the limits of every supported GPU.

constexpr std::size_t access_bytes = 16;

/// Enough loads in flight to cover the memory's latency, in few enough registers for many blocks to share a
/// multiprocessor, so that some load while others add up.
constexpr std::int64_t usual_slots = 4;

/// A smaller team would use only part of each 128-byte line that it touches.
constexpr std::int64_t least_coalesced_team = 8;

constexpr int shared_block_threads = 128;

/// Past this team, giving each thread more beats adding threads, which leaves too few blocks resident. Only a
/// row that keeps a multiprocessor busy by itself gets a larger one.
constexpr std::int64_t largest_usual_team = 256;
constexpr std::int64_t most_packs_of_usual_team = 15 * largest_usual_team;
constexpr std::int64_t half_block = 512;
constexpr std::int64_t full_block = 1024;

/// Half of a multiprocessor's registers.
constexpr std::int64_t most_resident_packs = 8192;

constexpr cuda::Capability first_with_clusters{9, 0};
constexpr std::int64_t max_cluster_blocks = 8;  // that every such GPU allows

struct Bucket {
  std::int64_t threads;
  std::int64_t slots;

  [[nodiscard]] constexpr std::int64_t packs() const { return threads * slots; }
};

/// For run-time widths. Each holds a power of two of packs, which `problems_up_to` relies on.
constexpr std::array<Bucket, 7> buckets = {{{8, 2}, {16, 4}, {32, 4}, {64, 4}, {128, 4}, {256, 4}, {256, 8}}};
constexpr Bucket largest_bucket{half_block, 8};

/// A row of more packs than this is a long one.
constexpr std::int64_t most_packs_of_short_row = largest_usual_team * usual_slots;

RowPlan bucket_plan(const RowProblem& problem) {
  const Bucket bucket =
      *std::ranges::find_if(buckets, [&](Bucket it) { return problem.packs() <= it.packs(); });
  return problem.plan(bucket.threads, bucket.slots);
}

}  // namespace

int pack_size_for(std::initializer_list<DType> types) {
  return static_cast<int>(access_bytes / size_of(std::ranges::max(types, {}, size_of)));
}

Alignment alignment_of(std::initializer_list<const Rows*> tensors, int pack_size) {
  const bool aligned = std::ranges::all_of(tensors, [&](const Rows* rows) {
    return rows->aligned_to(
        std::min(size_of(rows->dtype) * static_cast<std::size_t>(pack_size), access_bytes));
  });
  return aligned ? Alignment::packs : Alignment::elements;
}

int RowPlan::rows_per_block() const {
  return threads <= warp_size ? shared_block_threads / threads : 1;
}

std::string RowPlan::layout() const {
  return formatted("kiln::RowLayout<{}, {}, {}, {}, {}, {}>", pack_size, threads, rows_per_block(), slots,
                   alignment == Alignment::packs, split != Split::never);
}

LaunchConfig RowPlan::launch_config(std::int64_t teams, std::int64_t cols) const {
  if (split == Split::never) {
    return {.grid = divide_up(teams, rows_per_block()), .block = threads * rows_per_block()};
  }
  const std::int64_t segments = divide_up(cols / pack_size, std::int64_t{slots} * threads);
  return {.grid = teams * segments, .block = threads, .cluster = split == Split::cluster ? segments : 1};
}

RowPlan RowProblem::plan(std::int64_t threads, std::int64_t slots, Split split) const {
  return {static_cast<std::int16_t>(pack_size), static_cast<std::int16_t>(threads),
          static_cast<std::int16_t>(slots), cols % pack_size == 0 ? alignment : Alignment::elements, split};
}

std::int64_t team_of_at_least(std::int64_t threads) {
  if (threads <= warp_size) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(threads)));
  }
  return divide_up(threads, warp_size) * warp_size;
}

RowPlan plan_fixed_width(const RowProblem& problem, int inputs) {
  const std::int64_t held = problem.packs() * inputs;
  if (held > most_resident_packs) {
    return problem.plan(full_block, 0);
  }

  std::int64_t threads = std::min(team_of_at_least(std::max(divide_up(held, usual_slots),
                                                            std::min(problem.packs(), least_coalesced_team))),
                                  largest_usual_team);
  if (held > most_packs_of_usual_team) {
    // Loading the parameters skewed takes more warps to hide.
    threads = problem.plan(0, 0).alignment == Alignment::packs ? half_block : full_block;
  }
  return problem.plan(threads, std::max<std::int64_t>(divide_up(problem.packs(), threads), 1));
}

RowPlan plan_any_width(const RowProblem& problem, cuda::Capability gpu) {
  if (problem.packs() <= buckets.back().packs()) {
    return bucket_plan(problem);
  }

  if (gpu >= first_with_clusters) {
    for (const Bucket bucket : {buckets.back(), largest_bucket}) {
      if (problem.packs() <= max_cluster_blocks * bucket.packs()) {
        return problem.plan(bucket.threads, bucket.slots, Split::cluster);
      }
    }
  } else if (problem.packs() <= largest_bucket.packs()) {
    return problem.plan(largest_bucket.threads, largest_bucket.slots);
  }
  return problem.plan(full_block, 0);
}

RowPlan plan_element_wise(const RowProblem& problem) {
  if (problem.packs() <= most_packs_of_short_row) {
    return bucket_plan(problem);
  }
  return problem.plan(largest_usual_team, usual_slots, Split::independent);
}

RowPlan plan_one_pass(const RowProblem& problem) {
  if (problem.packs() <= most_packs_of_short_row) {
    return bucket_plan(problem);
  }
  return problem.plan(problem.packs() <= largest_bucket.packs() ? largest_usual_team : full_block, 0);
}

std::vector<RowProblem> problems_up_to(std::int64_t max_cols, int pack_size) {
  std::vector<RowProblem> problems;
  for (std::int64_t cols = pack_size; cols / 2 < max_cols; cols *= 2) {
    for (const Alignment alignment : all_alignments) {
      problems.push_back({cols, pack_size, alignment});
    }
  }
  return problems;
}

}  // namespace kiln::ops
