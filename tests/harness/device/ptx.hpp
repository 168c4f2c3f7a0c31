// The host's twin of kernels_src/common/ptx.cuh, which takes its place in the harness.
#pragma once

namespace kiln::ptx {

inline float widen_f16(unsigned bits) {
  return static_cast<float>(__builtin_bit_cast(_Float16, static_cast<unsigned short>(bits)));
}

inline unsigned narrow_f16(float low, float high) {
  const auto round = [](float value) -> unsigned {
    return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
  };
  return round(low) | (round(high) << 16);
}

inline unsigned narrow_bf16(float low, float high) {
  const auto round = [](float value) {
    const auto bits = __builtin_bit_cast(unsigned, value);
    return __builtin_isnan(value) ? 0x7fffU : (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
  };
  return round(low) | (round(high) << 16);
}

inline unsigned opaque(unsigned word) {
  return word;
}

}  // namespace kiln::ptx
