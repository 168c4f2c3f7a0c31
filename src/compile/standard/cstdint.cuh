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

#define PRId32 "d"
#define PRIu32 "u"
#define PRIx32 "x"
#define PRId64 "lld"
#define PRIu64 "llu"
#define PRIx64 "llx"
