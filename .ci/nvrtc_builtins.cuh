// What NVRTC has built in, declared so that clang-tidy can read device code without a toolkit.
#pragma once
#pragma clang system_header

#include <__clang_cuda_builtin_vars.h>

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __grid_constant__
#define __noinline__ __attribute__((noinline))
#define __shared__ __attribute__((shared))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

using size_t = decltype(sizeof 0);

template <class T>
__device__ T __shfl_sync(unsigned mask, T value, int lane);
template <class T>
__device__ T __shfl_xor_sync(unsigned mask, T value, int distance);
__device__ int __any_sync(unsigned mask, int predicate);
__device__ void __syncwarp();
__device__ int __float_as_int(float value);
__device__ unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift);
__device__ unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift);
__device__ unsigned __float_as_uint(float value);
__device__ float __uint_as_float(unsigned bits);
__device__ long long __double_as_longlong(double value);
__device__ double __longlong_as_double(long long bits);
__device__ int __syncthreads_or(int predicate);
__device__ double rsqrt(double value);
__device__ float rsqrtf(float value);
__device__ float fabsf(float value);
__device__ float fmaf(float a, float b, float c);
__device__ float fmaxf(float a, float b);
__device__ float fminf(float a, float b);
__device__ float logf(float value);
__device__ float erff(float value);
__device__ float expf(float value);
__device__ bool isnan(float value);
__device__ float expm1f(float value);
__device__ float log1pf(float value);
__device__ float sqrtf(float value);
__device__ float rintf(float value);
__device__ float __cosf(float angle);
__device__ float __sinf(float angle);
__device__ float __fmul_rn(float a, float b);
__device__ void __nanosleep(unsigned nanoseconds);
__device__ unsigned atomicAdd(unsigned* address, unsigned value);
__device__ int atomicAdd(int* address, int value);
__device__ float atomicAdd(float* address, float value);
__device__ unsigned __umulhi(unsigned a, unsigned b);
__device__ unsigned long long __umul64hi(unsigned long long a, unsigned long long b);
__device__ int atomicOr(int* address, int value);
__device__ size_t __cvta_generic_to_shared(const void* address);
__device__ size_t __cvta_generic_to_global(const void* address);
template <class T>
__device__ T max(T a, T b);
template <class T>
__device__ T min(T a, T b);
__device__ long long clock64();
