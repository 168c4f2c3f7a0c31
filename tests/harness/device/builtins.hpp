// CUDA's built-ins in plain C++, put in front of the kernel text. Like NVRTC, it has no standard library,
// which also keeps compiles short.
#pragma once
#pragma GCC system_header

#include "interface.hpp"

#define __device__
#define __global__
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
// Only a 32-bit shared address needs more than 16 bytes, and the models of instructions check those.
#define __align__(bytes) __attribute__((aligned((bytes) < 16 ? (bytes) : 16)))
#define __shared__ static  // one block runs at a time

// The linker's bounds of the variables that have no initialiser, which are just the __shared__ ones.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

namespace harness {

__attribute__((section(".data"))) static const Services* services;

template <auto Kernel>
struct EntryOf;

template <class... Parameters, void (*Kernel)(Parameters...)>
struct EntryOf<Kernel> {
  template <class... Unpacked>
  static void unpack(void** arguments, Unpacked... unpacked) {
    if constexpr (sizeof...(Unpacked) == sizeof...(Parameters)) {
      Kernel(*static_cast<Parameters*>(unpacked)...);
    } else {
      unpack(arguments + 1, unpacked..., *arguments);
    }
  }

  static void run(void** arguments) { unpack(arguments); }

  static constexpr unsigned long sizes[] = {sizeof(Parameters)..., 0};
  static constexpr Entry entry{run, &services, sizeof...(Parameters), sizes, __bss_start, _end};
};

}  // namespace harness

#define threadIdx (harness::services->thread)
#define blockIdx (harness::services->block)
#define blockDim (harness::services->block_size)
#define gridDim (harness::services->grid_size)

using size_t = decltype(sizeof 0);

inline unsigned __float_as_uint(float value) {
  return __builtin_bit_cast(unsigned, value);
}

inline int __float_as_int(float value) {
  return __builtin_bit_cast(int, value);
}

inline float __uint_as_float(unsigned bits) {
  return __builtin_bit_cast(float, bits);
}

inline long long __double_as_longlong(double value) {
  return __builtin_bit_cast(long long, value);
}

inline double __longlong_as_double(long long bits) {
  return __builtin_bit_cast(double, bits);
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((static_cast<unsigned long long>(high) << 32 | low) >> (shift % 32));
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return shift >= 32
             ? low
             : static_cast<unsigned>((static_cast<unsigned long long>(high) << 32 | low) << shift >> 32);
}

inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned>(static_cast<unsigned long long>(a) * b >> 32);
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<unsigned __int128>(a) * b >> 64);
}

#define __builtin_assume(condition) ((condition) ? void() : __builtin_trap())

extern "C" {
float fabsf(float);
float fmaf(float, float, float);
float fmaxf(float, float);
float fminf(float, float);
float logf(float);
float erff(float);
float expf(float);
float expm1f(float);
float log1pf(float);
float sqrtf(float);
float copysignf(float, float);
float rintf(float);
}

template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
T min(T a, T b) {
  return a < b ? a : b;
}

inline float __fmul_rn(float a, float b) {
  return a * b;
}

// The hardware's are accurate only within one turn, so these are of no use outside it either.
#define __sinf(angle) (fabsf(angle) < 4 ? __builtin_sinf(angle) : __builtin_nanf(""))
#define __cosf(angle) (fabsf(angle) < 4 ? __builtin_cosf(angle) : __builtin_nanf(""))

// kiln has renamed each `isnan` of a source.
inline bool __kilnisnan(float value) {  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
  return __builtin_isnan(value);
}

inline float rsqrtf(float value) {
  return 1 / __builtin_sqrtf(value);
}

inline double rsqrt(double value) {
  return 1 / __builtin_sqrt(value);
}

inline void __nanosleep(unsigned /*nanoseconds*/) {}

inline void __syncthreads() {
  harness::services->barrier();
}

inline int __syncthreads_or(int predicate) {
  __shared__ int any;
  __syncthreads();
  any = 0;
  __syncthreads();
  any |= static_cast<int>(predicate != 0);
  __syncthreads();
  return any;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return __builtin_bit_cast(T, harness::services->shuffle(mask, __builtin_bit_cast(unsigned, value), lane));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  const unsigned rank = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  return __shfl_sync(mask, value, static_cast<int>(rank % 32) ^ distance);
}

inline void __syncwarp() {
  __shfl_sync(~0U, 0, 0);
}

inline int __any_sync(unsigned mask, int predicate) {
  for (int distance = 16; distance > 0; distance /= 2) {
    predicate |= __shfl_xor_sync(mask, predicate, distance);
  }
  return static_cast<int>(predicate != 0);
}

// A fiber is never interrupted, so a plain update is atomic.
template <class T>
T atomicAdd(T* address, T value) {
  const T before = *address;
  *address += value;
  return before;
}

template <class T>
T atomicOr(T* address, T value) {
  const T before = *address;
  *address |= value;
  return before;
}
