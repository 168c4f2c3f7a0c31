#include "ops/common/row_plan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "core/format.hpp"

namespace kiln::ops {
namespace {

// The figures were measured on an H100. They are within the limits of every supported GPU.

/// So many loads in flight cover the memory's latency. They take few enough registers for many blocks to
/// share a multiprocessor, so that some load while others add up.
constexpr std::int64_t usual_slots = 4;

/// An H200 starts at most 0.8 blocks a nanosecond, so a block must move 6 KB to keep up with the memory.
/// Short rows therefore share a block, and are spread over as few threads as can hold so many packs each.
/// That also spreads each thread's fixed work over more elements.
constexpr std::int64_t short_row_slots = 5;
constexpr int shared_block_threads = 128;

/// Past this team, giving each thread more beats adding threads, which leaves too few blocks resident. Only a
/// row that keeps a multiprocessor busy by itself gets a larger one.
constexpr std::int64_t largest_usual_team = 256;
constexpr std::int64_t most_packs_of_usual_team = 15 * largest_usual_team;
constexpr std::int64_t half_block = 512;
constexpr std::int64_t full_block = 1024;

/// So many packs take half of a multiprocessor's registers.
constexpr std::int64_t most_resident_packs = 8192;

constexpr std::int64_t shortest_bucket = 64;

struct Bucket {
  std::int64_t threads;
  std::int64_t slots;

  [[nodiscard]] constexpr std::int64_t packs() const { return threads * slots; }
};

/// A width that is known only at run time falls into one of these, unless it is short. Each holds a power of
/// two of packs, which `widths_up_to` relies on.
constexpr std::array<Bucket, 5> buckets = {{{32, 8}, {128, 4}, {256, 4}, {256, 8}, {half_block, 8}}};

/// With fewer blocks of long rows on a multiprocessor, too often none is loading. With more, the blocks are
/// small, and spend too much of their time on the cluster's barrier.
constexpr int blocks_of_long_rows = 3;

/// A GPU has about this many multiprocessors.
constexpr std::int64_t blocks_for_all = 128;

RowPlan bucket_plan(const RowProblem& problem) {
  if (problem.cols <= warp_size * usual_slots * problem.pack_size) {
    RowProblem rounded = problem;
    rounded.alignment = problem.is_in_packs() ? Alignment::packs : Alignment::elements;
    rounded.cols =
        static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(problem.cols, shortest_bucket)));
    return plan_short_rows(rounded, usual_slots * problem.pack_size);
  }

  const Bucket bucket =
      *std::ranges::find_if(buckets, [&](Bucket it) { return problem.packs() <= it.packs(); });
  return problem.plan(bucket.threads, bucket.slots);
}

/// Returns the cluster that lets a few long rows use the whole GPU.
std::int64_t cluster_to_fill_gpu(const RowProblem& problem) {
  return std::clamp<std::int64_t>(blocks_for_all / std::max<std::int64_t>(problem.rows, 1), 1,
                                  max_cluster_blocks);
}

std::int64_t segment_bytes(std::int64_t cols, int pack_size, std::int64_t segments,
                           std::size_t column_bytes) {
  return segment_packs(cols / pack_size, static_cast<unsigned>(segments)) * pack_size *
         static_cast<std::int64_t>(column_bytes);
}

/// Spreads a row that no block's registers hold over a cluster, or else reads it again in each pass.
RowPlan plan_long_rows(const RowProblem& problem, int inputs, const Gpu& gpu) {
  constexpr std::int64_t held_slots = 8;
  const std::int64_t blocks = std::min<std::int64_t>(
      divide_up(problem.packs() * inputs, largest_usual_team * held_slots), max_row_blocks);
  const std::int64_t packs = segment_packs(problem.packs(), static_cast<unsigned>(blocks));
  if (!gpu.has_clusters() || blocks > problem.largest_cluster || packs * inputs > half_block * held_slots) {
    return problem.plan(full_block, 0);
  }

  const std::int64_t threads = packs * inputs > most_packs_of_usual_team ? half_block : largest_usual_team;
  RowPlan plan = problem.plan(threads, divide_up(packs, threads));
  plan.split = Split::cluster;
  plan.cluster = static_cast<std::uint8_t>(blocks);
  return plan;
}

}  // namespace

int RowPlan::rows_per_block() const {
  return threads <= warp_size ? shared_block_threads / threads : 1;
}

std::int64_t RowPlan::queued_bytes(DType dtype) const {
  const std::int64_t edge_words =
      alignment == Alignment::packs ? 0 : divide_up(longest_edge(pack_size), threads);
  return std::int64_t{slots} * pack_size * static_cast<std::int64_t>(size_of(dtype)) + 4 * edge_words;
}

std::string template_argument(const RowPlan& plan) {
  constexpr std::array<std::string_view, 3> splits = {"never", "cluster", "independent"};
  constexpr std::array<std::string_view, 4> keeps = {"registers", "shared_memory", "nowhere", "staged"};
  return formatted("kiln::RowLayout<{}, {}, {}, {}, {}, kiln::Split::{}, kiln::Keep::{}>", plan.pack_size,
                   plan.threads, plan.rows_per_block(), plan.slots, plan.alignment == Alignment::packs,
                   splits.at(static_cast<std::size_t>(plan.split)),
                   keeps.at(static_cast<std::size_t>(plan.keep)));
}

LaunchConfig RowPlan::launch_config(std::int64_t teams, std::int64_t cols, std::size_t column_bytes) const {
  const std::int64_t segments =
      split == Split::independent ? divide_up(cols / pack_size, std::int64_t{slots} * threads) : cluster;
  std::int64_t shared_bytes = 0;
  if (keep == Keep::shared_memory) {
    shared_bytes = segment_bytes(cols, pack_size, segments, column_bytes);
  } else if (keep == Keep::staged) {
    shared_bytes = rows_per_block() * cols * static_cast<std::int64_t>(column_bytes);
  }
  return {.grid = divide_up(teams, rows_per_block()) * segments,
          .block = block_threads(),
          .cluster = cluster,
          .shared_bytes = static_cast<std::size_t>(shared_bytes)};
}

RowPlan RowProblem::plan(std::int64_t threads, std::int64_t slots) const {
  return {.threads = static_cast<std::int16_t>(threads),
          .slots = static_cast<std::uint8_t>(slots),
          .pack_size = static_cast<std::uint8_t>(pack_size),
          .alignment = is_in_packs() ? Alignment::packs : Alignment::elements,
          .keep = slots > 0 ? Keep::registers : Keep::nowhere};
}

std::int64_t shared_bytes_for(int blocks, const Gpu& gpu, Split split) {
  // The driver takes a kibibyte of each block, and the reductions take the rest.
  const std::int64_t taken_per_block = 1024 + (split == Split::cluster ? 1280 : 768);
  std::int64_t kibibytes = gpu.major < 8 ? 64 : 100;
  if (gpu.major == 8 && (gpu.minor == 0 || gpu.minor == 7)) {
    kibibytes = 164;
  } else if (gpu.major >= 9 && gpu.major <= 11) {
    kibibytes = 228;
  }
  return kibibytes * 1024 / blocks - taken_per_block;
}

std::int64_t team_of_at_least(std::int64_t threads) {
  if (threads <= warp_size) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(threads)));
  }
  return divide_up(threads, warp_size) * warp_size;
}

int pack_size_for_width(std::int64_t cols, int widest) {
  const auto dividing = static_cast<int>(std::gcd<std::int64_t>(cols, widest));
  return (dividing >= 4 && cols <= 1024) || (dividing == 2 && cols <= 128) ? dividing : widest;
}

RowPlan plan_short_rows(RowProblem problem, std::int64_t thread_columns, Stores stores) {
  // The single elements at the ends of an unaligned row are three packs' worth, so smaller packs pay. With
  // few threads to a row, each store of a warp would touch too many cache lines.
  std::int64_t least_team = 2;
  if (!problem.is_in_packs()) {
    problem.alignment = Alignment::elements;
    problem.pack_size =
        std::clamp(problem.cols <= shortest_bucket ? 2 : 4, problem.least_pack_size, problem.pack_size);
    least_team = stores == Stores::row ? 2 * problem.pack_size : 2;
  } else if (problem.pack_size == 2) {
    least_team = 4;
  }
  const std::int64_t threads = team_of_at_least(
      std::clamp<std::int64_t>(divide_up(problem.cols, thread_columns), least_team, warp_size));
  return problem.plan(threads, std::max<std::int64_t>(divide_up(problem.packs(), threads), 1));
}

std::optional<RowPlan> plan_staged_rows(RowProblem problem) {
  // Longer rows leave too few blocks resident, and an even number of packs puts many on the same banks. With
  // few rows, one thread's walk along its row would be most of the time.
  constexpr std::int64_t most_packs = 17;
  if (problem.rows < least_staged_rows || problem.cols > most_packs * problem.widest_pack_size ||
      problem.cols % (std::int64_t{2} * problem.widest_pack_size) == 0) {
    return std::nullopt;
  }
  if (!problem.is_in_packs()) {
    problem.alignment = Alignment::elements;
    problem.pack_size = 2;
  }
  RowPlan plan = problem.plan(1, 0);
  plan.keep = Keep::staged;
  return plan;
}

std::optional<RowPlan> plan_staged_odd_rows(const RowProblem& problem) {
  return problem.cols % problem.widest_pack_size != 0 ? plan_staged_rows(problem) : std::nullopt;
}

RowPlan plan_fixed_width(const RowProblem& problem, int inputs, const Gpu& gpu) {
  const std::int64_t held = problem.packs() * inputs;
  if (held > most_resident_packs) {
    return plan_long_rows(problem, inputs, gpu);
  }
  const std::int64_t thread_columns = short_row_slots * problem.widest_pack_size / inputs;
  if (problem.cols <= warp_size * thread_columns) {
    return plan_short_rows(problem, thread_columns);
  }

  std::int64_t threads = std::min(team_of_at_least(divide_up(held, usual_slots)), largest_usual_team);
  if (held > most_packs_of_usual_team) {
    // Loading the parameters skewed takes more warps to hide.
    threads = problem.is_in_packs() ? half_block : full_block;
  }
  return problem.plan(threads, std::max<std::int64_t>(divide_up(problem.packs(), threads), 1));
}

RowPlan plan_any_width(const RowProblem& problem, std::size_t column_bytes, const Gpu& gpu) {
  // The largest bucket has the registers for one input of a usual size.
  if (problem.packs() * static_cast<std::int64_t>(column_bytes * problem.pack_size / access_bytes) <=
      buckets.back().packs()) {
    return bucket_plan(problem);
  }

  RowPlan plan = problem.plan(gpu.has_clusters() ? largest_usual_team : half_block, 0);
  plan.keep = Keep::shared_memory;
  if (gpu.has_clusters()) {
    const std::int64_t needed = divide_up(problem.cols * static_cast<std::int64_t>(column_bytes),
                                          shared_bytes_for(blocks_of_long_rows, gpu, Split::cluster));
    plan.split = Split::cluster;
    plan.cluster = static_cast<std::uint8_t>(
        std::min<std::int64_t>(std::max(needed, cluster_to_fill_gpu(problem)), problem.largest_cluster));
  }

  const bool fits = segment_bytes(problem.cols, problem.pack_size, plan.cluster, column_bytes) <=
                    shared_bytes_for(1, gpu, plan.split);
  return fits ? plan : problem.plan(full_block, 0);
}

RowPlan plan_element_wise(const RowProblem& problem) {
  if (problem.packs() <= largest_usual_team * usual_slots) {
    return bucket_plan(problem);
  }
  RowPlan plan = problem.plan(largest_usual_team, usual_slots);
  plan.split = Split::independent;
  return plan;
}

RowPlan plan_one_pass(const RowProblem& problem, const Gpu& gpu) {
  // With no stores to share the bus, it takes twice the loads in flight to fill it.
  constexpr std::int64_t slots = 2 * usual_slots;
  if (problem.packs() <= warp_size * slots) {
    return plan_short_rows(problem, slots * problem.widest_pack_size, Stores::nothing);
  }
  if (problem.packs() <= warp_size * slots * 3 / 2) {
    return problem.plan(warp_size, divide_up(problem.packs(), warp_size));
  }
  if (problem.packs() <= largest_usual_team * slots) {
    return problem.plan(team_of_at_least(divide_up(problem.packs(), slots)), slots);
  }

  const bool spreads = gpu.has_clusters() && cluster_to_fill_gpu(problem) > 1;
  RowPlan plan =
      problem.plan(spreads || problem.packs() > half_block * slots ? half_block : largest_usual_team, 0);
  if (spreads) {
    plan.split = Split::cluster;
    plan.cluster = static_cast<std::uint8_t>(
        std::min<std::int64_t>(cluster_to_fill_gpu(problem), problem.largest_cluster));
  }
  return plan;
}

std::vector<std::int64_t> widths_up_to(std::int64_t max_cols, int pack_size) {
  // The plan changes just past a power of two of packs, and once more where shared memory ends.
  const std::int64_t most_packs = std::max<std::int64_t>(divide_up(max_cols, pack_size), 1);
  std::vector<std::int64_t> widths = {most_packs * pack_size};
  for (std::int64_t packs = 1; packs < most_packs; packs *= 2) {
    widths.push_back((packs + 1) * pack_size);
  }
  return widths;
}

}  // namespace kiln::ops
