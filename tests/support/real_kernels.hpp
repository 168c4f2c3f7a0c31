// Kernels as people write them for nvcc, with the toolkit's libraries and the newer instructions.
#pragma once

namespace kiln::test {

/// Sorts up to 1024 values in a block of 128 threads. `pad` is no less than any.
inline constexpr const char* sort_source = R"(
#include <cuda_runtime.h>
#include <cub/cub.cuh>

extern "C" __global__ void sort(float pad, const float* x, float* y, int n) {
  using Sort = cub::BlockRadixSort<float, 128, 8>;
  __shared__ Sort::TempStorage storage;
  float keys[8];
  cub::LoadDirectBlocked(threadIdx.x, x, keys, n, pad);
  Sort(storage).Sort(keys);
  cub::StoreDirectBlocked(threadIdx.x, y, keys, n);
})";

/// C = A B, all by rows, with a warp for each 16 x 16 tile of C.
inline constexpr const char* wmma_source = R"(
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda;

__global__ void product(const half* a, const half* b, float* c, int n, int k) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0.0f);
  for (int i = 0; i < k; i += 16) {
    wmma::load_matrix_sync(left, a + blockIdx.y * 16 * k + i, k);
    wmma::load_matrix_sync(right, b + i * n + blockIdx.x * 16, n);
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::store_matrix_sync(c + blockIdx.y * 16 * n + blockIdx.x * 16, sum, n, wmma::mem_row_major);
})";

/// Fetches one 32 x 8 tile of a matrix through a TMA descriptor.
inline constexpr const char* tma_source = R"(
#include <cstdint>
#include <cuda.h>

__global__ void fetch_tile(int x, const __grid_constant__ CUtensorMap map, int y, int32_t* out) {
  __shared__ alignas(128) int32_t tile[256];
  __shared__ uint64_t barrier;
  const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(tile));
  const auto done = static_cast<uint32_t>(__cvta_generic_to_shared(&barrier));
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(done) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1024;" ::"r"(done) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(done) : "memory");
  }
  __syncthreads();
  for (uint32_t ready = 0; ready == 0;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(ready) : "r"(done) : "memory");
  }
  out[threadIdx.x] = tile[threadIdx.x];
})";

/// `cluster_sum` adds up each cluster's values. In `reverse`, each thread reads what another block has
/// written.
inline constexpr const char* groups_source = R"(
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

#if __CUDA_ARCH__ >= 900
__global__ void cluster_sum(const int* x, int* sums) {
  __shared__ int total;
  const cg::cluster_group cluster = cg::this_cluster();
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  total = 0;
  cluster.sync();
  const int sum = cg::reduce(warp, x[cg::this_grid().thread_rank()], cg::plus<int>());
  if (warp.thread_rank() == 0) atomicAdd(cluster.map_shared_rank(&total, 0), sum);
  cluster.sync();
  if (cluster.thread_rank() == 0) sums[blockIdx.x / cluster.num_blocks()] = total;
}
#endif

__global__ void reverse(int* first, int* second) {
  const cg::grid_group grid = cg::this_grid();
  if (blockIdx.x % 2 == 1) __nanosleep(200000);
  first[grid.thread_rank()] = static_cast<int>(grid.thread_rank());
  grid.sync();
  second[grid.thread_rank()] = __ldcg(&first[grid.size() - 1 - grid.thread_rank()]);
})";

/// Calls a function that another source must define.
inline constexpr const char* apply_source = R"(
extern __device__ float callback(float x);

template <class T>
__global__ void apply(T* values) { values[threadIdx.x] = callback(values[threadIdx.x]); }
)";

/// `parent` launches a kernel that fills `out` with squares.
inline constexpr const char* nested_launch_source = R"(
__global__ void child(int* out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }
__global__ void parent(int* out, int n) { child<<<1, n>>>(out); }
void launch(int* out) { parent<<<1, 1>>>(out, 4); }
)";

}  // namespace kiln::test
