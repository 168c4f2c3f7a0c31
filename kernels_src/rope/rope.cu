// Rotary position embedding. Each of the first `Rotated` features has a partner and an angle of its own; for
// a pair (a, b), with a the earlier feature:
//
//     forward:   a' = a * cos(a) - b * sin(a)      b' = b * cos(b) + a * sin(b)
//     backward:  a' = a * cos(a) + b * sin(b)      b' = b * cos(b) - a * sin(a)
//
// A thread owns two packs, half the rotated width apart, in a few heads of one token, so its sines serve
// several heads. Those packs are partners, or with `Interleaved` each holds its own pairs.
#include "common/piece.cuh"
#include "common/status.cuh"
#include "rope/params.hpp"

namespace kiln {

/// The hardware's sine is accurate only near zero, and angles reach thousands. Two floats hold 2 pi to 48
/// bits.
__device__ inline float within_one_turn(float angle) {
  const float turns = rintf(angle * 0.159154943091895336F);
  return fmaf(turns, 1.7484555e-7F, fmaf(turns, -6.2831854820251465F, angle));
}

/// The position of a packed token, or -1 if the offsets do not give it one within the tables.
__device__ inline i64 packed_position(const RopeParams& params, i64 token) {
  i64 low = 0;
  for (i64 high = params.batch; high - low > 1;) {
    const i64 middle = (low + high) / 2;
    (params.offsets[middle] <= token ? low : high) = middle;
  }

  const i64 position = token - params.offsets[low];
  const bool is_inside =
      params.batch > 0 && params.offsets[low] >= 0 && position >= 0 && token < params.offsets[low + 1];
  return is_inside && position < params.positions ? position : -1;
}

/// A thread's features: N from `first` on, and N from `second` on.
template <int N>
struct Features {
  int first;
  int second;

  template <Access How, class T>
  __device__ Floats<2 * N> load(const T* row, i64 stride = 1) const {
    const Floats<N> a = Piece<N, true>{0, first * stride, 0}.template load<How>(row);
    const Floats<N> b = Piece<N, true>{0, second * stride, 0}.template load<How>(row);
    return Floats<2 * N>{}.map([&](float, int i) { return i < N ? a.values[i % N] : b.values[i % N]; });
  }

  template <class T>
  __device__ void store(T* row, i64 stride, const Floats<2 * N>& both) const {
    Piece<N, true>{0, first * stride, 0}.store(row,
                                               Floats<N>{}.map([&](float, int i) { return both.values[i]; }));
    Piece<N, true>{0, second * stride, 0}.store(
        row, Floats<N>{}.map([&](float, int i) { return both.values[N + i]; }));
  }
};

/// A `PackSize` above 1 needs adjacent, aligned features. `Cached` tables hold cosines and sines of type
/// Table.
template <class T, class Table, bool Cached, bool Packed, bool Interleaved, bool Backward, int Width,
          int Rotated, int PackSize>
__global__ void __launch_bounds__(rope_threads) rope(const RopeParams params) {
  constexpr int lanes = Rotated / 2 / PackSize;
  const i64 index = static_cast<i64>(blockIdx.x) * rope_threads + threadIdx.x;
  const int lane = static_cast<int>(index % lanes);
  const i64 token = index / lanes / params.head_groups;
  const int group = static_cast<int>(index / lanes - token * params.head_groups);
  if (token >= params.tokens) {
    return;
  }

  const i64 step = Packed ? token : token / params.batch;
  const i64 sample = Packed ? 0 : token - step * params.batch;
  const auto head_of = [&](auto* tensor, const RopeStrides& strides, int slot) {
    return tensor + step * strides.position + sample * strides.batch +
           (group + slot * params.head_groups) * strides.head;
  };
  const auto for_each_head = [&](auto visit) {
#pragma unroll
    for (int slot = 0; slot < rope_heads_per_thread; ++slot) {
      if (group + slot * params.head_groups < params.heads) {
        visit(slot, head_of(static_cast<const T*>(params.x), params.x_strides, slot),
              head_of(static_cast<T*>(params.y), params.y_strides, slot));
      }
    }
  };
  const i64 x_feature = PackSize > 1 ? 1 : params.x_strides.feature;
  const i64 y_feature = PackSize > 1 ? 1 : params.y_strides.feature;

  constexpr bool single_pair = Interleaved && PackSize == 1;
  const Features<PackSize> features{single_pair ? 2 * lane : lane * PackSize,
                                    single_pair ? 2 * lane + 1 : lane * PackSize + Rotated / 2};
  Floats<2 * PackSize> inputs[rope_heads_per_thread];
  for_each_head(
      [&](int slot, const T* x, T*) { inputs[slot] = features.template load<Access::plain>(x, x_feature); });

  const i64 position = Packed ? packed_position(params, token) : step;
  Floats<2 * PackSize> cosines{};
  Floats<2 * PackSize> sines{};
  if (position < 0) {
    raise_status(params.status, status_bit::bad_offset);
    cosines = cosines.map([](float, int) { return 1.0F; });
  } else {
    cosines = features.template load<Access::constant>(static_cast<const Table*>(params.first_table) +
                                                       position * params.first_table_stride);
    if constexpr (Cached) {
      sines = features.template load<Access::constant>(static_cast<const Table*>(params.sines) +
                                                       position * params.sines_stride);
    } else {
      const auto angles = cosines.map([](float angle, int) { return within_one_turn(angle); });
      cosines = angles.map([](float angle, int) { return __cosf(angle); });
      sines = angles.map([](float angle, int) { return __sinf(angle); });
    }
  }

  for_each_head([&](int slot, const T* x, T* y) {
    const Floats<2 * PackSize>& input = inputs[slot];
    features.store(y, y_feature, input.map([&](float value, int i) {
      const int partner = i ^ (Interleaved ? 1 : PackSize);
      const float sine = Backward ? -sines.values[partner] : sines.values[i];
      return value * cosines.values[i] + input.values[partner] * (i < partner ? -sine : sine);
    }));

    // The features that are not rotated.
    if (Width > Rotated && x != y) {
      for (int feature = Rotated + lane * PackSize; feature < Width; feature += lanes * PackSize) {
        Piece<PackSize, true>{0, feature * y_feature, 0}.store(
            y, Piece<PackSize, true>{0, feature * x_feature, 0}.template load<Access::plain>(x));
      }
    }
  });
}

}  // namespace kiln
