// The host and the row kernels must agree on these definitions, so both compile this file.
#pragma once

namespace kiln {

/// Says how a row that is too long for one block is spread over several.
enum class Split : unsigned char {
  never,
  cluster,      ///< over the blocks of a cluster, which reduce together
  independent,  ///< over as many blocks as it fills, which do not communicate
};

/// Says where a team, which is the threads that share a row, keeps that row between its passes over it.
enum class Keep : unsigned char {
  registers,
  shared_memory,
  nowhere,
  staged,  ///< in shared memory, through which its block moves all of its rows (common/staged_rows.cuh)
};

enum : int {
  warp_size = 32,
  max_cluster_blocks = 8,  // This is the portable cluster size.
  max_row_blocks = 16,     // A row that needs more blocks can have so many, where the context allows it.
};

/// Returns the fewest single elements of an unaligned row that has packs. Its head has up to `2 * pack_size -
/// 1`, and its tail has at least `pack_size`.
constexpr int shortest_edge(int pack_size) {
  return 3 * pack_size - 1;
}

constexpr int longest_edge(int pack_size) {
  return shortest_edge(pack_size) + pack_size - 1;
}

/// Returns the packs in each of a row's `segments`, rounded up to a multiple of the warp size.
constexpr long long segment_packs(long long packs, unsigned segments) {
  const long long warps = (packs + warp_size - 1) / warp_size;
  return (warps + segments - 1) / segments * warp_size;
}

}  // namespace kiln
