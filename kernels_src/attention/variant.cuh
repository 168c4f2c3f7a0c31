// These are the template arguments of the attention kernels.
#pragma once

#include "attention/params.hpp"
#include "common/shared_tile.cuh"

namespace kiln {

/// Holds what a model fixes.
template <class T, int HeadSize, MaskKind Mask, bool Drops>
struct AttentionVariant {
  using Element = T;

  static constexpr MaskKind mask() { return Mask; }

  enum : bool { drops = Drops, is_aligned = HeadSize % chunk_cols == 0 };
  enum : int {
    head_size = HeadSize,

    /// Products take 16 columns at a time, so a head is filled up with zeros to this width.
    width = (HeadSize + 15) / 16 * 16,

    /// A wide head's gradients would not fit a warpgroup's registers, so on Hopper a block takes a slice of
    /// their columns.
    slices = width > widest_slice ? 2 : 1,
    slice_width = slices > 1 ? int{widest_slice} : width,
    second_slice_width = (width - slice_width + panel_cols - 1) / panel_cols * panel_cols,
  };
};

/// Holds the host's choice of tiles: the queries and keys of one step, the stages that are loaded ahead, the
/// warps that compute, and the shared memory that the launch has for all that.
template <int Queries, int Keys, int Stages, int Warps, int SharedBytes>
struct AttentionTiles {
  enum : int { queries = Queries, keys = Keys, stages = Stages, warps = Warps, threads = Warps * warp_size };

  template <class Contents>
  static __device__ Contents* shared_memory() {
    static_assert(sizeof(Contents) <= SharedBytes, "the host has planned too little shared memory");
    return reinterpret_cast<Contents*>(ptx::aligned_shared_memory());
  }
};

}  // namespace kiln
