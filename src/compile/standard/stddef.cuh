// <stddef.h>, and the names in std that come with it.
#pragma once

#include "quiet.cuh"

// A cast would not be a constant expression.
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))

typedef struct __kiln_max_align {
  long long __integer;
  long double __real;
} max_align_t;

namespace std {

using ::ptrdiff_t;
using ::size_t;
using max_align_t = ::__kiln_max_align;
using nullptr_t = decltype(nullptr);

}  // namespace std
