// This kernel applies the rotary position embedding. Each of the first `Rotated` features has a partner and
// an angle of its own. For a pair (a, b), with a the earlier feature, it computes:
//
//     forward:   a' = a * cos(a) - b * sin(a)      b' = b * cos(b) + a * sin(b)
//     backward:  a' = a * cos(a) + b * sin(b)      b' = b * cos(b) - a * sin(a)
//
// A thread owns two packs, half the rotated width apart, in a few heads of one token, so its sines serve
// several heads. Those packs are partners, or with `Interleaved` each holds its own pairs. Further threads
// copy the features that are not rotated.
#include "common/indices.cuh"
#include "common/slow_path.cuh"
#include "common/status.cuh"
#include "rope/rotation.cuh"

namespace kiln {

/// Says whether the offsets decrease at any of the sequences that are dealt to this token for checking. The
/// search for a token's sequence reads too few of them to tell.
__device__ inline bool finds_decrease(const RopeParams& params, i64 token) {
#pragma unroll 1
  for (i64 sequence = token; sequence < params.batch; sequence += params.tokens) {
    if (params.offsets[sequence] > params.offsets[sequence + 1]) {
      return true;
    }
  }
  return false;
}

/// Returns the position of a packed token, or -1 if the offsets do not give it one within the tables.
__device__ inline i64 packed_position(const RopeParams& params, i64 token) {
  i64 low = 0;
  for (i64 high = params.batch; high - low > 1;) {
    const i64 middle = (low + high) / 2;
    (params.offsets[middle] <= token ? low : high) = middle;
  }

  const i64 position = token - params.offsets[low];
  const bool is_inside =
      params.batch > 0 && params.offsets[low] >= 0 && position >= 0 && token < params.offsets[low + 1];
  return is_inside && position < params.positions ? position : -1;
}

/// Names the heads of one token that a thread takes.
template <bool Packed>
class Heads {
 public:
  __device__ Heads(const RopeParams& params, i64 token, int group)
      : params_(params),
        step_(Packed ? token : token / params.batch),
        sample_(Packed ? 0 : token - step_ * params.batch),
        group_(group) {}

  __device__ bool has(int slot) const { return slot == 0 || head(slot) < params_.heads; }

  template <class T>
  __device__ T* address_in(T* tensor, const RopeStrides& strides, int slot) const {
    return tensor + step_ * strides.position + sample_ * strides.batch + head(slot) * strides.head;
  }

  /// Returns -1 for a token that has no position.
  __device__ i64 position() const {
    if constexpr (Packed) {
      return packed_position(params_, step_);
    } else {
      return params_.ids.data != nullptr
                 ? load_index_below(params_.ids, step_ * params_.batch + sample_, params_.positions)
                 : step_;
    }
  }

 private:
  __device__ int head(int slot) const { return group_ + slot * params_.head_groups; }

  const RopeParams& params_;
  i64 step_;
  i64 sample_;
  int group_;
};

/// A `PackSize` above 1 needs adjacent, aligned features.
template <class T, class Table, bool Cached, bool Packed, bool Interleaved, bool Backward, int Width,
          int Rotated, int PackSize>
__global__ void __launch_bounds__(rope_threads) rope(const RopeParams params) {
  ptx::await_previous_kernel();
  constexpr int lanes = (Width / PackSize + 1) / 2;
  const i64 index = static_cast<i64>(blockIdx.x) * rope_threads + threadIdx.x;
  const int lane = static_cast<int>(index % lanes);
  const i64 token = index / lanes / params.head_groups;
  const bool only_copies = Width > Rotated && lane >= Rotated / 2 / PackSize;
  if (token >= params.tokens || (only_copies && params.x == params.y)) {
    return;
  }

  const Heads<Packed> heads(params, token, static_cast<int>(index / lanes - token * params.head_groups));
  const auto features = Features<PackSize>::template of<Interleaved, Width, Rotated>(lane);
  Floats<2 * PackSize> values[rope_heads_per_thread];
#pragma unroll
  for (int slot = 0; slot < rope_heads_per_thread; ++slot) {
    // Past the last head it loads its first again, since a branch would hold up the loads after it.
    const T* const x =
        heads.address_in(static_cast<const T*>(params.x), params.x_strides, heads.has(slot) ? slot : 0);
    values[slot] = features.load(x, params.x_strides.feature);
  }
  ptx::keep_loads_above();  // The loads then overlap the search for the position.

  const i64 position = heads.position();
  if (!only_copies && position >= 0) {
    const auto rotation = Rotation<PackSize>::template at<Table, Cached>(params.tables, position, features);
#pragma unroll
    for (auto& head : values) {
      head = rotation.template apply<Interleaved, Backward>(head);
    }
  }

  const auto store = [&](auto value_of) {
#pragma unroll
    for (int slot = 0; slot < rope_heads_per_thread && heads.has(slot); ++slot) {
      features.store(heads.address_in(static_cast<T*>(params.y), params.y_strides, slot),
                     params.y_strides.feature, value_of(slot));
    }
  };
  store([&](int slot) { return values[slot]; });

  if (!only_copies && unlikely(position < 0 || (Packed && finds_decrease(params, token)))) {
    raise_status(params.status, Packed ? status_bit::bad_offset : status_bit::bad_index);
    if (params.status == nullptr) {
      store([](int) { return Floats<2 * PackSize>::all(not_a_number()); });
    }
  }
}

}  // namespace kiln
