#include <iterator>
#include <sstream>

#include "classifier/classifier.hpp"
#include "support/kernel_test.hpp"
#include "support/process.hpp"
#include "support/pytorch.hpp"

namespace kiln::test {
namespace {

class TrainExampleTest : public KernelTest {
 protected:
  Outcome run_example(const std::string& mode) {
    return run({{built_program("classifier"), mode, std::to_string(steps)}, {{"KILN_CACHE_DIR", cache}}});
  }

  int steps = scaled(60, 12);
};

TEST_F(TrainExampleTest, FollowsPyTorchsLossCurveAndThenCompilesNothing) {
  const Outcome eager = run_example("eager");
  std::istringstream lines(eager.out);
  const Values losses{std::istream_iterator<double>(lines), {}};
  ASSERT_EQ(losses.size(), steps) << eager.err;

  // PyTorch's is in f32. A logit is about 4, and rounding it to f16 alone can move a sample's loss by this.
  const Values expected = fixture("train")["losses"];
  for (int step = 0; step < steps; ++step) {
    EXPECT_NEAR(losses[step], expected[step], 4 * 0x1p-11) << step;
  }

  const Outcome again = run_example(on_harness() ? "eager" : "graph");
  EXPECT_EQ(again.out, eager.out);
  EXPECT_EQ(again.err, "0 kernels were compiled\n");
}

TEST_F(TrainExampleTest, SkipsStepsUntilALossScaleThatOverflowsHasComeDown) {
  const train::Samples samples = train::make_samples(train::batch);
  train::Classifier model(runtime, 0x1p25F);
  model.load_batch(samples.x.data(), samples.labels.data(), {});
  Values losses(12);
  for (double& loss : losses) {
    model.step({});
    loss = model.loss({});
  }
  EXPECT_EQ(losses[2], losses[0]);
  EXPECT_LT(losses.back(), losses[0]);
}

}  // namespace
}  // namespace kiln::test
