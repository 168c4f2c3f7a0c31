// This kernel computes the gradients of attention with `mma.sync`, on any GPU. gradients.cuh has the
// formulas.
//
// Reads of shared memory bound it, and a warp needs the fewest if its part of each product is about square.
// So with a narrow head a warp has some of the keys. With a wider one, two or four warps have the same keys.
// They share out the queries for p and ds, exchange those through shared memory, and share out the columns
// for dk and dv. All warps share out the product for dq.
#include "attention/gradients.cuh"
#include "common/warp_product.cuh"

namespace kiln {

/// Holds a block's turn to add to a tile of dq. Thread 0 takes it and passes it on, each next to a barrier.
struct HeldTurn {
  int* counter;
  int turn;

  __device__ void take(int* turns, int own) {
    ptx::await_value(turns, own);
    *this = {turns, own};
  }

  __device__ void pass() const {
    if (threadIdx.x == 0 && counter != nullptr) {
      ptx::publish_value(counter, turn + 1);
    }
  }
};

/// Returns how many warps have the same keys.
constexpr __device__ int warps_per_key(int width, int warps) {
  if (width <= 64) {
    return 1;
  }
  return width > 128 && warps == 8 ? 4 : 2;
}

template <class Variant, class Tiles>
struct BackwardTiles {
  enum : int { parts = warps_per_key(Variant::width, Tiles::warps) };

  SharedTile<Tiles::keys, Variant::width> k;
  SharedTile<Tiles::keys, Variant::width> v;
  SharedTile<Tiles::queries, Variant::width> q[Tiles::stages];
  SharedTile<Tiles::queries, Variant::width> d_o[Tiles::stages];
  SharedTile<Tiles::keys, Tiles::queries> exchanged[parts > 1 ? 2 : 1];  ///< ds, and then p
  RowTerms<Tiles::queries> terms[Tiles::stages];
  Work work;
  HeldTurn held;
};

/// Starts to load what one step needs of a tile of queries into a `stage`.
template <class Variant, class Tiles>
__device__ inline void load_queries(const AttentionBackwardParams& params,
                                    BackwardTiles<Variant, Tiles>& shared, int stage,
                                    const Sequence& sequence, int head, int tile) {
  using T = typename Variant::Element;
  const auto rows_of = [&](const HeadRows& tensor) {
    return query_rows<T>(tensor, sequence, head).from(tile * Tiles::queries);
  };
  shared.q[stage].template fill<Variant::head_size, Tiles::threads>(rows_of(params.forward.q));
  shared.d_o[stage].template fill<Variant::head_size, Tiles::threads>(rows_of(params.d_o));

  const auto* const terms =
      reinterpret_cast<const char*>(Slot<Variant, Tiles::queries>(params, sequence, head, tile).terms());
  static_assert(sizeof shared.terms[0] <= Tiles::threads * chunk_bytes);
  if (const unsigned at = threadIdx.x * chunk_bytes; at < sizeof shared.terms[0]) {
    ptx::copy_to_shared<chunk_bytes>(reinterpret_cast<char*>(&shared.terms[stage]) + at, terms + at);
  }
  ptx::close_copy_group();
}

/// Returns into how many parts to cut the `queries` of dq, to leave one for each of so many `warps`.
constexpr __device__ int parts_of_queries(int queries, int warps) {
  if (warps >= 4 && queries >= 64) {
    return 4;
  }
  return warps >= 2 && queries >= 32 ? 2 : 1;
}

/// Adds this warp's share of k^T ds to the `sums` of a slot.
template <class Variant, class Tiles>
__device__ inline void add_to_dq(const BackwardTiles<Variant, Tiles>& shared, float* sums,
                                 bool has_vector_adds) {
  // A share has 32 columns where it can, and as many queries as leaves a share for every warp.
  constexpr int fragments = Variant::width % 32 == 0 ? 2 : 1;
  constexpr int col_parts = Variant::width / (fragments * fragment_rows);
  constexpr int query_parts = parts_of_queries(Tiles::queries, Tiles::warps / col_parts);
  constexpr int queries = Tiles::queries / query_parts;

#pragma unroll 1
  for (int share = warp_index(); share < col_parts * query_parts; share += Tiles::warps) {
    const int col = share / query_parts * fragments * fragment_rows;
    const int query = share % query_parts * queries;
    Sums<queries> terms[fragments] = {};
    warp_multiply<typename Variant::Element, Tiles::keys>(terms, shared.k.cols_from(col),
                                                          shared.exchanged[0].cols_from(query));

    const auto for_each_four = [&](auto add) {
#pragma unroll
      for (int i = 0; i < fragments * queries / 8; ++i) {
        const int fragment = i / (queries / 8);
        const int block = i % (queries / 8);
        add(sums + sums_index<Tiles::queries>(col, query) +
                sums_index<Tiles::queries>(fragment * fragment_rows, 8 * block),
            &terms[fragment].values[4 * block]);
      }
    };
    if (has_vector_adds) {
      for_each_four([](float* to, const float* four) { ptx::add_four(to + first_of_lane(), four); });
    } else {
      for_each_four([](float* to, const float* four) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          atomicAdd(&to[lane_index() + i * warp_size], four[i]);
        }
      });
    }
  }
}

/// Holds a warp's part of dk and dv, and takes its part in each step.
template <class Variant, class Tiles>
class KeyGradients {
 public:
  using Keys = KeyTile<Variant, Tiles, 1>;

  __device__ KeyGradients(const AttentionBackwardParams& params, BackwardTiles<Variant, Tiles>& shared,
                          const Keys& keys)
      : params_(params), shared_(shared), keys_(keys) {}

  /// Finds p and ds for the queries in a `stage`, and leaves in shared memory what other warps need of them.
  /// A warp that has its keys to itself also adds to dk and dv.
  __device__ void start_step(int stage, int head, int tile) {
    const auto& q = shared_.q[stage];
    const auto& d_o = shared_.d_o[stage];
    const GradientStep<Variant, Tiles::queries, own_queries> step(params_, keys_.sequence, head, tile,
                                                                  shared_.terms[stage], first_query_);
    Sums<own_queries> p[fragments] = {};
    Operand<own_queries> kept[fragments];
    Operand<own_queries> rounded[fragments];
    warp_multiply<T, Variant::width>(p, shared_.k.rows_from(first_row_), q.rows_from(first_query_));
#pragma unroll
    for (int i = 0; i < fragments; ++i) {
      step.adjust(p[i], key_of(i));
    }

    // No branch follows, so the assembler can mix this arithmetic with the products.
#pragma unroll
    for (int i = 0; i < fragments; ++i) {
      step.find_probabilities(p[i]);
      kept[i] = step.kept(key_of(i));
      rounded[i] = rounded_weights<T>(p[i], kept[i]);
      if constexpr (parts > 1) {
        shared_.exchanged[1].store(first_row_ + i * fragment_rows, first_query_, rounded[i]);
      }
    }
    if constexpr (parts == 1) {
      warp_multiply<T, Tiles::queries>(dv_, rounded, d_o.cols_from(0));
    }

    Sums<own_queries> ds[fragments] = {};
    warp_multiply<T, Variant::width>(ds, shared_.v.rows_from(first_row_), d_o.rows_from(first_query_));
#pragma unroll
    for (int i = 0; i < fragments; ++i) {
      step.find_score_gradients(ds[i], p[i], kept[i]);
      rounded[i] = ds[i].template rounded<T>();
      shared_.exchanged[0].store(first_row_ + i * fragment_rows, first_query_, rounded[i]);
    }
    if constexpr (parts == 1) {
      warp_multiply<T, Tiles::queries>(dk_, rounded, q.cols_from(0));
    }
  }

  /// Warps that share their keys add to dk and dv here, once all of them have started the step.
  __device__ void finish_step(int stage) {
    if constexpr (parts > 1) {
      warp_multiply<T, Tiles::queries>(dv_, shared_.exchanged[1].rows_from(first_row_),
                                       shared_.d_o[stage].cols_from(first_col_));
      warp_multiply<T, Tiles::queries>(dk_, shared_.exchanged[0].rows_from(first_row_),
                                       shared_.q[stage].cols_from(first_col_));
    }
  }

  __device__ void store() {
    const float factor = gradient_factor(params_.forward, shared_.work);
#pragma unroll
    for (int i = 0; i < fragments; ++i) {
      keys_.store(params_.dk, key_of(i), first_col_, dk_[i], factor * params_.forward.scale);
      keys_.store(params_.dv, key_of(i), first_col_, dv_[i], factor);
    }
  }

 private:
  using T = typename Variant::Element;
  enum : int {
    parts = BackwardTiles<Variant, Tiles>::parts,
    fragments = Tiles::keys * parts / Tiles::warps / fragment_rows,
    own_queries = Tiles::queries / parts,
    own_cols = (Variant::width / 16 + parts - 1) / parts * 16,
  };

  [[nodiscard]] __device__ int key_of(int fragment) const {
    return keys_.first_key + first_row_ + fragment * fragment_rows;
  }

  const AttentionBackwardParams& params_;
  BackwardTiles<Variant, Tiles>& shared_;
  const Keys& keys_;
  int first_row_ = warp_index() / parts * fragments * fragment_rows;
  int first_query_ = warp_index() % parts * own_queries;
  int first_col_ = warp_index() % parts * own_cols;
  Sums<own_cols> dk_[fragments] = {};
  Sums<own_cols> dv_[fragments] = {};
};

template <class Variant, class Tiles>
__global__ void __launch_bounds__(Tiles::threads)
    attention_backward(const __grid_constant__ AttentionBackwardParams params) {
  ptx::await_previous_kernel();
  using T = typename Variant::Element;
  const AttentionParams& forward = params.forward;
  auto& shared = *Tiles::template shared_memory<BackwardTiles<Variant, Tiles>>();
  if (threadIdx.x == 0) {
    shared.work = take_work(forward.batch, forward.order);
    shared.held.counter = nullptr;
  }
  __syncthreads();
  if (!shared.work.exists()) {
    return;
  }

  const KeyTile<Variant, Tiles, 1> keys(shared.work);
  const Sequence sequence = keys.sequence;  // With a reference, the assembler spills.
  const Interval tiles = keys.query_tiles(forward.batch);
  if (!tiles.is_empty()) {
    shared.k.template fill<Variant::head_size, Tiles::threads>(
        key_rows<T>(forward.k, sequence, keys.key_head).from(keys.first_key));
    shared.v.template fill<Variant::head_size, Tiles::threads>(
        key_rows<T>(forward.v, sequence, keys.key_head).from(keys.first_key));
    load_queries(params, shared, 0, sequence, keys.key_head * forward.group, tiles.end - 1);
  }

  int stage = 0;
  const auto load_next = [&](int head, int tile) {
    const bool ends_head = tile == tiles.begin;
    if (!ends_head || head + 1 < (keys.key_head + 1) * forward.group) {
      load_queries(params, shared, (stage + 1) % Tiles::stages, sequence, ends_head ? head + 1 : head,
                   (ends_head ? tiles.end : tile) - 1);
    }
  };

  KeyGradients<Variant, Tiles> gradients(params, shared, keys);
  keys.for_each_step(forward, [&](int head, int tile) {
    ptx::await_copies<0>();
    __syncthreads();
    shared.held.pass();
    if constexpr (Tiles::stages > 1) {
      load_next(head, tile);
    }
    gradients.start_step(stage, head, tile);

    const Slot<Variant, Tiles::queries> slot(params, sequence, head, tile);
    if (threadIdx.x == 0 && params.is_ordered != 0) {
      shared.held.take(slot.terms()->turns, keys.turn_at(forward.batch, tile));
    }
    __syncthreads();

    gradients.finish_step(stage);
    if constexpr (Tiles::stages == 1) {
      __syncthreads();
      load_next(head, tile);
    }
    add_to_dq(shared, slot.sums(0), params.has_vector_adds != 0);
    stage = (stage + 1) % Tiles::stages;
  });

  __syncthreads();
  shared.held.pass();
  gradients.store();
}

}  // namespace kiln
