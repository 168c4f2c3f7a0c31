// <cstdint> and <stdint.h>. The types must be those of libcu++, which declares them globally too.
#pragma once

#include "climits.cuh"
#include "cstddef.cuh"

#define __KILN_INTEGERS(name, type)  \
  typedef signed type name##_t;      \
  typedef unsigned type u##name##_t; \
  namespace std {                    \
  using ::name##_t;                  \
  using ::u##name##_t;               \
  }
#define __KILN_WIDTH(bits, type)        \
  __KILN_INTEGERS(int##bits, type)      \
  __KILN_INTEGERS(int_fast##bits, type) \
  __KILN_INTEGERS(int_least##bits, type)

__KILN_WIDTH(8, char)
__KILN_WIDTH(16, short)
__KILN_WIDTH(32, int)
__KILN_WIDTH(64, long long)
__KILN_INTEGERS(intptr, long long)
__KILN_INTEGERS(intmax, long long)

#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define INTMAX_MIN INT64_MIN
#define INTMAX_MAX INT64_MAX
#define UINTMAX_MAX UINT64_MAX
#define PTRDIFF_MIN INT64_MIN
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX

#define INT8_C(n) n
#define UINT8_C(n) n
#define INT16_C(n) n
#define UINT16_C(n) n
#define INT32_C(n) n
#define UINT32_C(n) n##U
#define INT64_C(n) n##LL
#define UINT64_C(n) n##ULL
#define INTMAX_C(n) n##LL
#define UINTMAX_C(n) n##ULL

#define PRId8 "d"
#define PRIi8 "i"
#define PRIu8 "u"
#define PRIx8 "x"
#define PRIX8 "X"
#define PRId16 "d"
#define PRIi16 "i"
#define PRIu16 "u"
#define PRIx16 "x"
#define PRIX16 "X"
#define PRId32 "d"
#define PRIi32 "i"
#define PRIu32 "u"
#define PRIx32 "x"
#define PRIX32 "X"
#define PRId64 "lld"
#define PRIi64 "lli"
#define PRIu64 "llu"
#define PRIx64 "llx"
#define PRIX64 "llX"

// With nvcc, int64_t is long, so these calls have no mixed arguments there.
#define __KILN_MIXED(Result, A, B)             \
  __device__ inline Result min(A __a, B __b) { \
    return __b < __a ? __b : __a;              \
  }                                            \
  __device__ inline Result max(A __a, B __b) { \
    return __a < __b ? __b : __a;              \
  }

__KILN_MIXED(int64_t, long, int64_t)
__KILN_MIXED(int64_t, int64_t, long)
__KILN_MIXED(uint64_t, unsigned long, uint64_t)
__KILN_MIXED(uint64_t, uint64_t, unsigned long)
