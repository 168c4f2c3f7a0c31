#include <numeric>
#include <thread>

#include <kiln/ops/norm.hpp>

#include "support/gpu.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

using namespace std::chrono_literals;

class GpuLaunchTest : public GpuTest {
 protected:
  /// Whether `fill` works in the context of `stream`.
  bool fills(StreamRef stream = {}) {
    DeviceBuffer<int> out(runtime, std::vector{0, 0}, stream);
    fill.launch({.block = 2, .stream = stream}, out.data(), 7);
    return out.to_vector(stream) == std::vector{7, 7};
  }

  static CUcontext current_context() {
    CUcontext context = nullptr;
    cuda::Driver().context_get_current(&context);
    return context;
  }

  Fill fill = fill_of(runtime);
};

TEST_F(GpuLaunchTest, GivesTheRightResultColdAndFromTheCache) {
  constexpr int n = 1000;
  std::vector<float> ramp(n);
  std::iota(ramp.begin(), ramp.end(), 0.0F);

  for (const int expected_compiles : {1, 0}) {
    Runtime fresh(options());
    const Stream stream(fresh);
    const DeviceBuffer<float> x(fresh, ramp);
    DeviceBuffer<float> y(fresh, ramp);
    saxpy_of(fresh).launch({.grid = (n + 255) / 256, .block = 256, .stream = stream}, 2.0F, x.data(),
                           y.data(), n);

    const std::vector<float> result = y.to_vector(stream);
    for (int i = 0; i < n; ++i) {
      ASSERT_EQ(result[i], 3 * ramp[i]);
    }
    EXPECT_EQ(fresh.counters().compiles, expected_compiles);
  }
}

TEST_F(GpuLaunchTest, PassesScalarsAndStructsOfEverySize) {
  struct alignas(64) Wide {
    int value;
  };
  const Program program = runtime.program(Source::text(R"(
    struct alignas(64) Wide { int value; };
    __global__ void sum(char a, double b, Wide c, short d, double* out, bool e) { *out = a + b + c.value + d + e; })"));

  DeviceBuffer<double> out(runtime, 1);
  program.kernel<void(char, double, Wide, short, double*, bool)>("sum").launch({}, 1, 0.5, {20}, 300,
                                                                               out.data(), true);
  EXPECT_EQ(out.to_vector().front(), 322.5);
}

TEST_F(GpuLaunchTest, RunsFromAFreshThreadAndFromOneInAnotherContext) {
  const Stream stream(runtime);
  ASSERT_TRUE(fills(stream));

  std::jthread([&] {
    EXPECT_TRUE(fills(stream));
    EXPECT_TRUE(fills());
    EXPECT_TRUE(fills(StreamRef::per_thread()));
    EXPECT_EQ(current_context(), nullptr);
  }).join();

  std::jthread([&] {
    CUcontext own = nullptr;
    const auto last_device = static_cast<CUdevice>(runtime.devices().size() - 1);
    ASSERT_EQ(driver_function<PFN_cuCtxCreate_v3020>("cuCtxCreate_v2")(&own, 0, last_device), CUDA_SUCCESS);
    EXPECT_TRUE(fills(stream));
    EXPECT_TRUE(fills());
    EXPECT_EQ(current_context(), own);
    driver_function<PFN_cuCtxDestroy_v4000>("cuCtxDestroy_v2")(own);
  }).join();

  EXPECT_TRUE(fills(stream));
}

TEST_F(GpuLaunchTest, SurvivesADeviceResetWithoutRecompiling) {
  const auto norm_of_two = [&] {
    DeviceBuffer<float> x(runtime, std::vector{2.0F});
    ops::rms_norm(runtime, {.x = x.view({1}), .y = x.view({1}), .eps = 0});
    return x.to_vector().front();
  };
  const DeviceBuffer<int> stale(runtime, 2);
  const Stream stale_stream(runtime);

  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(fills());
    EXPECT_FLOAT_EQ(norm_of_two(), 1.0F);
    ASSERT_EQ(driver_function<PFN_cuDevicePrimaryCtxReset_v11000>("cuDevicePrimaryCtxReset_v2")(0),
              CUDA_SUCCESS);
  }
  EXPECT_EQ(runtime.counters().compiles, 2);
}

TEST_F(GpuLaunchTest, TakesAllTheSharedMemoryThatTheDeviceHas) {
  const auto touch = runtime
                         .program(Source::text(R"(
    __global__ void touch(int* out, int bytes) {
      __shared__ volatile char fixed[1024];
      extern __shared__ volatile char dynamic[];
      fixed[1023] = 3;
      dynamic[bytes - 1] = 4;
      *out = bytes + fixed[1023] + dynamic[bytes - 1];
    })"))
                         .kernel<void(int*, int)>("touch");
  DeviceBuffer<int> out(runtime, 1);
  const auto launch = [&](int bytes) {
    touch.launch({.shared_bytes = static_cast<std::size_t>(bytes)}, out.data(), bytes);
  };

  int device_limit = 0;
  cuda::Driver().device_get_attribute(&device_limit, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                                      0);
  const int limit = device_limit - 1024;
  for (const int bytes : {47 * 1024, 48 * 1024, 49 * 1024, limit}) {
    launch(bytes);
    EXPECT_EQ(out.to_vector().front(), bytes + 7);
  }
  EXPECT_TRUE(fails([&] { launch(limit + 1); }, ErrorCode::invalid_launch,
                    {std::to_string(limit + 1), std::to_string(limit)}));

  const auto alternate = [&](int first) {
    for (int i = first; i < first + 10000; ++i) {
      launch(i % 2 == 0 ? 4 : limit);
    }
  };
  std::jthread other(alternate, 1);
  alternate(0);
  other.join();
  EXPECT_NO_THROW(runtime.synchronize());
}

TEST_F(GpuLaunchTest, CanBeUsedForTheFirstTimeDuringGraphCapture) {
  const Stream stream(runtime);
  DeviceBuffer<int> out(runtime, std::vector{0});
  const Graph graph(runtime, stream, [&] { fill.launch({.stream = stream}, out.data(), 7); });
  EXPECT_EQ(out.to_vector(stream).front(), 0);

  graph.launch(stream);
  EXPECT_EQ(out.to_vector(stream).front(), 7);
}

TEST_F(GpuLaunchTest, ALoadedKernelStartsWhileAnotherWaitsForIt) {
  const auto waiter = runtime
                          .program(Source::text(R"(
    __global__ void wait_for(volatile int* flag, int* seen) {
      for (const long long start = clock64(); *flag == 0 && clock64() - start < 5'000'000'000LL;) {}
      *seen = *flag;
    })"))
                          .kernel<void(int*, int*)>("wait_for");
  const Stream waiting(runtime);
  const Stream setting(runtime);
  DeviceBuffer<int> words(runtime, std::vector{0, 0});
  fill.load();

  waiter.launch({.stream = waiting}, words.data(), words.data() + 1);
  std::this_thread::sleep_for(20ms);
  fill.launch({.stream = setting}, words.data(), 1);
  EXPECT_EQ(words.to_vector(waiting), (std::vector{1, 1}));
}

TEST_F(GpuLaunchTest, EventsOrderStreamsAndTimeWorkThatOutlivesItsRuntime) {
  const Stream first(runtime);
  const Stream second(runtime);
  Event start(runtime);
  Event end(runtime);
  DeviceBuffer<int> out(runtime, std::vector{0});
  {
    Runtime brief(options());
    const auto slow = brief
                          .program(Source::text(R"(
      __global__ void slow(int* out) { for (int i = 0; i < 100; ++i) __nanosleep(1000000); *out = 7; })"))
                          .kernel<void(int*)>("slow");
    slow.load();
    start.record(first);
    slow.launch({.stream = first}, out.data());
    end.record(first);
    end.precede(second);
    EXPECT_EQ(out.to_vector(second).front(), 7);
    slow.launch({.stream = first}, out.data());
  }

  EXPECT_NO_THROW(first.synchronize());
  EXPECT_GT(end.since(start), 10ms);
}

TEST_F(GpuLaunchTest, ChecksPointersOnRequest) {
  RuntimeOptions checking = options();
  checking.check = true;
  Runtime checked(checking);
  DeviceBuffer<int> on_device(checked, 1);
  int on_host = 0;

  fill_of(checked).launch({}, on_device.data(), 7);
  EXPECT_EQ(on_device.to_vector().front(), 7);
  EXPECT_TRUE(
      fails([&] { fill_of(checked).launch({}, &on_host, 7); }, ErrorCode::invalid_argument, {"argument 1"}));
}

TEST_F(GpuLaunchTest, ProcessesForkAndExitQuietly) {
  const auto play = [&](const char* scenario) {
    const Outcome outcome = run({{built_program("kiln_scenario"), scenario}, {{"KILN_CACHE_DIR", cache}}});
    EXPECT_EQ(outcome.status, 0) << scenario;
    EXPECT_EQ(outcome.err, "") << scenario;
    return outcome.out;
  };

  play("return-with-work-in-flight");
  play("exit-with-work-in-flight");
  EXPECT_TRUE(mentions(play("fork"), {"was forked", "child status 0"}));
  EXPECT_TRUE(mentions(play("launch"), {"after: driver 1, NVRTC 0", "compiles: 0"}));
}

TEST_F(GpuLaunchTest, DoctorLaunchesAKernel) {
  const Outcome outcome = run({{built_program("kiln"), "doctor", "--cache-dir", cache}});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(
      mentions(outcome.out, {runtime.devices().front().name, "got the right result", "can run: layer_norm"}));
}

}  // namespace
}  // namespace kiln::test
