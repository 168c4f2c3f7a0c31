// The parts of libcu++ that any header of the host's library brings along. prepare/standard_names.cpp puts
// the names that a source uses into std.
#pragma once

#include <cuda/std/array>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda/std/utility>

#include "cmath.cuh"
#include "cstddef.cuh"

namespace std {

// libcu++ has constant expressions for infinity and NaN under NVRTC only from CUDA 12.9 on, and makes them
// with a built-in that came with NVRTC 12.3.
template <class __T, class __Plain = typename ::cuda::std::remove_cv<__T>::type,
          bool = ::cuda::std::is_floating_point<__T>::value>
struct __kiln_limits : ::cuda::std::numeric_limits<__T> {};

#define __KILN_HAS_BIT_CAST (__CUDACC_VER_MAJOR__ > 12 || __CUDACC_VER_MINOR__ >= 3)
#if _LIBCUDACXX_CUDA_API_VERSION < 2008000 || !__KILN_HAS_BIT_CAST
template <class __T, class __Real>
struct __kiln_limits<__T, __Real, true> : ::cuda::std::numeric_limits<__T> {
  __device__ static constexpr __Real infinity() noexcept { return __INFINITY__; }
  __device__ static constexpr __Real quiet_NaN() noexcept { return __NAN__; }

#if __KILN_HAS_BIT_CAST
  __device__ static constexpr __Real signaling_NaN() noexcept { return __signaling(__Real()); }

 private:
  __device__ static constexpr float __signaling(float) { return __builtin_bit_cast(float, 0x7fa00000); }
  __device__ static constexpr double __signaling(double) {
    return __builtin_bit_cast(double, 0x7ff4000000000000);
  }
#endif
};
#endif

template <class __T>
struct numeric_limits : __kiln_limits<__T> {};

// The device has no values of this type, but generic code asks what kind it is.
template <>
struct numeric_limits<long double> {
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
};

template <class __T>
struct numeric_limits<const __T> : numeric_limits<__T> {};

// The language looks for these two in std itself, so libcu++ specialises them there for its own types. Some
// releases declare them in another way, and kiln then hides these declarations.
template <class>
struct tuple_size;

template <size_t, class>
struct tuple_element;

template <size_t __Index, class __T>
using tuple_element_t = typename tuple_element<__Index, __T>::type;

#if __cplusplus >= 201703L
template <class __T>
constexpr size_t tuple_size_v = tuple_size<__T>::value;
#endif

}  // namespace std
