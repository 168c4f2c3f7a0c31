// Short rows that are no whole number of packs cannot be read one by one in wide accesses. A block therefore
// moves a run of them through shared memory, where each thread works on a row of its own.
#pragma once

#include "common/pack.cuh"
#include "common/row_params.hpp"
#include "common/shared_memory.cuh"

namespace kiln {

/// Holds up to `Threads` rows, one for each thread of the block. All of the block's threads must load and
/// store together.
template <class T, int Threads>
class StagedRows {
 public:
  /// Takes the rows from `first_row` on of a matrix of `rows` by `cols`.
  __device__ StagedRows(SharedMemory& shared, i64 rows, int cols, i64 first_row = i64{blockIdx.x} * Threads)
      : staged_(shared.take<T>(Threads * cols)),
        first_row_(first_row),
        cols_(cols),
        count_(static_cast<int>(min(rows - first_row, i64{Threads})) * cols) {}

  __device__ i64 own_index() const { return first_row_ + threadIdx.x; }
  __device__ T* row(int index) const { return staged_ + index * cols_; }
  __device__ T* own_row() const { return row(static_cast<int>(threadIdx.x)); }

  /// Starts to load the rows, which `await` waits for.
  __device__ void request(const T* matrix, i64 stride) const {
    const T* const first = matrix + first_row_ * stride;
    visit(
        first, stride, [&](int index) { Packed::copy_to_shared(staged_ + index, first + index); },
        [&](int index, i64 offset) { staged_[index] = first[offset]; });
    ptx::close_copy_group();
  }

  static __device__ void await() {
    ptx::await_copies<0>();
    __syncthreads();
  }

  __device__ void store(T* matrix, i64 stride) const {
    __syncthreads();
    T* const first = matrix + first_row_ * stride;
    visit(
        first, stride, [&](int index) { Packed::load(staged_ + index).store(first + index); },
        [&](int index, i64 offset) { first[offset] = staged_[index]; });
  }

 private:
  enum : int { pack_size = 16 / sizeof(T) };
  using Packed = Pack<T, pack_size>;

  /// Visits dense and aligned rows as one run of packs, and what is left an element at a time.
  template <class VisitPack, class VisitElement>
  __device__ void visit(const T* first, i64 stride, VisitPack visit_pack, VisitElement visit_element) const {
    const int thread = static_cast<int>(threadIdx.x);
    const int in_packs =
        stride == cols_ && Packed::misalignment(first) == 0 ? count_ / pack_size * pack_size : 0;
    for (int index = thread * pack_size; index < in_packs; index += Threads * pack_size) {
      visit_pack(index);
    }
    for (int index = in_packs + thread; index < count_; index += Threads) {
      visit_element(index, index / cols_ * stride + index % cols_);
    }
  }

  T* staged_;
  i64 first_row_;
  int cols_;
  int count_;  ///< of elements
};

/// Refers to the two parameters of a kernel that say where a matrix lies.
template <class Void>
struct RowsOf {
  Void*& data;
  i64& stride;
};

/// Calls `body()` if this thread's team has a row. With a layout that stages its rows, it first points the
/// matrices at that row in shared memory. The output, which may be null, takes the first input's place there.
template <class T, class Layout, int Inputs, class Body>
__device__ inline void for_own_row(i64 rows, i64 cols, const RowsOf<const void> (&inputs)[Inputs],
                                   RowsOf<void> output, Body body) {
  const bool has_row = Layout::team(cols) < rows;
  if constexpr (Layout::keep() == Keep::staged) {
    static_assert(Layout::threads == 1);
    using Staged = StagedRows<T, Layout::block_threads>;
    SharedMemory shared;
    const Staged first(shared, rows, static_cast<int>(cols));
#pragma unroll
    for (int i = 0; i < Inputs; ++i) {
      const Staged staged = i == 0 ? first : Staged(shared, rows, static_cast<int>(cols));
      staged.request(static_cast<const T*>(inputs[i].data), inputs[i].stride);
      inputs[i].data = staged.own_row();
      inputs[i].stride = 0;
    }
    T* const results = static_cast<T*>(output.data);
    const i64 result_stride = output.stride;
    output.data = first.own_row();
    output.stride = 0;

    Staged::await();
    if (has_row) {
      body();
    }
    if (results != nullptr) {
      first.store(results, result_stride);
    }
  } else if (has_row) {
    body();
  }
}

}  // namespace kiln
