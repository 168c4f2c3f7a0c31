// This kernel merges the splits that the blocks of decode.cu leave. A block has one row of the output, and
// its warps share out the splits. It takes little more than one round trip to L2, since no load waits for
// another.
#include "attention/merged.cuh"

namespace kiln {

template <class Variant>
__global__ void __launch_bounds__(most_decoding_warps* warp_size)
    merge_splits(const __grid_constant__ DecodeParams params) {
  ptx::start_next_kernel();  // The layer that follows can then load its weights during attention.
  ptx::await_previous_kernel();
  constexpr int cols = lane_cols<Variant>();
  const AttentionParams& forward = params.forward;
  const int warp = static_cast<int>(threadIdx.x / warp_size);
  const int warps = static_cast<int>(blockDim.x / warp_size);
  const auto query = static_cast<int>(blockIdx.x % forward.batch.queries);
  const auto head = static_cast<int>(blockIdx.x / forward.batch.queries % forward.heads);
  const auto sample = static_cast<int>(blockIdx.x / forward.batch.queries / forward.heads);

  Merged<cols> row = merge<cols>(warp, params.splits, warps, forward.rate, [&](int split) {
    const i64 index = i64{blockIdx.x} * params.splits + split;
    return load_split<Variant>(params.split_sums + index * Variant::width, params.split_totals[index]);
  });

  if (warps > 1) {
    __shared__ Merged<cols> of_warps[most_decoding_warps][warp_size];
    of_warps[warp][lane_index()] = row;
    __syncthreads();
    if (warp > 0) {
      return;
    }
    row = merge<cols>(0, warps, 1, forward.rate, [&](int other) { return of_warps[other][lane_index()]; });
  }
  store_merged<Variant>(forward, row, sample, head, query);
}

}  // namespace kiln
