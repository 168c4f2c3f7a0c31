// What the host passes to the softmax kernels. Both sides compile this file.
#pragma once

namespace kiln {

struct SoftmaxParams {
  const void* input;  ///< x; backward, y
  const void* dy;     ///< backward only
  const void* mask;   ///< forward only
  void* output;       ///< y; backward, dx
  long long rows;
  long long cols;
  long long input_stride;
  long long dy_stride;
  long long output_stride;

  // Rows are [batch, heads, queries]. The mask has a stride for each, which is 0 where it is shared.
  long long heads;
  long long queries;
  long long mask_batch_stride;
  long long mask_head_stride;
  long long mask_query_stride;
  float scale;
};

}  // namespace kiln
