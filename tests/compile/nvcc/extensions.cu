// These are extensions of GCC that nvcc takes in device code, and NVRTC does not.
#include "probe.cuh"

#define LARGER(a, b)                 \
  ({                                 \
    typeof(a) first = (a);           \
    __typeof__(b) second = (b);      \
    first > second ? first : second; \
  })
struct Options {
  int count;
  float scale;
};
__device__ __attribute__((always_inline)) inline float twice(float größe) {
  return 2 * größe;
}

VALUE(LARGER(n++, 3) + n)
#define NAME_SIZE                          \
  ({                                       \
    const int size = sizeof __func__;      \
    size + ({ sizeof __FUNCTION__ + 0; }); \
  })
VALUE(NAME_SIZE)
VALUE(n++ ?: 7)
VALUE(n ?: sizeof __func__)
VALUE(((float2){x, 2}).x)
VALUE(twice(x))
VALUE(__builtin_expect(n > 0, 1) ? x : 0)
VALUE(long((__int128(n) << 70) >> 68))
RUN(Options it = {.count = n, .scale = x}; *out = it.count * it.scale)
RUN(*out = __extension__ 1LL; if (n < 0) __builtin_unreachable())
RUN(cudaTriggerProgrammaticLaunchCompletion(); cudaGridDependencySynchronize())

template <class T>
struct Two {
  T first, second;
};
template <class T>
extern Two<T> tag;
constexpr int checked(int n) {
  return n < 0 ? throw n : n;
}

// clang-format off: it misreads statement expressions
VALUE(({ double sum = 0; _Pragma("unroll") for (int i = 1; i < 3; ++i) { sum += out[i]; } sum; }))
// clang-format on
RUN(Two<int> two = (Two<int>){1, 2}; *out = two.second + (unsigned int){3})
VALUE(sizeof(decltype(tag<short>)))
RUN(int first = 0; int second = 1; const int& chosen = first ?: second; second = n; *out = chosen)
RUN(constexpr int three = checked(3); *out = three)
