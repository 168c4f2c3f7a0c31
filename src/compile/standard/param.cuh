// <sys/param.h>.
#pragma once

#include "climits.cuh"
#include "cstdlib.cuh"

#define NBBY CHAR_BIT
#define MIN(a, b) (((a) < (b)) ? (a) : (b))
#define MAX(a, b) (((a) > (b)) ? (a) : (b))
#define howmany(count, size) (((count) + ((size) - 1)) / (size))
#define roundup(count, size) (howmany(count, size) * (size))
#define powerof2(count) (((count) & ((count) - 1)) == 0)
