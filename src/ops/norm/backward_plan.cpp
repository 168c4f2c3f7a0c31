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

RowPlan plan_persistent(const RowProblem& rows, const Gpu& gpu) {
  if (rows.cols <= warp_size * short_thread_columns) {
    return plan_short_persistent(rows);
  }

  const std::int64_t blocks = divide_up(rows.cols, most_block_columns);
  if (blocks > (gpu.has_clusters() ? rows.largest_cluster : 1)) {
    return rows.plan(norm_resident_threads, 0);
  }

  const std::int64_t packs = blocks > 1 ? segment_packs(rows.packs(), static_cast<unsigned>(blocks))
                                        : std::max<std::int64_t>(rows.packs(), 1);
  RowPlan plan = plan_for_columns(rows, packs, usual_thread_columns);

  // 16-bit rows leave no time for idle threads, so they take a third pack each if that keeps more busy.
  const RowPlan longer = plan_for_columns(rows, packs, usual_thread_columns * 3 / 2);
  if (rows.pack_size == 8 && most_blocks(longer) * plan.slots > most_blocks(plan) * longer.slots) {
    plan = longer;
  }
  if (blocks > 1) {
    plan.split = Split::cluster;
    plan.cluster = static_cast<std::uint8_t>(blocks);
  }
  return plan;
}

/// Returns what `Inputs` in kernels_src/norm/backward_persistent.cu takes.
std::int64_t persistent_shared_bytes(const NormGradientFormula& formula, const RowPlan& rows, int stages) {
  const std::int64_t edge_words =
      rows.alignment == Alignment::packs ? 0 : divide_up(longest_edge(rows.pack_size), rows.threads);
  const auto row_bytes = [&](DType type) {
    return std::int64_t{rows.slots} * rows.pack_size * static_cast<std::int64_t>(size_of(type)) +
           4 * edge_words;
  };

  const bool has_mean = formula.kind == Norm::layer && formula.from == Saved::input;
  const std::int64_t per_stage = row_bytes(formula.dy) + row_bytes(formula.saved) +
                                 (formula.has_dsum ? row_bytes(formula.dx) : 0) + (has_mean ? 8 : 4);
  const std::int64_t parameters =
      (int{formula.has_weight} + int{formula.has_bias}) * row_bytes(formula.parameters);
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
  int blocks = norm_staged_blocks;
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

  const std::int64_t most = most_blocks(rows);
  // Short rows, and 16-bit ones of moderate length, are bound by latency, and need all the warps and a third
  // stage.
  const bool is_latency_bound =
      rows.rows_per_block() > 1 || (options.widest_pack() == 8 && options.cols < 4096);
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
  plan.teams = std::max<std::int64_t>(wanted / plan.team_multiple(), 1) * plan.team_multiple();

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
