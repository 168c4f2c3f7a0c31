// <complex>. libcu++'s is aligned to its whole size, and the host's to one part. So this one has the host's
// layout, and leaves the arithmetic to libcu++.
#pragma once

#if __has_include(<cuda/std/complex>)
#include <cuda/std/complex>

#include "libcudacxx.cuh"

#define __KILN_COMPLEX_OPERATOR(op)                                                                 \
  template <class __T>                                                                              \
  __device__ constexpr complex<__T> operator op(const complex<__T>& __a, const complex<__T>& __b) { \
    return __a.__aligned() op __b.__aligned();                                                      \
  }                                                                                                 \
  template <class __T>                                                                              \
  __device__ constexpr complex<__T> operator op(const complex<__T>& __a, const __T& __b) {          \
    return __a.__aligned() op __b;                                                                  \
  }                                                                                                 \
  template <class __T>                                                                              \
  __device__ constexpr complex<__T> operator op(const __T& __a, const complex<__T>& __b) {          \
    return __a op __b.__aligned();                                                                  \
  }

#define __KILN_COMPLEX_ASSIGNMENT(op)                                  \
  __device__ constexpr complex& operator op## = (const complex& __b) { \
    return *this = __aligned() op __b.__aligned();                     \
  }                                                                    \
  __device__ constexpr complex& operator op## = (const __T& __b) {     \
    return *this = __aligned() op __b;                                 \
  }

#define __KILN_COMPLEX_EQUALITY(A, B)                                      \
  template <class __T>                                                     \
  __device__ constexpr bool operator==(const A& __a, const B& __b) {       \
    return complex<__T>(__a).__aligned() == complex<__T>(__b).__aligned(); \
  }                                                                        \
  template <class __T>                                                     \
  __device__ constexpr bool operator!=(const A& __a, const B& __b) {       \
    return complex<__T>(__a).__aligned() != complex<__T>(__b).__aligned(); \
  }

#define __KILN_COMPLEX_FUNCTION(Result, f)       \
  template <class __T>                           \
  __device__ Result f(const complex<__T>& __z) { \
    return ::cuda::std::f(__z.__aligned());      \
  }

namespace std {

using __kiln_names_of_libcudacxx = void;

template <class __T>
class complex {
 public:
  using value_type = __T;
  using __Aligned = ::cuda::std::complex<__T>;

  __device__ constexpr complex(const __T& __real = __T(), const __T& __imag = __T())
      : __parts{__real, __imag} {}
  __device__ constexpr complex(const __Aligned& __z) : complex(__z.real(), __z.imag()) {}

  template <class __U, typename ::cuda::std::enable_if<sizeof(__U) <= sizeof(__T), int>::type = 0>
  __device__ constexpr complex(const complex<__U>& __z) : complex(__z.real(), __z.imag()) {}

  template <class __U, typename ::cuda::std::enable_if<(sizeof(__U) > sizeof(__T)), int>::type = 0>
  __device__ constexpr explicit complex(const complex<__U>& __z)
      : complex(__T(__z.real()), __T(__z.imag())) {}

  __device__ constexpr __T real() const { return __parts[0]; }
  __device__ constexpr __T imag() const { return __parts[1]; }
  __device__ constexpr void real(__T __value) { __parts[0] = __value; }
  __device__ constexpr void imag(__T __value) { __parts[1] = __value; }
  __device__ constexpr __Aligned __aligned() const { return {real(), imag()}; }

  __KILN_COMPLEX_ASSIGNMENT(+)
  __KILN_COMPLEX_ASSIGNMENT(-)
  __KILN_COMPLEX_ASSIGNMENT(*)
  __KILN_COMPLEX_ASSIGNMENT(/)

 private:
  __T __parts[2];
};

__KILN_COMPLEX_OPERATOR(+)
__KILN_COMPLEX_OPERATOR(-)
__KILN_COMPLEX_OPERATOR(*)
__KILN_COMPLEX_OPERATOR(/)
__KILN_COMPLEX_EQUALITY(complex<__T>, complex<__T>)
__KILN_COMPLEX_EQUALITY(complex<__T>, __T)
__KILN_COMPLEX_EQUALITY(__T, complex<__T>)

template <class __T>
__device__ constexpr complex<__T> operator+(const complex<__T>& __z) {
  return __z;
}

template <class __T>
__device__ constexpr complex<__T> operator-(const complex<__T>& __z) {
  return {-__z.real(), -__z.imag()};
}

template <class __T>
__device__ constexpr __T real(const complex<__T>& __z) {
  return __z.real();
}

template <class __T>
__device__ constexpr __T imag(const complex<__T>& __z) {
  return __z.imag();
}

template <class __T>
__device__ complex<__T> polar(const __T& __length, const __T& __angle = __T()) {
  return ::cuda::std::polar(__length, __angle);
}

template <class __T>
__device__ complex<__T> pow(const complex<__T>& __x, const complex<__T>& __y) {
  return ::cuda::std::pow(__x.__aligned(), __y.__aligned());
}

template <class __T>
__device__ complex<__T> pow(const complex<__T>& __x, const typename complex<__T>::value_type& __y) {
  return ::cuda::std::pow(__x.__aligned(), __y);
}

template <class __T>
__device__ complex<__T> pow(const typename complex<__T>::value_type& __x, const complex<__T>& __y) {
  return ::cuda::std::pow(__x, __y.__aligned());
}

#define __KILN_COMPLEX(f) __KILN_COMPLEX_FUNCTION(complex<__T>, f)

// clang-format off: it takes what follows for one declaration
__KILN_COMPLEX_FUNCTION(__T, abs) __KILN_COMPLEX_FUNCTION(__T, arg) __KILN_COMPLEX_FUNCTION(__T, norm)
__KILN_COMPLEX(acos) __KILN_COMPLEX(acosh) __KILN_COMPLEX(asin) __KILN_COMPLEX(asinh) __KILN_COMPLEX(atan)
__KILN_COMPLEX(atanh) __KILN_COMPLEX(conj) __KILN_COMPLEX(cos) __KILN_COMPLEX(cosh) __KILN_COMPLEX(exp)
__KILN_COMPLEX(log) __KILN_COMPLEX(log10) __KILN_COMPLEX(proj) __KILN_COMPLEX(sin) __KILN_COMPLEX(sinh)
__KILN_COMPLEX(sqrt) __KILN_COMPLEX(tan) __KILN_COMPLEX(tanh)
// clang-format on

}  // namespace std
#endif
