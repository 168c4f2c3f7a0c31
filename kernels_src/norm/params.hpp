// The host passes these parameters to the norm kernels, and both compile this file. A stride is the number of
// elements from one row to the next.
#pragma once

namespace kiln {

enum class Norm : unsigned char { layer, rms };

struct NormForwardParams {
  const void* x;
  const void* residual;
  const void* weight;
  const void* bias;
  void* y;
  void* sum;    ///< null unless wanted
  float* mean;  ///< null unless wanted
  float* rstd;  ///< null unless wanted
  long long rows;
  long long x_stride;
  long long residual_stride;
  long long y_stride;
  long long sum_stride;
  long long rows_ahead;  ///< a cluster prefetches the row that is so much later, and takes it if it loops
  float eps;
};

enum : int {
  /// The persistent kernel has at most this many threads on a multiprocessor, so that each can have 128
  /// registers.
  norm_resident_threads = 512,
  norm_total_threads = 512,
};

/// Returns the most blocks of the staged kernel on a multiprocessor. Longer rows fill its shared memory
/// sooner.
constexpr int norm_staged_blocks(long long cols) {
  return cols <= 48 ? 8 : 6;
}

/// Says which tensor of the forward pass was kept.
enum class Saved : unsigned char { input, output };

struct NormBackwardParams {
  const void* dy;
  const void* saved;
  const void* weight;
  const void* bias;
  const void* dsum;
  const float* mean;
  const float* rstd;
  void* dx;
  void* dweight;  ///< null unless wanted
  void* dbias;    ///< null unless wanted
  long long rows;
  long long cols;
  long long dy_stride;
  long long saved_stride;
  long long dsum_stride;
  long long dx_stride;
  bool accumulates;    ///< whether dweight and dbias are added to
  unsigned depth = 1;  ///< threads that add up one column

  // Only the persistent kernel uses the fields below.
  float* partials = nullptr;  ///< [1 or 2, partial_rows, cols]: the sums for dweight, and for dbias
  unsigned* pace = nullptr;
  long long partial_rows = 0;  ///< one for each block, or each cluster
  long long teams = 0;
  unsigned whole_rounds = 0;  ///< rows / teams
  unsigned rows_left_over = 0;
  float inverse_teams = 0;
};

}  // namespace kiln
