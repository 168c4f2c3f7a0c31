#pragma once

#include "common/share.cuh"
#include "common/shared_memory.cuh"

namespace kiln {

/// Whether a row is known to be aligned like the one that its share was made for.
enum class Phase { any, same };

/// This thread's share of an input row. Unless the layout keeps it nowhere, it is read from memory once, with
/// all loads in flight together.
template <class T, class Layout, Phase InputPhase = Phase::any>
class Row {
 public:
  using BodyPiece = typename Share<Layout>::BodyPiece;

  __device__ Row(const T* input, const Share<Layout>& share, SharedMemory& shared)
      : input_(input), skew_(InputPhase == Phase::same ? 0 : share.skew_of(input)) {
    share.for_each_edge([&](EdgePiece piece) { held_.edge[piece.slot] = *piece.within(input); });

    if constexpr (Layout::keep() == Keep::registers) {
      // One branch around all loads, because a branch at each would wait for the one before.
      if (skew_ == 0) {
        share.for_each_pack(
            [&](BodyPiece piece) { held_.packs[piece.slot] = RowPack::load(piece.within(input)); });
      } else {
        share.for_each_pack([&](BodyPiece piece) { held_.packs[piece.slot] = piece.load_pack(input); });
      }
    } else if constexpr (Layout::keep() == Keep::shared_memory) {
      staged_ = shared.take<T>(share.block_columns()) + Layout::rank() * Layout::pack_size;
      share.stage(staged_, input);
      ptx::close_copy_group();
      ptx::await_copies<0>();
    }
  }

  __device__ Floats<Layout::pack_size> operator[](const BodyPiece& piece) const {
    if constexpr (Layout::keep() == Keep::registers) {
      return held_.packs[piece.slot].opaque().to_floats();
    } else if constexpr (Layout::keep() == Keep::shared_memory) {
      return RowPack::load(staged_ + static_cast<int>(piece.offset)).to_floats();
    } else {
      return (skew_ == 0 ? RowPack::load(piece.within(input_)) : piece.load_pack(input_)).to_floats();
    }
  }

  __device__ Floats<1> operator[](const EdgePiece& piece) const { return {to_float(held_.edge[piece.slot])}; }

 private:
  using RowPack = Pack<T, Layout::pack_size>;

  const T* input_;
  unsigned skew_;
  T* staged_ = nullptr;
  PerPiece<Layout, RowPack, T> held_;
};

}  // namespace kiln
