#include <kiln/ops/norm.hpp>

#include "ops/common/call.hpp"
#include "ops/norm/check.hpp"
#include "ops/norm/describe.hpp"

namespace kiln::ops {
namespace {

void launch_norm(Runtime& runtime, const CheckedNorm& checked, StreamRef stream) {
  const auto& [options, cols, alignment, params] = checked;
  if (params.rows == 0 || cols == 0) {
    return;
  }

  const Call call(runtime, stream, {name_of(options.kind), options, cols},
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

}  // namespace

void layer_norm(Runtime& runtime, const LayerNormArgs& args, StreamRef stream) {
  launch_norm(runtime, check_layer_norm(args), stream);
}

void rms_norm(Runtime& runtime, const RmsNormArgs& args, StreamRef stream) {
  launch_norm(runtime, check_rms_norm(args), stream);
}

}  // namespace kiln::ops
