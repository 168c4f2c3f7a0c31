// These element types only store values. All arithmetic is done in f32.
#pragma once

#include "common/ptx.cuh"

namespace kiln {

using u8 = unsigned char;
using i32 = int;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;

struct f16 {
  unsigned short bits;
};

struct bf16 {
  unsigned short bits;
};

template <class T>
struct IsBf16 {
  enum : bool { value = false };
};

template <>
struct IsBf16<bf16> {
  enum : bool { value = true };
};

/// An e5m2 is an 8-bit float: the high byte of an f16.
struct e5m2 {
  unsigned char bits;
};

/// An i16 is a signed integer, which a float holds exactly.
struct i16 {
  unsigned short bits;
};

/// A flag is one byte of a mask. It reads as 0 or 1.
struct Flag {
  unsigned char bits;
};

/// Describes how elements of type T sit in a 32-bit word: `get` widens element `index`, and `make` rounds
/// `count` floats.
template <class T>
struct Word;

template <>
struct Word<f32> {
  enum : int { count = 1 };
  static __device__ float get(unsigned word, int /*index*/) { return __uint_as_float(word); }
  static __device__ unsigned make(const float* values) { return __float_as_uint(values[0]); }
};

template <>
struct Word<f16> {
  enum : int { count = 2 };
  static __device__ float get(unsigned word, int index) { return ptx::widen_f16(word >> (16 * index)); }
  static __device__ unsigned make(const float* values) { return ptx::narrow_f16(values[0], values[1]); }
};

template <>
struct Word<bf16> {
  enum : int { count = 2 };
  static __device__ float get(unsigned word, int index) {
    return __uint_as_float(index == 0 ? word << 16 : word & 0xffff0000U);
  }
  static __device__ unsigned make(const float* values) { return ptx::narrow_bf16(values[0], values[1]); }
};

template <>
struct Word<e5m2> {
  enum : int { count = 4 };
  static __device__ float get(unsigned word, int index) {
    return ptx::widen_f16((word >> (8 * index) & 0xffU) << 8);
  }

  /// Adding half of the last place and cutting off rounds to nearest, with ties away from zero.
  static __device__ unsigned make(const float* values) {
    const auto bytes = [&](int i) {
      const auto nudged = [](float x) {
        return x + __uint_as_float(__float_as_uint(x) & 0xff800000U) * 0.125F;
      };
      const unsigned halves = ptx::narrow_f16(nudged(values[i]), nudged(values[i + 1]));
      return (halves >> 8 & 0xffU) | (halves >> 16 & 0xff00U);
    };
    return bytes(0) | bytes(2) << 16;
  }
};

template <>
struct Word<i16> {
  enum : int { count = 2 };
  static __device__ float get(unsigned word, int index) { return static_cast<short>(word >> (16 * index)); }
  static __device__ unsigned make(const float* values) {
    return (static_cast<unsigned>(static_cast<int>(values[0])) & 0xffffU) |
           static_cast<unsigned>(static_cast<int>(values[1])) << 16;
  }
};

template <>
struct Word<Flag> {
  enum : int { count = 4 };
  static __device__ float get(unsigned word, int index) {
    return (word & 0xffU << 8 * index) != 0 ? 1.0F : 0.0F;
  }
  static __device__ unsigned make(const float* values) {
    const auto byte = [&](int i) { return values[i] != 0 ? 1U << 8 * i : 0; };
    return byte(0) | byte(1) | byte(2) | byte(3);
  }
};

template <class T>
__device__ inline float to_float(T value) {
  if constexpr (sizeof(T) == 4) {
    return value;
  } else {
    return Word<T>::get(value.bits, 0);
  }
}

template <class T>
__device__ inline T from_float(float value) {
  if constexpr (sizeof(T) == 4) {
    return value;
  } else {
    const float values[Word<T>::count] = {value};
    return T{static_cast<decltype(T::bits)>(Word<T>::make(values))};
  }
}

}  // namespace kiln
