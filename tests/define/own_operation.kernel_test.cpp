#include <cmath>
#include <numeric>

#include "gated_swish/gated_swish.hpp"
#include "support/kernel_test.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

class OwnOperationResultTest : public KernelTest {
 protected:
  /// The harness's compiler has no toolkit, and f32 needs nothing of these headers.
  Environment empty_toolkit_headers() {
    scratch.write("include/cuda_bf16.h", "");
    scratch.write("include/cuda_fp16.h", "");
    return {{"CPLUS_INCLUDE_PATH", scratch / "include"}};
  }

  ScopedEnvironment for_harness{empty_toolkit_headers()};
};

TEST_F(OwnOperationResultTest, TheExampleIsRight) {
  const Outcome outcome = run({{built_program("gated_swish")}, {{"KILN_CACHE_DIR", cache}}});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST_F(OwnOperationResultTest, TakesLayoutsThatItsKernelCannot) {
  ops::register_operation(ops::operation_of<example::GatedSwish>());
  std::vector<float> ramp(12);
  std::iota(ramp.begin(), ramp.end(), -6.0F);
  const DeviceBuffer<float> gate(runtime, ramp);
  const DeviceBuffer<float> up(runtime, std::vector{3.0F});
  DeviceBuffer<float> y(runtime, std::vector(24, 7.0F));

  // The gate is transposed, one value stands for all of `up`, and y has gaps.
  ops::run<example::GatedSwish>(runtime, {.gate = {gate.data(), {3, 4}, {1, 3}},
                                          .up = {up.data(), {3, 4}, {0, 0}},
                                          .y = {y.data(), {3, 4}, {8, 2}}});

  const std::vector<float> result = y.to_vector();
  for (std::size_t i = 0; i < ramp.size(); ++i) {
    const double g = ramp[i / 4 + i % 4 * 3];
    EXPECT_NEAR(result[2 * i], 3 * g / (1 + std::exp(-g)), 1e-5) << i;
    EXPECT_EQ(result[2 * i + 1], 7) << i;
  }
}

}  // namespace
}  // namespace kiln::test
