// The rotary kernels share these types, which deal the features of a head to threads and rotate them.
#pragma once

#include "common/column_chunk.cuh"
#include "rope/angles.cuh"
#include "rope/params.hpp"

namespace kiln {

/// Names a thread's features: N from `first` on, and N from `second` on.
template <int N>
struct Features {
  int first;
  int second;

  template <bool Interleaved, int Width, int Rotated>
  static __device__ Features of(int lane) {
    if (Width > Rotated && lane >= Rotated / 2 / N) {
      // With an odd number of packs to copy, one is copied twice.
      const int first = Rotated / 2 + lane * N;
      return {first, min(first + ((Width - Rotated) / N + 1) / 2 * N, Width - N)};
    }
    return Interleaved && N == 1 ? Features{2 * lane, 2 * lane + 1}
                                 : Features{lane * N, lane * N + Rotated / 2};
  }

  /// Loads these features of a head. `stride` is the distance between features, which must be 1 if N is above
  /// 1.
  template <class T>
  __device__ Floats<2 * N> load(const T* head, i64 stride = 1) const {
    const Floats<N> a = chunk(first, stride).load(head);
    const Floats<N> b = chunk(second, stride).load(head);
    return Floats<2 * N>{}.map([&](float, int i) { return i < N ? a.values[i % N] : b.values[i % N]; });
  }

  template <class T>
  __device__ void store(T* head, i64 stride, const Floats<2 * N>& both) const {
    chunk(first, stride).store(head, Floats<N>{}.map([&](float, int i) { return both.values[i]; }));
    chunk(second, stride).store(head, Floats<N>{}.map([&](float, int i) { return both.values[N + i]; }));
  }

  static __device__ ColumnChunk<N, true> chunk(int feature, i64 stride) {
    return {0, N > 1 ? feature : feature * stride, 0};
  }
};

/// Holds the cosines and sines by which a thread's features are rotated.
template <int N>
struct Rotation {
  Floats<2 * N> cosines;
  Floats<2 * N> sines;

  /// Returns the rotation at `position`. `Cached` tables hold cosines and sines, and the other kind holds
  /// angles.
  template <class Table, bool Cached>
  static __device__ Rotation at(const RopeTables& tables, i64 position, const Features<N>& features) {
    const auto first =
        features.load(static_cast<const Table*>(tables.first) + position * tables.first_stride);
    if constexpr (Cached) {
      return {first, features.load(static_cast<const Table*>(tables.sines) + position * tables.sines_stride)};
    } else {
      const auto angles = within_one_turn(first);
      return {angles.map([](float angle, int) { return __cosf(angle); }),
              angles.map([](float angle, int) { return __sinf(angle); })};
    }
  }

  template <bool Interleaved, bool Backward>
  __device__ Floats<2 * N> apply(const Floats<2 * N>& x) const {
    return x.map([&](float value, int i) {
      const int partner = i ^ (Interleaved ? 1 : N);
      const float sine = Backward ? -sines.values[partner] : sines.values[i];
      return value * cosines.values[i] + x.values[partner] * (i < partner ? -sine : sine);
    });
  }
};

}  // namespace kiln
