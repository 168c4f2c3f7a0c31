// A team is the threads that share one row of a matrix. This file maps the row's columns to those threads.
//
// A row is a body of packs, dealt to the threads in turn so that a warp's accesses coalesce. Where rows may
// start anywhere, each also has an edge of single elements: a head that brings the body of the *output* row
// to an aligned address, and a tail. Both are about a pack longer than alignment needs, so that
// `Pack::load_unaligned` can read inputs with another alignment without leaving the row.
//
//     | head | pack 0 | pack 1 | ... | pack n-1 | tail |
//
// Where the width is a compile-time constant, so is every count here, and the checks against them vanish.
#pragma once

#include "common/column_chunk.cuh"
#include "common/pack.cuh"
#include "common/ptx.cuh"
#include "common/row_params.hpp"

namespace kiln {

/// Describes the compile-time shape of a row kernel, which the host's `RowPlan` chooses.
///
/// A team is `Threads` of one block, each with up to `Slots` packs; with no slots, each loops over as many as
/// it takes. A row that is split has several such blocks, which take consecutive segments.
template <int PackSize, int Threads, int RowsPerBlock, int Slots, bool Aligned, Split HowSplit,
          Keep WhereKept>
struct RowLayout {
  enum : int {
    pack_size = PackSize,
    threads = Threads,
    block_threads = Threads * RowsPerBlock,
    slots = Slots,
    capacity = Slots * Threads,  ///< in packs
    min_edge = Aligned ? 0 : shortest_edge(PackSize),
    edge_slots = Aligned ? 0 : (longest_edge(PackSize) + Threads - 1) / Threads,
  };
  enum : bool { aligned = Aligned };

  static constexpr Split split() { return HowSplit; }
  static constexpr Keep keep() { return WhereKept; }

  static __device__ unsigned segments(i64 cols) {
    if constexpr (HowSplit == Split::cluster) {
      return ptx::cluster_size();
    } else if constexpr (HowSplit == Split::independent) {
      return static_cast<unsigned>((cols / PackSize + capacity - 1) / capacity);
    } else {
      return 1;
    }
  }

  /// Returns the index of this thread's team in the grid, which is usually its row.
  static __device__ i64 team(i64 cols) {
    return static_cast<i64>(blockIdx.x / segments(cols)) * RowsPerBlock +
           (RowsPerBlock == 1 ? 0 : threadIdx.x / Threads);
  }

  /// Returns this thread's index among its team's threads in this block.
  static __device__ int rank() {
    return static_cast<int>(RowsPerBlock == 1 ? threadIdx.x : threadIdx.x % Threads);
  }

  /// Returns true for exactly one thread of each team.
  static __device__ bool is_leader(i64 cols) { return rank() == 0 && blockIdx.x % segments(cols) == 0; }
};

/// Describes the columns of a row that this thread owns, and visits them as `ColumnChunk`s.
template <class Layout>
class ThreadColumns {
 public:
  using BodyChunk = ColumnChunk<Layout::pack_size, Layout::aligned>;

  /// `output` is the row that chunks will be stored to, or else any row that they are loaded from.
  template <class T>
  __device__ ThreadColumns(i64 cols, const T* output) : head_(head_for(output)) {
    const i64 packs = cols > Layout::min_edge ? (cols - Layout::min_edge) / pack_size : 0;
    body_cols_ = packs * pack_size;
    edge_ = static_cast<int>(cols - body_cols_);
    start_ = head_;
    packs_ = packs;
    block_packs_ = Layout::split() == Split::independent ? Layout::capacity
                                                         : segment_packs(packs, Layout::segments(cols));
    if constexpr (Layout::split() != Split::never) {
      const unsigned segment = blockIdx.x % Layout::segments(cols);
      edge_ = segment == 0 ? edge_ : 0;
      start_ += segment * block_packs_ * pack_size;
      packs_ = max(0LL, min(packs - segment * block_packs_, block_packs_));
    }
  }

  /// Returns these columns without the packs that lie wholly at or past `column`.
  __device__ ThreadColumns before(i64 column) const {
    ThreadColumns front = *this;
    const i64 packs = column > start_ ? (column - start_ + pack_size - 1) / pack_size : 0;
    front.packs_ = packs < packs_ ? packs : packs_;
    return front;
  }

  __device__ bool has(const BodyChunk& chunk) const {
    return chunk.offset + Layout::rank() * pack_size < packs_ * pack_size;
  }

  __device__ static bool has(const EdgeChunk& /*edge*/) { return true; }

  /// Returns how many columns the packs of all the block's threads can cover.
  __device__ int block_columns() const { return static_cast<int>(block_packs_) * pack_size; }

  /// Returns the bytes by which this thread's packs of `row` lie past aligned addresses, which is the same
  /// for all of them.
  template <class T>
  __device__ unsigned misalignment_of(const T* row) const {
    return Layout::aligned ? 0 : Pack<T, pack_size>::misalignment(row + first_column());
  }

  /// Calls `visit(chunk)` for each of this thread's packs and edge elements.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for_each_pack(visit);
    for_each_edge(visit);
  }

  template <class Visit>
  __device__ void for_each_pack(Visit visit) const {
    for_each_batch([&](auto batch) { batch(visit); });
  }

  template <class Visit>
  __device__ void for_each_edge(Visit visit) const {
#pragma unroll
    for (int slot = 0; slot < Layout::edge_slots; ++slot) {
      const int index = slot * Layout::threads + Layout::rank();
      if (slot * Layout::threads < edge_ && index < edge_) {
        visit(EdgeChunk{slot, index < head_ ? index : index + body_cols_, 0});
      }
    }
  }

  /// Stores `compute(chunk)` for each chunk of the output row. No load can move ahead of a store, so it
  /// computes a whole batch before it stores any.
  template <class T, class Compute>
  __device__ void store(T* output, Compute compute) const {
    for_each_batch([&](auto batch) {
      Pack<T, pack_size> results[batch_slots];
      batch([&](BodyChunk chunk) {
        results[chunk.slot % batch_slots] = Pack<T, pack_size>::round(compute(chunk));
      });
      batch(
          [&](BodyChunk chunk) { store_pack(results[chunk.slot % batch_slots], chunk.address_in(output)); });
    });
    for_each_edge([&](auto chunk) { chunk.store(output, compute(chunk)); });
  }

  /// Does the same a pack at a time, which takes fewer registers.
  template <class T, class Compute>
  __device__ void store_each(T* output, Compute compute) const {
    for_each_pack([&](BodyChunk chunk) {
      store_pack(Pack<T, pack_size>::round(compute(chunk)), chunk.address_in(output));
    });
    for_each_edge([&](auto chunk) { chunk.store(output, compute(chunk)); });
  }

  /// Stores `compute(chunk)` for each chunk if `wanted`. The packs are computed either way, so that their
  /// loads need not wait for the condition.
  template <class T, class Compute>
  __device__ void store_if(bool wanted, T* output, Compute compute) const {
    for_each_batch([&](auto batch) {
      Pack<T, pack_size> results[batch_slots];
      batch([&](BodyChunk chunk) {
        results[chunk.slot % batch_slots] = Pack<T, pack_size>::round(compute(chunk)).opaque();
      });
      if (wanted) {
        batch([&](BodyChunk chunk) { results[chunk.slot % batch_slots].store(chunk.address_in(output)); });
      }
    });
    if (wanted) {
      for_each_edge([&](auto chunk) { chunk.store(output, compute(chunk)); });
    }
  }

  /// Starts to bring the block's part of a row into the L2 cache.
  template <class T>
  __device__ void prefetch(const T* row) const {
    constexpr int line_packs = 128 / sizeof(Pack<T, pack_size>);
    if (Layout::rank() % line_packs == 0) {
      for_each_pack([&](BodyChunk chunk) { ptx::prefetch(chunk.address_in(row)); });
    }
  }

  /// Starts to copy this thread's packs of a row to shared memory, each to its `offset` from `staged`.
  template <class T>
  __device__ void stage(T* staged, const T* row) const {
    const auto staged_address = [&](const BodyChunk& chunk) {
      return staged + static_cast<int>(chunk.offset);
    };
    const auto copy_unaligned = [&](BodyChunk chunk) { chunk.load_pack(row).store(staged_address(chunk)); };
    if (misalignment_of(row) == 0) {
      for_each_pack([&](BodyChunk chunk) {
        Pack<T, pack_size>::copy_to_shared(staged_address(chunk), chunk.address_in(row));
      });
    } else if constexpr (Layout::slots > 0 && Layout::slots <= batch_slots) {
      for_each_pack(copy_unaligned);
    } else {
      // In batches, long rows would spill registers here.
#pragma unroll 2
      for (int pack = Layout::rank(); pack < static_cast<int>(packs_); pack += Layout::threads) {
        copy_unaligned(BodyChunk{0, first_column(), (pack - Layout::rank()) * pack_size});
      }
    }
  }

 private:
  enum : int {
    pack_size = Layout::pack_size,

    /// A batch is the packs whose loads are in flight together. The largest blocks lack the registers for
    /// four unaligned ones.
    batch_slots = Layout::aligned || Layout::block_threads < 1024 ? 4 : 2,
  };

  __device__ i64 first_column() const { return start_ + Layout::rank() * pack_size; }

  template <class T>
  static __device__ void store_pack(const Pack<T, pack_size>& pack, T* address) {
    if constexpr (Layout::split() == Split::cluster) {
      pack.store_whole(address);
    } else {
      pack.store(address);
    }
  }

  /// Calls `visit(batch)` for each batch of this thread's packs, where `batch(use)` calls `use(chunk)` for
  /// each pack.
  template <class Visit>
  __device__ void for_each_batch(Visit visit) const {
    // `packs` counts the whole team's packs, from the batch's first on.
    const auto visit_batch = [&](int first_slot, i64 first_round, int packs) {
      visit([&](auto use) {
#pragma unroll
        for (int i = 0; i < batch_slots; ++i) {
          __builtin_assume(Layout::rank() >= 0 && Layout::rank() < Layout::threads);
          if ((Layout::slots == 0 || first_slot + i < Layout::slots) &&
              Layout::rank() < packs - i * Layout::threads) {
            use(BodyChunk{first_slot + i, first_column(), (first_round + i) * Layout::threads * pack_size});
          }
        }
      });
    };

    if constexpr (Layout::slots > 0) {
      const int packs = static_cast<int>(min(packs_, i64{Layout::capacity}));
#pragma unroll
      for (int slot = 0; slot < Layout::slots; slot += batch_slots) {
        visit_batch(slot, slot, packs - slot * Layout::threads);
      }
    } else {
      constexpr int batch_packs = batch_slots * Layout::threads;
      const i64 whole_batches = packs_ / batch_packs;
#pragma unroll 1
      for (i64 batch = 0; batch < whole_batches; ++batch) {
        visit_batch(0, batch * batch_slots, batch_packs);
      }
      visit_batch(0, whole_batches * batch_slots, static_cast<int>(packs_ % batch_packs));
    }
  }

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
  i64 start_;        ///< the column of this block's first pack
  i64 packs_;        ///< the packs that this block has
  i64 block_packs_;  ///< the most packs that any block has
};

/// Holds a value in registers for each chunk of a `ThreadColumns`.
template <class Layout, class ForPack, class ForEdge>
struct PerChunk {
  // C++ has no empty arrays; an unused element costs no register.
  ForPack packs[Layout::slots > 0 ? Layout::slots : 1];
  ForEdge edge[Layout::edge_slots > 0 ? Layout::edge_slots : 1];
};

}  // namespace kiln
