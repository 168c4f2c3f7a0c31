// More macros like those of host_compiler.cuh. Few sources use them, so only those that do are given this
// file.
#pragma once

#ifdef __LP64__
#define __kiln_GLIBCXX_RELEASE 12
#define __kiln_GLIBCXX_USE_CXX11_ABI 1
#define __kiln__ATOMIC_ACQUIRE 2
#define __kiln__ATOMIC_ACQ_REL 4
#define __kiln__ATOMIC_CONSUME 1
#define __kiln__ATOMIC_RELAXED 0
#define __kiln__ATOMIC_RELEASE 3
#define __kiln__ATOMIC_SEQ_CST 5
#define __kiln__DBL_DECIMAL_DIG__ 17
#define __kiln__DBL_DIG__ 15
#define __kiln__DBL_HAS_DENORM__ 1
#define __kiln__DBL_HAS_INFINITY__ 1
#define __kiln__DBL_HAS_QUIET_NAN__ 1
#define __kiln__DBL_MANT_DIG__ 53
#define __kiln__DBL_MAX_10_EXP__ 308
#define __kiln__DBL_MAX_EXP__ 1024
#define __kiln__DBL_MIN_10_EXP__ (-307)
#define __kiln__DBL_MIN_EXP__ (-1021)
#define __kiln__FLT_DECIMAL_DIG__ 9
#define __kiln__FLT_DIG__ 6
#define __kiln__FLT_HAS_DENORM__ 1
#define __kiln__FLT_HAS_INFINITY__ 1
#define __kiln__FLT_HAS_QUIET_NAN__ 1
#define __kiln__FLT_MANT_DIG__ 24
#define __kiln__FLT_MAX_10_EXP__ 38
#define __kiln__FLT_MAX_EXP__ 128
#define __kiln__FLT_MIN_10_EXP__ (-37)
#define __kiln__FLT_MIN_EXP__ (-125)
#define __kiln__FLT_RADIX__ 2
#define __kiln__GCC_ATOMIC_INT_LOCK_FREE 2
#define __kiln__GCC_ATOMIC_LLONG_LOCK_FREE 2
#define __kiln__GCC_ATOMIC_LONG_LOCK_FREE 2
#define __kiln__GCC_ATOMIC_POINTER_LOCK_FREE 2
#define __kiln__GCC_HAVE_SYNC_COMPARE_AND_SWAP_1 1
#define __kiln__GCC_HAVE_SYNC_COMPARE_AND_SWAP_2 1
#define __kiln__GCC_HAVE_SYNC_COMPARE_AND_SWAP_4 1
#define __kiln__GCC_HAVE_SYNC_COMPARE_AND_SWAP_8 1
#define __kiln__GCC_IEC_559 2
#define __kiln__GNUC_STDC_INLINE__ 1
#define __kiln__GXX_WEAK__ 1
#define __kiln__INT16_MAX__ 0x7fff
#define __kiln__INT16_TYPE__ short int
#define __kiln__INT32_MAX__ 0x7fffffff
#define __kiln__INT64_MAX__ 0x7fffffffffffffffL
#define __kiln__INT8_MAX__ 0x7f
#define __kiln__INT8_TYPE__ signed char
#define __kiln__INTMAX_MAX__ 0x7fffffffffffffffL
#define __kiln__INTMAX_TYPE__ long int
#define __kiln__INTPTR_MAX__ 0x7fffffffffffffffL
#define __kiln__INT_WIDTH__ 32
#define __kiln__LONG_LONG_WIDTH__ 64
#define __kiln__LONG_WIDTH__ 64
#define __kiln__PTRDIFF_MAX__ 0x7fffffffffffffffL
#define __kiln__PTRDIFF_WIDTH__ 64
#define __kiln__SCHAR_MAX__ 0x7f
#define __kiln__SCHAR_WIDTH__ 8
#define __kiln__SHRT_MAX__ 0x7fff
#define __kiln__SHRT_WIDTH__ 16
#define __kiln__SIZEOF_WINT_T__ 4
#define __kiln__SIZE_WIDTH__ 64
#define __kiln__UINT16_MAX__ 0xffff
#define __kiln__UINT16_TYPE__ short unsigned int
#define __kiln__UINT32_MAX__ 0xffffffffU
#define __kiln__UINT64_MAX__ 0xffffffffffffffffUL
#define __kiln__UINT8_MAX__ 0xff
#define __kiln__UINT8_TYPE__ unsigned char
#define __kiln__UINTMAX_MAX__ 0xffffffffffffffffUL
#define __kiln__UINTMAX_TYPE__ long unsigned int
#define __kiln__UINTPTR_MAX__ 0xffffffffffffffffUL

#ifdef __KILN_ARM
#define __kiln__LDBL_MANT_DIG__ 113
#else
#define __kiln__LDBL_MANT_DIG__ 64
#define __kiln__SIZEOF_FLOAT128__ 16
#endif
#endif
