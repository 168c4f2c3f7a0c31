// <cstdlib>, <ctime>, <sys/types.h> and their like, with the short names that they have on Linux.
#pragma once

#include "integers.cuh"

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1

#ifdef __LP64__
#define RAND_MAX 0x7fffffff
#define CLOCKS_PER_SEC 1000000L
#define LITTLE_ENDIAN 1234
#define BIG_ENDIAN 4321
#define BYTE_ORDER LITTLE_ENDIAN
#else
#define RAND_MAX 0x7fff
#define CLOCKS_PER_SEC 1000L
#endif

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef unsigned char u_char;
typedef unsigned char u_int8_t;
typedef unsigned short u_int16_t;
typedef unsigned int u_int32_t;
typedef size_t u_int64_t;
typedef ptrdiff_t ssize_t;
typedef long off_t;

namespace std {

using ::abs;
using ::clock;
using ::clock_t;
using ::free;
using ::labs;
using ::llabs;
using ::malloc;

}  // namespace std
