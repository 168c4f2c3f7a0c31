// Parameters and state of 16 bits follow those of f32 on average, even by steps that are far below their last
// place.
#include <kiln/ops/list_update.hpp>

#include "ops/optim/optimizer_test.hpp"

namespace kiln::test {
namespace {

class NarrowStateTest : public OptimizerTest {
 protected:
  static constexpr int steps = 100;

  /// Whether the mean of `narrow` has moved from `start` as far as `wide` has, within 5%. In these tests,
  /// that is over 4 standard errors of the mean.
  static testing::AssertionResult follows(const Tensors& narrow, const Tensors& wide, double start) {
    const auto moved = [&](const Tensors& tensors) {
      const Results all = joined(tensors.read());
      return sum(all).value / static_cast<double>(all.size()) - start;
    };
    if (moved(wide) != 0 && std::fabs(moved(narrow) / moved(wide) - 1) < 0.05) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "it moved by " << moved(narrow) << ", and f32 by " << moved(wide);
  }

  void train_both(const OptimizerReference& rule, ModelState& narrow, ModelState& wide, double gradient) {
    const Tensors g = filled(DType::f32, sizes, gradient);
    for (int step = 0; step < steps; ++step) {
      train(rule, narrow, g);
      train(rule, wide, g);
    }
  }

  Sizes sizes = {1027};
};

TEST_F(NarrowStateTest, KeepsMovingWithoutAStepAlthoughItsGradientRepeats) {
  const Tensors g = filled(DType::f32, sizes, 0x1p-5);
  const auto trained = [&](DType dtype) {
    std::array<Tensors, 3> lists = {filled(dtype, sizes, 1), filled(DType::f32, sizes, 1),
                                    filled(dtype, sizes, 1)};
    for (int step = 0; step < steps; ++step) {
      ops::sgd(runtime, {.grads = g.views, .params = lists[0].views, .lr = 0x1p-5});
      ops::adagrad(runtime, {.grads = g.views, .params = lists[1].views, .v = lists[2].views});
    }
    return lists;
  };
  const auto narrow = trained(DType::bf16);
  const auto wide = trained(DType::f32);
  EXPECT_TRUE(follows(narrow[0], wide[0], 1));
  EXPECT_TRUE(follows(narrow[2], wide[2], 1));
}

TEST_F(NarrowStateTest, ABf16SecondMomentKeepsMoving) {
  for (const Optimizer kind : {Optimizer::adam, Optimizer::adagrad, Optimizer::lamb}) {
    ModelState narrow = untrained(filled(DType::f32, sizes, 1));
    ModelState wide = untrained(filled(DType::f32, sizes, 1));
    narrow.v = filled(DType::bf16, sizes, 1);
    wide.v = filled(DType::f32, sizes, 1);
    train_both({.kind = kind, .decay = 0}, narrow, wide, 0x1p-5);
    EXPECT_TRUE(follows(narrow.v, wide.v, 1)) << static_cast<int>(kind);
  }
}

TEST_F(NarrowStateTest, ParametersWithoutMastersKeepMoving) {
  for (const Optimizer kind : all_optimizers) {
    ModelState narrow = untrained(filled(DType::bf16, sizes, 1));
    ModelState wide = untrained(filled(DType::f32, sizes, 1));

    // NovoGrad divides by the norm of the tensor, and Adagrad by that of the steps so far.
    const double lr = kind == Optimizer::novograd || kind == Optimizer::adagrad ? 0x1p-8 : 0x1p-11;
    train_both({.kind = kind, .lr = lr, .beta1 = kind == Optimizer::sgd ? 0 : 0.875, .beta2 = 0.5}, narrow,
               wide, 1);
    EXPECT_TRUE(follows(narrow.p, wide.p, 1)) << static_cast<int>(kind);
  }
}

TEST_F(NarrowStateTest, RoundingToNearestTakesTheNearerValue) {
  const Tensors g = filled(DType::f32, sizes, 1);
  for (const auto& [lr, wanted] : {std::pair{0x1p-10, 1.0}, {0x3p-10, 1 - 0x1p-8}}) {
    const Tensors p = filled(DType::bf16, sizes, 1);
    run(ops::sgd, {.grads = g.views, .params = p.views, .lr = lr, .round_to_nearest = true});
    EXPECT_EQ(values_of(joined(p.read())), Values(sizes[0], wanted));
  }
}

TEST_F(NarrowStateTest, RoundingToNearestLeavesASecondMomentMoving) {
  const Tensors g = filled(DType::f32, sizes, 0x1p-5);
  const Tensors p = filled(DType::f32, sizes, 1);
  const Tensors narrow = filled(DType::bf16, sizes, 1);
  const Tensors wide = filled(DType::f32, sizes, 1);
  for (int step = 1; step <= steps; ++step) {
    for (const Tensors* v : {&narrow, &wide}) {
      run(ops::adagrad,
          {.grads = g.views, .params = p.views, .v = v->views, .step = step, .round_to_nearest = true});
    }
  }
  EXPECT_TRUE(follows(narrow, wide, 1));
}

TEST_F(NarrowStateTest, AnF16FirstMomentFollowsGradientsThatItCannotHold) {
  ModelState narrow = untrained(filled(DType::f32, sizes, 1), DType::f16);
  ModelState wide = untrained(filled(DType::f32, sizes, 1));
  train_both({.lr = 0x1p-10, .eps = 0x1p-30, .decay = 0}, narrow, wide, 0x1p-24);
  EXPECT_TRUE(follows(narrow.p, wide.p, 1));
}

TEST_F(NarrowStateTest, AUsersUpdateKeepsMovingWithoutAStepWhileItsGradientsVary) {
  const ops::ListUpdate descent(runtime, {"descent", {{"g", ops::Use::read}, {"p"}}, {}, "p -= g;"});
  const Tensors narrow = filled(DType::f16, sizes, 1);
  const Tensors wide = filled(DType::f32, sizes, 1);
  for (int step = 0; step < steps; ++step) {
    const Tensors g = drawn(DType::f32, sizes, 0, 0x1p-14, 0x1p-16);
    descent.run({.lists = {g.views, narrow.views}});
    descent.run({.lists = {g.views, wide.views}});
    runtime.synchronize();
  }
  EXPECT_TRUE(follows(narrow, wide, 1));
}

TEST_F(NarrowStateTest, RoundingRepeatsBitForBitAtAnyAlignment) {
  const std::vector values = {draw(4200), draw(7)};
  const Tensors g = drawn(DType::f32, {4200, 7});
  std::vector<Values> results;
  for (const std::int64_t offset : {0, 0, 3}) {
    ModelState model = untrained({runtime, DType::bf16, values, offset});
    train({}, model, g);
    results.push_back(values_of(joined(model.p.read())));
  }
  EXPECT_EQ(results, std::vector(3, results[0]));
}

TEST_F(NarrowStateTest, AValueThatDoesNotChangeIsKeptExactly) {
  const ops::ListUpdate keep(runtime, {"keep", {{"x"}, {"y"}, {"z"}}, {}, ""});
  const Tensors x = of_kinds(finite_extremes, DType::bf16, 40);
  const Tensors y = of_kinds(finite_extremes, DType::f16, 40);
  std::vector<Values> same;
  std::ranges::transform(y.read(), std::back_inserter(same), values_of);
  const Tensors z(runtime, DType::e5m2, same);

  keep.run({.lists = {x.views, y.views, z.views}});
  EXPECT_TRUE(x.unchanged());
  EXPECT_TRUE(y.unchanged());
  EXPECT_TRUE(z.unchanged());
}

}  // namespace
}  // namespace kiln::test
