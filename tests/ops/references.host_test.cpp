// The references that every kernel is held to are themselves held to PyTorch. fixtures/make.py has the
// settings.
#include "ops/dense/reference.hpp"
#include "ops/loss/reference.hpp"
#include "ops/norm/reference.hpp"
#include "ops/optim/reference.hpp"
#include "ops/rope/reference.hpp"
#include "ops/softmax/reference.hpp"
#include "support/fixture.hpp"
#include "support/pytorch.hpp"

namespace kiln::test {
namespace {

testing::AssertionResult agree(const Results& ours, const Values& theirs) {
  const auto is_close = [](const Bounded& a, double b) {
    return std::fabs(a.value - b) <= 1e-12 * (1 + std::fabs(b));
  };
  if (theirs.empty() || !std::ranges::equal(ours, theirs, is_close)) {
    return testing::AssertionFailure()
           << testing::PrintToString(values_of(ours)) << " against " << testing::PrintToString(theirs);
  }
  return testing::AssertionSuccess();
}

TEST(References, OfTheNormsAgreeWithPyTorch) {
  for (const Norm kind : {Norm::layer, Norm::rms}) {
    auto f = fixture(kind == Norm::layer ? "layer_norm" : "rms_norm");
    const NormReference reference{kind, f["weight"], kind == Norm::layer ? f["bias"] : Values(5), 1.0 / 32};
    const auto [y, mean, rstd] = reference.forward(f["x"]);
    EXPECT_TRUE(agree(y, f["y"]));

    for (const Results& normal :
         {reference.normalise(f["x"], values_of(mean), values_of(rstd)), reference.recover(f["y"])}) {
      const auto gradients = reference.backward(f["dy"], normal, values_of(rstd));
      EXPECT_TRUE(agree(gradients.dx, f["dx"]));
      EXPECT_TRUE(agree(gradients.dweight, f["dweight"]));
      EXPECT_TRUE(kind == Norm::rms || agree(gradients.dbias, f["dbias"]));
    }
  }
}

TEST(References, OfTheOptimizersAgreeWithPyTorchOverTwentySteps) {
  const std::map<std::string, OptimizerReference> rules = {
      {"adamw", {}},
      {"adam", {.decoupled = false}},
      {"adagrad", {.kind = Optimizer::adagrad, .decoupled = false}},
      {"sgd", {.kind = Optimizer::sgd, .beta2 = 0.25, .decoupled = false}},
      {"nesterov", {.kind = Optimizer::sgd, .beta2 = 0, .decoupled = false, .nesterov = true}}};
  for (const auto& [name, rule] : rules) {
    auto f = fixture(name);
    OptimizerState state{exactly(f["start"]), Results(3), Results(3)};
    for (int step = 0; step < 20; ++step) {
      state = rule.step(tabulate(3, [&](std::size_t i) { return f["g"].at(std::size_t{3} * step + i); }),
                        state, step + 1);
    }
    EXPECT_TRUE(agree(state.p, f["end"])) << name;
  }
}

TEST(References, OfSoftmaxAgreeWithPyTorch) {
  for (const bool causal : {false, true}) {
    auto f = fixture(causal ? "causal softmax" : "masked softmax");
    const SoftmaxReference reference{4, 0.75, [&](std::size_t row, std::size_t col) {
                                       return causal ? is_in_future(row, col, 4, 4)
                                                     : f["mask"][row * 4 + col] != 0;
                                     }};
    EXPECT_TRUE(agree(reference.forward(f["x"]), f["y"]));
    EXPECT_TRUE(agree(reference.backward(f["dy"], f["y"]), f["dx"]));
  }
}

TEST(References, OfTheLossesAgreeWithPyTorch) {
  auto f = fixture("cross_entropy");
  const auto entropy = CrossEntropyReference{f["labels"], 0.125}.run(f["x"], f["dy"]);
  EXPECT_TRUE(agree(entropy.loss, f["y"]));
  EXPECT_TRUE(agree(entropy.dlogits, f["dx"]));

  f = fixture("focal_loss");
  const auto focal = FocalReference{f["labels"], 4, 3, 0.25, 1.5, 0.125}.run(f["x"], f["dy"].at(0));
  EXPECT_TRUE(agree({focal.loss}, f["y"]));
  EXPECT_TRUE(agree(focal.dlogits, f["dx"]));
}

TEST(References, OfRopeAgreeWithPyTorch) {
  for (const ops::Pairing pairing : {ops::Pairing::halves, ops::Pairing::interleaved}) {
    auto f = fixture(pairing == ops::Pairing::halves ? "rope" : "interleaved rope");
    RopeReference reference{6, 4, pairing, [](std::size_t row) { return row; }};
    reference.set_angles(f["angles"]);
    EXPECT_TRUE(agree(reference.forward(f["x"]), f["y"]));
    EXPECT_TRUE(agree(reference.backward(f["dy"]), f["dx"]));
  }
}

TEST(References, HaveBoundsThatAdmitOneRoundingButNotTwoOrANan) {
  const Results y = SoftmaxReference{2}.forward({0.3, 0});
  const Values once = rounded_to(DType::bf16, values_of(y));
  EXPECT_EQ(first_mismatch(once, y, DType::bf16, 2), "");
  EXPECT_NE(first_mismatch({once[0] + 0x1p-8, once[1]}, y, DType::bf16, 2), "");
  EXPECT_NE(first_mismatch({once[0], NAN}, y, DType::bf16, 2), "");
  EXPECT_NE(first_mismatch({y[0].value * (1 + 2e-6), y[1].value}, y, DType::f32, 2), "");
}

TEST(References, OfTheDenseLayersAgreeWithPyTorch) {
  using enum ops::Activation;
  for (const auto& [name, activation] :
       {std::pair("relu", relu), {"gelu_tanh", gelu_tanh}, {"gelu_erf", gelu_erf}, {"sigmoid", sigmoid}}) {
    auto f = fixture(name);
    const Grid x{exactly(f["x"]), 2, 3};
    const Grid weight{exactly(f["weight"]), 4, 3};
    const Results z = with_bias(product_of_rows(x, weight).values, f["bias"], DType::f32);
    EXPECT_TRUE(agree(activated(activation, z, DType::f32), f["y"])) << name;

    const Results dz =
        times_slope(activation, exactly(f["dy"]), is_gelu(activation) ? values_of(z) : f["y"], DType::f32);
    const auto [dx, dweight, dbias] = dense_gradients({dz, 2, 4}, x, weight);
    EXPECT_TRUE(agree(dx, f["dx"]) && agree(dweight, f["dweight"]) && agree(dbias, f["dbias"])) << name;
  }
}

}  // namespace
}  // namespace kiln::test
