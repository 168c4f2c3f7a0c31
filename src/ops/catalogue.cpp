#include "ops/catalogue.hpp"

#include "ops/norm/describe.hpp"

namespace kiln::ops {

std::vector<Operation> catalogue() {
  return {
      describe_layer_norm(),
      describe_rms_norm(),
  };
}

}  // namespace kiln::ops
