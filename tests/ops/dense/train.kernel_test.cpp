#include <iterator>
#include <sstream>

#include "support/kernel_test.hpp"
#include "support/process.hpp"
#include "support/pytorch.hpp"

namespace kiln::test {
namespace {

class TrainExampleTest : public KernelTest {
 protected:
  Outcome train(const std::string& mode) {
    return run({{built("bin/train"), mode, std::to_string(steps)}, {{"KILN_CACHE_DIR", cache}}});
  }

  int steps = scaled(60, 12);
};

TEST_F(TrainExampleTest, FollowsPyTorchsLossCurveAndThenCompilesNothing) {
  const Outcome eager = train("eager");
  std::istringstream lines(eager.out);
  const Values losses{std::istream_iterator<double>(lines), {}};
  ASSERT_EQ(losses.size(), steps) << eager.err;

  // PyTorch's is in f32. A logit is about 4, and rounding it to f16 alone can move a sample's loss by this.
  const Values expected = fixture("train")["losses"];
  for (int step = 0; step < steps; ++step) {
    EXPECT_NEAR(losses[step], expected[step], 4 * 0x1p-11) << step;
  }

  const Outcome again = train(on_harness() ? "eager" : "graph");
  EXPECT_EQ(again.out, eager.out);
  EXPECT_EQ(again.err, "0 kernels were compiled\n");
}

}  // namespace
}  // namespace kiln::test
