#include <algorithm>

#include <kiln/ops/norm.hpp>

#include "ops/common/call.hpp"
#include "ops/common/scratch.hpp"
#include "ops/norm/check.hpp"

namespace kiln::ops {
namespace {

LayerNormBackwardArgs as_layer_norm(const RmsNormBackwardArgs& args) {
  return {.dy = args.dy,
          .x = args.x,
          .y = args.y,
          .weight = args.weight,
          .rstd = args.rstd,
          .dx = args.dx,
          .dweight = args.dweight,
          .dsum = args.dsum,
          .eps = args.eps,
          .axes = args.axes,
          .workspace = args.workspace};
}

void launch_direct(const Call& call, const NormBackwardVariant& variant, NormBackwardParams params) {
  LaunchConfig config = variant.plan.launch_config(params.rows, params.cols);
  if (!variant.options.wants_sums()) {
    call.launch(variant, config, params);
    return;
  }

  params.depth = column_depth(params.rows, variant.plan.block_threads());
  const std::int64_t column_blocks = divide_up(params.cols, variant.plan.block_threads() / params.depth);
  if (params.rows > 0 && (params.dx == params.dy || params.dx == params.saved)) {
    // The sums have to read their inputs before dx overwrites one.
    NormBackwardParams sums_alone = params;
    sums_alone.dx = nullptr;
    call.launch(variant, {.grid = {column_blocks, 2}, .block = config.block}, sums_alone);
  } else {
    config.grid = {std::max(config.grid.x, column_blocks), 2};
  }
  call.launch(variant, config, params);
}

/// The teams' sums, and after them the pacer's counter.
std::int64_t partial_count(const NormBackwardVariant& variant, std::int64_t teams) {
  return (variant.options.wants_dbias ? 2 : 1) * teams * variant.cols;
}

std::size_t scratch_bytes(const NormBackwardVariant& variant, std::int64_t rows, const Call& call) {
  if (variant.is_persistent == 0) {
    return 0;
  }
  const std::int64_t teams = variant.teams(rows, call.device().multiprocessors);
  return static_cast<std::size_t>(partial_count(variant, teams) + 1) * sizeof(float);
}

void launch_persistent(const Call& call, const NormBackwardVariant& variant, NormBackwardParams params,
                       float* scratch) {
  params.teams = variant.teams(params.rows, call.device().multiprocessors);
  params.whole_rounds = static_cast<unsigned>(params.rows / params.teams);
  params.rows_left_over = static_cast<unsigned>(params.rows % params.teams);
  params.inverse_teams = 1 / static_cast<float>(params.teams);
  params.partials = scratch;
  params.pace = params.whole_rounds > 1
                    ? reinterpret_cast<unsigned*>(scratch + partial_count(variant, params.teams))
                    : nullptr;
  params.depth = column_depth(params.teams, norm_total_threads);

  LaunchConfig config = variant.plan.launch_config(params.teams, params.cols);
  config.shared_bytes = static_cast<std::size_t>(variant.shared_bytes());
  call.launch(variant, config, params);
  call.launch(
      NormTotalVariant{variant.options.gradients, variant.options.wants_dbias},
      {.grid = divide_up(params.cols, norm_total_threads / params.depth), .block = norm_total_threads},
      params);
}

void launch_norm_backward(Runtime& runtime, Norm kind, const LayerNormBackwardArgs& args, StreamRef stream) {
  const auto [options, rows, params] = check_norm_backward(kind, args);
  // Over no rows, the sums are still to be made zero.
  if (rows.cols == 0 || (rows.rows == 0 && !options.wants_sums())) {
    return;
  }

  const Call call(runtime, stream, backward_name_of(kind),
                  {{"dy", params.dy},
                   {options.from == Saved::input ? "x" : "y", params.saved},
                   {"weight", params.weight},
                   {"bias", params.bias},
                   {"dsum", params.dsum},
                   {"mean", params.mean},
                   {"rstd", params.rstd},
                   {"dx", params.dx},
                   {"dweight", params.dweight},
                   {"dbias", params.dbias},
                   {"workspace", args.workspace.data}});
  const NormBackwardVariant variant = choose_norm_backward(options, rows, call.device().capability);
  if (variant.is_persistent != 0) {
    const Scratch scratch(call, args.workspace, scratch_bytes(variant, rows.rows, call));
    launch_persistent(call, variant, params, scratch.floats());
  } else {
    launch_direct(call, variant, params);
  }
}

/// The most that any alignment needs, so that the answer holds wherever the tensors lie.
std::size_t norm_workspace_bytes(Runtime& runtime, Norm kind, const LayerNormBackwardArgs& args,
                                 StreamRef stream) {
  auto [options, rows, params] = check_norm_backward(kind, args);
  const Call call(runtime, stream, backward_name_of(kind), {});
  std::size_t bytes = 0;
  for (const Alignment alignment : all_alignments) {
    rows.alignment = alignment;
    bytes = std::max(
        bytes, scratch_bytes(choose_norm_backward(options, rows, call.device().capability), rows.rows, call));
  }
  return bytes;
}

}  // namespace

void layer_norm_backward(Runtime& runtime, const LayerNormBackwardArgs& args, StreamRef stream) {
  launch_norm_backward(runtime, Norm::layer, args, stream);
}

void rms_norm_backward(Runtime& runtime, const RmsNormBackwardArgs& args, StreamRef stream) {
  launch_norm_backward(runtime, Norm::rms, as_layer_norm(args), stream);
}

std::size_t workspace_bytes(Runtime& runtime, const LayerNormBackwardArgs& args, StreamRef stream) {
  return norm_workspace_bytes(runtime, Norm::layer, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const RmsNormBackwardArgs& args, StreamRef stream) {
  return norm_workspace_bytes(runtime, Norm::rms, as_layer_norm(args), stream);
}

}  // namespace kiln::ops
