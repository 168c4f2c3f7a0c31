// A struct that is shared with the host must have the layout that it has there.
#include <array>
#include <atomic>
#include <bitset>
#include <chrono>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <optional>
#include <tuple>
#include <utility>
#include <variant>

#include <cuComplex.h>
#include <cuda.h>
#include <cuda/std/complex>
#include <cuda/std/cstdint>
#include <cuda/std/tuple>
#include <cuda_fp16.h>

#include "probe.cuh"

struct Empty {};
struct Bits {
  char tag;
  unsigned low : 3;
  long high : 40;
};
struct __attribute__((packed)) Packed {
  char tag;
  int value;
};
#pragma pack(push, 2)
struct Narrow {
  char tag;
  double value;
};
#pragma pack(pop)
struct Mixed {
  char tag;
  std::complex<float> number;
  std::tuple<char, double> pair;
  int_fast16_t count;
};
struct WithMethods {
  virtual void print() const { throw 1; }
  int value;
};
struct Built {
  Built() { printf("%p", stdout); }
  int value;
  char tag;
};
struct AfterBuilt : Built {
  char more;
};
enum class Small : uint8_t { one };

template <int I, class Tuple>
__device__ long offset_in(Tuple* it) {
  __builtin_assume(it != nullptr);
  return (char*)&std::get<I>(*it) - (char*)it;
}

TYPE(int64_t)
TYPE(uint64_t)
TYPE(std::int64_t)
TYPE(cuda::std::int64_t)
TYPE(cuda::std::uint64_t)
TYPE(int_fast8_t)
TYPE(int_fast16_t)
TYPE(int_fast32_t)
TYPE(uint_fast32_t)
TYPE(int_fast64_t)
TYPE(int_least64_t)
TYPE(intmax_t)
TYPE(uintmax_t)
TYPE(intptr_t)
TYPE(size_t)
TYPE(ssize_t)
TYPE(ptrdiff_t)
TYPE(clock_t)
TYPE(cuuint64_t)
TYPE(CUdeviceptr)

LAYOUT(Bits)
LAYOUT(Packed)
LAYOUT(Narrow)
LAYOUT(Mixed)
LAYOUT(WithMethods)
LAYOUT(AfterBuilt)
LAYOUT(Small)
LAYOUT(wchar_t)
LAYOUT(std::byte)
LAYOUT(std::max_align_t)
LAYOUT(__int128)
LAYOUT(__half2)
LAYOUT(cuFloatComplex)
LAYOUT(CUtensorMap)
LAYOUT(cudaPitchedPtr)
LAYOUT(dim3)
LAYOUT(double4)
LAYOUT(long double)

LAYOUT(std::complex<float>)
LAYOUT(std::complex<double>)
LAYOUT(cuda::std::complex<float>)
LAYOUT(std::tuple<>)
LAYOUT(std::tuple<char, double, short>)
LAYOUT(std::tuple<Empty, int>)
LAYOUT(std::tuple<char, std::tuple<int, char>>)
LAYOUT(cuda::std::tuple<char, double, short>)
LAYOUT(std::pair<char, double>)
LAYOUT(std::pair<Empty, int>)
LAYOUT(std::array<short, 3>)
LAYOUT(std::array<int, 0>)
LAYOUT(std::optional<char>)
LAYOUT(std::optional<double>)
LAYOUT(std::variant<char, short>)
LAYOUT(std::variant<int, double>)
LAYOUT(std::bitset<3>)
LAYOUT(std::bitset<65>)
LAYOUT(std::atomic<char>)
LAYOUT(std::atomic<long>)
LAYOUT(std::atomic_short)
LAYOUT(std::atomic_flag)
LAYOUT(std::chrono::seconds)
LAYOUT(std::chrono::minutes)
LAYOUT(std::chrono::hours)
LAYOUT(std::chrono::nanoseconds)

TYPE(std::chrono::nanoseconds::rep)
TYPE(std::chrono::hours::rep)

VALUE(offsetof(Mixed, number))
VALUE(offsetof(Mixed, count))
VALUE(offset_in<0>((std::tuple<char, double, short>*)out))
VALUE(offset_in<2>((std::tuple<char, double, short>*)out))
VALUE(offset_in<0>((std::tuple<int, int>*)out))
VALUE(offset_in<0>((std::pair<char, int>*)out))
VALUE(((std::complex<float>*)out)->imag())
VALUE(((std::optional<int>*)out)->has_value())
RUN(std::variant<char, int> it(n); char bytes[8]; memcpy(bytes, &it, 8); *out = bytes[4])
RUN(std::bitset<70> bits(5); unsigned words[4]; memcpy(words, &bits, 16); *out = words[0] + words[3])
VALUE(char(-1))
