// The host passes these parameters to the sampling kernel, and both compile this file.
#pragma once

#include "common/index_params.hpp"
#include "common/random_params.hpp"

namespace kiln {

struct SampleParams {
  const void* logits;
  Indices tokens;
  int* status;
  long long rows;
  long long cols;
  long long stride;
  RandomParams random;
  float temperature;
  float top_k;  ///< 0 for all
  float top_p;
};

}  // namespace kiln
