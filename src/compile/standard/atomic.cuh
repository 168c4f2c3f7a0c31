// <atomic>. libcu++ widens an atomic of one or two bytes to four. Here such a one has the host's size, and as
// under nvcc it has no operations on the device.
#pragma once

#if __has_include(<cuda/std/atomic>)
#include <cuda/std/atomic>

#include "cstdint.cuh"
#include "libcudacxx.cuh"

namespace std {

using __kiln_names_of_libcudacxx = void;

template <class __T>
struct __kiln_narrow_atomic_for_the_host {
  __kiln_narrow_atomic_for_the_host() = default;
  __device__ constexpr __kiln_narrow_atomic_for_the_host(__T __initial) : __value(__initial) {}
  alignas(sizeof(__T) == 2 ? 2 : 1) __T __value;
};

template <class __T>
using __kiln_atomic =
    typename ::cuda::std::conditional<(sizeof(__T) < 4), __kiln_narrow_atomic_for_the_host<__T>,
                                      ::cuda::std::atomic<__T>>::type;

template <class __T>
struct atomic : __kiln_atomic<__T> {
  atomic() = default;
  __device__ constexpr atomic(__T __initial) : __kiln_atomic<__T>(__initial) {}
  using __kiln_atomic<__T>::operator=;
};

using atomic_flag = __kiln_narrow_atomic_for_the_host<bool>;
using atomic_bool = atomic<bool>;
using atomic_char = atomic<char>;
using atomic_schar = atomic<signed char>;
using atomic_uchar = atomic<unsigned char>;
using atomic_short = atomic<short>;
using atomic_ushort = atomic<unsigned short>;
using atomic_int8_t = atomic<int8_t>;
using atomic_uint8_t = atomic<uint8_t>;
using atomic_int16_t = atomic<int16_t>;
using atomic_uint16_t = atomic<uint16_t>;

}  // namespace std
#endif
