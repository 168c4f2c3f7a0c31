// <algorithm>. Not every libcu++ has one.
#pragma once

#include "stddef.cuh"

#if __has_include(<cuda/std/algorithm>) || __has_include(<cuda/std/__algorithm_>)
#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#else
#include <cuda/std/__algorithm_>
#endif
#include "libcudacxx.cuh"

namespace std {
using __kiln_names_of_libcudacxx = void;
}
#else
namespace std {

template <class __T>
__device__ constexpr const __T& min(const __T& __a, const __T& __b) {
  return __b < __a ? __b : __a;
}

template <class __T>
__device__ constexpr const __T& max(const __T& __a, const __T& __b) {
  return __a < __b ? __b : __a;
}

template <class __T, class __Less>
__device__ constexpr const __T& min(const __T& __a, const __T& __b, __Less __less) {
  return __less(__b, __a) ? __b : __a;
}

template <class __T, class __Less>
__device__ constexpr const __T& max(const __T& __a, const __T& __b, __Less __less) {
  return __less(__a, __b) ? __b : __a;
}

#if __cplusplus >= 201402L
template <class __T>
__device__ constexpr __T min(initializer_list<__T> __values) {
  __T __least = *__values.begin();
  for (const __T& __value : __values) {
    __least = std::min(__least, __value);
  }
  return __least;
}

template <class __T>
__device__ constexpr __T max(initializer_list<__T> __values) {
  __T __most = *__values.begin();
  for (const __T& __value : __values) {
    __most = std::max(__most, __value);
  }
  return __most;
}
#endif

template <class __T>
__device__ constexpr const __T& clamp(const __T& __value, const __T& __low, const __T& __high) {
  return std::min(std::max(__value, __low), __high);
}

}  // namespace std
#endif
