// Each use of these macros makes a kernel that is named after its line. It must get the same PTX from kiln as
// from nvcc.
#pragma once

#define PROBE_NAME(line) PROBE_PASTE(line_, line)
#define PROBE_PASTE(first, second) first##second

// The statements may read `x` and `n`, and write through `out`.
#define RUN(...)                                                                 \
  extern "C" __global__ void PROBE_NAME(__LINE__)(double* out, float x, int n) { \
    __VA_ARGS__;                                                                 \
  }

#define VALUE(...) RUN(*out = (__VA_ARGS__))
#define LAYOUT(...) VALUE(1000 * sizeof(__VA_ARGS__) + alignof(__VA_ARGS__))

// Overloads tell types apart that have the same size.
__device__ inline int number_of(int*) {
  return 1;
}
__device__ inline int number_of(unsigned*) {
  return 2;
}
__device__ inline int number_of(long*) {
  return 3;
}
__device__ inline int number_of(unsigned long*) {
  return 4;
}
__device__ inline int number_of(long long*) {
  return 5;
}
__device__ inline int number_of(unsigned long long*) {
  return 6;
}
__device__ inline int number_of(float*) {
  return 7;
}
__device__ inline int number_of(double*) {
  return 8;
}
__device__ inline int number_of(bool*) {
  return 9;
}
__device__ inline int number_of(signed char*) {
  return 10;
}
__device__ inline int number_of(unsigned char*) {
  return 11;
}

#define TYPE(...) VALUE(number_of((__VA_ARGS__*)nullptr))
#define TYPE_OF(...) RUN(auto value = (__VA_ARGS__); *out = number_of(&value))
