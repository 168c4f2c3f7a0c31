// The host passes these parameters to the attention kernels, and both compile this file.
#pragma once

#include "common/dropout_params.hpp"
#include "common/mask_kind.hpp"

namespace kiln {

enum : int {
  longest_sequence = 1 << 29,  // A position plus a window cannot overflow.
  widest_slice = 128,          // A block finds the gradients of at most so many of a head's columns.
  schedule_threads = 256,
  query_tile_threads = 128,  // The kernels before and after the backward pass have so many to a block.
  most_decoding_warps = 8,
  splits_per_warp = 8,  // A merging warp loads so many at once.
};

/// Describes a tensor of [samples, heads, rows, columns] with dense columns. A packed one has a single
/// sample.
struct HeadRows {
  void* data;
  long long sample_stride;
  long long head_stride;
  long long row_stride;
};

/// Describes the sequences, and which keys their queries see.
struct SequenceParams {
  const int* key_lengths;    ///< null, or the visible keys of each sample
  const int* query_offsets;  ///< null, or where each packed sequence starts and the last ends
  const int* key_offsets;
  int* status;
  int sequences;
  int queries;  ///< in each sample
  int keys;
  int window_left;
  int window_right;
};

/// Describes one sequence's part of the tensors.
struct Sequence {
  int number;
  int sample;  ///< its place on the tensors' first axis
  int first_query;
  int queries;
  int first_key;
  int keys;
  int visible_keys;
  int is_bad;  ///< its length or offsets make no sense, and it has no visible key
};

/// Describes one tile of a packed batch. `rank` counts the tiles of its sequence.
struct PackedTile {
  Sequence sequence;
  int rank;
};

/// A schedule lies in scratch memory, where `schedule_attention` fills it. In a packed batch, the tiles
/// follow it.
struct Schedule {
  int next_ticket;
  int packed_tiles;
};

/// Says how the work is cut into tiles of queries or of keys, and in which order those are dealt.
struct TileOrder {
  Schedule* schedule;  ///< may be null in a batch that is not packed, if each tile has a block of its own
  int heads;
  int tile_rows;
  int is_of_keys;
  int tiles;          ///< for each head of a sample, unless the batch is packed
  int section_heads;  ///< so many heads fit L2 together, and all their tiles are dealt before the next head's
};

struct ScheduleParams {
  SequenceParams batch;
  /// Each block has one.
  TileOrder orders[2];  // NOLINT(modernize-avoid-c-arrays): NVRTC has no standard library
};

struct AttentionParams {
  SequenceParams batch;
  TileOrder order;
  HeadRows q;
  HeadRows k;
  HeadRows v;
  HeadRows o;
  HeadRows statistics;  ///< its strides count floats
  HeadRows mask;
  DropoutParams dropout;
  int heads;
  int group;  ///< the heads that share a head of keys and values
  float scale;
  float rate;  ///< turns a difference of scores into a power of two
};

/// Scratch memory has a slot for each tile of queries of each head, with its `RowTerms` and its sums of dq.
struct AttentionBackwardParams {
  AttentionParams forward;  ///< its order is that of the tiles of keys
  TileOrder query_order;
  HeadRows d_o;
  HeadRows dq;
  HeadRows dk;
  HeadRows dv;
  void* row_terms;
  float* dq_sums;
  int slots_per_head;
  int slots_per_sequence;  ///< in a packed batch this is 1, since a sequence's first query tells the rest
  int is_ordered;          ///< whether the terms of dq are added in a fixed order
  int has_vector_adds;     ///< whether the GPU adds four floats at once, which decides the layout of the sums
};

/// The Hopper kernels load their tiles through these maps. Each side has a type of its own for one.
template <class Map>
struct ForwardMapsOf {
  Map q;
  Map k;
  Map v;
};

template <class Map>
struct BackwardMapsOf {
  Map q;
  Map k;
  Map v;
  Map d_o;
};

// NOLINTBEGIN(modernize-avoid-c-arrays): NVRTC has no standard library

/// Holds what the backward pass needs to know of a tile of queries.
template <int Queries>
struct RowTerms {
  float offsets[Queries];  ///< minus the logarithm of the softmax's sum, to base 2
  float deltas[Queries];   ///< the sum of o * do
  int has_shifts;
  int turns[2];  ///< for each slice, how many tiles of keys have added to dq
  int padding;   ///< makes the size a multiple of 16 bytes
};

/// The shifts of the softmax are seldom needed, so they stay in global memory.
template <int Queries>
struct StoredRowTerms {
  RowTerms<Queries> terms;
  float shifts[Queries];
};

// NOLINTEND(modernize-avoid-c-arrays)

/// Holds what one split of the keys leaves for a row, beside its sums.
struct SplitTotal {
  float reference;
  float sum;  ///< is negative if the split met a bad length or page
};

struct DecodeParams {
  AttentionParams forward;  ///< with pages, the samples of k and v are the pages
  const int* page_table;    ///< null, or the pages of each sample
  long long page_table_stride;
  float* split_sums;
  SplitTotal* split_totals;
  int key_heads;
  int pages;  ///< or the samples of a plain cache
  int page_rows;
  int splits;  ///< among blocks. With one, no sums are left in memory
  int fewest_warp_keys;
  int ends_at_length;  ///< whether the last query belongs to the last visible key, and not the last stored
};

}  // namespace kiln
