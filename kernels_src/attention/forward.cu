// This kernel computes attention with `mma.sync`, on any GPU.
//
//     o = dropout(softmax(scale * q k^T + mask)) v
//
// A block has one tile of queries, of which each warp has one or two fragments of 16. It walks the tiles of
// keys that they see. The scores stay in registers, where they become the left operand of the product with v.
// Each of k and v is loaded while the other is in use.
#include "attention/output.cuh"
#include "attention/scores.cuh"
#include "common/warp_product.cuh"

namespace kiln {

template <class Variant, class Tiles>
struct ForwardTiles {
  SharedTile<Tiles::queries, Variant::width> q;
  SharedTile<Tiles::keys, Variant::width> k;
  SharedTile<Tiles::keys, Variant::width> v;
};

template <class Variant, class Tiles>
__global__ void __launch_bounds__(Tiles::threads)
    attention_forward(const __grid_constant__ AttentionParams params) {
  ptx::await_previous_kernel();
  using T = typename Variant::Element;
  constexpr int fragments = Tiles::queries / Tiles::warps / fragment_rows;
  const Work work = find_work(params.batch, params.order, blockIdx.x);
  if (!work.exists()) {
    return;
  }

  auto& shared = *Tiles::template shared_memory<ForwardTiles<Variant, Tiles>>();
  const auto load = [](auto& tile, const RowsOf<T>& rows) {
    tile.template fill<Variant::head_size, Tiles::threads>(rows);
    ptx::close_copy_group();
  };
  const auto await_loads = [] {
    ptx::await_copies<0>();
    __syncthreads();
  };

  const int first_query = first_query_of<Tiles::queries>(work);
  const Interval tiles = Band::of(params.batch, work.sequence)
                             .seen_by(first_query, Tiles::queries)
                             .template tiles<Tiles::keys>();
  const RowsOf<T> k = key_rows<T>(params.k, work.sequence, work.head / params.group);
  const RowsOf<T> v = key_rows<T>(params.v, work.sequence, work.head / params.group);
  if (!tiles.is_empty()) {
    load(shared.q, query_rows<T>(params.q, work.sequence, work.head).from(first_query));
    load(shared.k, k.from(tiles.begin * Tiles::keys));
  }

  const int warp_row = warp_index() * fragments * fragment_rows;
  const auto row_of = [&](int fragment) { return first_query + warp_row + fragment * fragment_rows; };
  const ScoreMask<Variant, false> mask(params, work.sequence, work.head);
  const DropoutOf<Variant, false> dropout(params, work.sequence, work.head);
  OnlineSoftmax softmax[fragments];
  Sums<Variant::width> sums[fragments] = {};

#pragma unroll 1
  for (int tile = tiles.begin; tile < tiles.end; ++tile) {
    const int first_key = tile * Tiles::keys;
    await_loads();
    load(shared.v, v.from(first_key));
    Sums<Tiles::keys> scores[fragments] = {};
    warp_multiply<T, Variant::width>(scores, shared.q.rows_from(warp_row), shared.k.rows_from(0));

    await_loads();
    if (tile + 1 < tiles.end) {
      load(shared.k, k.from(first_key + Tiles::keys));
    }
    Operand<Tiles::keys> weights[fragments];
#pragma unroll
    for (int i = 0; i < fragments; ++i) {
      mask.apply(scores[i], row_of(i), first_key);
      softmax[i].weigh(scores[i], params.rate);
      softmax[i].rescale(sums[i]);
      weights[i] = rounded_weights<T>(scores[i], dropout.template kept<Tiles::keys>(row_of(i), first_key));
    }
    warp_multiply<T, Tiles::keys>(sums, weights, shared.v.cols_from(0));
  }

#pragma unroll
  for (int i = 0; i < fragments; ++i) {
    store_output<Variant>(params, work, row_of(i), softmax[i], sums[i]);
  }
}

}  // namespace kiln
