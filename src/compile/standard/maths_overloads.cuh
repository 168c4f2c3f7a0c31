// NVRTC has the maths functions built in, for float and double. This gives them their names in std, and their
// overloads for integer and mixed arguments.
#pragma once

// This has a `type` for the arguments that the maths functions take as doubles.
template <class>
struct __kiln_real {};
#define __KILN_REAL(T, is_integer_type)           \
  template <>                                     \
  struct __kiln_real<T> {                         \
    using type = double;                          \
    enum : bool { is_integer = is_integer_type }; \
  };
#define __KILN_INTEGER(T) __KILN_REAL(signed T, true) __KILN_REAL(unsigned T, true)
template <bool>
struct __kiln_double_if {};
template <>
struct __kiln_double_if<true> {
  using type = double;
};

// NVRTC's pow has overloads for an int exponent, where nvcc converts that to double, and its isnan and the
// like give an int. These take their place: the user's files have the new names, and the macros give them to
// all others.
__device__ inline float __kilnpow(float __x, float __y) {
  return powf(__x, __y);
}

__device__ inline double __kilnpow(double __x, double __y) {
  return pow(__x, __y);
}

#define __KILN_TEST(f)                                                                                 \
  __device__ inline bool __kiln##f(float __x) {                                                        \
    return f(__x) != 0;                                                                                \
  }                                                                                                    \
  __device__ inline bool __kiln##f(double __x) {                                                       \
    return f(__x) != 0;                                                                                \
  }                                                                                                    \
  template <class __T, class __Double = typename __kiln_double_if<__kiln_real<__T>::is_integer>::type> \
  __device__ bool __kiln##f(__T __x) {                                                                 \
    return f((__Double)__x) != 0;                                                                      \
  }

// clang-format off: it takes what follows for one declaration
__KILN_TEST(isfinite) __KILN_TEST(isinf) __KILN_TEST(isnan) __KILN_TEST(signbit)
// clang-format on

#ifndef pow
#define pow __kilnpow
#endif
#ifndef isfinite
#define isfinite __kilnisfinite
#endif
#ifndef isinf
#define isinf __kilnisinf
#endif
#ifndef isnan
#define isnan __kilnisnan
#endif
#ifndef signbit
#define signbit __kilnsignbit
#endif

#define __KILN_IN_STD(name, for_floats) \
  namespace std {                       \
  using ::name;                         \
  using ::for_floats;                   \
  }
#define __KILN_NAMES(name) __KILN_IN_STD(name, name##f)
#define __KILN_UNARY(f)                                                                                \
  template <class __T, class __Double = typename __kiln_double_if<__kiln_real<__T>::is_integer>::type> \
  __device__ auto f(__T __x) -> decltype(f(0.0)) {                                                     \
    return f((__Double)__x);                                                                           \
  }                                                                                                    \
  __KILN_NAMES(f)
#define __KILN_OVERLOAD(f)                                                 \
  template <class __T, class __U, class = typename __kiln_real<__U>::type> \
  __device__ typename __kiln_real<__T>::type f(__T __x, __U __y) {         \
    return f((double)__x, (double)__y);                                    \
  }
#define __KILN_BINARY(name) __KILN_OVERLOAD(name) __KILN_IN_STD(name, name##f)

#define __KILN_SCALING(f, Exponent)                                                                    \
  template <class __T, class __Double = typename __kiln_double_if<__kiln_real<__T>::is_integer>::type> \
  __device__ double f(__T __x, Exponent __exponent) {                                                  \
    return f((__Double)__x, __exponent);                                                               \
  }                                                                                                    \
  __KILN_NAMES(f)

    template <class __T, class __U, class __V, class = typename __kiln_real<__U>::type,
              class = typename __kiln_real<__V>::type>
    __device__ typename __kiln_real<__T>::type fma(__T __x, __U __y, __V __z) {
  return fma((double)__x, (double)__y, (double)__z);
}

template <class __T, class __U, class = typename __kiln_real<__U>::type>
__device__ typename __kiln_real<__T>::type remquo(__T __x, __U __y, int* __quotient) {
  return remquo((double)__x, (double)__y, __quotient);
}

// clang-format off: it takes what follows for one declaration
__KILN_REAL(float, false) __KILN_REAL(double, false) __KILN_REAL(bool, true) __KILN_REAL(char, true)
__KILN_INTEGER(char) __KILN_INTEGER(short) __KILN_INTEGER(int) __KILN_INTEGER(long)
__KILN_INTEGER(long long)

__KILN_UNARY(acos) __KILN_UNARY(acosh) __KILN_UNARY(asin) __KILN_UNARY(asinh) __KILN_UNARY(atan)
__KILN_UNARY(atanh) __KILN_UNARY(cbrt) __KILN_UNARY(ceil) __KILN_UNARY(cos) __KILN_UNARY(cosh)
__KILN_UNARY(erf) __KILN_UNARY(erfc) __KILN_UNARY(exp) __KILN_UNARY(exp2) __KILN_UNARY(expm1)
__KILN_UNARY(fabs) __KILN_UNARY(floor) __KILN_UNARY(ilogb) __KILN_UNARY(lgamma) __KILN_UNARY(llrint)
__KILN_UNARY(llround) __KILN_UNARY(log) __KILN_UNARY(log10) __KILN_UNARY(log1p) __KILN_UNARY(log2)
__KILN_UNARY(logb) __KILN_UNARY(lrint) __KILN_UNARY(lround) __KILN_UNARY(nearbyint) __KILN_UNARY(rint)
__KILN_UNARY(round) __KILN_UNARY(sin) __KILN_UNARY(sinh) __KILN_UNARY(sqrt) __KILN_UNARY(tan)
__KILN_UNARY(tanh) __KILN_UNARY(tgamma) __KILN_UNARY(trunc)

__KILN_BINARY(atan2) __KILN_BINARY(copysign) __KILN_BINARY(fdim) __KILN_BINARY(fmax) __KILN_BINARY(fmin)
__KILN_BINARY(fmod) __KILN_BINARY(hypot) __KILN_BINARY(nextafter) __KILN_BINARY(pow)
__KILN_BINARY(remainder)

__KILN_SCALING(frexp, int*) __KILN_SCALING(ldexp, int) __KILN_SCALING(scalbln, long)
__KILN_SCALING(scalbn, int)

__KILN_NAMES(fma) __KILN_NAMES(modf) __KILN_NAMES(nan) __KILN_NAMES(remquo)
    // clang-format on

    template <class __T>
    __device__ int fpclassify(__T __x) {
  const double __least = sizeof(fabs(__x)) == sizeof(float) ? 1.175494351e-38F : 2.2250738585072014e-308;
  if (!isfinite(fabs(__x))) {
    return __x != __x ? FP_NAN : FP_INFINITE;
  }
  return __x == 0 ? FP_ZERO : (fabs(__x) < __least ? FP_SUBNORMAL : FP_NORMAL);
}

template <class __T>
__device__ bool isnormal(__T __x) {
  return ::fpclassify(__x) == FP_NORMAL;
}

namespace std {

typedef float float_t;
typedef double double_t;
using ::fpclassify;
using ::isfinite;
using ::isinf;
using ::isnan;
using ::isnormal;
using ::signbit;

}  // namespace std
