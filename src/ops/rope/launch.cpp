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
                  {{pass == Pass::forward ? "x" : "dy", params.x},
                   {pass == Pass::forward ? "y" : "dx", params.y},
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

void rope_backward(Runtime& runtime, const RopeBackwardArgs& args, StreamRef stream) {
  launch_rope(runtime, Pass::backward,
              {args.dy, args.dx, args.angles, args.cos, args.sin, args.offsets, args.pairing, args.status},
              stream);
}

}  // namespace kiln::ops
