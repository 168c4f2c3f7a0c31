// This kernel computes attention for a few queries and many keys, which is bound by reading k and v.
//
// The queries of all heads that share a head of keys become the rows of one fragment, so k and v are read
// once. The keys are split among a block's warps, each of which keeps its own loads in flight and meets the
// others only at the end. Where that leaves multiprocessors idle they are also split among blocks, and
// merge.cu follows.
#include "attention/band.cuh"
#include "attention/merged.cuh"
#include "common/warp_product.cuh"

namespace kiln {

/// A warp's shared memory holds its loads, and in the end its results.
template <class Variant, class Tiles>
union WarpMemory {
  struct Stages {
    SharedTile<Tiles::keys, Variant::width> k[Tiles::stages];
    SharedTile<Tiles::keys, Variant::width> v[Tiles::stages];
  } stages;

  struct Results {
    float sums[fragment_rows][Variant::width + 8];  ///< is padded, so that the rows start in different banks
    SplitTotal totals[fragment_rows];
  } results;
};

/// Walks the keys of one head of one sample, in a plain or paged cache. It looks up the pages of a step
/// during the step before, so that no load of keys waits for the table.
template <int StepKeys>
class CacheWalk {
 public:
  __device__ CacheWalk(const DecodeParams& params, int sample, int head, Interval keys)
      : params_(params), sample_(sample), head_(head), keys_(keys) {
    look_up();
  }

  /// Starts to load the next step's keys and values, if there are any.
  template <class Variant, class Tile>
  __device__ void load(Tile& k, Tile& v) {
    if (keys_.is_empty()) {
      return;
    }

    const auto fill = [&](Tile& tile, const HeadRows& cache) {
      tile.template fill<Variant::head_size, warp_size>([&](int first_row, int ahead) {
        const Place& place = places_[ahead / pass_rows];
        const bool is_wanted = keys_.begin + first_row + ahead < keys_.end;
        const bool has_page = place.page >= 0 && place.page < params_.pages;
        has_bad_page_ = has_bad_page_ || (is_wanted && !has_page);
        using T = typename Variant::Element;
        return SourceRow<T>{row_of<T>(cache, place.page, head_, place.row), is_wanted && has_page};
      });
    };
    fill(k, params_.forward.k);
    fill(v, params_.forward.v);
    keys_.begin += StepKeys;
    look_up();
  }

  /// The whole warp must call it.
  [[nodiscard]] __device__ bool has_met_bad_page() const { return __any_sync(~0U, int{has_bad_page_}) != 0; }

 private:
  enum : int { pass_rows = warp_size / row_threads };

  struct Place {
    int page;
    int row;
  };

  __device__ void look_up() {
    const int* const table = params_.page_table + sample_ * params_.page_table_stride;
#pragma unroll
    for (int pass = 0; pass < StepKeys / pass_rows; ++pass) {
      const int key = keys_.begin + pass * pass_rows + lane_index() / row_threads;
      places_[pass] = {sample_, key};
      if (params_.page_table != nullptr && key < keys_.end) {
        const auto entry = static_cast<int>(static_cast<unsigned>(key) / params_.page_rows);
        places_[pass] = {table[entry], key - entry * params_.page_rows};
      }
    }
  }

  const DecodeParams& params_;
  int sample_;
  int head_;
  Interval keys_;  ///< holds the keys that are not yet loaded
  Place places_[StepKeys / pass_rows];
  bool has_bad_page_ = false;
};

/// Describes a block's fragment of rows. Those of one head of keys are the queries of each head of its group
/// in turn.
struct DecodedRows {
  int sample;
  int key_head;
  int first;
  int count;

  /// Neighbouring blocks have the same keys of neighbouring heads, which often lie side by side.
  __device__ explicit DecodedRows(const DecodeParams& params) {
    const unsigned rows = params.forward.group * params.forward.batch.queries;
    const unsigned fragments = (rows + fragment_rows - 1) / fragment_rows;
    sample = static_cast<int>(blockIdx.x / fragments / params.key_heads);
    key_head = static_cast<int>(blockIdx.x / fragments % params.key_heads);
    first = static_cast<int>(blockIdx.x % fragments * fragment_rows);
    count = min(static_cast<int>(rows) - first, int{fragment_rows});
  }

  [[nodiscard]] __device__ int head_of(const AttentionParams& params, int row) const {
    return key_head * params.group +
           static_cast<int>(static_cast<unsigned>(first + row) / params.batch.queries);
  }

  [[nodiscard]] __device__ int query_of(const AttentionParams& params, int row) const {
    return static_cast<int>(static_cast<unsigned>(first + row) % params.batch.queries);
  }
};

/// Returns this warp's share of the keys that are `seen`.
template <int StepKeys>
__device__ inline Interval share_of(const DecodeParams& params, Interval seen) {
  const unsigned shares = params.splits * (blockDim.x / warp_size);
  const int own = static_cast<int>(blockIdx.y * (blockDim.x / warp_size)) + warp_index();
  const int keys = max(seen.end - seen.begin, 0);
  const int even_share = max(static_cast<int>((keys + shares - 1) / shares), params.fewest_warp_keys);
  const int share = (even_share + StepKeys - 1) / StepKeys * StepKeys;
  return {seen.begin + min(own * share, keys), seen.begin + min((own + 1) * share, keys)};
}

/// Merges the results of a block's warps, and stores them as the output or as the block's split.
template <class Variant, class Tiles>
__device__ inline void merge_warps(const DecodeParams& params, const DecodedRows& rows,
                                   const WarpMemory<Variant, Tiles>* memory) {
  constexpr int cols = lane_cols<Variant>();
  const AttentionParams& forward = params.forward;
  const int warps = static_cast<int>(blockDim.x / warp_size);
#pragma unroll 1
  for (int row = warp_index(); row < rows.count; row += warps) {
    const Merged<cols> merged = merge<cols>(0, warps, 1, forward.rate, [&](int warp) {
      return load_split<Variant>(memory[warp].results.sums[row], memory[warp].results.totals[row]);
    });
    const int head = rows.head_of(forward, row);
    const int query = rows.query_of(forward, row);
    if (params.splits == 1) {
      store_merged<Variant>(forward, merged, rows.sample, head, query);
      continue;
    }

    const i64 index =
        ((i64{rows.sample} * forward.heads + head) * forward.batch.queries + query) * params.splits +
        blockIdx.y;
    if (const int col = lane_index() * cols; col < Variant::width) {
      store_rounded<float>(params.split_sums, index * Variant::width + col, merged.sums);
    }
    if (lane_index() == 0) {
      params.split_totals[index] = merged.total;
    }
  }
}

template <class Variant, class Tiles>
__global__ void __launch_bounds__(Tiles::threads)
    attention_decode(const __grid_constant__ DecodeParams params) {
  using T = typename Variant::Element;
  const AttentionParams& forward = params.forward;
  auto* const memory = Tiles::template shared_memory<WarpMemory<Variant, Tiles>>();
  auto& own = memory[warp_index()];
  auto& [k, v] = own.stages;
  const DecodedRows rows(params);

  ptx::await_previous_kernel();
  const Sequence sequence = sequence_of_sample(forward.batch, rows.sample);
  const Band band =
      Band::of(forward.batch, sequence, params.ends_at_length != 0 ? sequence.visible_keys : sequence.keys);
  const Interval keys = share_of<Tiles::keys>(params, band.seen_by(0, sequence.queries));
  CacheWalk<Tiles::keys> cache(params, rows.sample, rows.key_head, keys);
  const auto load = [&](unsigned step) {
    cache.template load<Variant>(own.stages.k[step % Tiles::stages], own.stages.v[step % Tiles::stages]);
    ptx::close_copy_group();
  };
#pragma unroll 1
  for (unsigned step = 0; step < Tiles::stages - 1; ++step) {
    load(step);
  }

  // The queries pass through the last stage on their way to registers.
  v[Tiles::stages - 1].template fill<Variant::head_size, warp_size>([&](int first_row, int ahead) {
    const int row = first_row + ahead;
    return SourceRow<T>{
        row_of<T>(forward.q, rows.sample, rows.head_of(forward, row), rows.query_of(forward, row)),
        row < rows.count};
  });
  ptx::close_copy_group();

  Interval seen[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    seen[half] = band.seen_by(rows.query_of(forward, fragment_row(half)), 1);
    seen[half].end = min(seen[half].end, keys.end);
  }
  ptx::await_copies<0>();
  __syncwarp();
  const Operand<Variant::width> q[1] = {load_operand<Variant::width>(v[Tiles::stages - 1].rows_from(0))};

  OnlineSoftmax softmax;
  Sums<Variant::width> sums[1] = {};
  unsigned step = 0;
#pragma unroll 1
  for (int first_key = keys.begin; first_key < keys.end; first_key += Tiles::keys, ++step) {
    __syncwarp();
    load(step + Tiles::stages - 1);
    ptx::await_copies<Tiles::stages - 1>();
    __syncwarp();

    Sums<Tiles::keys> scores[1] = {};
    warp_multiply<T, Variant::width>(scores, q, k[step % Tiles::stages].rows_from(0));
    hide_all_but(scores[0], first_key, seen);
    softmax.weigh(scores[0], forward.rate);
    softmax.rescale(sums[0]);
    const Operand<Tiles::keys> weights[1] = {scores[0].template rounded<T>()};
    warp_multiply<T, Tiles::keys>(sums, weights, v[step % Tiles::stages].cols_from(0));
  }

  const bool has_bad_page = cache.has_met_bad_page();
  if (has_bad_page) {
    raise_status(forward.batch.status, status_bit::bad_index);
  }
  __syncwarp();
#pragma unroll
  for (int half = 0; half < 2 && 8 * half < rows.count; ++half) {
    const int row = fragment_row(half);
    const float sum = softmax.sum(half);
    if (fragment_col() == 0) {
      own.results.totals[row] = {softmax.reference(half), has_bad_page || sequence.is_bad != 0 ? -1 : sum};
    }
#pragma unroll
    for (int col = 0; col < Variant::width; col += 8) {
      const float* const pair = sums[0].values + col / 2 + 2 * half;
      store_rounded<float, 2>(own.results.sums[row], col + fragment_col(), {pair[0], pair[1]});
    }
  }
  __syncthreads();
  merge_warps(params, rows, memory);
}

}  // namespace kiln
