// This kernel rotates the queries and keys of new tokens, and puts their keys and values into a cache.
//
// A thread owns two packs of one head of q, k or v, as in rope.cu. One launch does all three, because in
// decoding the time between two launches is longer than their work.
#include "common/indices.cuh"
#include "common/status.cuh"
#include "rope/rotation.cuh"

namespace kiln {

/// Says where a token's key and value go.
struct CacheSlot {
  i64 page;  ///< the sample, in a cache without pages. It is -1 if there is no slot
  i64 row;
};

__device__ inline CacheSlot slot_of(const RopeCacheParams& params, i64 sample, i64 position) {
  if (position < 0 || params.page_table == nullptr) {
    return {position < 0 ? -1 : sample, position};
  }
  const int page = params.page_table[sample * params.page_table_stride + position / params.page_rows];
  return {page >= 0 && page < params.pages ? page : -1, position % params.page_rows};
}

template <class T>
__device__ inline T* head_in(const RopeHeads& tensor, i64 sample, int head, i64 token) {
  const RopeStrides& strides = tensor.strides;
  return static_cast<T*>(tensor.data) + sample * strides.batch + head * strides.head +
         token * strides.position;
}

/// A `PackSize` above 1 needs adjacent, aligned features.
template <class T, class Table, bool Interleaved, int Width, int Rotated, int PackSize>
__global__ void __launch_bounds__(rope_threads)
    rope_and_cache(const __grid_constant__ RopeCacheParams params) {
  constexpr int lanes = (Width / PackSize + 1) / 2;
  const int heads = params.query_heads + 2 * params.key_heads;
  const i64 index = i64{blockIdx.x} * rope_threads + threadIdx.x;
  const int lane = static_cast<int>(index % lanes);
  const i64 token = index / lanes / heads;
  const i64 sample = token / params.sample_tokens;
  const i64 step = token - sample * params.sample_tokens;

  // The heads of a token are those of k, v and q in turn.
  const int any_head = static_cast<int>(index / lanes - token * heads);
  const int part = min(any_head / params.key_heads, int{cached_q});
  const int head = any_head - part * params.key_heads;
  const auto features = Features<PackSize>::template of<Interleaved, Width, Rotated>(lane);
  ptx::await_previous_kernel();
  if (token >= params.tokens) {
    return;
  }

  const RopeHeads& from = params.from[part];
  auto values = features.load(head_in<const T>(from, sample, head, step), from.strides.feature);
  const i64 position = load_index_below(params.ids, token, params.positions);
  const CacheSlot slot = slot_of(params, sample, position);
  if (slot.page < 0) {
    raise_status(params.status, status_bit::bad_index);
    values = params.status != nullptr ? values : values.all(not_a_number());
  } else if (part != cached_v && lane < Rotated / 2 / PackSize) {
    values = Rotation<PackSize>::template at<Table, true>(params.tables, position, features)
                 .template apply<Interleaved, false>(values);
  }

  const RopeHeads& to = params.to[part];
  if (part == cached_q) {
    features.store(head_in<T>(to, sample, head, step), to.strides.feature, values);
  } else if (slot.page >= 0) {
    features.store(head_in<T>(to, slot.page, head, slot.row), to.strides.feature, values);
  }
}

}  // namespace kiln
