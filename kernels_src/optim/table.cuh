// Reading the table of a list of tensors, and what a call has for each of them.
#pragma once

#include "common/floats.cuh"
#include "common/reduce.cuh"
#include "common/types.cuh"
#include "optim/params.hpp"

namespace kiln {

__device__ inline bool is_finite(float value) {
  return fabsf(value) <= 0x1.fffffep127F;
}

__device__ inline bool is_held_back(const ListParams& params) {
  return (params.gate != nullptr && *params.gate != 0) || (params.cue != nullptr && *params.cue == 0);
}

__device__ inline bool is_left_out(const ListParams& params, int tensor) {
  return params.lists[0].pointers != nullptr && params.lists[0].pointers[tensor] == nullptr;
}

/// The part of a tensor that one block works on.
struct Chunk {
  int tensor;
  i64 start;   ///< of the tensor, among all elements
  i64 offset;  ///< within the tensor
  int size;    ///< 0 or less if this part lies past the tensor's end

  template <int Parts>
  static __device__ Chunk of_block(const ListTable& table) {
    constexpr int part_elements = chunk_elements / Parts;
    const i64 chunk = blockIdx.x / Parts;
    const int tensor = table.owners != nullptr ? table.owners[chunk] : search(table, chunk);
    const i64 start = table.starts[tensor];
    const i64 offset = (blockIdx.x - table.first_chunks[tensor] * Parts) * part_elements;
    return {tensor, start, offset,
            static_cast<int>(min(table.starts[tensor + 1] - start - offset, i64{part_elements}))};
  }

  template <class T>
  __device__ T* in(const ListPlace& list) const {
    return (list.pointers != nullptr ? static_cast<T*>(list.pointers[tensor])
                                     : static_cast<T*>(list.flat) + start) +
           offset;
  }

 private:
  /// The last tensor that starts at or before it, which is past any empty ones.
  static __device__ int search(const ListTable& table, i64 chunk) {
    int low = 0;
    for (int high = table.tensors; high - low > 1;) {
      const int middle = low + (high - low) / 2;
      (table.first_chunks[middle] <= chunk ? low : high) = middle;
    }
    return low;
  }
};

/// What a gradient is multiplied by, to unscale it and to clip it. A norm that is NaN makes it NaN.
__device__ inline float factor_of(const ScalingParams& scaling, int tensor) {
  const float factor = scaling.scale.of(tensor) / scaling.loss_scale.of(tensor);
  const float max_norm = scaling.max_norm.of(tensor);
  if (scaling.norm == nullptr || max_norm <= 0) {
    return factor;
  }
  const float ratio = max_norm / (*scaling.norm * fabsf(factor) + scaling.clip_eps);
  return ratio >= 1 ? factor : factor * ratio;
}

/// Of magnitudes, whose bits order as they do, with NaN above all.
struct Largest {
  static __device__ float of(float a, float b) {
    return __uint_as_float(max(__float_as_uint(a), __float_as_uint(b)));
  }
  static __device__ Floats<2> identity() { return {}; }
  static __device__ Floats<2> combine(const Floats<2>& a, const Floats<2>& b) {
    return a.map([&](float value, int i) { return of(value, b.values[i]); });
  }
};

template <Measure Which>
struct ReductionOf : Sum<2> {};

template <>
struct ReductionOf<Measure::largest> : Largest {};

}  // namespace kiln
