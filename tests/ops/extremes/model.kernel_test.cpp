// The small operations that lie between a model's large ones.
#include <kiln/ops/dropout.hpp>
#include <kiln/ops/embedding.hpp>
#include <kiln/ops/map.hpp>
#include <kiln/ops/rope.hpp>
#include <kiln/ops/sample.hpp>

#include "ops/dense/reference.hpp"
#include "ops/extremes/extremes.hpp"

namespace kiln::test {
namespace {

const Covered covered_model = {
    "add",    "convert",        "swiglu",    "swiglu_backward",    "geglu",  "geglu_backward",
    "sample", "rope_and_cache", "embedding", "embedding_backward", "dropout"};

class ModelExtremeValuesTest : public ExtremeValuesTest {
 protected:
  static constexpr std::int64_t rows = all_extremes.size();
  static constexpr std::int64_t cols = 16;
  static constexpr std::size_t count = rows * cols;

  [[nodiscard]] bool is_bad(std::size_t i) const { return !std::isfinite(values[i]); }

  Values values = extreme_rows(all_extremes, DType::f32, rows, cols);
  Matrix x = holding(DType::f32, cols, values);
  Matrix ones = holding(DType::f32, cols, Values(count, 1));
  Matrix y{runtime, DType::f32, rows, cols};
};

TEST_F(ModelExtremeValuesTest, AddConvertDropoutAndMaximaKeepEveryValue) {
  const Touched touched = [&](std::size_t i) { return is_bad(i); };
  run(ops::add, {x.tensor(), x.tensor(), y.tensor(), -0.5F});
  EXPECT_TRUE(right_or_loud(y, tabulate(count, [&](auto i) { return rounded(values[i] / 2); }), touched));
  run(ops::dropout, {x.tensor(), y.tensor()});
  EXPECT_TRUE(right_or_loud(y, exactly(values)));

  Matrix narrow(runtime, DType::f16, rows, cols);
  run(ops::convert, {x.tensor(), narrow.tensor()});
  EXPECT_TRUE(right_or_loud(narrow, exactly(values)));

  Matrix most(runtime, DType::f32, rows, 1);
  run(ops::map, {.formula = "most = x", .inputs = {{"x", x.tensor()}}, .maxima = {{"most", most.tensor()}}});
  EXPECT_TRUE(right_or_loud(most, tabulate(rows, [&](auto row) {
                              return std::reduce(
                                  &values[row * cols], &values[row * cols] + cols, -HUGE_VAL,
                                  [](double a, double b) { return std::isnan(a) || a > b ? a : b; });
                            })));
}

TEST_F(ModelExtremeValuesTest, GatedUnitsPassOrBlockAHugeGate) {
  Matrix dgate(runtime, DType::f32, rows, cols);
  Matrix dup(runtime, DType::f32, rows, cols);
  for (const ops::Activation activation : {ops::Activation::silu, ops::Activation::gelu_erf}) {
    if (activation == ops::Activation::silu) {
      run(ops::swiglu, {x.tensor(), ones.tensor(), y.tensor()});
      run(ops::swiglu_backward, {ones.tensor(), x.tensor(), ones.tensor(), dgate.tensor(), dup.tensor()});
    } else {
      run(ops::geglu, {x.tensor(), ones.tensor(), y.tensor()});
      run(ops::geglu_backward, {ones.tensor(), x.tensor(), ones.tensor(), dgate.tensor(), dup.tensor()});
    }

    Results gated = activated(activation, exactly(values), DType::f32);
    Results slopes = times_slope(activation, Results(count, 1), values, DType::f32);
    for (std::size_t i = 0; i < count; ++i) {
      if (std::fabs(values[i]) > 1000) {
        gated[i] = std::max(values[i], 0.0);
        slopes[i] = values[i] > 0 ? 1 : 0;
      }
    }
    EXPECT_TRUE(right_or_loud(y, gated));
    EXPECT_TRUE(right_or_loud(dup, gated));
    EXPECT_TRUE(right_or_loud(dgate, slopes));
  }
}

TEST_F(ModelExtremeValuesTest, EmbeddingAndTheCacheMoveEveryValue) {
  Values order(rows);
  std::iota(order.begin(), order.end(), 0);
  Matrix ids = holding(DType::i32, order);
  run(ops::embedding, {ids.vector(), x.tensor(), y.tensor()});
  EXPECT_TRUE(right_or_loud(y, exactly(values)));
  run(ops::embedding_backward, {x.tensor(), ids.vector(), y.tensor()});
  EXPECT_TRUE(right_or_loud(y, exactly(values), [&](std::size_t i) { return is_bad(i); }));

  const Dims heads = {1, 1, rows, cols};
  run(ops::rope_and_cache,
      {x.tensor(heads), x.tensor(heads), ids.tensor(), y.tensor(heads), ones.tensor(heads)});
  EXPECT_TRUE(right_or_loud(y, exactly(values)));
  EXPECT_TRUE(right_or_loud(ones, exactly(values)));
}

TEST_F(ModelExtremeValuesTest, SamplingNeverDrawsATokenWithoutAChance) {
  Matrix tokens(runtime, DType::i32, 1, rows);
  for (const float temperature : {1e-38F, 1.0F, 3e38F}) {
    run(ops::sample, {.logits = x.tensor(),
                      .tokens = tokens.vector(),
                      .temperature = temperature,
                      .top_k = 9,
                      .top_p = 0.99F});
    const Values drawn = tokens.read();
    for (std::size_t row = 0; row < drawn.size(); ++row) {
      const std::span logits(&values[row * cols], cols);
      if (std::ranges::any_of(logits, [](double it) { return std::isnan(it); })) {
        EXPECT_EQ(drawn[row], -1);
      } else {
        EXPECT_GE(logits[static_cast<std::size_t>(drawn[row])], std::ranges::max(logits) - 30.0 * temperature)
            << row;
      }
    }
  }
}

}  // namespace
}  // namespace kiln::test
