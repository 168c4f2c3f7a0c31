// This kernel computes attention with `wgmma` and TMA, on sm_90a.
//
//     o = dropout(softmax(scale * q k^T + mask)) v
//
// One block stays on each multiprocessor, and takes tiles of queries until none is left. One of its threads,
// the producer, loads q, k and v into pipelines. Each of its other warpgroups, the consumers, has 64 queries.
//
// A consumer starts the scores of one tile of keys together with the product of the tile before with v, and
// does the softmax while that runs. The consumers take turns at this, so the tensor cores are seldom idle.
#include "attention/output.cuh"
#include "attention/scores.cuh"
#include "common/pipeline.cuh"
#include "common/ragged_map.cuh"
#include "common/warpgroup_product.cuh"

namespace kiln {

/// An item of work travels with its queries.
template <class Variant, class Tiles>
struct ForwardStages {
  enum : int { query_stages = Tiles::stages > 2 ? 2 : 1 };

  SharedTile<Tiles::queries, Variant::width> q[query_stages];
  SharedTile<Tiles::keys, Variant::width> k[Tiles::stages];
  SharedTile<Tiles::keys, Variant::width> v[Tiles::stages];
  Work work[query_stages];
  Pipeline<query_stages> queries;
  Pipeline<Tiles::stages> keys;
  Pipeline<Tiles::stages> values;
};

using ForwardMaps = ForwardMapsOf<ptx::TensorMap>;

template <class Variant, class Tiles>
__device__ inline void produce(const AttentionParams& params, const ForwardMaps& maps,
                               ForwardStages<Variant, Tiles>& shared) {
  const bool has_counter = params.order.schedule != nullptr;
  unsigned step = 0;
  for (unsigned item = 0;; ++item) {
    // The first items are dealt by the blocks' indices, and the counter deals those after them.
    const unsigned dealt =
        item == 0 || !has_counter ? blockIdx.x : atomicAdd(&params.order.schedule->next_ticket, 1);
    const Work work = find_work(params.batch, params.order, dealt + (item == 0 ? 0 : gridDim.x));
    const Sequence& sequence = work.sequence;
    const int first_query = first_query_of<Tiles::queries>(work);
    const Interval tiles =
        Band::of(params.batch, sequence).seen_by(first_query, Tiles::queries).template tiles<Tiles::keys>();

    const int key_head = work.head / params.group;
    const auto load = [&](auto& pipeline, auto& stages, const ptx::TensorMap& map, const HeadRows& tensor,
                          int tile) {
      const unsigned own_step = step + (tile - tiles.begin);
      const int key = tile * Tiles::keys;
      ptx::Barrier& arrival = pipeline.acquire(own_step);
      ptx::arrive_and_expect(arrival, sizeof stages[0]);
      load_tile(stages[pipeline.stage_of(own_step)], map,
                offset_of(tensor, sequence.sample, key_head, sequence.first_key + key), tensor.row_stride,
                sequence.visible_keys - key, arrival);
    };

    // Loads are started in the order in which their stages come free.
    if (!tiles.is_empty()) {
      load(shared.keys, shared.k, maps.k, params.k, tiles.begin);
    }
    ptx::Barrier& arrival = shared.queries.acquire(item);
    shared.work[shared.queries.stage_of(item)] = work;
    if (!work.exists()) {
      ptx::arrive(arrival);
      return;
    }
    ptx::arrive_and_expect(arrival, sizeof shared.q[0]);
    load_tile(shared.q[shared.queries.stage_of(item)], maps.q,
              offset_of(params.q, sequence.sample, work.head, sequence.first_query + first_query),
              params.q.row_stride, sequence.queries - first_query, arrival);

#pragma unroll 1
    for (int tile = tiles.begin; tile < tiles.end; ++tile) {
      if (tile + 1 < tiles.end) {
        load(shared.keys, shared.k, maps.k, params.k, tile + 1);
      }
      load(shared.values, shared.v, maps.v, params.v, tile);
    }
    step += tiles.end - tiles.begin;
  }
}

template <class Variant, class Tiles>
class ForwardConsumer {
 public:
  __device__ ForwardConsumer(const AttentionParams& params, ForwardStages<Variant, Tiles>& shared, int warp)
      : params_(params), shared_(shared), warp_(warp), turns_(warp / warpgroup_warps) {}

  __device__ void run() {
    for (;; ++item_) {
      shared_.queries.await(item_);
      const Work work = shared_.work[shared_.queries.stage_of(item_)];
      if (!work.exists()) {
        return;
      }

      const Band band = Band::of(params_.batch, work.sequence);
      const int first_query = first_query_of<Tiles::queries>(work);
      const Interval loaded = band.seen_by(first_query, Tiles::queries).template tiles<Tiles::keys>();
      const Interval seen =
          band.seen_by(first_query + group_row(), warpgroup_rows).template tiles<Tiles::keys>();
      const int first_row = first_query + warp_ * fragment_rows;

      OnlineSoftmax softmax;
      Sums<Variant::width> sums{};
      if (seen.is_empty()) {
        shared_.queries.release_by_thread(item_);
      } else {
        skip(seen.begin - loaded.begin);
        attend(work, first_row, seen, softmax, sums);
      }
      skip(loaded.end - (seen.is_empty() ? loaded.begin : seen.end));
      store_output<Variant>(params_, work, first_row, softmax, sums);
    }
  }

 private:
  using T = typename Variant::Element;

  /// Narrow heads are bound by the softmax, and there the turns would only hold the consumers up.
  using OwnTurns = Optional<(Variant::width > 64), Turns<Tiles::warps / warpgroup_warps>, NoTurns>;

  [[nodiscard]] __device__ int group_row() const { return warp_ / warpgroup_warps * warpgroup_rows; }

  /// Lets tiles pass that only other consumers see.
  __device__ void skip(int tiles) {
#pragma unroll 1
    for (int i = 0; i < tiles; ++i, ++step_) {
      turns_.await();
      turns_.pass();
      shared_.keys.await(step_);
      shared_.keys.release(step_);
      shared_.values.await(step_);
      shared_.values.release(step_);
    }
  }

  /// Adds the weighted values of some `tiles` of keys to `sums`.
  __device__ void attend(const Work& work, int first_row, Interval tiles, OnlineSoftmax& softmax,
                         Sums<Variant::width>& sums) {
    const ScoreMask<Variant, false> mask(params_, work.sequence, work.head);
    const DropoutOf<Variant, false> dropout(params_, work.sequence, work.head);
    const auto q = shared_.q[shared_.queries.stage_of(item_)].rows_from(group_row());
    Operand<Tiles::keys> weights;

    const auto start_scores = [&](Sums<Tiles::keys>& scores) {
      shared_.keys.await(step_);
      turns_.await();
      start_multiply<T, Variant::width, Result::replaces>(
          scores, q, shared_.k[shared_.keys.stage_of(step_)].rows_from(0));
    };
    const auto take_scores = [&](Sums<Tiles::keys>& scores, int tile) {
      shared_.keys.release(step_);
      if (tile + 1 == tiles.end) {
        shared_.queries.release_by_thread(item_);
      }
      mask.apply(scores, first_row, tile * Tiles::keys);
    };
    const auto round = [&](const Sums<Tiles::keys>& scores, int tile) {
      weights = rounded_weights<T>(scores, dropout.template kept<Tiles::keys>(first_row, tile * Tiles::keys));
      ++step_;
    };
    const auto start_values = [&] {
      shared_.values.await(step_ - 1);
      start_multiply<T, Tiles::keys, Result::adds>(
          sums, weights, shared_.v[shared_.values.stage_of(step_ - 1)].cols_from(0));
    };
    const auto finish_values = [&] {
      finish_products<0>(sums, weights);
      shared_.values.release(step_ - 1);
    };

    Sums<Tiles::keys> first_scores;
    start_scores(first_scores);
    turns_.pass();
    finish_products<0>(first_scores);
    take_scores(first_scores, tiles.begin);
    softmax.weigh_first(first_scores, params_.rate);
    round(first_scores, tiles.begin);

#pragma unroll 1
    for (int tile = tiles.begin + 1; tile < tiles.end; ++tile) {
      Sums<Tiles::keys> scores;
      start_scores(scores);
      start_values();
      turns_.pass();
      finish_products<1>(scores);
      take_scores(scores, tile);
      softmax.weigh(scores, params_.rate);
      finish_values();
      softmax.rescale(sums);
      round(scores, tile);
    }

    start_values();
    finish_values();
  }

  const AttentionParams& params_;
  ForwardStages<Variant, Tiles>& shared_;
  int warp_;  ///< counts the consumers' warps
  OwnTurns turns_;
  unsigned item_ = 0;  ///< counts the items of work
  unsigned step_ = 0;  ///< counts the tiles of keys, over all items
};

template <class Variant, class Tiles>
__global__ void __launch_bounds__(Tiles::threads + warpgroup_size, 1)
    attention_forward_hopper(const __grid_constant__ AttentionParams params,
                             const __grid_constant__ ForwardMaps maps) {
  ptx::await_previous_kernel();
  auto& shared = *Tiles::template shared_memory<ForwardStages<Variant, Tiles>>();
  if (threadIdx.x == 0) {
    shared.queries.initialise(1, Tiles::threads);
    shared.keys.initialise(1, Tiles::warps);
    shared.values.initialise(1, Tiles::warps);
    ptx::publish_shared_writes();
  }
  __syncthreads();

  constexpr bool has_two_consumers = Tiles::warps == 2 * warpgroup_warps;
  if (const int warp = warp_index(); warp < warpgroup_warps) {
    ptx::release_registers<has_two_consumers ? 40 : 32>();
    if (threadIdx.x == 0) {
      produce(params, maps, shared);
    }
  } else {
    ptx::claim_registers<has_two_consumers ? 232 : 160>();
    ForwardConsumer<Variant, Tiles>(params, shared, warp - warpgroup_warps).run();
  }
}

}  // namespace kiln
