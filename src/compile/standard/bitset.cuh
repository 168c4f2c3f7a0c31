// <bitset>. libcu++'s has the same bits in words of half the size, and so needs the host's alignment.
#pragma once

#if __has_include(<cuda/std/bitset>)
#include <cuda/std/bitset>

#include "libcudacxx.cuh"

namespace std {

using __kiln_names_of_libcudacxx = void;

template <size_t __Bits>
struct alignas(sizeof(long) == 8 || __Bits > 32 ? 8 : 4) bitset : ::cuda::std::bitset<__Bits> {
  __device__ constexpr bitset(unsigned long long __bits = 0) noexcept : ::cuda::std::bitset<__Bits>(__bits) {}
  __device__ constexpr bitset(const ::cuda::std::bitset<__Bits>& __other) noexcept : ::cuda::std::bitset<__Bits>(__other) {}
};

}  // namespace std
#endif
