// What the host passes to the norm kernels. Both sides compile this file.
#pragma once

namespace kiln {

enum class Norm : unsigned char { layer, rms };

struct NormForwardParams {
  const void* x;
  const void* weight;
  const void* bias;
  void* y;
  float* mean;  ///< null unless wanted
  float* rstd;  ///< null unless wanted
  long long rows;
  long long x_stride;  ///< elements from one row to the next
  long long y_stride;
  float eps;
};

}  // namespace kiln
