#include <kiln/ops/dropout.hpp>

#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

class DropoutTest : public OperationTest {
 protected:
  /// Returns what dropout makes of ones.
  Values factors(const ops::Dropout& dropout, DType dtype = DType::f32) {
    Scattered x = holding_anyhow(dtype, shape, Values(count, 1));
    run(ops::dropout, {.x = x.tensor(), .y = x.tensor(), .dropout = dropout});
    return x.read();
  }

  Dims shape = {7, 2003};
  std::size_t count = Layout(shape).size();
};

TEST_F(DropoutTest, DropsItsShareAndTheSameElementsInEveryTypeAndLayout) {
  const ops::Dropout dropout{.chance = 0.75F, .seed = 5, .offset = 9};
  const Values kept = factors(dropout);
  EXPECT_EQ(std::ranges::count(kept, 0) + std::ranges::count(kept, 4), count);
  EXPECT_NEAR(std::reduce(kept.begin(), kept.end()) / static_cast<double>(count), 1,
              4 * std::sqrt(3) / std::sqrt(count));

  for (const DType dtype : float_types) {
    Scattered x = scattered(dtype, shape);
    Scattered residual = scattered(dtype, shape);
    Scattered y = scattered(dtype, shape);
    run(ops::dropout, {x.tensor(), y.tensor(), residual.tensor(), dropout});
    EXPECT_TRUE(y.holds(
        tabulate(count, [&](auto i) { return Bounded(x.values()[i] * kept[i]) + residual.values()[i]; })));
  }
}

TEST_F(DropoutTest, TheSeedTheOffsetAndTheStateDecide) {
  const DeviceBuffer<std::int64_t> state(runtime, {1, 2});
  EXPECT_NE(factors({0.5F, 1, 2}), factors({0.5F, 1, 3}));
  EXPECT_NE(factors({0.5F, 1, 2}), factors({0.5F, 2, 2}));
  EXPECT_EQ(factors({0.5F, 3, 5}), factors({0.5F, 2, 3, state.view({2})}));
  EXPECT_EQ(factors({0}), Values(count, 1));
  EXPECT_EQ(factors({1}), Values(count, 0));
}

}  // namespace
}  // namespace kiln::test
