// These are the template arguments of the attention kernels.
#pragma once

#include "attention/params.hpp"
#include "common/shared_tile.cuh"

namespace kiln {

/// Is what a model fixes.
template <class T, int HeadSize, MaskKind Mask, bool Drops>
struct AttentionVariant {
  using Element = T;

  static constexpr MaskKind mask = Mask;
  static constexpr bool drops = Drops;
  static constexpr int head_size = HeadSize;
  static constexpr bool is_aligned = HeadSize % chunk_cols == 0;

  /// Products take 16 columns at a time, so a head is filled up with zeros to this width.
  static constexpr int width = (HeadSize + 15) / 16 * 16;

  // A wide head's gradients would not fit a warpgroup's registers, so on Hopper a block takes a slice of
  // their columns.
  static constexpr int slices = width > widest_slice ? 2 : 1;
  static constexpr int slice_width = slices > 1 ? widest_slice : width;
};

/// Is the host's choice of tiles: the queries and keys of one step, the stages that are loaded ahead, and the
/// warps that compute.
template <int Queries, int Keys, int Stages, int Warps>
struct AttentionTiles {
  enum : int { queries = Queries, keys = Keys, stages = Stages, warps = Warps, threads = Warps * warp_size };
};

}  // namespace kiln
