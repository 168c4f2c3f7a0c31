// <cstdlib>, <stdlib.h> and <sys/types.h>, with the short names that they have on Linux.
#pragma once

#include "cstdint.cuh"

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef ptrdiff_t ssize_t;

namespace std {

using ::abs;
using ::free;
using ::labs;
using ::llabs;
using ::malloc;

}  // namespace std
