// The host tells kernels how to drop elements in this struct, and both compile this file.
#pragma once

#include "common/random_params.hpp"

namespace kiln {

enum : int { dropout_bits = 15 };  // Each element draws a number of so many bits.

struct DropoutParams {
  RandomParams random;
  unsigned dropped_below;  ///< an element is dropped if its number is below this
  float kept_share;        ///< 1 - the chance of being dropped
  float kept_scale;        ///< the reciprocal of that, or 0 if nothing is kept
};

}  // namespace kiln
