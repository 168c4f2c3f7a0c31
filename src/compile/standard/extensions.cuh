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
#define __builtin_inff() __INFINITY__
#define __builtin_inf() ((double)__INFINITY__)
#define __builtin_huge_valf __builtin_inff
#define __builtin_huge_val __builtin_inf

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
  return __value ? __value : __otherwise();
}

// The stand-in for a hidden method returns a pointer to this.
struct __kiln_host_code;

// NVRTC has overloads of pow for an int exponent, where nvcc converts that to double. So each exponent goes
// through one of these, with the type of the base.
template <class>
struct __kiln_exponent_for {
  using type = int;
};

template <>
struct __kiln_exponent_for<float*> {
  using type = double;
};

template <>
struct __kiln_exponent_for<double*> {
  using type = double;
};

template <class __T>
__device__ __T* __kiln_type_of(const volatile __T&&);

template <class __T>
__device__ __T* __kiln_type_of(const volatile __T&);

template <class __Base>
__device__ constexpr typename __kiln_exponent_for<__Base>::type __kiln_exponent(int __value) {
  return __value;
}

template <class, class __T>
__device__ constexpr __T&& __kiln_exponent(__T&& __value) {
  return static_cast<__T&&>(__value);
}

// This has no definition, so the link fails if the device could reach a `throw`.
__device__ void __kiln_device_code_throws();
