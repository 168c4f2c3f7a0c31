// GNU's extensions, as far as macros can give them, and what prepare/extensions.cpp rewrites the others to.
#pragma once

#include "stddef.cuh"

#define __extension__
#define __asm__ asm
#define __asm asm
#define __attribute __attribute__
#define __typeof__(...) typename ::__kiln_without_reference<decltype(__VA_ARGS__)>::type
#define __typeof __typeof__
#define typeof(...) __typeof__(__VA_ARGS__)

#define __builtin_offsetof offsetof
#define __builtin_popcount __kiln_popcount
#define __builtin_popcountl __kiln_popcountll
#define __builtin_popcountll __kiln_popcountll
#define __builtin_inff() __INFINITY__
#define __builtin_inf() ((double)__INFINITY__)
#define __builtin_huge_valf __builtin_inff
#define __builtin_huge_val __builtin_inf

// GCC's builtins are constant expressions, and NVRTC's intrinsics are not.
__device__ constexpr int __kiln_popcountll(unsigned long long __x) {
  return __builtin_is_constant_evaluated() ? __x == 0 ? 0 : 1 + __kiln_popcountll(__x & (__x - 1))
                                           : __popcll(__x);
}

__device__ constexpr int __kiln_popcount(unsigned __x) {
  return __builtin_is_constant_evaluated() ? __kiln_popcountll(__x) : __popc(__x);
}

template <class __T>
struct __kiln_without_reference {
  using type = __T;
};

template <class __T>
struct __kiln_without_reference<__T&> {
  using type = __T;
};

template <class __T, class __Otherwise>
__device__ constexpr auto __kiln_unless_zero(__T __value, __Otherwise __otherwise) ->
    typename __kiln_without_reference<decltype(__value ? __value : __otherwise())>::type {
  static_assert(!__is_class(__T), "kiln takes ?: for an object of a class only if that is a variable");
  return __value ? __value : __otherwise();
}

// The stand-in for a hidden method returns a pointer to this.
struct __kiln_host_code;

template <class __T>
using __kiln_type = __T;

// A `throw` may be a branch of any conditional.
struct __kiln_thrown {
  template <class __T>
  __device__ operator __T() const {
    for (;;) {
      __trap();
    }
  }
};

// This has no definition, so the link fails if the device could reach a `throw`.
__device__ __kiln_thrown __kiln_device_code_throws();
