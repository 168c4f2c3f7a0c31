// An item of work is one tile of one head of one sequence. Items are numbered, and a block takes them by its
// own index or from a counter. Their order keeps the heads in use within L2, and puts long tiles first.
#pragma once

#include "attention/params.hpp"
#include "common/shared_tile.cuh"
#include "common/status.cuh"

namespace kiln {

struct Work {
  Sequence sequence;
  int head;  ///< is negative if all work has been dealt
  int rank;  ///< counts the tiles of the sequence

  [[nodiscard]] __device__ bool exists() const { return head >= 0; }

  /// Returns the factor of all results, which marks those of a bad sequence.
  [[nodiscard]] __device__ float factor(const SequenceParams& batch) const {
    return sequence.is_bad != 0 ? skipped_or_nan(batch.status) : 1;
  }
};

/// Returns a sample of a batch that is not packed. It reports a length that does not fit.
__device__ inline Sequence sequence_of_sample(const SequenceParams& batch, int sample) {
  const int length = batch.key_lengths != nullptr ? batch.key_lengths[sample] : batch.keys;
  const bool is_bad = length < 0 || length > batch.keys;
  if (is_bad) {
    raise_status(batch.status, status_bit::bad_length);
  }
  return {sample, sample, 0, batch.queries, 0, batch.keys, is_bad ? 0 : length, is_bad ? 1 : 0};
}

__device__ inline PackedTile* packed_tiles_of(Schedule* schedule) {
  return reinterpret_cast<PackedTile*>(schedule + 1);
}

__device__ inline Work find_work(const SequenceParams& batch, const TileOrder& order, unsigned ticket) {
  const bool is_packed = batch.query_offsets != nullptr;
  const unsigned tiles = is_packed ? order.schedule->packed_tiles : order.tiles;
  const unsigned heads = is_packed ? order.heads : order.heads * batch.sequences;
  if (ticket >= heads * tiles) {
    return {{}, -1, 0};
  }
  if (is_packed) {
    const PackedTile tile = packed_tiles_of(order.schedule)[ticket % tiles];
    return {tile.sequence, static_cast<int>(ticket / tiles), tile.rank};
  }

  const unsigned first_head = ticket / (order.section_heads * tiles) * order.section_heads;
  const unsigned section_heads = min(heads - first_head, static_cast<unsigned>(order.section_heads));
  const unsigned place = ticket - first_head * tiles;
  const unsigned head = first_head + place % section_heads;
  return {sequence_of_sample(batch, static_cast<int>(head / order.heads)),
          static_cast<int>(head % order.heads), static_cast<int>(place / section_heads)};
}

/// Takes the next item from the counter. Every earlier item is then with a block that is running.
__device__ inline Work take_work(const SequenceParams& batch, const TileOrder& order) {
  return find_work(batch, order, atomicAdd(&order.schedule->next_ticket, 1));
}

/// Returns the first query of an item of the forward pass. Later queries come first, as they see more keys.
template <int Queries>
__device__ inline int first_query_of(const Work& work) {
  return ((work.sequence.queries - 1) / Queries - work.rank) * Queries;
}

/// Points to some rows of one head of a tensor.
template <class T>
struct RowsOf {
  T* data;
  i64 stride;
  int count;

  __device__ RowsOf from(int row) const { return {data + row * stride, stride, count - row}; }

  /// Returns row `row + ahead`, as the source of `SharedTile::fill`.
  __device__ SourceRow<T> operator()(int row, int ahead = 0) const {
    return {data + row * stride + ahead * stride, ahead < count - row};
  }
};

__device__ inline i64 offset_of(const HeadRows& tensor, int sample, int head, int row) {
  return sample * tensor.sample_stride + head * tensor.head_stride + row * tensor.row_stride;
}

template <class T>
__device__ inline T* row_of(const HeadRows& tensor, int sample, int head, int row) {
  return static_cast<T*>(tensor.data) + offset_of(tensor, sample, head, row);
}

template <class T>
__device__ inline RowsOf<T> query_rows(const HeadRows& tensor, const Sequence& sequence, int head) {
  return {row_of<T>(tensor, sequence.sample, head, sequence.first_query), tensor.row_stride,
          sequence.queries};
}

/// Returns the rows of the visible keys, since the others may hold anything.
template <class T>
__device__ inline RowsOf<T> key_rows(const HeadRows& tensor, const Sequence& sequence, int head) {
  return {row_of<T>(tensor, sequence.sample, head, sequence.first_key), tensor.row_stride,
          sequence.visible_keys};
}

}  // namespace kiln
