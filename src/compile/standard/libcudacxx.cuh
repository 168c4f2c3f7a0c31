// Gives libcu++ the name std, with the parts that a host's headers bring along.
#pragma once

#include <cuda/std/array>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda/std/utility>

#include "cmath.cuh"

namespace std {
using namespace ::cuda::std;
}

// A source's using-directive for std is turned to this. With all of libcu++ in scope, each call of sqrt and
// its like would be ambiguous.
namespace __kiln_std {

using ::cuda::std::array;
using ::cuda::std::conditional;
using ::cuda::std::enable_if;
using ::cuda::std::is_floating_point;
using ::cuda::std::is_integral;
using ::cuda::std::is_same;
using ::cuda::std::make_pair;
using ::cuda::std::numeric_limits;
using ::cuda::std::pair;
using ::cuda::std::swap;
using ::std::forward;
using ::std::move;

#if __cplusplus >= 201703L
using ::cuda::std::conditional_t;
using ::cuda::std::enable_if_t;
using ::cuda::std::is_floating_point_v;
using ::cuda::std::is_integral_v;
using ::cuda::std::is_same_v;
#endif

}  // namespace __kiln_std
