#include "ops/catalogue.hpp"

#include "ops/loss/describe.hpp"
#include "ops/norm/describe.hpp"
#include "ops/rope/describe.hpp"
#include "ops/softmax/describe.hpp"

namespace kiln::ops {

std::vector<Operation> catalogue() {
  return {
      describe_layer_norm(),
      describe_rms_norm(),
      describe_layer_norm_backward(),
      describe_rms_norm_backward(),
      describe_softmax(),
      describe_softmax_backward(),
      describe_cross_entropy(),
      describe_cross_entropy_backward(),
      describe_focal_loss(),
      describe_rope(),
      describe_rope_backward(),
  };
}

}  // namespace kiln::ops
