// The headers that the manual promises, which differ much between releases of the toolkit. scripts/test-nvrtc
// runs these tests with each. A source has many headers, since one compile of them all is the cheapest.
#include <algorithm>

#include "cuda/toolkit_search.hpp"
#include "support/nvrtc.hpp"
#include "support/source_test.hpp"

namespace kiln::test {
namespace {

using cuda::ToolkitPart;

class DocumentedHeaders : public SourceTest {
 protected:
  void SetUp() override {
    if (lacks(ToolkitPart::cccl) || lacks(ToolkitPart::crt)) {
      GTEST_SKIP() << "this NVRTC lacks some of the toolkit's headers";
    }
  }

  static bool lacks(ToolkitPart part) {
    const auto headers = cuda::find_toolkit_headers(installed_nvrtc());
    return !headers || std::ranges::count(headers->missing, part) > 0;
  }

  testing::AssertionResult compiles(const std::string& text, const ProgramOptions& program = {}) {
    const std::string release = "#define RELEASE (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__)\n";
    const WarmResult result = compile(Source::text(release + text), program);
    return result.outcome == WarmOutcome::compiled ? testing::AssertionSuccess()
                                                   : testing::AssertionFailure() << result.error;
  }
};

TEST_F(DocumentedHeaders, InfinityAndNanAreConstantExpressions) {
  EXPECT_TRUE(compiles(R"(
#include <cmath>
#include <limits>
#include <cuda/std/cmath>  // which defines INFINITY and NAN again

template <class T>
constexpr bool has_constant_edges() {
  using Limits = std::numeric_limits<T>;
#if RELEASE >= 1203
  static_assert(Limits::signaling_NaN() != Limits::signaling_NaN());
#endif
  return Limits::infinity() > Limits::max() && -Limits::infinity() < Limits::lowest() &&
         Limits::quiet_NaN() != Limits::quiet_NaN() && Limits::denorm_min() > 0;
}
static_assert(has_constant_edges<float>() && has_constant_edges<double>() && has_constant_edges<const float>());
static_assert(std::numeric_limits<int>::infinity() == 0 && std::numeric_limits<short>::max() == 32767);
static_assert(sizeof(INFINITY) == 4 && sizeof(NAN) == 4 && HUGE_VAL == INFINITY && NAN != NAN);

struct Mine {};
template <>
struct cuda::std::numeric_limits<Mine> { static constexpr int digits = 7; };
static_assert(std::numeric_limits<Mine>::digits == 7);

using namespace std;
constexpr double lowest = -numeric_limits<double>::infinity();
__global__ void k(double* x) { *x = lowest; })"));
}

TEST_F(DocumentedHeaders, TheStandardLibraryCompilesAsAWhole) {
  EXPECT_TRUE(compiles(R"(
#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <bit>
#include <bitset>
#include <chrono>
#include <cmath>
#include <complex>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <expected>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <latch>
#include <limits>
#include <mdspan>
#include <new>
#include <numbers>
#include <numeric>
#include <optional>
#include <ratio>
#include <semaphore>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

static_assert(std::clamp(5, 0, 3) == 3 && std::max({1, 3, 2}) == 3 && std::min({2, 1, 3}) == 1);
static_assert(std::max(1, 2, std::greater<int>()) == 1 && std::min(1, 2, std::greater<int>()) == 2);
static_assert(std::is_same_v<std::int64_t, cuda::std::int64_t> && std::to_integer<int>(std::byte{3}) == 3);

__global__ void containers(float* x, unsigned n) {
  std::array<float, 2> both{x[0], x[1]};
  auto [first, count] = std::make_tuple(both[0], n);
  std::swap(both[0], both[1]);
  x[0] = std::exchange(both[0], first) + std::invoke(std::plus<float>(), first, count) + std::popcount(n);
  static_assert(__builtin_popcount(-1) == 32 && __builtin_popcountll(~0ULL) == 64);
  std::atomic_ref<float>(*x).fetch_add(1, std::memory_order_relaxed);
#if RELEASE >= 1202
  x[1] = std::optional<float>(x[0]).value_or(1) + std::span<float>(x, n)[1];
#endif
#if RELEASE >= 1206
  x[2] = std::accumulate(x, x + n, 0.0f) + std::gcd(n, 4u) + *std::lower_bound(x, x + n, 1.0f);
#endif
#if RELEASE >= 1208
  x[3] = std::bit_cast<float>(n);
#endif
}

__global__ void maths(float* x) {
  const std::complex<float> z(x[0], x[1]);
  x[0] = std::abs(std::exp(z) * std::sqrt(z) + std::pow(z, 2.0f) + std::pow(2.0f, z) + std::conj(z));
  x[1] = std::exp(x[1]) + std::pow(x[1], 2) + std::abs(-1);

  using std::abs;
  using std::pow;
  x[2] = abs(pow(z, z)) + abs(x[2]);
})"));
}

TEST_F(DocumentedHeaders, TheToolkitsOwnCompileTogether) {
  EXPECT_TRUE(compiles(R"(
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuComplex.h>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <cuda_runtime.h>
#include <math_constants.h>
#include <mma.h>
#include <vector_types.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/std/complex>
namespace cg = cooperative_groups;

__global__ void k(float* x, __half* half, __nv_bfloat16* brain) {
  *x = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), *x, cg::plus<float>()) + CUDART_INF_F;
  cuda::atomic_ref<float, cuda::thread_scope_device>(*x).fetch_add(1);
  *half = __float2half(*x) + *half;
  *brain = __float2bfloat16(*x);
}

#if RELEASE >= 1206
#include <cub/cub.cuh>

__global__ void sum(const float* x, float* y) {
  using Load = cub::BlockLoad<float, 128, 4, cub::BLOCK_LOAD_VECTORIZE>;
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Load::TempStorage for_load;
  __shared__ Reduce::TempStorage for_reduce;
  float values[4];
  Load(for_load).Load(x, values);
  *y = Reduce(for_reduce).Sum(values);
}
#endif
)"));
}

TEST_F(DocumentedHeaders, TheFlagThatLeavesBuiltInsOutIsTakenByEveryRelease) {
  EXPECT_TRUE(
      compiles("#include <cstdint>\n__global__ void k(uint32_t* x) { *x = 1; }", {.flags = {"-minimal"}}));
}

TEST_F(DocumentedHeaders, CublasGivesItsTypesAndMacros) {
  const auto has_cublas = [](const fs::path& it) { return fs::exists(it / "cublas_v2.h"); };
  if (const auto headers = cuda::find_toolkit_headers(installed_nvrtc());
      !headers || std::ranges::none_of(headers->directories, has_cublas)) {
    GTEST_SKIP() << "this toolkit lacks cuBLAS's headers";
  }
  EXPECT_TRUE(compiles(R"(
#include <cublas_v2.h>
void prepare(cublasHandle_t handle) { cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH); }
static_assert(CUBLAS_VERSION >= 120000 && CUBLAS_OP_T == 1 && alignof(cuDoubleComplex) == 16);
__global__ void k(cublasOperation_t operation, cuDoubleComplex* x) { x->y *= operation == CUBLAS_OP_C ? -1 : 1; })"));
}

TEST_F(DocumentedHeaders, CurandsGeneratorsCompile) {
  if (lacks(ToolkitPart::curand)) {
    GTEST_SKIP() << "this toolkit has no cuRAND";
  }
  EXPECT_TRUE(compiles(R"(
#include <curand.h>
#include <curand_kernel.h>

__global__ void k(float* x) {
  curandStatePhilox4_32_10_t state;
  curand_init(1, threadIdx.x, 0, &state);
  *x = curand_normal(&state);
})"));
}

}  // namespace
}  // namespace kiln::test
