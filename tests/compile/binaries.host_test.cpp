// Cubins and PTX in place of sources. nvcc.posix.host_test.cpp has the binaries that only nvcc makes.
#include "core/text.hpp"
#include "cuda/toolkit_search.hpp"
#include "support/fixture.hpp"
#include "support/nvrtc.hpp"
#include "support/real_kernels.hpp"

namespace kiln::test {
namespace {

class BinaryTest : public RuntimeTest {
 protected:
  void SetUp() override {
    if (!cuda::find_linker(installed_nvrtc())) {
      GTEST_SKIP() << "this NVRTC has no nvJitLink";
    }
  }

  /// Warms a program as a new process would.
  WarmResult take(const Source& source, const std::string& arch = "8.0", const ProgramOptions& program = {}) {
    Runtime fresh(options());
    return warm(fresh.program(source, program), {}, {.arch = arch}).results.at(0);
  }

  std::string image_of(const std::string& text, const std::string& arch = "8.0") {
    return take(Source::text(text), arch).binary->image;
  }
};

TEST_F(BinaryTest, ACubinAndPtxAreProgramsWithTheirKernelsAndParameters) {
  const std::string text = "__global__ void __launch_bounds__(64) scale(float* x, short n) { x[n] *= 2; }";
  for (const Source& source :
       {Source::file(scratch.write("k.cubin", image_of(text))), Source::text(image_of(text), "k.CUBIN"),
        Source::file(scratch.write("k.ptx", image_of(text, "compute_75")))}) {
    const WarmResult result = take(source, "8.6");
    ASSERT_NE(result.binary, nullptr) << result.error;
    const KernelInfo& kernel = result.binary->kernels.at(0);
    EXPECT_EQ(kernel.symbol, "_Z5scalePfs");
    EXPECT_EQ(kernel.parameters, (std::vector<Parameter>{{ParameterKind::pointer, 8, "float*"},
                                                         {ParameterKind::integer, 2, "short"}}));
    EXPECT_EQ(kernel.max_threads, 64);
    EXPECT_EQ(take(source, "8.6").outcome, WarmOutcome::cached);
  }
}

TEST_F(BinaryTest, ThatHasChangedIsTakenAnew) {
  const Source source = Source::file(scratch.write("k.cubin", image_of("__global__ void first() {}")));
  EXPECT_EQ(take(source).binary->kernels.at(0).symbol, "_Z5firstv");
  scratch.write("k.cubin", image_of("__global__ void other() {}"));
  EXPECT_EQ(take(source).binary->kernels.at(0).symbol, "_Z5otherv");
}

TEST_F(BinaryTest, ThatCannotServeIsRefusedWithTheReason) {
  const std::string cubin = image_of(saxpy_source);
  EXPECT_TRUE(mentions(take(Source::text(cubin, "k.cubin"), "9.0").error,
                       {"k.cubin has no code for sm_90", "sm_80"}));
  EXPECT_TRUE(mentions(take(Source::text(cubin.substr(0, 200), "k.cubin")).error, {"cut short"}));
  EXPECT_TRUE(mentions(take(Source::text(cubin, "k.fatbin")).error, {"not a fatbin"}));
  EXPECT_TRUE(
      mentions(take(Source::text(saxpy_source), "8.0", {.link = {Source::text(cubin, "k.cubin")}}).error,
               {"k.cubin", "-rdc=true"}));
  for (const char* const name : {"k.ptx", "k.o", "k.a"}) {
    EXPECT_TRUE(mentions(take(Source::text("nonsense", name)).error, {name}));
    EXPECT_TRUE(fails([&] { take(Source::text("", name)); }, ErrorCode::invalid_source, {name, "empty"}));
  }
}

TEST_F(BinaryTest, AKernelThatLaunchesAnotherIsLinkedWithTheDeviceRuntime) {
  const WarmResult result = take(Source::text(nested_launch_source));
  if (contains(result.error, "cudadevrt, which was not found")) {
    GTEST_SKIP() << result.error;
  }
  ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
  EXPECT_EQ(result.binary->kernels.size(), 2);
  EXPECT_TRUE(contains(result.binary->image, "LaunchDeviceV2"));
  EXPECT_EQ(take(Source::text(nested_launch_source)).outcome, WarmOutcome::cached);
}

}  // namespace
}  // namespace kiln::test
