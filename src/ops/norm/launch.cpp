#include <kiln/ops/norm.hpp>

#include "ops/common/call.hpp"
#include "ops/common/column_sum.hpp"
#include "ops/common/scratch.hpp"
#include "ops/norm/check.hpp"
#include "ops/norm/choose.hpp"

namespace kiln::ops {
namespace {

void launch_norm(Runtime& runtime, const CheckedNorm& checked, StreamRef stream) {
  const auto& [options, cols, alignment, params] = checked;
  if (params.rows == 0 || cols == 0) {
    return;
  }

  const Call call(runtime, stream, name_of(options.kind),
                  {{"x", params.x},
                   {"residual", params.residual},
                   {"weight", params.weight},
                   {"bias", params.bias},
                   {"y", params.y},
                   {"sum", params.sum},
                   {"mean", params.mean},
                   {"rstd", params.rstd}});
  const NormVariant variant = choose_norm(options, cols, alignment);
  call.launch(variant, variant.plan.launch_config(params.rows, cols), params);
}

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

std::size_t partials_bytes(const NormBackwardVariant& variant, std::int64_t teams) {
  return static_cast<std::size_t>(variant.options.gradients * teams * variant.cols) * sizeof(float);
}

/// The most that any alignment needs, so that the answer holds wherever the tensors lie.
std::size_t norm_workspace_bytes(Runtime& runtime, Norm kind, const LayerNormBackwardArgs& args,
                                 StreamRef stream) {
  const CheckedNormBackward checked = check_norm_backward(kind, args);
  const int multiprocessors = Call(runtime, stream, backward_name_of(kind), {}).device().multiprocessors;
  std::size_t bytes = 0;
  for (const Alignment alignment : all_alignments) {
    const NormBackwardVariant variant = choose_norm_backward(checked.options, checked.cols, alignment);
    bytes = std::max(bytes, partials_bytes(variant, variant.teams(checked.params.rows, multiprocessors)));
  }
  return bytes;
}

void launch_norm_backward(Runtime& runtime, Norm kind, const LayerNormBackwardArgs& args, StreamRef stream) {
  auto [options, cols, alignment, params] = check_norm_backward(kind, args);
  if (cols == 0 || (params.rows == 0 && options.gradients == 0)) {
    return;
  }

  const Call call(runtime, stream, backward_name_of(kind),
                  {{"dy", params.dy},
                   {"x or y", params.saved},
                   {"weight", params.weight},
                   {"bias", params.bias},
                   {"dsum", params.dsum},
                   {"mean", params.mean},
                   {"rstd", params.rstd},
                   {"dx", params.dx},
                   {"dweight", args.dweight.data()},
                   {"dbias", args.dbias.data()},
                   {"workspace", args.workspace.data}});
  const NormBackwardVariant variant = choose_norm_backward(options, cols, alignment);
  params.teams = variant.teams(params.rows, call.device().multiprocessors);
  const Scratch partials(call, args.workspace, partials_bytes(variant, params.teams));
  params.partials = partials.floats();

  if (params.rows > 0) {
    call.launch(variant, variant.plan.launch_config(params.teams, cols), params);
  }
  // Over no rows, the sums are zero.
  if (options.gradients > 0) {
    const ColumnSumParams sums{params.partials, args.dweight.data(), args.dbias.data(), params.teams, cols};
    const DType type = (args.dweight.has_value() ? args.dweight : args.dbias).dtype();
    call.launch(ColumnSumVariant{type}, ColumnSumVariant::launch_config(sums), sums);
  }
}

}  // namespace

void layer_norm(Runtime& runtime, const LayerNormArgs& args, StreamRef stream) {
  launch_norm(runtime, check_layer_norm(args), stream);
}

void rms_norm(Runtime& runtime, const RmsNormArgs& args, StreamRef stream) {
  launch_norm(runtime, check_rms_norm(args), stream);
}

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
