#include "ops/norm/backward_plan.hpp"

#include <algorithm>
#include <bit>

#include "core/format.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile norm_direct_file = shipped_file("norm/backward_direct.cu");
constexpr KernelFile norm_persistent_file = shipped_file("norm/backward_persistent.cu", Start::in_turn);
constexpr KernelFile norm_staged_file = shipped_file("norm/backward_staged.cu", Start::in_turn);
constexpr KernelFile norm_total_file = shipped_file("norm/backward_persistent.cu");

/// Up to here, reading the rows a second time from L2 costs less than writing and reading partial sums.
constexpr std::int64_t most_direct_rows = 256;

/// A persistent thread keeps two sums for each of its columns, in up to half of its registers.
constexpr std::int64_t usual_thread_columns = 16;

/// Teams within a warp take up to so many columns for each thread. More would spill.
constexpr std::int64_t short_thread_columns = 20;

/// Clusters of more than two blocks leave multiprocessors over, so their teams may run in so many waves.
constexpr std::int64_t most_cluster_waves = 4;

// The figures that follow were measured on an H100.

/// Shorter rows of 16 bits are bound by latency.
constexpr std::int64_t long_16_bit_cols = 4096;

/// More teams than this on a multiprocessor drift apart.
constexpr std::int64_t most_paced_teams = 6;

/// Teams of an odd number of warps reach a tenth less.
constexpr std::int64_t team_step = 64;

/// A multiprocessor should ask for this much in a round. With more, its teams drift apart.
constexpr std::int64_t best_round_bytes = 24'000;

/// A multiprocessor should read this much between two ticks of a team, or the team waits for the pacer's
/// counter.
constexpr std::int64_t least_tick_bytes = 40'000;

int most_blocks(const RowPlan& plan) {
  return norm_resident_threads / plan.block_threads();
}

RowPlan plan_for_columns(const RowProblem& rows, std::int64_t packs, std::int64_t thread_columns) {
  const std::int64_t most_slots =
      std::max(thread_columns / rows.pack_size, divide_up(packs, norm_resident_threads));
  const std::int64_t threads = divide_up(divide_up(packs, most_slots), team_step) * team_step;
  return rows.plan(threads, divide_up(packs, threads));
}

/// Packs of 8 bytes leave fewer lanes without work, and shorten the ends of an unaligned row.
RowPlan plan_short_persistent(RowProblem rows) {
  const bool is_in_packs = rows.is_in_packs();
  const bool is_16_bit = rows.widest_pack_size == 8;
  rows.alignment = is_in_packs ? Alignment::packs : Alignment::elements;
  if (is_16_bit || !is_in_packs) {
    rows.pack_size = std::min(rows.pack_size, rows.widest_pack_size / 2);
  }
  const std::int64_t threads =
      team_of_at_least(std::max<std::int64_t>(divide_up(rows.cols, short_thread_columns), is_16_bit ? 4 : 8));
  return rows.plan(threads, std::max<std::int64_t>(divide_up(rows.packs(), threads), 1));
}

RowPlan plan_block_team(const RowProblem& rows, std::int64_t packs) {
  const RowPlan usual = plan_for_columns(rows, packs, usual_thread_columns);

  // Long 16-bit rows leave no time for idle threads, so they take a third pack each if that keeps more busy.
  const RowPlan longer = plan_for_columns(rows, packs, usual_thread_columns * 3 / 2);
  const bool keeps_more_busy = most_blocks(longer) * usual.slots > most_blocks(usual) * longer.slots;
  return rows.pack_size == 8 && rows.cols >= long_16_bit_cols && keeps_more_busy ? longer : usual;
}

RowPlan plan_cluster_team(RowProblem rows, std::int64_t blocks) {
  const bool is_16_bit = rows.pack_size == 8;

  // Few large clusters run at once, and their number must be a multiple of the pack size.
  if (!rows.is_in_packs() && blocks >= max_cluster_blocks) {
    rows.alignment = Alignment::elements;
    rows.pack_size = 4;
  }

  // Two small blocks on a multiprocessor hide each other's waits, if their threads can hold the sums.
  constexpr std::int64_t small_block = norm_resident_threads / 2;
  constexpr std::int64_t most_thread_columns = 40;
  const std::int64_t packs = segment_packs(rows.packs(), static_cast<unsigned>(blocks));
  const std::int64_t small_slots = divide_up(packs, small_block);
  RowPlan plan = is_16_bit && small_slots * rows.pack_size <= most_thread_columns
                     ? rows.plan(small_block, small_slots)
                     : plan_block_team(rows, packs);
  plan.split = Split::cluster;
  plan.cluster = static_cast<std::uint8_t>(blocks);
  return plan;
}

RowPlan plan_persistent(const RowProblem& rows, const Gpu& gpu) {
  if (rows.cols <= warp_size * short_thread_columns) {
    return plan_short_persistent(rows);
  }

  // Clusters of a power of two of blocks leave the fewest multiprocessors over.
  const auto blocks =
      static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(divide_up(rows.cols, most_block_columns)));
  if (blocks > (gpu.has_clusters() ? rows.largest_cluster : 1)) {
    return rows.plan(norm_resident_threads, 0);
  }
  return blocks > 1 ? plan_cluster_team(rows, blocks) : plan_block_team(rows, rows.packs());
}

/// Returns what `Inputs` in kernels_src/norm/backward_persistent.cu takes.
std::int64_t persistent_shared_bytes(const NormGradientFormula& formula, const RowPlan& rows, int stages) {
  const bool has_mean = formula.kind == Norm::layer && formula.from == Saved::input;
  const std::int64_t per_stage = rows.queued_bytes(formula.dy) + rows.queued_bytes(formula.saved) +
                                 (formula.has_dsum ? rows.queued_bytes(formula.dx) : 0) + (has_mean ? 8 : 4);
  const std::int64_t parameters =
      (int{formula.has_weight} + int{formula.has_bias}) * rows.queued_bytes(formula.parameters);
  return stages == 0 ? 0 : rows.block_threads() * (stages * per_stage + parameters);
}

/// Plans a thread for each row, if the rows are odd and so short that teams would spend most of their time on
/// the ends. Rows of f32 take long enough to load to hide that.
std::optional<NormBackwardPlan> plan_staged(const NormBackwardOptions& options, const RowProblem& problem,
                                            const Gpu& gpu) {
  constexpr std::int64_t most_cols = 96;
  constexpr std::int64_t static_bytes = 3072;
  const NormGradientFormula& formula = options.formula;
  const bool has_one_type = formula.dy == formula.dx && formula.saved == formula.dx && !formula.has_dsum;
  const std::optional rows = plan_staged_rows(problem);
  if (!rows || problem.is_in_packs() || problem.cols > most_cols || !has_one_type ||
      formula.dx == DType::f32) {
    return std::nullopt;
  }

  NormBackwardPlan plan{
      {{norm_staged_file, "kiln::norm_backward_staged", formula, options.wants_dbias, options.cols, *rows},
       rows->launch_config(problem.rows, options.cols, 2 * size_of(formula.dx))},
      options,
      *rows};
  int blocks = norm_staged_blocks(options.cols);
  while (static_cast<std::int64_t>(plan.config.shared_bytes) + static_bytes > shared_bytes_for(blocks, gpu)) {
    --blocks;
  }
  plan.teams =
      std::min(plan.config.grid.x, std::int64_t{gpu.multiprocessors} * blocks) * rows->rows_per_block();
  return plan;
}

}  // namespace

std::string template_argument(const NormGradientFormula& formula) {
  return formatted("kiln::NormGradients<{}, kiln::Saved::{}, {}, {}, {}, {}, {}, {}, {}>",
                   template_argument(formula.kind), formula.from == Saved::input ? "input" : "output",
                   device_type(formula.saved), device_type(formula.parameters), device_type(formula.dy),
                   device_type(formula.dx), formula.has_weight, formula.has_bias, formula.has_dsum);
}

NormResidency::NormResidency(const NormBackwardOptions& options, const RowPlan& rows) {
  const NormGradientFormula& formula = options.formula;
  const std::size_t column_bytes =
      size_of(formula.dy) + size_of(formula.saved) + (formula.has_dsum ? size_of(formula.dx) : 0);
  block_round_bytes =
      divide_up(options.cols, rows.cluster) * rows.rows_per_block() * static_cast<std::int64_t>(column_bytes);

  const std::int64_t most = std::min<std::int64_t>(most_blocks(rows), most_paced_teams);
  // Short rows, and 16-bit ones of moderate length, are bound by latency, and need all the warps and a third
  // stage.
  const bool is_latency_bound =
      rows.rows_per_block() > 1 || (options.widest_pack() == 8 && options.cols < long_16_bit_cols);
  blocks = static_cast<int>(is_latency_bound ? most
                                             : std::clamp(divide_up(best_round_bytes, block_round_bytes),
                                                          divide_up(3 * most, 4), most));
  stages = is_latency_bound ? 3 : 2;

  // The counter takes only so many ticks a microsecond, so small teams tick less often too.
  const auto teams = static_cast<unsigned>(blocks * rows.rows_per_block());
  const auto rounds = static_cast<unsigned>(divide_up(least_tick_bytes, blocks * block_round_bytes));
  rounds_per_tick = std::max(std::bit_floor(teams / 2), std::bit_ceil(rounds));
}

NormBackwardPlan plan_norm_backward(const NormBackwardOptions& options, const Batch& batch, const Gpu& gpu) {
  const NormGradientFormula& formula = options.formula;
  const auto problem = RowProblem::of_width(batch, options.cols, options.widest_pack());
  if (!options.wants_sums() || batch.rows <= most_direct_rows) {
    // The blocks that add up columns cannot be part of clusters.
    const RowPlan rows =
        plan_fixed_width(problem, formula.has_dsum ? 3 : 2, options.wants_sums() ? Gpu() : gpu);
    return {{{norm_direct_file, "kiln::norm_backward_direct", formula, options.gradients, options.cols, rows},
             rows.launch_config(batch.rows, options.cols)},
            options,
            rows};
  }

  if (const std::optional staged = plan_staged(options, problem, gpu)) {
    return *staged;
  }

  const RowPlan rows = plan_persistent(problem, gpu);
  const NormResidency residency(options, rows);
  int stages = rows.slots > 0 ? residency.stages : 0;
  while (persistent_shared_bytes(formula, rows, stages) >
         shared_bytes_for(residency.blocks, gpu, rows.split)) {
    --stages;
  }

  NormBackwardPlan plan{
      {{norm_persistent_file, "kiln::norm_backward_persistent", formula, options.wants_dbias, options.cols,
        rows, stages, static_cast<int>(residency.rounds_per_tick)},
       {}},
      options,
      rows};
  const std::int64_t resident =
      std::int64_t{gpu.multiprocessors} * residency.blocks * rows.rows_per_block() / rows.cluster;
  const std::int64_t wanted = std::min(
      batch.rows,
      resident * (rows.cluster > 2 && rows.alignment == Alignment::elements ? most_cluster_waves : 1));

  // A context without such clusters runs as many teams, and may have longer packs.
  const bool has_odd_clusters = rows.cluster > 1 && rows.alignment == Alignment::elements;
  const std::int64_t multiple = has_odd_clusters ? problem.pack_size : plan.team_multiple();
  plan.teams = std::max<std::int64_t>(wanted / multiple, 1) * multiple;

  // In the end, the teams of a block add up their sums in shared memory.
  const std::int64_t sum_bytes =
      rows.rows_per_block() > 1 ? rows.rows_per_block() * options.cols * std::int64_t{sizeof(float)} : 0;
  plan.config = rows.launch_config(plan.teams, options.cols);
  plan.config.shared_bytes =
      static_cast<std::size_t>(std::max(persistent_shared_bytes(formula, rows, stages), sum_bytes));
  return plan;
}

std::int64_t NormBackwardPlan::teams_in_waves(std::int64_t row_count, std::int64_t resident) const {
  constexpr std::int64_t rounds_for_sums = 3;  // Writing a team's sums and reading them takes about so long.
  const auto rounds = [&](std::int64_t count) {
    return divide_up(count, std::max<std::int64_t>(resident, 1)) *
           (divide_up(row_count, count) + rounds_for_sums);
  };

  std::int64_t best = team_multiple();
  for (std::int64_t count = best; count <= teams; count += team_multiple()) {
    best = rounds(count) < rounds(best) ? count : best;
  }
  return best;
}

std::size_t most_scratch_bytes(const NormBackwardOptions& options, std::int64_t rows, const Gpu& gpu) {
  if (options.cols == 0) {
    return 0;
  }
  return std::max(plan_norm_backward(options, {rows, Alignment::packs}, gpu).scratch_bytes(),
                  plan_norm_backward(options, {rows, Alignment::elements}, gpu).scratch_bytes());
}

KernelName norm_total_kernel(const NormBackwardOptions& options) {
  return {norm_total_file, "kiln::norm_backward_total", options.gradients, options.wants_dbias};
}

unsigned column_depth(std::int64_t rows, int threads) {
  constexpr std::int64_t loads_in_flight = 8;
  constexpr unsigned least_width = 8;  // columns of a block, for whole 32-byte sectors of floats
  const auto all = static_cast<unsigned>(threads);
  const unsigned deepest = std::min(std::bit_floor(all / least_width), 1U << std::countr_zero(all));
  return std::bit_ceil(
      static_cast<unsigned>(std::min<std::int64_t>(divide_up(rows, loads_in_flight), deepest)));
}

}  // namespace kiln::ops
