// One gradient that is infinite or NaN never costs the model.
#include <kiln/ops/list_update.hpp>

#include "ops/optim/optimizer_test.hpp"

namespace kiln::test {
namespace {

constexpr std::array bad_values = {infinite, -infinite, std::numeric_limits<double>::quiet_NaN()};

class BadGradientTest : public OptimizerTest {
 protected:
  /// The second tensor's first element is `bad`.
  Tensors gradients_with(double bad) {
    std::vector values = {draw(sizes[0]), draw(sizes[1])};
    values[1][0] = bad;
    return {runtime, DType::f32, values};
  }

  static std::int64_t count_not_finite(const Tensors& tensors) {
    return std::ranges::count_if(joined(tensors.read()), [](Bounded it) { return !std::isfinite(it.value); });
  }

  Sizes sizes = {9, 1030};
};

TEST_F(BadGradientTest, AStepThatClipsIsSkippedAndNotCounted) {
  for (const Optimizer kind : all_optimizers) {
    ModelState model = untrained(drawn(DType::f32, sizes));
    for (const double bad : bad_values) {
      train({kind}, model, gradients_with(bad), {.scaling = {.max_norm = 1}});
      EXPECT_TRUE(model.unchanged()) << static_cast<int>(kind) << ' ' << bad;
    }

    train({kind}, model, gradients_with(1), {.scaling = {.max_norm = 1}});
    EXPECT_FALSE(model.p.unchanged());
    EXPECT_EQ(model.steps.read(), Values{1});
  }
}

TEST_F(BadGradientTest, OverflowTellsOfASkippedStepHoweverTheNormIsFound) {
  Matrix norm = holding(DType::f32, {infinite});
  const std::array<ops::Scaling, 3> scalings = {
      {{.loss_scale = 1024}, {.max_norm = 1}, {.max_norm = 1, .norm = norm.vector()}}};
  for (const Optimizer kind : all_optimizers) {
    for (const ops::Scaling& scaling : scalings) {
      ModelState model = untrained(drawn(DType::f32, sizes));
      auto overflow = flag();
      const std::int32_t* const skip = one_in(2) ? overflow.data() : nullptr;
      train({kind}, model, gradients_with(infinite),
            {.scaling = scaling, .skip = skip, .overflow = overflow.data()});
      EXPECT_TRUE(model.unchanged()) << static_cast<int>(kind);
      EXPECT_EQ(overflow.to_vector().front(), 1);
    }

    ModelState model = untrained(drawn(DType::f32, sizes));
    auto overflow = flag();
    train({kind}, model, gradients_with(1e30), {.overflow = overflow.data()});
    EXPECT_FALSE(model.p.unchanged());
    EXPECT_EQ(overflow.to_vector().front(), 0);
  }
}

TEST_F(BadGradientTest, WithoutANormItReachesOnlyItsOwnElement) {
  for (const Optimizer kind : {Optimizer::adam, Optimizer::sgd, Optimizer::adagrad}) {
    for (const double bad : bad_values) {
      ModelState model = untrained(drawn(DType::f32, sizes));
      train({kind}, model, gradients_with(bad));
      EXPECT_EQ(count_not_finite(model.p), 1);
      EXPECT_FALSE(std::isfinite(model.p.read()[1][0].value));
    }
  }
}

TEST_F(BadGradientTest, NovoGradSkipsTheStepWithoutClipping) {
  for (const ops::NormKind norm_kind : {ops::NormKind::l2, ops::NormKind::max}) {
    ModelState model = untrained(drawn(DType::f32, sizes));
    for (const double bad : bad_values) {
      train({.kind = Optimizer::novograd, .norm_kind = norm_kind}, model, gradients_with(bad));
      EXPECT_TRUE(model.unchanged());
    }
  }
}

TEST_F(BadGradientTest, NovoGradStartsItsNormAfterAFirstStepThatWasSkipped) {
  const Tensors p = filled(DType::f32, {4}, 1);
  const Tensors m = filled(DType::f32, {4}, 0);
  DeviceBuffer<float> norm(runtime, std::vector{0.0F});
  for (const auto& [step, gradient] : {std::pair<int, double>(1, NAN), {2, 3}}) {
    const Tensors g = filled(DType::f32, {4}, gradient);
    ops::novograd(runtime,
                  {.grads = g.views, .params = p.views, .m = m.views, .norms = norm.view({1}), .step = step});
  }
  EXPECT_FLOAT_EQ(norm.to_vector().at(0), 6);
}

TEST_F(BadGradientTest, LambWithoutClippingKeepsItsParametersAndFiniteMoments) {
  for (const DType moments : {DType::f32, DType::bf16}) {
    ModelState model = untrained(drawn(DType::f32, sizes), moments);
    for (const double bad : bad_values) {
      train({Optimizer::lamb}, model, gradients_with(bad));
      EXPECT_TRUE(model.p.unchanged());
      EXPECT_EQ(count_not_finite(model.m) + count_not_finite(model.v), 0);
    }

    train({Optimizer::lamb}, model, gradients_with(1));
    EXPECT_FALSE(model.p.unchanged());
    EXPECT_EQ(count_not_finite(model.p), 0);
  }
}

TEST_F(BadGradientTest, LambsSecondStageDoesNotApplyTheUpdatesOfAnEarlierStep) {
  ModelState model = untrained(drawn(DType::f32, sizes));
  const Tensors g = gradients_with(infinite);
  const Tensors updates = drawn(DType::f32, sizes);
  Matrix p_norms = holding(DType::f32, {3, 5});
  Matrix u_norms = holding(DType::f32, {2, 7});
  auto overflow = flag();

  run(ops::lamb_updates, {.grads = g.views,
                          .params = model.p.views,
                          .m = model.m.views,
                          .v = model.v.views,
                          .updates = updates.views,
                          .param_norms = p_norms.vector(),
                          .update_norms = u_norms.vector(),
                          .step = ops::Step::counted_in(model.steps.vector())});
  run(ops::lamb_apply, {.updates = updates.views,
                        .params = model.p.views,
                        .param_norms = p_norms.vector(),
                        .update_norms = u_norms.vector(),
                        .overflow = overflow.data()});
  EXPECT_TRUE(model.unchanged());
  EXPECT_EQ(overflow.to_vector().front(), 1);
}

TEST_F(BadGradientTest, AUsersUpdateIsSkippedToo) {
  const ops::ListUpdate descent(runtime, {"descent", {{"g", ops::Use::read}, {"p"}}, {}, "p -= g;"});
  const Tensors g = gradients_with(infinite);
  const Tensors p = drawn(DType::f32, sizes);
  auto overflow = flag();

  descent.run({.lists = {g.views, p.views}, .scaling = {.max_norm = 1}});
  descent.run({.lists = {g.views, p.views}, .overflow = overflow.data()});
  EXPECT_TRUE(p.unchanged());
  EXPECT_EQ(overflow.to_vector().front(), 1);
}

}  // namespace
}  // namespace kiln::test
