// What the host passes to the loss kernels. Both sides compile this file.
#pragma once

namespace kiln {

struct CrossEntropyParams {
  const void* logits;
  const long long* labels;
  const float* dloss;  ///< one per row, or null for ones
  float* loss;         ///< null in the backward kernel
  float* logsumexp;    ///< null unless wanted; an input of the backward kernel
  void* dlogits;
  int* status;
  long long rows;
  long long cols;
  long long logits_stride;
  long long dlogits_stride;
  long long ignore_label;
  float smoothing;
  float scale;  ///< of the gradient
};

inline constexpr int focal_threads = 256;
inline constexpr int focal_packs_per_thread = 4;
inline constexpr long long focal_ignored_label = -2;

struct FocalParams {
  const void* logits;
  const long long* labels;
  const float* count;
  const float* dloss;  ///< one value, or null for 1
  float* partials;     ///< each block's part of the loss
  void* dlogits;
  int* status;
  long long rows;
  long long cols;
  long long classes;
  long long logits_stride;
  long long dlogits_stride;
  float alpha;
  float gamma;
  float smoothing;
};

struct FocalTotalParams {
  const float* partials;
  const float* count;
  float* loss;
  long long blocks;
};

}  // namespace kiln
