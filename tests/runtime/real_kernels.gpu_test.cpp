// Kernels that were written for nvcc, and each way to launch one.
#include "support/real_kernels.hpp"

#include <numeric>
#include <random>

#include "runtime/access.hpp"
#include "support/gpu.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

class RealKernelTest : public GpuTest {
 protected:
  Kernel<> kernel_of(const std::string& text, std::string_view name) {
    return runtime.program(Source::text(text)).kernel(name);
  }

  bool is_before_hopper() { return runtime.devices().front().capability_major < 9; }

  static std::vector<int> ramp(std::size_t size) {
    std::vector<int> values(size);
    std::iota(values.begin(), values.end(), 0);
    return values;
  }

  std::mt19937 random{1};
};

TEST_F(RealKernelTest, SortsWithCub) {
  std::vector<float> values(1000);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
  DeviceBuffer<float> data(runtime, values);
  kernel_of(sort_source, "sort").launch({.block = 128}, {1e9F, data.data(), data.data(), 1000});

  std::ranges::sort(values);
  EXPECT_EQ(data.to_vector(), values);
}

TEST_F(RealKernelTest, MultipliesWithWmma) {
  constexpr std::size_t m = 32;
  constexpr std::size_t n = 48;
  constexpr std::size_t k = 64;
  std::vector<Half> a(m * k);
  std::vector<Half> b(k * n);
  for (auto* const matrix : {&a, &b}) {
    std::ranges::generate(
        *matrix, [&] { return Half(static_cast<float>(random() % 17) - 8); });  // so that the sums are exact
  }
  std::vector<float> expected(m * n);
  for (std::size_t i = 0; i < m * n * k; ++i) {
    expected[i / k] +=
        static_cast<float>(a[i / k / n * k + i % k]) * static_cast<float>(b[i % k * n + i / k % n]);
  }

  const DeviceBuffer<Half> left(runtime, a);
  const DeviceBuffer<Half> right(runtime, b);
  DeviceBuffer<float> c(runtime, m * n);
  kernel_of(wmma_source, "product")
      .launch({.grid = {n / 16, m / 16}, .block = 32}, {left.data(), right.data(), c.data(), int{n}, int{k}});
  EXPECT_EQ(c.to_vector(), expected);
}

TEST_F(RealKernelTest, FetchesATileThroughATmaDescriptorPassedByValue) {
  if (is_before_hopper()) {
    GTEST_SKIP() << "needs sm_90";
  }
  DeviceBuffer<int> matrix(runtime, ramp(std::size_t{128} * 64));
  const TensorMap map = make_tensor_map(runtime, {matrix.data(), DType::i32, {64, 128}}, {.box = {8, 32}});

  const Program program = runtime.program(Source::text(tma_source));
  DeviceBuffer<int> tiles(runtime, 512);
  program.kernel<void(int, TensorMap, int, int*)>("fetch_tile")
      .launch({.block = 256}, 64, map, 16, tiles.data());
  program.kernel("fetch_tile").launch({.block = 256}, {64, map, 24, tiles.data() + 256});
  const std::vector<int> result = tiles.to_vector();
  for (int i = 0; i < 512; ++i) {
    ASSERT_EQ(result[i], (16 + i / 32) * 128 + 64 + i % 32);
  }
}

TEST_F(RealKernelTest, ReducesAcrossClustersOfEverySize) {
  if (is_before_hopper()) {
    GTEST_SKIP() << "needs sm_90";
  }
  const DeviceBuffer<int> x(runtime, ramp(std::size_t{64} * 64));
  DeviceBuffer<int> sums(runtime, 64);
  const Kernel<> cluster_sum = kernel_of(groups_source, "cluster_sum");
  const auto launch = [&](int blocks) {
    cluster_sum.launch({.grid = 64, .block = 64, .cluster = blocks}, {x.data(), sums.data()});
  };

  for (int blocks = 2; blocks <= (runtime.devices().front().capability_major == 9 ? 16 : 8); blocks *= 2) {
    launch(blocks);
    const int n = 64 * blocks;
    EXPECT_EQ(sums.to_vector()[1], n * n + n * (n - 1) / 2) << blocks;
  }
  EXPECT_TRUE(fails([&] { launch(64); }, ErrorCode::invalid_launch, {"64 x 1 x 1", "too large"}));
}

TEST_F(RealKernelTest, WaitsAtAGridWideBarrierWithAsManyBlocksAsFit) {
  const Kernel<> reverse = kernel_of(groups_source, "reverse");
  const Occupancy fit = reverse.occupancy();
  std::vector<int> expected = ramp(fit.grid * fit.block);
  DeviceBuffer<int> first(runtime, std::vector(expected.size(), -1));
  DeviceBuffer<int> second(runtime, expected.size());
  const auto launch = [&](std::int64_t grid) {
    reverse.launch({.grid = grid, .block = fit.block, .cooperative = true}, {first.data(), second.data()});
  };

  launch(fit.grid);
  std::ranges::reverse(expected);
  EXPECT_EQ(second.to_vector(), expected);
  EXPECT_TRUE(fails([&] { launch(fit.grid + 1); }, ErrorCode::invalid_launch,
                    {"at most " + std::to_string(fit.grid)}));
}

TEST_F(RealKernelTest, StartsEarlyAndStillSeesItsPredecessorsResult) {
  if (is_before_hopper()) {
    GTEST_SKIP() << "needs sm_90";
  }
  const Program program = runtime.program(Source::text(R"(
    __global__ void lead(volatile int* words) {
      asm volatile("griddepcontrol.launch_dependents;");
      for (const long long start = clock64(); words[0] == 0 && clock64() - start < 2'000'000'000LL;) {}
      words[1] = words[0] + 1;
    }
    __global__ void follow(volatile int* words) {
      words[0] = 1;
      asm volatile("griddepcontrol.wait;" ::: "memory");
      words[2] = words[1] + 1;
    })"));
  const Stream stream(runtime);
  DeviceBuffer<int> words(runtime, std::vector{0, 0, 0});
  program.kernel("follow").load();
  program.kernel("lead").launch({.stream = stream}, {words.data()});
  program.kernel("follow").launch({.stream = stream, .early_start = true}, {words.data()});
  EXPECT_EQ(words.to_vector(stream), (std::vector{1, 2, 3}));
}

TEST_F(RealKernelTest, CallsAFunctionOfAnotherSourceThatReadsItsVariables) {
  const Source callback = Source::text(R"(
    namespace affine { __constant__ float scale; static __device__ float shift = 5; }
    __device__ float callback(float x) { return x * affine::scale + affine::shift; })");
  for (const bool lto : {true, false}) {
    const auto apply = runtime.program(Source::text(apply_source), {.link = {callback}, .lto = lto})
                           .kernel<void(float*)>("apply", {type_of<float>()});
    apply.variable<float>("affine::scale").set(3);
    apply.variable<float>("affine::shift").set(1);
    DeviceBuffer<float> values(runtime, std::vector{1.0F, 2.0F});
    apply.launch({.block = 2}, values.data());
    EXPECT_EQ(values.to_vector(), (std::vector{4.0F, 7.0F})) << lto;
  }
}

TEST_F(RealKernelTest, LaunchesAnotherKernel) {
  DeviceBuffer<int> squares(runtime, 4);
  kernel_of(nested_launch_source, "parent").launch({}, {squares.data(), 4});
  EXPECT_EQ(squares.to_vector(), (std::vector{0, 1, 4, 9}));
}

TEST_F(RealKernelTest, RunsFromACubinAndFromPtx) {
  const Program program = runtime.program(Source::text(saxpy_source));
  for (const auto& [name, arch] : {std::pair("k.cubin", "native"), std::pair("k.ptx", "compute_75")}) {
    const std::string image = warm(program, {}, {.arch = arch}).results.at(0).binary->image;
    DeviceBuffer<int> values(runtime, std::vector{0, 0});
    runtime.program(Source::text(image, name))
        .kernel<void(int*, int)>("fill")
        .launch({.block = 2}, values.data(), 7);
    EXPECT_EQ(values.to_vector(), (std::vector{7, 7})) << name;
  }
}

TEST_F(RealKernelTest, ReadsAndWritesEveryKindOfVariable) {
  const Kernel<> count = kernel_of(R"(
    __constant__ int steps[3];
    __managed__ int shared = 100;
    namespace { __device__ long long total; }
    template <int N> __device__ int bonus = N;
    __global__ void count() { total += steps[2] + shared++ + bonus<1000>; })",
                                   "count");
  count.variable<int>("steps").write(std::vector{1, 2, 3});
  count.launch({});
  count.launch({});

  EXPECT_EQ(count.variable<long long>("total").get(), 2207);
  EXPECT_EQ(count.variable<int>("shared").get(), 102);
  EXPECT_EQ(count.variable<int>("bonus<1000>").get(), 1000);
  EXPECT_EQ(count.variable<int>("steps").size(), 3);
}

TEST_F(RealKernelTest, GivesItsFiguresAndItsRawHandle) {
  const Fill fill = fill_of(runtime);
  int registers = 0;
  const detail::ContextScope scope(detail::Access::state(runtime)->gpus(), StreamRef());
  ASSERT_EQ(scope.driver().function_get_attribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, fill.handle()),
            CUDA_SUCCESS);
  EXPECT_GT(registers, 0);
  EXPECT_EQ(fill.info().registers, registers);
}

TEST_F(RealKernelTest, SharesMemoryAndStreamsWithAHostOnTheCudaRuntime) {
  if (!fs::exists(built_program("with_cuda_runtime"))) {
    GTEST_SKIP() << "the CUDA runtime library was not found when this was built";
  }
  const Outcome outcome = run({{built_program("with_cuda_runtime")}, {{"KILN_CACHE_DIR", cache}}});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(mentions(outcome.out, {"right results"}));
}

TEST_F(RealKernelTest, TheSanitizerAndTheProfilerShowTheUsersFileAndLine) {
  if (run({{"sh", "-c", "command -v compute-sanitizer && command -v ncu"}}).status != 0) {
    GTEST_SKIP() << "needs compute-sanitizer and ncu on PATH";
  }
  const fs::path header =
      scratch.write("my kernels/store.cuh", "\n\n__device__ void store(int* to) { *to = 4242; }");
  const fs::path source =
      scratch.write("my kernels/k.cu",
                    "#include \"store.cuh\"\n__device__ int word;\n__global__ void good() { store(&word); "
                    "}\n__global__ void bad() { store((int*)16); }");
  const auto under = [&](Words tool, const std::string& kernel) {
    tool.insert(tool.end(), {built_program("kiln_launcher"), source, kernel});
    return run({tool, {{"KILN_CACHE_DIR", cache}, {"LAUNCHER_FLAG", "-lineinfo"}}}).out;
  };

  EXPECT_TRUE(mentions(under({"compute-sanitizer", "--strip-paths", "no"}, "bad"),
                       {header.string() + ":3", source.string() + ":4"}));
  EXPECT_TRUE(mentions(under({"ncu", "--clock-control", "none", "--section", "SourceCounters",
                              "--import-source", "yes", "--page", "source", "--print-source", "cuda"},
                             "good"),
                       {source.string(), "3         __global__ void good()"}));
}

}  // namespace
}  // namespace kiln::test
