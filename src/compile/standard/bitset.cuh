// <bitset>. libcu++'s has the same bits in words of half the size, and so needs the host's alignment.
#pragma once

#if __has_include(<cuda/std/bitset>)
#include <cuda/std/bitset>

#include "libcudacxx.cuh"

namespace std {

using __kiln_names_of_libcudacxx = void;

// The host counts on the rest of its last word being zero.
template <bool __HasHalfWord>
struct __kiln_bitset_end {};

template <>
struct __kiln_bitset_end<true> {
  unsigned __zero = 0;
};

template <size_t __Bits, bool __IsWide = sizeof(long) == 8 || (__Bits > 32)>
using __kiln_end_of = __kiln_bitset_end<__IsWide && sizeof(::cuda::std::bitset<__Bits>) % 8 == 4>;

template <size_t __Bits>
struct alignas(sizeof(long) == 8 || __Bits > 32 ? 8 : 4) bitset : ::cuda::std::bitset<__Bits>,
                                                                  __kiln_end_of<__Bits> {
  __device__ constexpr bitset(unsigned long long __bits = 0) noexcept : ::cuda::std::bitset<__Bits>(__bits) {}
  __device__ constexpr bitset(const ::cuda::std::bitset<__Bits>& __other) noexcept
      : ::cuda::std::bitset<__Bits>(__other) {}
};

}  // namespace std
#endif
