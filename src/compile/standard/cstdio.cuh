// <cstdio> and <stdio.h>.
#pragma once

#include "stddef.cuh"

#define EOF (-1)
#ifdef __LP64__
#define BUFSIZ 8192
#else
#define BUFSIZ 512
#endif

// A struct that the device shares may have a pointer to a file.
typedef struct _IO_FILE FILE;

namespace std {

using ::printf;
typedef ::_IO_FILE FILE;

}  // namespace std
