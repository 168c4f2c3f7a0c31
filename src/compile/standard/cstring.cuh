// <cstring> and <string.h>.
#pragma once

#include "cstddef.cuh"

namespace std {

using ::memcpy;
using ::memset;

}  // namespace std
