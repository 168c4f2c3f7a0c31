// The same with what of the standard library a host's headers bring along.
#pragma once

#include "algorithm.cuh"
#include "implicit.cuh"
#include "libcudacxx.cuh"
