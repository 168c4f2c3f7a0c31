// The whole way on a GPU: record, warm with no driver, move, and run with no compiler.
#include <kiln/ops/norm.hpp>

#include "runtime/access.hpp"
#include "support/gpu.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

using DeploymentTest = GpuTest;

TEST_F(DeploymentTest, ARecordedServiceRunsOtherBatchesAndAlignmentsWithNoCompiler) {
  const auto serve = [&](const std::string& requests, const Environment& environment) {
    return run({.arguments = {built_program("service")}, .environment = environment, .input = requests});
  };
  const Outcome recorded = serve("8\n", {{"KILN_CACHE_DIR", cache}, {"KILN_RECORD", scratch / "app.json"}});
  ASSERT_EQ(recorded.status, 0) << recorded.out << recorded.err;

  const DeviceInfo gpu = runtime.devices().front();
  const std::string arch = std::to_string(10 * gpu.capability_major + gpu.capability_minor);
  const Outcome warmed = run(
      {{built_program("kiln"), "warm", scratch / "app.json", "--arch", arch, "--cache-dir", scratch / "warm"},
       without_driver(scratch)});
  ASSERT_EQ(warmed.status, 0) << warmed.err;
  fs::rename(scratch / "warm", scratch / "moved");

  const Outcome served = serve("300\n1 1\n5000 3\n", {{"KILN_PREBUILT", scratch / "moved"},
                                                      {"KILN_CACHE_MAX_SIZE", "0"},
                                                      {"KILN_NVRTC", "none"},
                                                      {"KILN_ON_MISS", "error"}});
  EXPECT_EQ(served.status, 0);
  EXPECT_EQ(served.err, "");
  EXPECT_TRUE(
      mentions(served.out, {"300 rows at offset 0: right", "5000 rows at offset 3: right", "; 0 compiled"}));
}

TEST_F(DeploymentTest, AfterAPreloadAFirstCallNeitherAllocatesNorWaitsForARunningKernel) {
  const char* const spin_source =
      "__global__ void spin(long long n) { for (auto t = clock64(); clock64() - t < n;) {} }";
  const auto spin = runtime.program(Source::text(spin_source)).kernel<void(long long)>("spin");
  const Stream busy(runtime);
  const Stream stream(runtime);
  constexpr std::int64_t rows = 1000;
  constexpr std::int64_t cols = 4096;
  DeviceBuffer<float> x(runtime, std::vector(rows * cols, 1.0F));
  DeviceBuffer<float> dy(runtime, std::vector(rows * cols, 1.0F));
  DeviceBuffer<float> rstd(runtime, std::vector(rows, 1.0F));
  DeviceBuffer<float> dweight(runtime, cols);
  spin.launch({.stream = busy}, 0);
  busy.synchronize();
  preload(
      runtime,
      Manifest::text(
          R"({"ops": [{"op": "rms_norm_backward", "dtype": "f32", "cols": 4096, "weight": false, "dweight": true}]})"))
      .wait();

  const detail::ContextScope scope(detail::Access::state(runtime)->gpus(), stream);
  const RuntimeCounters before = runtime.counters();
  const auto pool_size = [&] {
    cuuint64_t bytes = 0;
    driver_function<PFN_cuMemPoolGetAttribute_v11020>("cuMemPoolGetAttribute")(
        scope.scratch_pool(), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
    return bytes;
  };
  const cuuint64_t reserved = pool_size();
  spin.launch({.stream = busy}, 2'000'000'000);
  ops::rms_norm_backward(runtime,
                         {.dy = dy.view({rows, cols}),
                          .x = x.view({rows, cols}),
                          .rstd = rstd.view({rows}),
                          .dx = dy.view({rows, cols}),
                          .dweight = dweight.view({cols})},
                         stream);

  EXPECT_EQ(driver_function<PFN_cuStreamQuery_v2000>("cuStreamQuery")(busy.handle()), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(runtime.counters().load_time, before.load_time);
  EXPECT_TRUE(reserved > 0 && pool_size() == reserved);
  EXPECT_EQ(dweight.to_vector(stream), std::vector(cols, float{rows}));
}

}  // namespace
}  // namespace kiln::test
