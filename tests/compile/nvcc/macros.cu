// A test of a macro must take the same branch as under nvcc, with no header included.
#include "probe.cuh"

// A macro that is not defined is spelt as its own name.
#define SPELL(text) #text
#define EXPANDED(name) SPELL(name)
#define IS_DEFINED(name) VALUE(sizeof #name != sizeof EXPANDED(name))

IS_DEFINED(__NVCC__)
IS_DEFINED(__CUDACC__)
IS_DEFINED(__GNUC__)
IS_DEFINED(__GLIBC__)
IS_DEFINED(__linux__)
IS_DEFINED(__unix__)
IS_DEFINED(__x86_64__)
IS_DEFINED(__aarch64__)
IS_DEFINED(__clang__)
IS_DEFINED(_WIN32)
IS_DEFINED(_MSC_VER)
IS_DEFINED(__SIZEOF_INT128__)
IS_DEFINED(__CUDACC_RELAXED_CONSTEXPR__)
IS_DEFINED(__CUDACC_EXTENDED_LAMBDA__)
IS_DEFINED(__CUDACC_RDC__)
IS_DEFINED(NULL)
IS_DEFINED(M_PI)
IS_DEFINED(M_PIf)
IS_DEFINED(INFINITY)
IS_DEFINED(NAN)
IS_DEFINED(HUGE_VAL)
IS_DEFINED(HUGE_VALF)
IS_DEFINED(MAXFLOAT)
IS_DEFINED(FP_NAN)
IS_DEFINED(EXIT_SUCCESS)
IS_DEFINED(RAND_MAX)
IS_DEFINED(CLOCKS_PER_SEC)
IS_DEFINED(PATH_MAX)
IS_DEFINED(CUDA_VERSION)
IS_DEFINED(FLT_MAX)
IS_DEFINED(UINT32_MAX)

VALUE(__cplusplus)
VALUE(__CUDA_ARCH__)
VALUE(__CUDACC_VER_MAJOR__)
VALUE(__CUDACC_VER_MINOR__)
VALUE(CUDART_VERSION)
VALUE(__CUDA_API_VER_MAJOR__)
VALUE(__BYTE_ORDER__)
VALUE(__SIZEOF_POINTER__)
VALUE(__SIZEOF_LONG__)
VALUE(__CHAR_BIT__)
VALUE(__FLT_MAX__)
VALUE(__DBL_EPSILON__)
VALUE(INT_MAX)
VALUE(LONG_MIN)
VALUE(CHAR_MIN)
VALUE(RAND_MAX)
VALUE(FP_SUBNORMAL)
VALUE(__GNUC__ >= 7)

#if INT_MAX > 32767 && defined(M_PI) && CUDART_VERSION >= 12000 && __has_include(<cstdint>)
VALUE(1)
#endif

#define COUNT_TWICE (100 * __COUNTER__ + __COUNTER__)
#define CALL(macro) macro()
#define COUNT() __COUNTER__
#if 0
__COUNTER__
#endif
void host() {
  cudaSetDevice(__COUNTER__);
}
VALUE(__COUNTER__)
VALUE(COUNT_TWICE)
VALUE(CALL(COUNT))

#include <cerrno>
#include <cstdio>
VALUE(EINVAL + ERANGE + BUFSIZ)
#if __has_include(<unistd.h>) && !__has_include(<windows.h>) && !__has_include(<torch/extension.h>)
VALUE(1)
#endif

#pragma push_macro("CALL")
#undef CALL
#pragma pop_macro("CALL")
VALUE(CALL(COUNT))

#define PASTE(first, second) first##second
#define not__GNUC__ 5
VALUE(sizeof SPELL(__GNUC__ > __COUNTER__))
VALUE(PASTE(not, __GNUC__))
VALUE(PASTE(__SIZEOF_, LONG__))

#include <version>

#include <sys/param.h>
IS_DEFINED(__cpp_lib_bit_cast)
VALUE(__cpp_lib_optional + __cpp_lib_clamp)
#if defined(MIN) && __cpp_lib_byte >= 201603L
VALUE(MIN(x, 2) + MAX(n, 2) + roundup(n, 3) + powerof2(n))
#endif

#include <new>
VALUE(_GLIBCXX_USE_CXX11_ABI + __FLT_MANT_DIG__ + __ATOMIC_SEQ_CST + sizeof(__UINT8_TYPE__))
VALUE(*std::launder(out + 1) + __cpp_lib_launder)
#if !__has_include(<cccl/vector>)
VALUE(1)
#endif
