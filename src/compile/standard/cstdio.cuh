// <cstdio> and <stdio.h>.
#pragma once

#include "stddef.cuh"

#define EOF (-1)

// A struct that the device shares may have a pointer to a file.
typedef struct _IO_FILE FILE;

namespace std {

using ::printf;
typedef ::_IO_FILE FILE;

}  // namespace std
