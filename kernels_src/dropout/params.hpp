// The host passes these parameters to the dropout kernel, and both compile this file.
#pragma once

#include "common/dropout_params.hpp"

namespace kiln {

enum : int {
  dropout_threads = 256,
  dropout_run = 8,  ///< One draw decides on so many neighbouring elements.
  dropout_slots = 2,
};

struct DropElementsParams {
  const void* x;
  const void* residual;  ///< optional
  void* y;
  long long count;
  DropoutParams dropout;
};

}  // namespace kiln
