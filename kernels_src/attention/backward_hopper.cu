// This kernel computes the gradients of attention with `wgmma` and TMA, on sm_90a. gradients.cuh has the
// formulas.
//
// One block stays on each multiprocessor, and takes tiles of keys until none is left. One thread, the
// producer, loads them and then their tiles of queries. Two warpgroups, the consumers, have 64 keys each.
// They exchange ds through shared memory, and each leaves half of the step's dq there. Two more threads, the
// adders, take those in turn and add them to global memory, so that no consumer waits for another block.
#include "attention/gradients.cuh"
#include "common/pipeline.cuh"
#include "common/ragged_map.cuh"
#include "common/warpgroup_product.cuh"

namespace kiln {

enum : int { adders = 2 };

/// An item of work travels with its keys.
template <class Variant, class Tiles>
struct BackwardStages {
  enum : int { width = Variant::slice_width + Variant::second_slice_width };
  enum : int { dq_stages = Variant::slices > 1 ? 1 : adders };

  SharedTile<Tiles::keys, width> k;
  SharedTile<Tiles::keys, width> v;
  SharedTile<Tiles::queries, width> q[Tiles::stages];
  SharedTile<Tiles::queries, width> d_o[Tiles::stages];
  SharedTile<Tiles::keys, 2 * Tiles::queries> ds;  ///< odd and even steps have half of the columns each
  float dq[dq_stages][slice_sums<Variant, Tiles::queries>()];
  RowTerms<Tiles::queries> terms[Tiles::stages];
  Work work;
  Pipeline<1> keys;
  Pipeline<Tiles::stages> queries;
  Pipeline<dq_stages> sums;
};

using BackwardMaps = BackwardMapsOf<ptx::TensorMap>;

template <class Variant, class Tiles>
__device__ inline void produce(const AttentionBackwardParams& params, const BackwardMaps& maps,
                               BackwardStages<Variant, Tiles>& shared) {
  const AttentionParams& forward = params.forward;
  unsigned step = 0;
  for (unsigned item = 0;; ++item) {
    const Work work = take_work(forward.batch, forward.order);
    ptx::Barrier& keys_arrival = shared.keys.acquire(item);
    shared.work = work;
    if (!work.exists()) {
      ptx::arrive(keys_arrival);
      return;
    }

    const KeyTile<Variant, Tiles, Variant::slices> keys(work);
    const Sequence& sequence = keys.sequence;
    const auto load_keys = [&](auto& to, const ptx::TensorMap& map, const HeadRows& tensor) {
      load_tile(to, map,
                offset_of(tensor, sequence.sample, keys.key_head, sequence.first_key + keys.first_key),
                tensor.row_stride, sequence.visible_keys - keys.first_key, keys_arrival);
    };
    if (keys.query_tiles(forward.batch).is_empty()) {
      ptx::arrive(keys_arrival);
      continue;
    }
    ptx::arrive_and_expect(keys_arrival, sizeof shared.k + sizeof shared.v);
    load_keys(shared.k, maps.k, forward.k);
    load_keys(shared.v, maps.v, forward.v);

    keys.for_each_step(forward, [&](int head, int tile) {
      const unsigned stage = shared.queries.stage_of(step);
      const int query = tile * Tiles::queries;
      ptx::Barrier& arrival = shared.queries.acquire(step++);
      const auto load = [&](auto& to, const ptx::TensorMap& map, const HeadRows& tensor) {
        load_tile(to, map, offset_of(tensor, sequence.sample, head, sequence.first_query + query),
                  tensor.row_stride, sequence.queries - query, arrival);
      };
      ptx::arrive_and_expect(arrival, sizeof shared.q[0] + sizeof shared.d_o[0] + sizeof shared.terms[0]);
      load(shared.q[stage], maps.q, forward.q);
      load(shared.d_o[stage], maps.d_o, params.d_o);
      ptx::load_bytes(&shared.terms[stage],
                      Slot<Variant, Tiles::queries>(params, sequence, head, tile).terms(),
                      sizeof shared.terms[0], arrival);
    });
  }
}

/// Adds the terms of dq that come to one `stage`.
template <class Variant, class Tiles>
__device__ inline void add_to_dq(const AttentionBackwardParams& params,
                                 BackwardStages<Variant, Tiles>& shared, unsigned stage) {
  unsigned next_step = 0;
  for (unsigned item = 0;; ++item) {
    shared.keys.await(item);
    if (!shared.work.exists()) {
      ptx::await_additions();
      return;
    }
    const KeyTile<Variant, Tiles, Variant::slices> keys(shared.work);
    shared.keys.release_by_thread(item);
    const int bytes =
        keys.slice == 0 ? int{sizeof shared.dq[0]} : 4 * Variant::second_slice_width * Tiles::queries;

    keys.for_each_step(params.forward, [&](int head, int tile) {
      const unsigned step = next_step++;
      if (shared.sums.stage_of(step) != stage) {
        return;
      }

      const Slot<Variant, Tiles::queries> slot(params, keys.sequence, head, tile);
      int* const turns = &slot.terms()->turns[keys.slice];
      const int turn = keys.turn_at(params.forward.batch, tile);
      if (params.is_ordered != 0) {
        ptx::await_value(turns, turn);
        ptx::fence_global_copies();
      }
      shared.sums.await(step);
      ptx::add_floats(slot.sums(keys.slice), shared.dq[stage], bytes);
      shared.sums.release_by_thread(step);
      if (params.is_ordered != 0) {
        ptx::await_additions();
        ptx::fence_global_copies();
        ptx::publish_value(turns, turn + 1);
      }
    });
  }
}

template <class Variant, class Tiles>
class BackwardConsumer {
 public:
  __device__ BackwardConsumer(const AttentionBackwardParams& params, BackwardStages<Variant, Tiles>& shared,
                              int warp)
      : params_(params), shared_(shared), warp_(warp) {}

  __device__ void run() {
    for (unsigned item = 0;; ++item) {
      shared_.keys.await(item);
      if (!shared_.work.exists()) {
        return;
      }

      const Keys keys(shared_.work);
      if constexpr (Variant::second_slice_width == int{panel_cols}) {
        if (keys.slice == 1) {
          take_item<panel_cols>(keys, item);
          continue;
        }
      }
      take_item<Variant::slice_width>(keys, item);
    }
  }

 private:
  using T = typename Variant::Element;
  using Keys = KeyTile<Variant, Tiles, Variant::slices>;

  /// Finds the gradients of a slice of `Cols` columns.
  template <int Cols>
  __device__ void take_item(const Keys& keys, unsigned item) {
    const AttentionParams& forward = params_.forward;
    Sums<Cols> dk{};
    Sums<Cols> dv{};
    keys.for_each_step(forward, [&](int head, int tile) { take_step(keys, head, tile, dk, dv); });
    const float factor = gradient_factor(forward, shared_.work);
    shared_.keys.release_by_thread(item);

    const int first_row = keys.first_key + warp_ * fragment_rows;
    keys.store(params_.dk, first_row, keys.slice * Variant::slice_width, dk, factor * forward.scale);
    keys.store(params_.dv, first_row, keys.slice * Variant::slice_width, dv, factor);
  }

  template <int Cols>
  __device__ void take_step(const Keys& keys, int head, int tile, Sums<Cols>& dk, Sums<Cols>& dv) {
    const int group = warp_ / warpgroup_warps;
    const int first_key = keys.first_key + warp_ * fragment_rows;
    const int first_col = keys.slice * Variant::slice_width;
    const unsigned stage = shared_.queries.stage_of(step_);
    const auto& q = shared_.q[stage];
    const auto& d_o = shared_.d_o[stage];
    const GradientStep<Variant, Tiles::queries> step(params_, keys.sequence, head, tile,
                                                     shared_.terms[stage]);

    Sums<Tiles::queries> p;
    Sums<Tiles::queries> ds;
    shared_.queries.await(step_);
    start_multiply<T, Variant::width, Result::replaces>(p, shared_.k.rows_from(group * warpgroup_rows),
                                                        q.rows_from(0));
    start_multiply<T, Variant::width, Result::replaces>(ds, shared_.v.rows_from(group * warpgroup_rows),
                                                        d_o.rows_from(0));
    const Operand<Tiles::queries> kept = step.kept(first_key);

    finish_products<1>(p);
    step.adjust(p, first_key);
    step.find_probabilities(p);
    finish_products<0>(ds);
    step.find_score_gradients(ds, p, kept);
    Operand<Tiles::queries> rounded_p = rounded_weights<T>(p, kept);
    Operand<Tiles::queries> rounded_ds = ds.template rounded<T>();
    start_multiply<T, Tiles::queries, Result::adds>(dv, rounded_p, d_o.cols_from(first_col));

    const int ds_col = step_ % 2 * Tiles::queries;
    shared_.ds.store(warp_ * fragment_rows, ds_col, rounded_ds);
    ptx::publish_shared_writes();
    ptx::sync_threads(1, Tiles::threads);

    // The consumers share out dq by its two panels of columns, or by its queries if it has only one panel.
    constexpr bool shares_cols = Cols > panel_cols;
    constexpr int dq_queries = shares_cols ? Tiles::queries : Tiles::queries / 2;
    const int dq_col = shares_cols ? group * panel_cols : 0;
    const int dq_query = shares_cols ? 0 : group * dq_queries;
    Sums<dq_queries> dq;
    start_multiply<T, Tiles::keys, Result::replaces>(dq, shared_.k.cols_from(first_col + dq_col),
                                                     shared_.ds.cols_from(ds_col + dq_query));
    start_multiply<T, Tiles::queries, Result::adds>(dk, rounded_ds, q.cols_from(first_col));
    finish_products<1>(dq, dv, rounded_p);
    hand_over(dq, dq_col + warp_ % warpgroup_warps * fragment_rows, dq_query);
    finish_products<0>(dk, rounded_ds);
    shared_.queries.release_by_thread(step_++);
  }

  /// Gives an adder this warp's terms of dq, which start at `col` and `query`.
  template <int Queries>
  __device__ void hand_over(const Sums<Queries>& dq, int col, int query) {
    ptx::Barrier& arrival = shared_.sums.acquire(step_);
    float* const sums = shared_.dq[shared_.sums.stage_of(step_)] + first_of_lane();
#pragma unroll
    for (int block = 0; block < Queries / 8; ++block) {
      const auto terms = Floats<4>().map([&](float, int i) { return dq.values[4 * block + i]; });
      Pack<float, 4>::round(terms).store(sums + sums_index<Tiles::queries>(col, query + 8 * block));
    }
    ptx::publish_shared_writes();
    __syncwarp();
    if (lane_index() == 0) {
      ptx::arrive(arrival);
    }
  }

  const AttentionBackwardParams& params_;
  BackwardStages<Variant, Tiles>& shared_;
  int warp_;           ///< counts the consumers' warps
  unsigned step_ = 0;  ///< counts the tiles of queries, over all items
};

template <class Variant, class Tiles>
__global__ void __launch_bounds__(Tiles::threads + warpgroup_size, 1)
    attention_backward_hopper(const __grid_constant__ AttentionBackwardParams params,
                              const __grid_constant__ BackwardMaps maps) {
  ptx::await_previous_kernel();
  using Stages = BackwardStages<Variant, Tiles>;
  auto& shared = *Tiles::template shared_memory<Stages>();
  if (threadIdx.x == 0) {
    shared.keys.initialise(1, Tiles::threads + Stages::dq_stages);
    shared.queries.initialise(1, Tiles::threads);
    shared.sums.initialise(Tiles::warps, 1);
    ptx::publish_shared_writes();
  }
  __syncthreads();

  if (const int warp = warp_index(); warp < warpgroup_warps) {
    ptx::release_registers<40>();
    if (lane_index() == 0 && warp == 0) {
      produce(params, maps, shared);
    } else if (lane_index() == 0 && warp <= Stages::dq_stages) {
      add_to_dq(params, shared, warp - 1);
    }
  } else {
    ptx::claim_registers<232>();
    BackwardConsumer<Variant, Tiles>(params, shared, warp - warpgroup_warps).run();
  }
}

}  // namespace kiln
