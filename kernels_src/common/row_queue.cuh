// Rows on their way from global to shared memory, for a team that works through many of them in rounds.
//
// Each thread copies and reads only its own share, so a queue needs no barrier. Even single values go through
// one: a plain load would return only after all the copies that were started before it.
#pragma once

#include "common/share.cuh"
#include "common/shared_memory.cuh"

namespace kiln {

/// Where a team's rows lie in a tensor.
template <class T>
struct Walk {
  const T* first;
  i64 step;

  /// Worked out anew in each round, because carrying the addresses along takes registers that sums need.
  __device__ const T* at(unsigned round) const { return first + ptx::opaque(round) * step; }
};

/// Room for this thread's share of `Stages` rows. With no stages, it reads from global memory each time.
template <class T, class Layout, int Stages>
class RowQueue {
 public:
  using BodyPiece = typename Share<Layout>::BodyPiece;

  /// The team's first row is `first` elements into the tensor, and its others follow `step` apart.
  __device__ RowQueue(SharedMemory& shared, const void* tensor, i64 first, i64 step)
      : rows_{static_cast<const T*>(tensor) + first, step},
        packs_(shared.take<T>(Stages * stage_columns) + threadIdx.x / Layout::threads * team_columns +
               Layout::rank() * Layout::pack_size),
        edge_(shared.take<unsigned>(Stages * stage_words) + threadIdx.x) {}

  /// Starts to copy a round's row.
  __device__ void fetch(unsigned round, const Share<Layout>& share) const {
    if constexpr (Stages > 0) {
      share.stage(packs_ + round % Stages * stage_columns, rows_.at(round));
      share.for_each_edge([&](EdgePiece piece) {
        // The least that can be copied is an aligned word. Bytes past the element are not read.
        const T* const element = piece.within(rows_.at(round));
        const unsigned before = bytes_into_word(element);
        ptx::copy_to_shared<4>(word_of(round, piece), reinterpret_cast<const char*>(element) - before,
                               before + sizeof(T));
      });
    }
  }

  /// Once its copy is complete.
  __device__ Floats<Layout::pack_size> read(unsigned round, const BodyPiece& piece) const {
    if constexpr (Stages > 0) {
      return Pack<T, Layout::pack_size>::load(packs_ + round % Stages * stage_columns + piece.offset)
          .opaque()
          .to_floats();
    } else {
      return piece.load(rows_.at(round));
    }
  }

  __device__ Floats<1> read(unsigned round, const EdgePiece& piece) const {
    if constexpr (Stages > 0) {
      return {Word<T>::get(*word_of(round, piece) >> 8 * bytes_into_word(piece.within(rows_.at(round))), 0)};
    } else {
      return piece.load(rows_.at(round));
    }
  }

 private:
  enum : int {
    team_columns = Layout::slots * Layout::threads * Layout::pack_size,
    stage_columns = Layout::slots * Layout::block_threads * Layout::pack_size,
    stage_words = Layout::edge_slots * Layout::block_threads,
  };

  static __device__ unsigned bytes_into_word(const T* element) {
    return sizeof(T) == 4 ? 0 : static_cast<unsigned>(reinterpret_cast<size_t>(element)) % 4;
  }

  __device__ unsigned* word_of(unsigned round, const EdgePiece& piece) const {
    return &edge_[round % Stages * stage_words + piece.slot * Layout::block_threads];
  }

  Walk<T> rows_;
  T* packs_;
  unsigned* edge_;
};

/// The same for one float per row.
template <class Layout, int Stages>
class ValueQueue {
 public:
  __device__ ValueQueue(SharedMemory& shared, const float* values, i64 first, i64 step)
      : values_{values + first, step},
        staged_(shared.take<float>(Stages * Layout::block_threads) + threadIdx.x) {}

  __device__ void fetch(unsigned round) const {
    if constexpr (Stages > 0) {
      ptx::copy_to_shared<4>(staged_ + round % Stages * Layout::block_threads, values_.at(round));
    }
  }

  __device__ float read(unsigned round) const {
    if constexpr (Stages > 0) {
      return staged_[round % Stages * Layout::block_threads];
    } else {
      return *values_.at(round);
    }
  }

 private:
  Walk<float> values_;
  float* staged_;
};

}  // namespace kiln
