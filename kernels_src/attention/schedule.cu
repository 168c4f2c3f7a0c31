// This kernel runs before those that deal their work from a counter or have a packed batch. It resets the
// counter, checks the offsets, and lists the tiles of the packed sequences. Each block serves one order.
#include "attention/work.cuh"

namespace kiln {

/// Says whether the offsets start at 0, never fall, and stay within the tensor. The whole block calls it.
__device__ inline bool are_in_order(const int* offsets, int sequences, int rows) {
  bool is_bad = offsets[0] != 0 || offsets[sequences] > rows;
  for (int i = static_cast<int>(threadIdx.x); i < sequences; i += schedule_threads) {
    is_bad = is_bad || offsets[i] > offsets[i + 1];
  }
  return __syncthreads_or(is_bad ? 1 : 0) == 0;
}

/// Returns a packed sequence. The one after the last has the rows that are left over, and sees nothing.
__device__ inline Sequence packed_sequence(const SequenceParams& batch, int number) {
  const bool is_rest = number == batch.sequences;
  const int first_query = batch.query_offsets[number];
  const int first_key = batch.key_offsets[number];
  const int queries = (is_rest ? batch.queries : batch.query_offsets[number + 1]) - first_query;
  const int keys = (is_rest ? batch.keys : batch.key_offsets[number + 1]) - first_key;
  return {number, 0, first_query, queries, first_key, keys, is_rest ? 0 : keys, 0};
}

/// Appends a sequence's tiles. They stay together and in order, which is all that results depend on.
__device__ inline void list_tiles(const TileOrder& order, const Sequence& sequence, int& listed) {
  const int rows = order.is_of_keys != 0 ? sequence.keys : sequence.queries;
  const int tiles = (rows + order.tile_rows - 1) / order.tile_rows;
  PackedTile* const first = packed_tiles_of(order.schedule) + atomicAdd(&listed, tiles);
  for (int rank = 0; rank < tiles; ++rank) {
    first[rank] = {sequence, rank};
  }
}

template <int Threads>
__global__ void __launch_bounds__(Threads) schedule_attention(const __grid_constant__ ScheduleParams params) {
  ptx::await_previous_kernel();
  const SequenceParams& batch = params.batch;
  const TileOrder& order = params.orders[blockIdx.x];
  __shared__ int listed;
  if (threadIdx.x == 0) {
    listed = 0;
  }

  if (batch.query_offsets != nullptr) {
    if (are_in_order(batch.query_offsets, batch.sequences, batch.queries) &&
        are_in_order(batch.key_offsets, batch.sequences, batch.keys)) {
      for (int number = static_cast<int>(threadIdx.x); number <= batch.sequences; number += Threads) {
        list_tiles(order, packed_sequence(batch, number), listed);
      }
    } else if (threadIdx.x == 0) {
      // One bad offset puts every sequence in doubt, so all rows count as one bad sequence.
      raise_status(batch.status, status_bit::bad_offset);
      list_tiles(order, {0, 0, 0, batch.queries, 0, batch.keys, 0, 1}, listed);
    }
    __syncthreads();
  }

  if (threadIdx.x == 0) {
    *order.schedule = {0, listed};
  }
}

}  // namespace kiln
