// One row of a matrix, spread over a team of threads.
//
// A row is a body of packs, dealt to the threads in turn so that a warp's accesses coalesce. Where rows may
// start anywhere, each also has an edge of single elements: a head that brings the body of the *output* row
// to an aligned address, and a tail. Both are about a pack longer than alignment needs, so that inputs with
// another alignment can be loaded skewed without leaving the row.
//
//     | head | pack 0 | pack 1 | ... | pack n-1 | tail |
//
// Where the width is a compile-time constant, so is every count here, and the checks against them vanish.
#pragma once

#include "common/pack.cuh"
#include "common/piece.cuh"
#include "common/ptx.cuh"

namespace kiln {

/// The compile-time shape of a row kernel. The host's `RowPlan` chooses it.
///
/// A team is `Threads` of one block, each with up to `Slots` packs; with no slots, each loops over as many as
/// it takes. If `Split`, a row has as many such blocks as it needs, which take consecutive segments.
template <int PackSize, int Threads, int RowsPerBlock, int Slots, bool Aligned, bool Split>
struct RowLayout {
  static constexpr int pack_size = PackSize;
  static constexpr int threads = Threads;
  static constexpr int block_threads = Threads * RowsPerBlock;
  static constexpr int slots = Slots;
  static constexpr bool aligned = Aligned;
  static constexpr bool split = Split;

  // The head has up to 2 * PackSize - 1 elements and the tail at least PackSize.
  static constexpr int least_edge = Aligned ? 0 : 3 * PackSize - 1;
  static constexpr int edge_slots = Aligned ? 0 : (least_edge + PackSize - 1 + Threads - 1) / Threads;

  static __device__ unsigned segments(i64 cols) {
    if constexpr (Split) {
      return static_cast<unsigned>((cols / PackSize + Slots * Threads - 1) / (Slots * Threads));
    } else {
      return 1;
    }
  }

  /// The number of this thread's team in the grid, which is usually its row.
  static __device__ i64 team(i64 cols) {
    return static_cast<i64>(blockIdx.x / segments(cols)) * RowsPerBlock +
           (RowsPerBlock == 1 ? 0 : threadIdx.x / Threads);
  }

  /// This thread's place among its team's threads in this block.
  static __device__ int rank() {
    return static_cast<int>(RowsPerBlock == 1 ? threadIdx.x : threadIdx.x % Threads);
  }

  /// True for one thread of each team.
  static __device__ bool leads(i64 cols) { return rank() == 0 && blockIdx.x % segments(cols) == 0; }
};

/// The columns of a row that this thread owns.
template <class Layout>
class Share {
 public:
  using BodyPiece = Piece<Layout::pack_size, Layout::aligned>;

  /// `output` is the row that pieces will be stored to, or else any row that they are loaded from.
  template <class T>
  __device__ Share(i64 cols, const T* output) : head_(head_for(output)) {
    const i64 packs = cols > Layout::least_edge ? (cols - Layout::least_edge) / pack_size : 0;
    const i64 earlier_packs =
        static_cast<i64>(blockIdx.x % Layout::segments(cols)) * Layout::slots * Layout::threads;
    body_cols_ = packs * pack_size;
    edge_ = earlier_packs == 0 ? static_cast<int>(cols - body_cols_) : 0;
    start_ = head_ + earlier_packs * pack_size;
    packs_ = packs - earlier_packs;
  }

  /// Without the packs that lie wholly at or past `column`.
  __device__ Share before(i64 column) const {
    Share front = *this;
    const i64 packs = column > start_ ? (column - start_ + pack_size - 1) / pack_size : 0;
    front.packs_ = packs < packs_ ? packs : packs_;
    return front;
  }

  __device__ bool has(const BodyPiece& piece) const {
    return piece.slot * Layout::threads + Layout::rank() < packs_;
  }

  /// The column of this thread's first pack. All of its packs are aligned alike.
  __device__ i64 first_column() const { return start_ + Layout::rank() * pack_size; }

  /// Calls `visit(piece)` for each of its packs and edge elements.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for_each_pack(visit);
    for_each_edge(visit);
  }

  template <class Visit>
  __device__ void for_each_pack(Visit visit) const {
    const auto visit_slot = [&](i64 slot) {
      visit(BodyPiece{slot, first_column(), slot * Layout::threads * pack_size});
    };
    if constexpr (Layout::slots > 0) {
      constexpr int capacity = Layout::slots * Layout::threads;
      const int packs = static_cast<int>(packs_ < capacity ? packs_ : capacity);
#pragma unroll
      for (int slot = 0; slot < Layout::slots; ++slot) {
        const int left = packs - slot * Layout::threads;
        __builtin_assume(Layout::rank() >= 0 && Layout::rank() < Layout::threads);
        if (Layout::rank() < left) {
          visit_slot(slot);
        }
      }
    } else {
      const i64 rounds = (packs_ - Layout::rank() + Layout::threads - 1) / Layout::threads;
#pragma unroll 4
      for (i64 slot = 0; slot < rounds; ++slot) {
        visit_slot(slot);
      }
    }
  }

  template <class Visit>
  __device__ void for_each_edge(Visit visit) const {
#pragma unroll
    for (int slot = 0; slot < Layout::edge_slots; ++slot) {
      const int index = slot * Layout::threads + Layout::rank();
      if (slot * Layout::threads < edge_ && index < edge_) {
        visit(Piece<1, true>{slot, index < head_ ? index : index + body_cols_, 0});
      }
    }
  }

 private:
  static constexpr int pack_size = Layout::pack_size;

  template <class T>
  static __device__ int head_for(const T* output) {
    if constexpr (Layout::aligned) {
      return 0;
    } else {
      const unsigned past = Pack<T, pack_size>::misalignment(output) / sizeof(T);
      return 2 * pack_size - (past == 0 ? pack_size : past);
    }
  }

  int head_;
  int edge_;
  i64 body_cols_;
  i64 start_;  // the column of this block's first pack
  i64 packs_;  // from there to the end of the body
};

/// Something for each piece of a share, in registers.
template <class Layout, class ForPack, class ForEdge>
struct PerPiece {
  // C++ has no empty arrays; an unused element costs no register.
  ForPack packs[Layout::slots > 0 ? Layout::slots : 1];
  ForEdge edge[Layout::edge_slots > 0 ? Layout::edge_slots : 1];
};

/// Whether a row is known to be aligned like the one that its share was made for.
enum class Phase { any, same };

/// This thread's share of an input row. With slots, it is read from memory once, with all loads in flight
/// together, and then stays in registers. Without, it is read again by each pass.
template <class T, class Layout, Phase InputPhase = Phase::any>
class Row {
 public:
  using BodyPiece = typename Share<Layout>::BodyPiece;

  __device__ Row(const T* input, const Share<Layout>& share)
      : input_(input),
        skew_(Layout::aligned || InputPhase == Phase::same
                  ? 0
                  : RowPack::misalignment(input + share.first_column())) {
    if constexpr (Layout::slots > 0) {
      // One branch around all loads, because a branch at each would wait for the one before.
      if (skew_ == 0) {
        share.for_each_pack([&](BodyPiece piece) { held_.packs[piece.slot] = load_aligned(piece); });
      } else {
        share.for_each_pack([&](BodyPiece piece) { held_.packs[piece.slot] = load_skewed(piece); });
      }
    }
    share.for_each_edge([&](Piece<1, true> piece) { held_.edge[piece.slot] = input[piece.column()]; });
  }

  __device__ Floats<Layout::pack_size> operator[](const BodyPiece& piece) const {
    if constexpr (Layout::slots > 0) {
      // Otherwise the optimiser keeps the floats of one pass for the next, in twice the registers.
      RowPack pack = held_.packs[piece.slot];
#pragma unroll
      for (unsigned& word : pack.words) {
        word = ptx::opaque(word);
      }
      return pack.to_floats();
    } else {
      return (skew_ == 0 ? load_aligned(piece) : load_skewed(piece)).to_floats();
    }
  }

  __device__ Floats<1> operator[](const Piece<1, true>& piece) const {
    return {to_float(held_.edge[piece.slot])};
  }

 private:
  using RowPack = Pack<T, Layout::pack_size>;

  __device__ RowPack load_aligned(const BodyPiece& piece) const {
    return RowPack::template load<Access::plain>(piece.within(input_));
  }

  __device__ RowPack load_skewed(const BodyPiece& piece) const {
    return RowPack::template load_skewed<Access::plain>(piece.within(input_), skew_);
  }

  const T* input_;
  unsigned skew_;
  PerPiece<Layout, RowPack, T> held_;
};

}  // namespace kiln
