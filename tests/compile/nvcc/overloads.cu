// A call must choose the overload, and so give the result, that it does under nvcc.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <utility>

#include "probe.cuh"

TYPE_OF(pow(x, n))
TYPE_OF(pow(x, 2))
TYPE_OF(pow(x, x))
TYPE_OF(pow(x, 2.0))
TYPE_OF(pow(n, n))
TYPE_OF(std::pow(x, n))
TYPE_OF(::pow(x, 2L))
TYPE_OF(powf(x, n))
TYPE_OF(sqrt(x))
TYPE_OF(sqrt(n))
TYPE_OF(std::sqrt(n))
TYPE_OF(exp(n))
TYPE_OF(fabs(n))
TYPE_OF(abs(x))
TYPE_OF(abs(long{n}))
TYPE_OF(std::abs(int64_t{n}))
TYPE_OF(floor(n))
TYPE_OF(round(x))
TYPE_OF(lround(x))
TYPE_OF(fmax(x, n))
TYPE_OF(fmin(x, 1.0))
TYPE_OF(fma(x, x, n))
TYPE_OF(atan2(x, n))
TYPE_OF(hypot(x, 2.0))
TYPE_OF(ldexp(x, n))
TYPE_OF(ldexp(1, n))
TYPE_OF(copysign(x, n))
TYPE_OF(fmod(n, 2))
TYPE_OF(isnan(x))
TYPE_OF(std::isinf(x))
TYPE_OF(signbit(x))
TYPE_OF(min(n, 2U))
TYPE_OF(max(int64_t{n}, 2L))
TYPE_OF(min(x, 2.0))
TYPE_OF(max(size_t{2}, uint64_t{3}))
TYPE_OF(INFINITY)
TYPE_OF(NAN)
TYPE_OF(HUGE_VAL)
TYPE_OF(M_PI)
TYPE_OF(INT64_C(1))
TYPE_OF(UINT64_MAX)
TYPE_OF(SIZE_MAX)
TYPE_OF(std::numeric_limits<int64_t>::max())

VALUE(pow(x, 2))
VALUE(powf(x, 2))
VALUE(sqrt(n))
VALUE(fmax(x, n))
VALUE(abs(x))
VALUE(std::max(x, 1.0F))
VALUE(std::min(n, 7))
VALUE(std::clamp(2.0F, 0.0F, 1.0F))
VALUE(std::isnan(x))
VALUE(std::fmin(x, 2.0F))
VALUE(std::numeric_limits<float>::lowest())
VALUE(std::numeric_limits<double>::denorm_min())
VALUE(std::numeric_limits<char>::digits)
VALUE(std::gcd(12, 18))
VALUE(INFINITY)

// A name of the maths library may also be the source's own.
#define POWER_KERNEL(name)                                       \
  extern "C" __global__ void PROBE_PASTE(name, _f32)(float* x) { \
    *x = sizeof name(*x, 2);                                     \
  }
POWER_KERNEL(pow)

struct Dual {
  float value;
};
__device__ long pow(Dual, int) {
  return 1;
}
__device__ unsigned pow(Dual, double) {
  return 2;
}

namespace fast {
__device__ int pow(float, int) {
  return 3;
}
__device__ unsigned pow(float, double) {
  return 4;
}
__device__ auto own(float x) {
  return pow(x, 2);
}
__device__ auto standard(float x) {
  using std::pow;
  return pow(x, 2);
}
template <int A, int B>
__device__ float sum(float x) {
  return x + A + B;
}
}  // namespace fast

TYPE_OF(pow(Dual{x}, n))
TYPE_OF(fast::own(x))
TYPE_OF(fast::standard(x))
TYPE_OF(pow(fast::sum<1, 2>(x), n < 2 ? 3 : 4))
TYPE_OF(pow(pow(x, x), n))
TYPE_OF(x > 0 ? pow(x, short{2}) : 0.0F)

template <class... Arguments>
__device__ auto power_of(Arguments... arguments) {
  return pow(arguments...);
}
#define PASTED(first, second) first##second
TYPE_OF(power_of(x, n))
TYPE_OF(power_of(x, x))
TYPE_OF(power_of(Dual{x}, n))
TYPE_OF((pow)(x, n))
TYPE_OF((std::pow)(x, n))
TYPE_OF((std::isnan)(x))
TYPE_OF(PASTED(p, ow)(x, n))

namespace maths {
using std::pow;
__device__ float3 pow(float3 base, float) {
  return base;
}
}  // namespace maths

struct Base {
  __device__ int pow(float, int) const { return 5; }
  __device__ long pow(float, float) const { return 6; }
  __device__ int isinf(float) const { return -1; }
};
struct Derived : Base {
  __device__ auto both(float x) const { return pow(x, 2) + isinf(x); }
};

#if !defined(pow) && !defined(isnan)
TYPE_OF(maths::pow(x, n))
#endif
VALUE(Derived().both(x))
VALUE(x > ::pow(x, n))
VALUE(pow(x ?: 1.0F, n))
TYPE_OF(std::isnan(n))
VALUE(__builtin_popcount(n))
