// The host passes these parameters to the softmax kernels, and both compile this file.
#pragma once

#include "common/dropout_params.hpp"
#include "common/mask_kind.hpp"

namespace kiln {

struct SoftmaxParams {
  const void* input;  ///< x; backward, y
  const void* dy;     ///< backward only
  const void* mask;   ///< forward only
  void* output;       ///< y; backward, dx
  void* dropped;      ///< forward only
  long long rows;
  long long cols;
  long long input_stride;
  long long dy_stride;
  long long output_stride;
  long long dropped_stride;
  long long rows_ahead;  ///< if not 0, a cluster of the backward pass prefetches the row so much later

  // Rows are [batch, heads, queries]. The mask has a stride for each, which is 0 where it is shared.
  long long heads;
  long long queries;
  long long mask_batch_stride;
  long long mask_head_stride;
  long long mask_query_stride;

  // Forward, the scale is `exact_scale * rate / log2(e)`.
  float exact_scale;  ///< 0, or a signed power of two of at most 1, so that products with it are exact
  float rate;         ///< at least log2(e), so that a difference of scores that overflows is rightly 0 in y
  float mask_scale;   ///< log2(e) / rate, for an additive mask, with which `exact_scale` need not be exact
  float twice_scale;  ///< backward only

  DropoutParams dropout;
};

}  // namespace kiln
