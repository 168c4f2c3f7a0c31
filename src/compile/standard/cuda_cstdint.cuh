// <cuda/std/cstdint>. Under NVRTC, libcu++'s own makes int64_t and the fast integers differ from the host's.
#pragma once

#include <cuda/std/climits>
#include <cuda/std/version>

#include "cstdint.cuh"

#define __KILN_SHARE(name) \
  using ::std::name##_t;   \
  using ::std::u##name##_t;
#define __KILN_SHARE_WIDTH(bits) \
  __KILN_SHARE(int##bits) __KILN_SHARE(int_fast##bits) __KILN_SHARE(int_least##bits)

namespace cuda {
namespace std {
inline namespace _LIBCUDACXX_ABI_NAMESPACE {

__KILN_SHARE_WIDTH(8)
__KILN_SHARE_WIDTH(16)
__KILN_SHARE_WIDTH(32)
__KILN_SHARE_WIDTH(64)
__KILN_SHARE(intptr)
__KILN_SHARE(intmax)

}  // namespace _LIBCUDACXX_ABI_NAMESPACE
}  // namespace std
}  // namespace cuda
