// The host passes these parameters to the transducer's kernels, and both compile this file.
#pragma once

#include "common/tile_params.hpp"

namespace kiln {

enum : int {
  // These give the shape of a block of the joint's backward pass. A narrower one would leave fewer partial
  // sums, but read runs of memory that are too short.
  joint_block_packs = 16,
  joint_levels = max_tile_threads / joint_block_packs,
  joint_band_frames = joint_levels * tile_unroll,

  joint_fault_threads = 256,
  max_lattice_threads = 256,
  few_classes_threads = 128,
};

/// Says where the samples' cells lie among the rows, of which there are fewer than 2^31.
struct BatchParams {
  const int* frame_counts;
  const int* label_counts;
  const long long* ends;  ///< null if padded
  int* status;
  int samples;
  int cells;
  int most_frames;
  int most_width;  ///< U + 1
};

struct JointParams {
  Tiling tiling;
  BatchParams batch;
  Strided<const void> f;
  Strided<const void> g;
  const long long* step;  ///< optional
  Strided<void> h;
  Strided<void> passed;  ///< optional
  unsigned long long seed;
  unsigned dropped_below;  ///< of 16 random bits
  float kept_scale;
  bool has_relu;
};

struct JointFaultParams {
  BatchParams batch;
  Strided<void> h;
  long long cols;
};

struct JointBackwardParams {
  Tiling tiling;  ///< of dg
  BatchParams batch;
  Strided<const void> dh;
  Strided<const void> passed;
  Strided<void> df;
  Strided<void> dg;
  float* partials;  ///< [samples, bands, most_width, cols]
  long long cols;
  int bands;
  float kept_scale;
};

/// Holds the log-probabilities of leaving a cell by the blank and by the next label.
struct alignas(8) Transitions {
  float blank;
  float emit;
};

/// A cell's softmax is exp(x - maximum) * inverse_sum. One f32 for both would lose the sum beside large
/// logits.
struct alignas(8) SoftmaxScale {
  float maximum;
  float inverse_sum;
};

/// Is the room that the kernels have for each row of logits. transducer/lattice.cuh says how they use it.
struct LatticeCell {
  double words[4];  // NOLINT(modernize-avoid-c-arrays): NVRTC has no standard library
};

struct TransducerLossParams {
  BatchParams batch;
  const void* logits;
  const int* labels;
  const float* dloss;  ///< null for ones
  LatticeCell* lattice;
  float* loss;
  void* dlogits;
  long long cols;
  long long logits_stride;
  long long labels_stride;
  long long dlogits_stride;
  int blank;
  float scale;
  bool shares_dloss;
};

}  // namespace kiln
