// These are the matrix instructions of a warp, which every GPU has. The whole warp must call each of them.
//
// A warp holds an 8 x 8 matrix of 16-bit elements in one word per lane. With g = lane / 4 and
// c = lane % 4 * 2, that word has the elements (g, c) and (g, c + 1).
#pragma once

#include "common/ptx.cuh"

namespace kiln::ptx {

#if __CUDA_ARCH__ < 800
/// Returns what `multiply_tiles` adds to one lane's sums for bf16, which Turing's tensor cores do not take.
__device__ __noinline__ inline float4 product_by_shuffles(uint4 a, uint2 b) {
  const auto add = [](float& sum, unsigned row, unsigned column) {
    sum = fmaf(__uint_as_float(row << 16), __uint_as_float(column << 16), sum);
    sum = fmaf(__uint_as_float(row & 0xffff0000U), __uint_as_float(column & 0xffff0000U), sum);
  };

  const unsigned lane = threadIdx.x % 32;
  float4 sums{};
#pragma unroll
  for (unsigned pair = 0; pair < 8; ++pair) {
    const unsigned upper = __shfl_sync(~0U, pair < 4 ? a.x : a.z, lane / 4 * 4 + pair % 4);
    const unsigned lower = __shfl_sync(~0U, pair < 4 ? a.y : a.w, lane / 4 * 4 + pair % 4);
    const unsigned left = __shfl_sync(~0U, pair < 4 ? b.x : b.y, lane % 4 * 8 + pair % 4);
    const unsigned right = __shfl_sync(~0U, pair < 4 ? b.x : b.y, lane % 4 * 8 + 4 + pair % 4);
    add(sums.x, upper, left);
    add(sums.y, upper, right);
    add(sums.z, lower, left);
    add(sums.w, lower, right);
  }
  return sums;
}
#endif

/// Adds the product of a 16 x 16 and a 16 x 8 tile of f16 or bf16 to four `sums` (`mma.sync`). A lane's four
/// words of `a` and two of `b` hold two elements each, from
///
///     a: (g, c), (g + 8, c), (g, c + 8), (g + 8, c + 8), along the row
///     b: (c, g), (c + 8, g), down the column
///
/// and its sums are at (g, c), (g, c + 1), (g + 8, c) and (g + 8, c + 1).
template <bool IsBf16>
__device__ inline void multiply_tiles(float* sums, const unsigned* a, const unsigned* b) {
#if __CUDA_ARCH__ >= 800
#define KILN_MMA(type)                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (IsBf16) {  // NOLINT(bugprone-branch-clone): the instructions differ
    KILN_MMA("bf16");
  } else {
    KILN_MMA("f16");
  }
#undef KILN_MMA
#else
  if constexpr (IsBf16) {
    const float4 product = product_by_shuffles({a[0], a[1], a[2], a[3]}, {b[0], b[1]});
    sums[0] += product.x;
    sums[1] += product.y;
    sums[2] += product.z;
    sums[3] += product.w;
  } else {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, "
          "%3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
    }
  }
#endif
}

/// Loads four 8 x 8 matrices from shared memory, or their transposes (`ldmatrix`). Each lane gives the
/// `address` of row `lane % 8` of matrix `lane / 8`.
template <bool Transposed>
__device__ inline void load_matrices(unsigned* words, unsigned address) {
#define KILN_LDMATRIX(suffix)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])             \
               : "r"(address)                                                               \
               : "memory")
  if constexpr (Transposed) {  // NOLINT(bugprone-branch-clone): the instructions differ
    KILN_LDMATRIX(".trans");
  } else {
    KILN_LDMATRIX("");
  }
#undef KILN_LDMATRIX
}

/// Returns this lane's word of the transpose of an 8 x 8 matrix (`movmatrix`).
__device__ inline unsigned transpose_matrix(unsigned word) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  return word;
}

/// Stores four 8 x 8 matrices (`stmatrix`), at addresses as for `load_matrices`. It needs sm_90.
__device__ inline void store_matrices(const unsigned* words, unsigned address) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%4], {%0, %1, %2, %3};"
               :
               : "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(address)
               : "memory");
}

/// Stores the transposes of four 8 x 8 matrices (`stmatrix`), at addresses as for `load_matrices`.
__device__ inline void store_transposed_matrices(const unsigned* words, unsigned address) {
#if __CUDA_ARCH__ >= 900
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%4], {%0, %1, %2, %3};"
               :
               : "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(address)
               : "memory");
#else
  const unsigned lane = threadIdx.x % 32;
#pragma unroll
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const unsigned to = __shfl_sync(~0U, address, 8 * matrix + lane / 4) + lane % 4 * 4;
    asm volatile("st.shared.b32 [%0], %1;" : : "r"(to), "r"(transpose_matrix(words[matrix])) : "memory");
  }
#endif
}

}  // namespace kiln::ptx
