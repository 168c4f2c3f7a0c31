// Every line of inline PTX in the shipped kernels. The rest is plain CUDA C++ on top of these.
#pragma once

namespace kiln::ptx {

/// Widens the f16 in the low half of `bits`.
__device__ inline float widen_f16(unsigned bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(bits)));
  return value;
}

/// Rounds two floats to the nearest f16 and packs them into a word.
__device__ inline unsigned narrow_f16(float low, float high) {
  unsigned word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{ .reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}

/// Rounds two floats to the nearest bf16 and packs them into a word.
__device__ inline unsigned narrow_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
#else
  // Turing has no such instruction. This gives the same bits, the canonical NaN included.
  const auto round = [](float value) {
    const unsigned bits = __float_as_uint(value);
    return isnan(value) ? 0x7fffU : (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
  };
  return round(low) | (round(high) << 16);
#endif
}

/// Returns `word`, but hides that from the optimiser.
__device__ inline unsigned opaque(unsigned word) {
  asm volatile("" : "+r"(word));
  return word;
}

}  // namespace kiln::ptx
