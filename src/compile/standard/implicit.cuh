// What nvcc declares in every source, without an include.
#pragma once

#include "cfloat.cuh"
#include "climits.cuh"
#include "cmath.cuh"
#include "cstdio.cuh"
#include "cstring.cuh"
