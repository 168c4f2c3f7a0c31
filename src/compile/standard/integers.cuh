// The integer types of <cstdint>, as the host has them. Each is declared in std by itself, so that a source
// may declare the global one in another way.
#pragma once

#include "stddef.cuh"

#ifdef __LP64__
#define __KILN_INT64 long
#define __KILN_FAST_INT long
#else
#define __KILN_INT64 long long
#define __KILN_FAST_INT int
#endif

#define __KILN_INTEGERS(name, type)  \
  typedef signed type name##_t;      \
  typedef unsigned type u##name##_t; \
  namespace std {                    \
  typedef signed type name##_t;      \
  typedef unsigned type u##name##_t; \
  }
#define __KILN_WIDTH(bits, type, fast)  \
  __KILN_INTEGERS(int##bits, type)      \
  __KILN_INTEGERS(int_fast##bits, fast) \
  __KILN_INTEGERS(int_least##bits, type)

__KILN_WIDTH(8, char, char)
__KILN_WIDTH(16, short, __KILN_FAST_INT)
__KILN_WIDTH(32, int, __KILN_FAST_INT)
__KILN_WIDTH(64, __KILN_INT64, __KILN_INT64)
__KILN_INTEGERS(intptr, __KILN_INT64)
__KILN_INTEGERS(intmax, __KILN_INT64)
