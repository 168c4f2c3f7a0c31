// The row kernels have a slow path for the rare row whose values f32 arithmetic cannot handle.
//
// A kernel recognises such a row by a statistic that its whole team shares, before it has stored any of the
// row. The team then reads the row again from global memory, an element at a time, and sums in f64, whose
// range holds every product of two floats. These plain loops need few registers, and so leave the fast path
// its occupancy.
#pragma once

#include "common/column_chunk.cuh"
#include "common/reduce.cuh"

namespace kiln {

/// Returns `condition`, and has the compiler lay out what it guards away from the fast path.
__device__ inline bool unlikely(bool condition) {
  return __builtin_expect(static_cast<int>(condition), 0) != 0;
}

/// Returns `condition`, for a slow path that follows a fast path with the opposite one. The compiler cannot
/// tell that they exclude each other, and so keeps their order. An ordinary row then runs straight through to
/// its exit, where a jump over the slow path would miss the instruction cache.
__device__ inline bool unlikely_after_fast_path(bool condition) {
  return unlikely(ptx::opaque(static_cast<unsigned>(condition)) != 0);
}

/// Returns `row` as a value that the optimiser cannot recognise, so that the slow path works out its
/// addresses anew. Otherwise the fast path would keep its addresses in registers for the slow path.
__device__ inline i64 opaque_row(i64 row) {
  return row + ptx::opaque(0);
}

/// Calls `visit(chunk)` for this thread's columns of a whole row. The blocks of a cluster share the row; any
/// other block takes all of it.
template <class Layout, class Visit>
__device__ inline void for_each_column(i64 cols, Visit visit) {
  const unsigned blocks = Layout::split() == Split::cluster ? Layout::segments(cols) : 1;
  const unsigned first = blockIdx.x % blocks * Layout::threads + Layout::rank();
#pragma unroll 1
  for (i64 column = ptx::opaque(first); column < cols; column += blocks * Layout::threads) {
    visit(EdgeChunk{0, column, 0});
  }
}

/// This reduction sums in f64. Reductions move floats between threads, so each double travels as the bits of
/// two floats.
struct DoubleSum {
  using Value = Floats<2>;

  static __device__ Value split(double value) {
    const auto bits = static_cast<u64>(__double_as_longlong(value));
    return {__uint_as_float(static_cast<unsigned>(bits)), __uint_as_float(static_cast<unsigned>(bits >> 32))};
  }

  static __device__ double join(const Value& halves) {
    const u64 bits = u64{__float_as_uint(halves.values[1])} << 32 | __float_as_uint(halves.values[0]);
    return __longlong_as_double(static_cast<i64>(bits));
  }

  static __device__ Value identity() { return {}; }
  static __device__ Value combine(const Value& a, const Value& b) { return split(join(a) + join(b)); }
};

/// Returns the sum of `term(chunk)` over a row to every thread of the team, once all have read their terms.
template <class Layout, class Term>
__device__ inline double sum_in_f64(i64 cols, Term term) {
  double partial = 0;
  for_each_column<Layout>(cols, [&](const EdgeChunk& chunk) { partial += term(chunk); });

  // Every call uses the same shared memory, which a slow warp may still be reading from the call before.
  if constexpr (Layout::threads > warp_size) {
    __syncthreads();
  }
  return DoubleSum::join(team_reduce<Layout, DoubleSum>(DoubleSum::split(partial)));
}

/// Returns an edge chunk's one value in f64.
__device__ inline double widen(const Floats<1>& element) {
  return element.values[0];
}

/// Returns `value` as an edge chunk's one float.
__device__ inline Floats<1> narrow(double value) {
  return {static_cast<float>(value)};
}

}  // namespace kiln
