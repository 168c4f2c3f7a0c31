// What <new> has beside the parts that are built into NVRTC.
#pragma once

#include "stddef.cuh"

#if __cplusplus >= 201703L
namespace std {

enum : size_t { hardware_destructive_interference_size = 64, hardware_constructive_interference_size = 64 };

template <class __T>
__device__ constexpr __T* launder(__T* __pointer) noexcept {
  return __pointer;
}

}  // namespace std
#endif
