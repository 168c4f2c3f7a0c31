// These kernels look up rows of a table, and find the table's gradient.
//
// The gradient of an entry is the sum of the rows of dy that have its id. Atomic additions would make the
// order vary, so the tokens are first sorted by id. A thread then owns a few columns of one entry, and adds
// its tokens in order. So that a frequent id holds nobody up, whole chunks of its tokens are summed ahead.
#include "common/indices.cuh"
#include "common/run.cuh"
#include "common/status.cuh"
#include "embedding/params.hpp"

namespace kiln {

using EmbeddingSums = Floats<embedding_run>;

/// Names a thread's row, and its run of that row's columns.
struct RowRun {
  i64 row;
  i64 col;
  Extent extent;

  __device__ explicit RowRun(i64 cols, i64 block = blockIdx.x) {
    const i64 runs = (cols + embedding_run - 1) / embedding_run;
    const i64 index = block * embedding_threads + threadIdx.x;
    row = index / runs;
    col = (index - row * runs) * embedding_run;
    extent = {0, static_cast<int>(min(cols - col, i64{embedding_run}))};
  }

  /// Loads these columns of the row that starts `start` elements into `data`.
  template <class T>
  __device__ auto load(const void* data, i64 start) const {
    return Run<T, embedding_run>::load(static_cast<const T*>(data) + start + col, 1, extent);
  }

  template <class T>
  __device__ void store(void* data, i64 start, const EmbeddingSums& sums) const {
    Run<T, embedding_run>::round(sums.values).store(static_cast<T*>(data) + start + col, 1, extent);
  }
};

template <class T>
__global__ void __launch_bounds__(embedding_threads) embedding(const EmbeddingParams params) {
  const RowRun own(params.cols);
  ptx::await_previous_kernel();
  if (own.row >= params.tokens) {
    return;
  }

  EmbeddingSums y = EmbeddingSums::all(skipped_or_nan(params.status));
  if (const i64 id = load_index_below(params.ids, own.row, params.entries); id >= 0) {
    y = own.load<T>(params.table, id * params.table_stride).to_floats();
  } else {
    raise_status(params.status, status_bit::bad_index);
  }
  if (params.residual != nullptr) {
    y = y + own.load<T>(params.residual, own.row * params.residual_stride).to_floats();
  }
  own.store<T>(params.y, own.row * params.y_stride, y);
}

/// Returns how many of some sorted keys are below `key`.
__device__ inline i64 count_below(const u64* keys, i64 count, u64 key) {
  auto low = 0U;
  for (auto high = static_cast<unsigned>(count); low < high;) {
    const unsigned middle = low + (high - low) / 2;
    if (keys[middle] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Returns where the key at `index` goes when its sorted run of `length` merges with its neighbour. No two
/// keys are equal, so that is its place in its own run plus the count of lower keys in the other.
__device__ inline i64 merged_place(const u64* keys, i64 count, i64 length, i64 index) {
  const i64 other = min((index & -length) ^ length, count);
  return (index & ~length) + count_below(keys + other, min(count - other, length), keys[index]);
}

/// Makes the keys, and sorts each block's. A bad id sorts after all others.
template <int Threads>
__global__ void __launch_bounds__(Threads) sort_tokens(const EmbeddingBackwardParams params) {
  __shared__ u64 keys[2][Threads];
  const i64 first = i64{blockIdx.x} * Threads;
  const i64 count = min(params.tokens - first, i64{Threads});
  const i64 token = first + threadIdx.x;
  ptx::await_previous_kernel();

  if (token < params.tokens) {
    const i64 id = load_index_below(params.ids, token, params.entries);
    if (id < 0) {
      raise_status(params.status, status_bit::bad_index);
    }
    keys[0][threadIdx.x] = static_cast<u64>(id < 0 ? params.entries : id) << 32 | static_cast<u64>(token);
  }
  __syncthreads();

  int side = 0;
  for (i64 length = 1; length < count; length *= 2, side ^= 1) {
    if (token < params.tokens) {
      keys[side ^ 1][merged_place(keys[side], count, length, threadIdx.x)] = keys[side][threadIdx.x];
    }
    __syncthreads();
  }
  if (token < params.tokens) {
    params.keys[token] = keys[side][threadIdx.x];
  }
}

template <int Threads>
__global__ void __launch_bounds__(Threads) merge_tokens(const EmbeddingBackwardParams params) {
  ptx::await_previous_kernel();
  if (const i64 index = i64{blockIdx.x} * Threads + threadIdx.x; index < params.tokens) {
    params.merged[merged_place(params.keys, params.tokens, params.sorted, index)] = params.keys[index];
  }
}

__device__ inline i64 id_at(const EmbeddingBackwardParams& params, i64 sorted_token) {
  return static_cast<i64>(params.keys[sorted_token] >> 32);
}

/// Returns the sum of the rows from `begin` up to `end`, which start `start_of(i)` elements into `data`.
template <class T, class StartOf>
__device__ inline EmbeddingSums sum_rows(const RowRun& own, const void* data, i64 begin, i64 end,
                                         StartOf start_of) {
  constexpr int in_flight = 4;
  EmbeddingSums total{};
#pragma unroll 1
  for (; begin < end; begin += in_flight) {
    Run<T, embedding_run> rows[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      rows[i] = own.load<T>(data, start_of(min(begin + i, end - 1)));
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      total = begin + i < end ? total + rows[i].to_floats() : total;
    }
  }
  return total;
}

/// Returns the sum of dy over the sorted tokens from `begin` up to `end`.
template <class T>
__device__ inline EmbeddingSums sum_tokens(const EmbeddingBackwardParams& params, const RowRun& own,
                                           i64 begin, i64 end) {
  return sum_rows<T>(own, params.dy, begin, end,
                     [&](i64 i) { return static_cast<unsigned>(params.keys[i]) * params.dy_stride; });
}

template <class T>
__global__ void __launch_bounds__(embedding_threads) sum_chunks(const EmbeddingBackwardParams params) {
  const RowRun own(params.cols);
  const i64 begin = own.row * embedding_chunk;
  const i64 end = begin + embedding_chunk;
  ptx::await_previous_kernel();

  if (end <= params.tokens && id_at(params, begin) == id_at(params, end - 1)) {
    own.store<float>(params.chunk_sums, own.row * params.cols, sum_tokens<T>(params, own, begin, end));
  }
}

/// Gives dtable zeros to add to, unless the call accumulates, or else NaN if an id is bad and is not skipped.
template <class G>
__global__ void __launch_bounds__(embedding_threads) clear_entries(const EmbeddingBackwardParams params) {
  ptx::await_previous_kernel();
  const bool is_spoilt =
      params.status == nullptr && params.tokens > 0 && id_at(params, params.tokens - 1) == params.entries;
  if (params.accumulates && !is_spoilt) {
    return;
  }
  for (i64 block = blockIdx.x;; block += gridDim.x) {
    const RowRun own(params.cols, block);
    if (own.row >= params.entries) {
      return;
    }
    own.store<G>(params.dtable, own.row * params.dtable_stride,
                 EmbeddingSums::all(is_spoilt ? not_a_number() : 0));
  }
}

/// The threads of each id's first token add all its tokens. T is the type of dy, and G that of dtable.
template <class T, class G>
__global__ void __launch_bounds__(embedding_threads) sum_entries(const EmbeddingBackwardParams params) {
  const RowRun own(params.cols);
  const i64 begin = own.row;
  ptx::await_previous_kernel();
  if (begin >= params.tokens) {
    return;
  }
  const i64 id = id_at(params, begin);
  if ((begin > 0 && id_at(params, begin - 1) == id) || id == params.padding_id || id == params.entries) {
    return;
  }

  const auto before = own.load<G>(params.dtable, id * params.dtable_stride);
  const i64 end = count_below(params.keys, params.tokens, static_cast<u64>(id + 1) << 32);
  const i64 head_end = min((begin + embedding_chunk - 1) / embedding_chunk * embedding_chunk, end);
  const i64 tail = max(end / embedding_chunk * embedding_chunk, head_end);
  const EmbeddingSums total =
      sum_tokens<T>(params, own, begin, head_end) +
      sum_rows<float>(own, params.chunk_sums, head_end / embedding_chunk, tail / embedding_chunk,
                      [&](i64 chunk) { return chunk * params.cols; }) +
      sum_tokens<T>(params, own, tail, end);
  own.store<G>(params.dtable, id * params.dtable_stride,
               total.map([&](float sum, int i) { return nan_unless_finite(sum) + before[i]; }));
}

}  // namespace kiln
