// Short rows that are no whole number of packs cannot be read one by one in wide accesses. A block therefore
// moves a run of them through shared memory, where each thread works on a row of its own.
#pragma once

#include "common/pack.cuh"
#include "common/shared_memory.cuh"

namespace kiln {

/// Holds up to `Threads` rows, one for each thread of the block. All of the block's threads must load and
/// store together.
template <class T, int Threads>
class StagedRows {
 public:
  /// Takes this block's share of a matrix of `rows` by `cols`.
  __device__ StagedRows(SharedMemory& shared, i64 rows, int cols)
      : staged_(shared.take<T>(Threads * cols)),
        cols_(cols),
        count_(static_cast<int>(min(rows - first_row(), i64{Threads})) * cols) {}

  static __device__ i64 own_index() { return first_row() + threadIdx.x; }
  __device__ T* own_row() const { return staged_ + threadIdx.x * cols_; }

  /// Starts to load the rows, which `await` waits for.
  __device__ void request(const T* matrix, i64 stride) const {
    const T* const first = matrix + first_row() * stride;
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
    T* const first = matrix + first_row() * stride;
    visit(
        first, stride, [&](int index) { Packed::load(staged_ + index).store(first + index); },
        [&](int index, i64 offset) { first[offset] = staged_[index]; });
  }

 private:
  enum : int { pack_size = 16 / sizeof(T) };
  using Packed = Pack<T, pack_size>;

  static __device__ i64 first_row() { return i64{blockIdx.x} * Threads; }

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
  int cols_;
  int count_;  ///< of elements
};

}  // namespace kiln
