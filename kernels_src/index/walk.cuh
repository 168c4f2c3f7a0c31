// Deals out the packs of a matrix to threads in one run, row after row, so that every warp is full and its
// accesses coalesce whatever the width.
#pragma once

#include "common/pack.cuh"
#include "index/params.hpp"

namespace kiln {

/// Where a pack starts.
struct Spot {
  i64 row;
  i64 column;

  template <class Void>
  __device__ i64 in(const Strided<Void>& matrix) const {
    return matrix.at(0, row, column);
  }
};

/// This thread's packs of N elements.
template <int N>
class FlatWalk {
 public:
  __device__ explicit FlatWalk(const FlatRows& rows) : rows_(rows) {}

  /// Calls `body(spot, loaded...)` for each, with what each source gives for that spot. It starts all the
  /// loads before it uses any.
  template <class Body, class... Sources>
  __device__ void operator()(Body body, Sources... sources) const {
    use(body, fetch(sources)...);
  }

 private:
  enum : int { slots = flat_slots(N) };

  template <class Loaded>
  struct Fetched {
    Loaded slot[slots];
  };

  static __device__ i64 start_of(int slot) {
    return ((i64{blockIdx.x} * slots + slot) * flat_threads + threadIdx.x) * N;
  }

  /// Past the end it takes the last pack again, which needs no branch.
  __device__ Spot spot_of(int slot) const {
    const i64 start = min(start_of(slot), rows_.elements - N);
    const auto row = static_cast<i64>(__umul64hi(start, rows_.inverse_cols));  // or one too few
    const i64 column = start - row * rows_.cols;
    return column < rows_.cols ? Spot{row, column} : Spot{row + 1, column - rows_.cols};
  }

  template <class Source>
  __device__ auto fetch(Source source) const {
    Fetched<decltype(source(Spot()))> fetched;
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      fetched.slot[slot] = source(spot_of(slot));
    }
    return fetched;
  }

  template <class Body, class... AnyFetched>
  __device__ void use(Body& body, const AnyFetched&... fetched) const {
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      if (start_of(slot) < rows_.elements) {
        body(spot_of(slot), fetched.slot[slot]...);
      }
    }
  }

  const FlatRows& rows_;
};

}  // namespace kiln
