// <cstddef> and <stddef.h>.
#pragma once

#include "quiet.cuh"

// A cast would not be a constant expression.
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))

namespace std {

using ::ptrdiff_t;
using ::size_t;
struct alignas(16) max_align_t {
  char bytes[16];
};
using nullptr_t = decltype(nullptr);
enum class byte : unsigned char {};

}  // namespace std
