// <cstring> and <string.h>.
#pragma once

#include "stddef.cuh"

namespace std {

using ::memcpy;
using ::memset;

}  // namespace std
