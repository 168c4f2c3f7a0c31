#include <kiln/ops/rope.hpp>

#include "ops/common/call.hpp"
#include "ops/rope/check.hpp"
#include "ops/rope/describe.hpp"

namespace kiln::ops {
namespace {

void launch_rope(Runtime& runtime, Pass pass, const RopeArgs& args, StreamRef stream) {
  const auto [options, alignment, params] = check_rope(pass, args);
  if (args.x.size() == 0) {
    return;
  }

  const Call call(runtime, stream, {rope_name(pass), options},
                  {{"x", params.x},
                   {"y", params.y},
                   {"angles", args.angles.data()},
                   {"cos", args.cos.data()},
                   {"sin", params.sines},
                   {"offsets", params.offsets},
                   {"status", params.status}});
  const RopeVariant variant = choose_rope(options, alignment);
  call.launch(variant, variant.launch_config(params), params);
}

}  // namespace

void rope(Runtime& runtime, const RopeArgs& args, StreamRef stream) {
  launch_rope(runtime, Pass::forward, args, stream);
}

void rope_backward(Runtime& runtime, const RopeArgs& args, StreamRef stream) {
  launch_rope(runtime, Pass::backward, args, stream);
}

}  // namespace kiln::ops
