// The macros that nvcc has from itself, the host's compiler and its C library. A user's file sees each
// without the prefix. The releases are fixed, so that the same text gives the same binary on any machine.
#pragma once

#define __kiln__NVCC__ 1

// kiln numbers each use that it sees. So one that it missed is an error, and never a number that repeats.
#define __kiln__COUNTER__ kiln_did_not_see_this_use_of__COUNTER__

#ifdef __LP64__
#define __kiln__GNUC__ 12
#define __kiln__GNUC_MINOR__ 2
#define __kiln__GNUC_PATCHLEVEL__ 0
#define __kiln__GNUG__ 12
#define __kiln__VERSION__ "12.2.0"
#define __kiln__GLIBC__ 2
#define __kiln__GLIBC_MINOR__ 36
#define __kiln__GLIBCXX__ 20220819
#define __kiln__GNUC_PREREQ(major, minor) ((major) < 12 || ((major) == 12 && (minor) <= 2))
#define __kiln__GLIBC_PREREQ(major, minor) ((major) < 2 || ((major) == 2 && (minor) <= 36))
#define __kiln__GXX_ABI_VERSION 1017
#define __kiln__GXX_EXPERIMENTAL_CXX0X__ 1
#define __kiln__GXX_RTTI 1
#define __kiln_GNU_SOURCE 1
#define __kiln_POSIX_C_SOURCE 200809L
#define __kiln__STDC_IEC_559__ 1

#define __kiln__linux__ 1
#define __kiln__linux 1
#define __kiln__gnu_linux__ 1
#define __kiln__unix__ 1
#define __kiln__unix 1
#define __kiln__ELF__ 1
#define __kiln_LP64 1
#define __kiln__WORDSIZE 64

#ifdef __KILN_ARM
#define __kiln__aarch64__ 1
#define __kiln__ARM_ARCH 8
#define __kiln__CHAR_UNSIGNED__ 1
#else
#define __kiln__x86_64__ 1
#define __kiln__x86_64 1
#define __kiln__amd64__ 1
#define __kiln__amd64 1
#define __kiln__SSE__ 1
#define __kiln__SSE2__ 1
#endif

#define __kiln__LITTLE_ENDIAN 1234
#define __kiln__BIG_ENDIAN 4321
#define __kiln__BYTE_ORDER 1234
#define __kiln__FLOAT_WORD_ORDER__ 1234
#define __kiln__BIGGEST_ALIGNMENT__ 16

#define __kiln__CHAR_BIT__ 8
#define __kiln__SIZEOF_SHORT__ 2
#define __kiln__SIZEOF_INT__ 4
#define __kiln__SIZEOF_LONG__ 8
#define __kiln__SIZEOF_LONG_LONG__ 8
#define __kiln__SIZEOF_INT128__ 16
#define __kiln__SIZEOF_POINTER__ 8
#define __kiln__SIZEOF_SIZE_T__ 8
#define __kiln__SIZEOF_PTRDIFF_T__ 8
#define __kiln__SIZEOF_WCHAR_T__ 4
#define __kiln__SIZEOF_FLOAT__ 4
#define __kiln__SIZEOF_DOUBLE__ 8
#define __kiln__SIZEOF_LONG_DOUBLE__ 16

#define __kiln__SIZE_TYPE__ unsigned long
#define __kiln__PTRDIFF_TYPE__ long
#define __kiln__INTPTR_TYPE__ long
#define __kiln__UINTPTR_TYPE__ unsigned long
#define __kiln__INT32_TYPE__ int
#define __kiln__UINT32_TYPE__ unsigned int
#define __kiln__INT64_TYPE__ long
#define __kiln__UINT64_TYPE__ unsigned long

#define __kiln__INT_MAX__ 0x7fffffff
#define __kiln__LONG_MAX__ 0x7fffffffffffffffL
#define __kiln__LONG_LONG_MAX__ 0x7fffffffffffffffLL
#define __kiln__SIZE_MAX__ 0xffffffffffffffffUL
#define __kiln__FLT_MAX__ 3.402823466e+38F
#define __kiln__FLT_MIN__ 1.175494351e-38F
#define __kiln__FLT_EPSILON__ 1.192092896e-7F
#define __kiln__DBL_MAX__ 1.7976931348623157e+308
#define __kiln__DBL_MIN__ 2.2250738585072014e-308
#define __kiln__DBL_EPSILON__ 2.2204460492503131e-16
#define __kiln__FLT_EVAL_METHOD__ 0
#define __kiln__FINITE_MATH_ONLY__ 0
#else
#define __kiln_WIN32 1
#define __kiln_M_X64 100
#define __kiln_M_AMD64 100
#define __kiln_MSC_VER 1940
#define __kiln_MSVC_LANG __kiln__cplusplus
#endif
