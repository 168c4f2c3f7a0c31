// Sources written for nvcc, with the headers and the host code that they have.
#include "compile/source/standard_headers.hpp"

#include <cfloat>
#include <climits>
#include <cmath>

#include "compile/prepare/prepare.hpp"
#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "cuda/toolkit_search.hpp"
#include "runtime/access.hpp"
#include "runtime/program_state.hpp"
#include "standard_files.hpp"
#include "support/nvrtc.hpp"
#include "support/real_kernels.hpp"
#include "support/source_test.hpp"

namespace kiln::test {
namespace {

std::string including(std::string_view headers) {
  std::string text;
  for (const std::string_view header : split(headers, " ")) {
    text += formatted("#include <{}>\n", header);
  }
  return text;
}

constexpr std::string_view cheap_headers =
    "cassert assert.h cfloat float.h cinttypes climits limits.h cmath math.h cstddef stddef.h cstdint "
    "stdint.h cstdio stdio.h cstdlib stdlib.h cstring string.h cuda_runtime.h device_launch_parameters.h";

constexpr const char* cheap_uses = R"(
struct Pair { std::int8_t first; std::uint64_t second; };
static_assert(offsetof(Pair, second) == 8 && sizeof(std::uintptr_t) == 8 && INT64_C(1) << 40 > UINT32_MAX, "");
static_assert(sizeof(std::sqrt(1.0f)) == 4 && sizeof(std::sqrt(1)) == 8 && sizeof(std::pow(1.0f, 2.0)) == 8, "");
constexpr float lowest = -INFINITY;
__global__ void use(float* x, std::size_t n, uint m) {
  static_assert(__BYTE_ORDER__ != __ORDER_BIG_ENDIAN__, "");
  assert(min(n, uint64_t{m}) < INT_MAX);
  std::memcpy(x, x + m, sizeof *x);
  *x = std::isnan(*x) ? NAN : std::fmax(lowest, std::exp(*x)) + std::abs(*x) + floor(m) + pow(2, n) + M_PI + FLT_MAX;
  std::printf("%" PRId64, int64_t{1});
}
#define VALUE 7001
)";

TEST_F(SourceTest, TheIntegerAndMathsHeadersNeedNoToolkit) {
  const Source source = write_main(including(cheap_headers) + cheap_uses);
  EXPECT_FALSE(detail::Access::state(runtime.program(source)).tree().needs_toolkit);
  for (const char* const standard : {"-std=c++11", "-std=c++17", "-std=c++20"}) {
    EXPECT_TRUE(compiles_to(7001, source, {.flags = {standard}}));
  }
}

TEST(StandardHeaders, HaveTheDigestThatEntriesKeep) {
  std::string texts;
  for (const EmbeddedFile& file : compile::standard_files()) {
    texts += formatted("{}\n{}", file.path, file.text);
  }
  for (const auto& [name, text] : compile::forwarding_headers_for_toolkit(std::identity())) {
    texts += formatted("{}\n{}", name, text);
  }
  texts += compile::standard_text("utility") + compile::standard_text("cublas_v2.h");
  EXPECT_EQ(split(compile::preparation_digest, "-").back(), to_hex(digest(texts)));
}

TEST_F(SourceTest, TheStandardConstantsAreTheHosts) {
  std::string text = including("cfloat climits cmath cstdint");
  const auto expect = [&](std::string_view name, auto value) {
    if constexpr (std::is_floating_point_v<decltype(value)>) {
      text += formatted("static_assert({} == {:a} && sizeof({}) == {});\n", name, double{value}, name,
                        sizeof value);
    } else {
      text += formatted("static_assert({}ULL == (unsigned long long){} && sizeof({}) == {});\n",
                        static_cast<unsigned long long>(value), name, name, sizeof value);
    }
  };
  const auto expect_all = [&](std::string_view names, auto... values) {
    const auto each = split(names, ", ");
    auto name = each.begin();
    (expect(*name++, values), ...);
  };
#define EXPECT_AS_ON_HOST(...) expect_all(#__VA_ARGS__, __VA_ARGS__)
  EXPECT_AS_ON_HOST(FLT_RADIX, FLT_MANT_DIG, FLT_DIG, FLT_MIN_EXP, FLT_MAX_EXP, FLT_MIN_10_EXP,
                    FLT_MAX_10_EXP, FLT_EPSILON, FLT_TRUE_MIN, FLT_MIN, FLT_MAX);
  EXPECT_AS_ON_HOST(DBL_MANT_DIG, DBL_DIG, DBL_MIN_EXP, DBL_MAX_EXP, DBL_MIN_10_EXP, DBL_MAX_10_EXP,
                    DBL_EPSILON, DBL_TRUE_MIN, DBL_MIN, DBL_MAX);
  EXPECT_AS_ON_HOST(M_E, M_LOG2E, M_LOG10E, M_LN2, M_LN10, M_PI, M_PI_2, M_PI_4, M_1_PI, M_2_PI, M_2_SQRTPI,
                    M_SQRT2, M_SQRT1_2);
  EXPECT_AS_ON_HOST(CHAR_BIT, CHAR_MIN, CHAR_MAX, SCHAR_MIN, UCHAR_MAX, SHRT_MIN, USHRT_MAX, INT_MIN,
                    UINT_MAX, LONG_MIN, ULONG_MAX, LLONG_MIN, ULLONG_MAX);
  EXPECT_AS_ON_HOST(INT8_MIN, UINT8_MAX, INT16_MIN, UINT16_MAX, INT32_MIN, INT32_MAX, UINT32_MAX, INT64_MIN,
                    UINT64_MAX, INTPTR_MAX, PTRDIFF_MIN, SIZE_MAX);
#undef EXPECT_AS_ON_HOST
  EXPECT_TRUE(compiles_to(7001, write_main(text + "#define VALUE 7001")));
}

TEST_F(SourceTest, AssertHeedsTheSourcesOwnNdebug) {
  const auto asserts = [&](const std::string& head) {
    return contains(
        compile(Source::text(head + "\n#include <cassert>\n__global__ void k(int n) { assert(n); }"))
            .binary->image,
        "__assertfail");
  };
  EXPECT_TRUE(asserts(""));
  EXPECT_FALSE(asserts("#define NDEBUG"));
}

TEST_F(SourceTest, HasWhatNvccDeclaresWithoutAnIncludeYetLetsASourceDeclareItItself) {
  EXPECT_TRUE(compiles_to(7001, write_main(cheap_uses)));
  EXPECT_TRUE(compiles_to(7002, write_main("typedef unsigned long uint64_t;\n#define VALUE uint64_t(7002)")));

  const std::string error = compile(write_main("uint64_t n = INT_MAX;\n#define VALUE misspelt")).error;
  EXPECT_TRUE(mentions(error, {"main.cu(3)", "\"misspelt\" is undefined"}));
  EXPECT_FALSE(contains(error, "uint64_t") || contains(error, "__CUDACC_RTC__")) << error;
}

class ToolkitTest : public SourceTest {
 protected:
  void SetUp() override {
    if (!cuda::find_toolkit_headers(installed_nvrtc())) {
      GTEST_SKIP() << "this NVRTC has no toolkit headers";
    }
  }
};

TEST_F(ToolkitTest, TheOtherStandardHeadersComeFromLibcudacxxInAnyOrder) {
  const std::string others = including(
      "algorithm array limits type_traits utility tuple functional cuda.h cuda/std/cstdint cuda/std/climits "
      "cuda/std/cmath");
  const std::string uses = R"(
    using namespace std;
    static_assert(std::is_same_v<std::int64_t, cuda::std::int64_t> && std::numeric_limits<int>::max() == INT_MAX);
    static_assert(CUDA_VERSION >= 12000 && sizeof(CUtensorMap) == 128);
    template <class T, std::enable_if_t<std::is_floating_point<T>::value, int> = 0>
    __global__ void bound(T* x) {
      array<T, 2> ends{x[0], x[1]};
      swap(ends[0], ends[1]);
      auto [low, high] = std::make_pair(std::min(ends[0], ends[1]), std::max(std::move(ends[0]), ends[1]));
      *x = std::clamp(*x, low, high) + sqrt(*x) + fabs(low) + max(low, high) + std::numeric_limits<T>::infinity();
    }
    template __global__ void bound(float*);)";
  EXPECT_TRUE(compiles_to(7001, write_main(including(cheap_headers) + others + cheap_uses + uses)));
  EXPECT_TRUE(compiles_to(7001, write_main(others + including(cheap_headers) + cheap_uses + uses)));
}

TEST_F(ToolkitTest, HasTheLibraryThatAHostsHeadersBringAlongInAnOlderDialectToo) {
  const std::string uses =
      "#define VALUE std::max(std::numeric_limits<short>::max() * std::is_same<int, int>::value, "
      "std::abs(-2))";
  EXPECT_TRUE(compiles_to(32767, write_main(including("cmath iostream") + uses)));
  EXPECT_TRUE(
      compiles_to(32767, write_main(including("algorithm type_traits") + uses), {.flags = {"-std=c++14"}}));
}

TEST_F(ToolkitTest, ItsHeadersAreFoundWithoutFlags) {
  const std::string small =
      including("cuda_fp16.h cuda_bf16.h cuda_fp8.h cuComplex.h cuda_pipeline.h cuda/barrier") +
      "__global__ void convert(__half a, __nv_bfloat16 b, __nv_fp8_e4m3* c) { *c = __nv_fp8_e4m3(float(a) + "
      "float(b)); }";
  for (const std::string& text : {small, std::string(sort_source), std::string(wmma_source),
                                  std::string(tma_source), std::string(groups_source)}) {
    const WarmResult result = warm(runtime.program(Source::text(text)), {}, {.arch = "9.0"}).results.at(0);
    ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
    EXPECT_FALSE(contains(result.binary->image, "numeric_limits") ||
                 contains(result.binary->image, "__cccl_"))
        << "its constants make it slow to load";
  }
}

TEST_F(ToolkitTest, ACopyOfItsCcclInAProjectWorksAsItsOwnDoes) {
  for (const fs::path& directory :
       cuda::find_toolkit_headers(installed_nvrtc()).value_or(cuda::ToolkitHeaders()).directories) {
    for (const char* const part : {"cub", "cuda", "nv", "thrust"}) {
      if (fs::exists(directory / part) && fs::create_directories(scratch / "vendor" / part)) {
        fs::copy(directory / part, scratch / "vendor" / part, fs::copy_options::recursive);
      }
    }
  }

  const std::string text =
      including("limits cuda/atomic cooperative_groups.h thrust/complex.h") + sort_source;
  const Program program = runtime.program(Source::text(text), {.include_dirs = {scratch / "vendor"}});
  const WarmResult result = warm(program, {}, {.arch = "9.0"}).results.at(0);
  EXPECT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
}

TEST_F(SourceTest, AKernelMayHaveTheNameOfAMathsFunction) {
  const Program program = runtime.program(Source::text(R"(
    namespace ops {
    struct isnan {};
    template <class Test> __global__ void pow(Test*) {}
    __global__ void signbit() {}
    })"));
  const WarmReport report = warm(program, {"ops::pow<ops::isnan>", "ops::signbit"}, {.arch = "9.0"});
  ASSERT_TRUE(report.complete()) << report.results.at(0).error << report.results.at(1).error;
  EXPECT_EQ(report.results[0].kernels.at(0).parameters.at(0).type, "ops::isnan*");
  EXPECT_EQ(report.results[1].kernels.at(0).name, "ops::signbit");
  EXPECT_TRUE(mentions(report.results[1].binary->templates.at(0), {"> ops::pow"}));
}

TEST_F(SourceTest, ATemplatesUnusedConstantsAreLeftOutAndNothingElse) {
  const Source source = Source::text(R"(
    template <int N> struct Chain { static constexpr int value = Chain<N - 1>::value + 1; };
    template <> struct Chain<0> { static constexpr int value = 0; };
    template <int N> __device__ int counter;
    template <int N> __device__ int for_the_host;
    template __device__ int for_the_host<1>;
    __global__ void k(const int** out) { *out = &Chain<7>::value; counter<1> += Chain<99>::value; })");

  for (const std::string flag :
       {"-lineinfo", "-maxrregcount=32", "--use_fast_math", "--expt-extended-lambda"}) {
    const WarmReport report = warm(runtime.program(source, {.flags = {flag}}), {}, {.arch = "7.5;9.0+PTX"});
    ASSERT_TRUE(report.complete()) << report.results.at(0).error;
    for (const WarmResult& result : report.results) {
      const std::string& image = result.binary->image;
      EXPECT_TRUE(mentions(
          image, {"ChainILi7EE", "counterILi1EE", "for_the_host", flag == "-lineinfo" ? "source.cu" : ""}));
      EXPECT_FALSE(contains(image, "ChainILi8EE")) << flag << ' ' << result.target;
    }
  }
}

TEST_F(ToolkitTest, AnotherToolkitAmongTheIncludeDirectoriesIsPassedOver) {
  scratch.write("other/include/cuda_runtime.h", "#error the wrong toolkit");
  scratch.write("other/include/cuda_fp16.h", "#error the wrong toolkit");
  scratch.write("mine/cuda_tools.h", "#define VALUE 7001");
  const Source source = write_main(including("cuda_runtime.h cuda_fp16.h cuda_tools.h"));
  EXPECT_TRUE(compiles_to(7001, source, {.include_dirs = {scratch / "other/include", scratch / "mine"}}));
  EXPECT_EQ(compile(source, {.include_dirs = {scratch / "mine"}}).outcome, WarmOutcome::cached);
}

}  // namespace
}  // namespace kiln::test
