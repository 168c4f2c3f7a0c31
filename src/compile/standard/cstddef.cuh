// <cstddef>.
#pragma once

#include "stddef.cuh"

#if __cplusplus >= 201703L
namespace std {

enum class byte : unsigned char {};

template <class __Integer>
__device__ constexpr __Integer to_integer(byte __b) noexcept {
  return static_cast<__Integer>(__b);
}

#define __KILN_BYTE_OPERATOR(op, Operand, ...)                                                \
  __VA_ARGS__ __device__ constexpr byte operator op(byte __a, Operand __b) noexcept {         \
    return byte((unsigned char)((unsigned)__a op(unsigned) __b));                             \
  }                                                                                           \
  __VA_ARGS__ __device__ constexpr byte& operator op## = (byte & __a, Operand __b) noexcept { \
    return __a = __a op __b;                                                                  \
  }

__KILN_BYTE_OPERATOR(|, byte, )
__KILN_BYTE_OPERATOR(&, byte, )
__KILN_BYTE_OPERATOR(^, byte, )
__KILN_BYTE_OPERATOR(<<, __Integer, template <class __Integer>)
__KILN_BYTE_OPERATOR(>>, __Integer, template <class __Integer>)

__device__ constexpr byte operator~(byte __b) noexcept {
  return __b ^ byte{0xff};
}

}  // namespace std
#endif
