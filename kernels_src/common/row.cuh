// One row of a matrix, spread over a team of threads.
//
// A row is a body of packs, dealt to the threads in turn so that a warp's accesses coalesce. Where rows may
// start anywhere, each also has an edge of single elements: a head that brings the body of the *output* row
// to an aligned address, and a tail. Both are about a pack longer than alignment needs, so that inputs with
// another alignment can be loaded skewed without leaving the row. Only the split between head and tail
// varies from row to row; every count is a compile-time constant.
//
//     | head | pack 0 | pack 1 | ... | pack n-1 | tail |
#pragma once

#include "common/pack.cuh"
#include "common/ptx.cuh"

namespace kiln {

/// The compile-time shape of a row kernel. The host's `RowPlan` chooses it.
template <i64 Cols, int PackSize, int Threads, int RowsPerBlock, bool Aligned, bool Resident>
struct RowLayout {
  static constexpr i64 cols = Cols;
  static constexpr int pack_size = PackSize;
  static constexpr int threads = Threads;
  static constexpr int block_threads = Threads * RowsPerBlock;
  static constexpr bool aligned = Aligned;
  static constexpr bool resident = Resident;

  // The head has up to 2 * PackSize - 1 elements and the tail at least PackSize.
  static constexpr int least_edge = Aligned ? 0 : 3 * PackSize - 1;
  static constexpr i64 packs = Cols > least_edge ? (Cols - least_edge) / PackSize : 0;
  static constexpr int edge = static_cast<int>(Cols - packs * PackSize);
  static constexpr i64 packs_per_thread = (packs + Threads - 1) / Threads;
  static constexpr int edge_per_thread = (edge + Threads - 1) / Threads;

  static __device__ i64 row() {
    return static_cast<i64>(blockIdx.x) * RowsPerBlock + (RowsPerBlock == 1 ? 0 : threadIdx.x / Threads);
  }

  /// This thread's place in its team.
  static __device__ int rank() {
    return static_cast<int>(RowsPerBlock == 1 ? threadIdx.x : threadIdx.x % Threads);
  }
};

/// N columns of a row that one thread owns: a pack of the body, or one element of the edge.
template <int N, bool Aligned>
struct Piece {
  int head;    ///< where the body starts; 0 for an element of the edge
  i64 offset;  ///< columns from there

  /// These columns of a vector that all rows share, such as a weight.
  template <class T>
  __device__ Floats<N> load(const T* vector) const {
    const T* address = vector + head + offset;
    if constexpr (N == 1) {
      return {to_float(*address)};
    } else if constexpr (Aligned) {
      return Pack<T, N>::template load<Access::constant>(address).to_floats();
    } else {
      const unsigned skew = Pack<T, N>::misalignment(vector + head);
      return Pack<T, N>::template load_skewed<Access::constant>(address, skew).to_floats();
    }
  }

  /// Writes these columns of the output row.
  template <class T>
  __device__ void store(T* output, const Floats<N>& floats) const {
    T* address = output + head + offset;
    if constexpr (N == 1) {
      *address = from_float<T>(floats.values[0]);
    } else {
      Pack<T, N>::store(address, floats);
    }
  }
};

/// This thread's share of an input row. A resident row is read from memory once, with all loads in flight
/// together, and then stays in registers. Any other is read again by each pass.
template <class T, class Layout>
class Row {
 public:
  /// `output` is the row that pieces will be stored to. It may be `input` itself.
  template <class Output>
  __device__ Row(const T* input, const Output* output) : head_(head_for(output)), body_(input + head_) {
    if constexpr (Layout::resident) {
      // One branch around all loads, because a branch at each would wait for the one before.
      if (skew() == 0) {
        for_each_pack([&](i64 slot, i64 offset) { packs_[slot] = load_aligned(offset); });
      } else {
        for_each_pack([&](i64 slot, i64 offset) { packs_[slot] = load_skewed(offset); });
      }
    }
    for_each_edge([&](int slot, i64 column) { edge_[slot] = input[column]; });
  }

  /// Calls `visit(floats, piece)` for each piece that this thread owns.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for_each_pack([&](i64 slot, i64 offset) {
      visit(fetch(slot, offset).to_floats(), Piece<Layout::pack_size, Layout::aligned>{head_, offset});
    });
    for_each_edge(
        [&](int slot, i64 column) { visit(Floats<1>{to_float(edge_[slot])}, Piece<1, true>{0, column}); });
  }

 private:
  using RowPack = Pack<T, Layout::pack_size>;

  template <class Output>
  static __device__ int head_for(const Output* output) {
    if constexpr (Layout::aligned) {
      return 0;
    } else {
      const unsigned past = Pack<Output, Layout::pack_size>::misalignment(output) / sizeof(Output);
      return 2 * Layout::pack_size - (past == 0 ? Layout::pack_size : past);
    }
  }

  __device__ unsigned skew() const { return Layout::aligned ? 0 : RowPack::misalignment(body_); }

  __device__ RowPack load_aligned(i64 offset) const {
    return RowPack::template load<Access::plain>(body_ + offset);
  }

  __device__ RowPack load_skewed(i64 offset) const {
    return RowPack::template load_skewed<Access::plain>(body_ + offset, skew());
  }

  __device__ RowPack fetch(i64 slot, i64 offset) const {
    if constexpr (Layout::resident) {
      // Otherwise the optimiser keeps the floats of one pass for the next, in twice the registers.
      RowPack pack = packs_[slot];
#pragma unroll
      for (unsigned& word : pack.words) {
        word = ptx::opaque(word);
      }
      return pack;
    } else {
      return skew() == 0 ? load_aligned(offset) : load_skewed(offset);
    }
  }

  template <class Visit>
  static __device__ void for_each_pack(Visit visit) {
    constexpr i64 full_rounds = Layout::packs / Layout::threads;
    constexpr int unrolled = Layout::resident && full_rounds > 0 ? full_rounds : 4;
    const auto visit_round = [&](i64 slot) {
      visit(slot, (slot * Layout::threads + Layout::rank()) * Layout::pack_size);
    };

#pragma unroll unrolled
    for (i64 slot = 0; slot < full_rounds; ++slot) {
      visit_round(slot);
    }
    if constexpr (Layout::packs % Layout::threads != 0) {
      if (Layout::rank() < Layout::packs % Layout::threads) {
        visit_round(full_rounds);
      }
    }
  }

  template <class Visit>
  __device__ void for_each_edge(Visit visit) const {
#pragma unroll
    for (int slot = 0; slot < Layout::edge_per_thread; ++slot) {
      const int index = slot * Layout::threads + Layout::rank();
      if (index < Layout::edge) {
        visit(slot, index < head_ ? index : index + Layout::packs * Layout::pack_size);
      }
    }
  }

  int head_;
  const T* body_;
  // C++ has no empty arrays; an unused element costs no register.
  RowPack packs_[Layout::resident && Layout::packs > 0 ? Layout::packs_per_thread : 1];
  T edge_[Layout::edge > 0 ? Layout::edge_per_thread : 1];
};

}  // namespace kiln
