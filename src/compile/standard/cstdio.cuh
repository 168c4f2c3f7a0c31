// <cstdio> and <stdio.h>.
#pragma once

#include "cstddef.cuh"

namespace std {

using ::printf;

}  // namespace std
