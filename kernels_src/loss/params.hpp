// The host passes these parameters to the loss kernels, and both compile this file.
#pragma once

namespace kiln {

struct CrossEntropyParams {
  const void* logits;
  const long long* labels;
  const float* dloss;  ///< null for ones
  float* loss;         ///< null in the backward kernel
  float* logsumexp;    ///< null unless wanted; an input of the backward kernel
  float* count;        ///< optional: the rows of a mean, which divide the gradient
  float* mean;         ///< null unless wanted
  void* dlogits;
  int* status;
  long long rows;
  long long cols;
  long long padding;  ///< the columns after `cols`, whose gradient is 0
  long long logits_stride;
  long long dlogits_stride;
  long long ignore_label;
  float inverse_cols;
  float smoothing;
  float scale;        ///< of the gradient
  bool shares_dloss;  ///< whether one serves all rows
};

enum : int { focal_threads = 128 };
enum : long long { focal_ignored_label = -2 };

struct FocalParams {
  const void* logits;
  const long long* labels;
  const float* count;
  const float* dloss;  ///< one value, or null for 1
  float* loss;
  float* partials;  ///< each block's part of the loss, if there are several
  void* dlogits;
  int* status;
  long long rows;
  long long cols;
  long long classes;
  long long blocks;
  long long logits_stride;
  long long dlogits_stride;
  float scale;
  float alpha;
  float gamma;
  float half_smoothing;
};

}  // namespace kiln
