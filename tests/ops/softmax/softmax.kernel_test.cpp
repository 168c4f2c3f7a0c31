#include <kiln/ops/softmax.hpp>

#include "ops/common/row_plan.hpp"
#include "ops/softmax/reference.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

struct SoftmaxCase {
  Dims shape;  ///< [batch, heads, queries, keys]
  DType dtype = DType::f32;
  float scale = 0.7F;
  bool causal = false;
  std::optional<Dims> mask = {};
  bool in_place = false;
  std::array<Placement, 5> at = {};  ///< x, y, dy, dx, the mask
};

class SoftmaxTest : public OperationTest {
 protected:
  /// Checks both passes against float64, and that nothing else was written.
  void verify(const SoftmaxCase& c) {
    const std::int64_t heads = c.shape[1];
    const std::int64_t queries = c.shape[2];
    const std::int64_t cols = c.shape[3];
    const std::int64_t rows = c.shape[0] * heads * queries;
    SCOPED_TRACE(formatted("{} x {} x {} x {} {}, causal {}, masked {}, in place {}", c.shape[0], heads,
                           queries, cols, name_of(c.dtype), c.causal, c.mask.has_value(), c.in_place));

    const Dims mask_shape = c.mask.value_or(Dims(1, 1, 1, cols));
    Values hidden(Layout(mask_shape).size());
    std::ranges::generate(hidden, [&] { return c.mask && one_in(3) ? 1 + below(255) : 0; });
    Matrix mask = holding(DType::u8, cols, hidden, c.at[4]);
    const SoftmaxReference reference{
        static_cast<std::size_t>(cols), c.scale, [&](std::size_t row, std::size_t col) {
          const std::size_t matrix =
              row / queries / heads % mask_shape[0] * mask_shape[1] + row / queries % heads % mask_shape[1];
          return hidden[(matrix * mask_shape[2] + row % queries % mask_shape[2]) * cols + col] != 0 ||
                 (c.causal && is_in_future(row, col, queries, cols));
        }};

    // What is hidden must play no part, whatever it holds.
    Values scores = draw(rows * cols, 0, 3);
    Values seeds = draw(rows * cols);
    for (std::size_t i = 0; i < scores.size(); ++i) {
      scores[i] = reference.hides(i / cols, i % cols) ? NAN : scores[i];
      seeds[i] = c.causal && is_in_future(i / cols, i % cols, queries, cols) ? NAN : seeds[i];
    }

    Matrix x = holding(c.dtype, cols, scores, c.at[0]);
    Matrix separate_y(runtime, c.dtype, rows, cols, c.at[1]);
    Matrix& y = c.in_place ? x : separate_y;
    const Results want_y = reference.forward(x.read());
    ops::softmax(runtime, {.x = x.tensor(c.shape),
                           .y = y.tensor(c.shape),
                           .mask = c.mask ? mask.tensor(mask_shape) : Tensor(),
                           .scale = c.scale,
                           .causal = c.causal});
    EXPECT_TRUE(y.holds(want_y));
    EXPECT_TRUE((c.in_place || x.unchanged()) && mask.unchanged());

    Matrix dy = holding(c.dtype, cols, seeds, c.at[2]);
    Matrix separate_dx(runtime, c.dtype, rows, cols, c.at[3]);
    Matrix& dx = c.in_place ? dy : separate_dx;
    const Results want_dx = reference.backward(dy.read(), y.write(values_of(want_y)));
    ops::softmax_backward(runtime,
                          {dy.tensor(c.shape), y.tensor(c.shape), dx.tensor(c.shape), c.scale, c.causal});
    EXPECT_TRUE(dx.holds(want_dx));
    EXPECT_TRUE((c.in_place || dy.unchanged()) && y.unchanged());
  }
};

TEST_F(SoftmaxTest, MatchesFloat64AtEveryShortLength) {
  for (std::int64_t keys = 1; keys <= 130; ++keys) {
    verify({.shape = {1, 1, 19, keys}, .dtype = DType::bf16});
    verify({.shape = {1, 1, 3, keys}});
  }
}

TEST_F(SoftmaxTest, MatchesFloat64WithManyShortRows) {
  constexpr std::int64_t matrices = ops::least_staged_rows / 21 + 1;
  verify({.shape = {matrices, 1, 21, 21}, .dtype = DType::bf16, .causal = true, .in_place = true});
  verify({.shape = {matrices, 1, 21, 3}, .at = {{{1, 2}, {3, 1}}}});
}

TEST_F(SoftmaxTest, MatchesFloat64AtLongLengths) {
  for (const std::int64_t keys : {1025, 2049, 4096, 16385, 32776, 50257, 131072}) {
    verify({.shape = {1, 1, 3, keys}, .dtype = DType::bf16});
    verify({.shape = {1, 1, 2, keys}, .in_place = true});
  }
}

TEST_F(SoftmaxTest, MatchesFloat64WithEverySizeOfClusterAndBeyond) {
  for (const std::int64_t rows : {17, 20, 24, 30, 40, 64, 65}) {
    verify({.shape = {1, 1, scaled<std::int64_t>(rows, 1), 16400}});
  }
  verify({.shape = {1, 1, scaled(20, 1), scaled(262143, 16400)}});
  verify({.shape = {1, 1, 2, scaled(1000003, 50001)}});
}

TEST_F(SoftmaxTest, IsCausalForSquareTallAndWideMatrices) {
  for (const Dims& shape : {Dims(2, 1, 64, 64), Dims(1, 2, 67, 67), Dims(1, 1, 40, 30), Dims(2, 1, 9, 4099),
                            Dims(1, 1, 4, 40000), Dims(1, 1, scaled(1100, 2), 1100)}) {
    verify({.shape = shape, .dtype = DType::bf16, .causal = true});
  }
}

TEST_F(SoftmaxTest, BroadcastsAMaskAlongAnyLeadingAxis) {
  for (const Dims& mask :
       {Dims(2, 3, 4, 40), Dims(2, 1, 4, 40), Dims(1, 1, 4, 40), Dims(2, 1, 1, 40), Dims(1, 3, 1, 40)}) {
    verify({.shape = {2, 3, 4, 40}, .dtype = DType::f16, .mask = mask});
  }
  verify({.shape = {1, 2, 2, 20001}, .causal = true, .mask = Dims(1, 1, 2, 20001)});
}

TEST_F(SoftmaxTest, TakesEachPointerAtEveryOffset) {
  for (const std::int64_t keys : {std::int64_t{75}, std::int64_t{32840}}) {
    for (std::size_t pointer = 0; pointer < 5; ++pointer) {
      for (std::int64_t offset = 1; offset < 8; offset += keys > 100 ? 5 : 1) {
        SoftmaxCase c{.shape = {1, 1, 2, keys}, .dtype = DType::bf16, .mask = Dims(1, 1, 2, keys)};
        c.at.at(pointer).offset = offset;
        verify(c);
      }
    }
  }
}

TEST_F(SoftmaxTest, MatchesFloat64OnSeededShapesTypesPlacementsAndOptions) {
  for (int trial = 0; trial < scaled(40, 12); ++trial) {
    const bool aligned = trial % 3 == 0;
    const Dims shape(1 + below(2), 1 + below(3), 1 + below(5), any_width(12, aligned));
    const auto or_one = [&](int axis) { return one_in(2) ? shape[axis] : 1; };
    SoftmaxCase c{.shape = shape,
                  .dtype = any_type(),
                  .scale = static_cast<float>(draw(1)[0]),
                  .causal = one_in(3),
                  .in_place = one_in(3)};
    if (one_in(2)) {
      c.mask = Dims{or_one(0), or_one(1), or_one(2), shape[3]};
    }
    std::ranges::generate(c.at, [&] { return anywhere(aligned); });
    verify(c);
  }
}

TEST_F(SoftmaxTest, AddsAMaskOfItsOwnTypeAfterTheScale) {
  for (const auto& [cols, dtype, offset] : {std::tuple<std::int64_t, DType, std::int64_t>(40, DType::f16, 0),
                                            {75, DType::f32, 1},
                                            {20000, DType::bf16, 3}}) {
    Values entries = draw(2 * cols, 0, 2);
    entries[1] = -HUGE_VAL;
    Matrix x = holding(dtype, cols, draw(6 * cols, 0, 3));
    Matrix mask = holding(dtype, cols, entries, {offset});
    entries = mask.read();
    Values sums = x.read();
    for (int i = 0; i < 6 * cols; ++i) {
      sums[i] = -1.5 * sums[i] + entries[i / (3 * cols) * cols + i % cols];
    }

    // Each sum is rounded to f32, which changes a probability by twice as much at most.
    Results expected = SoftmaxReference{static_cast<std::size_t>(cols)}.forward(sums);
    for (Bounded& it : expected) {
      it.error += it.value * 2 * rounding_error(DType::f32, 32);
    }
    ops::softmax(runtime, {x.tensor({2, 3, cols}), x.tensor({2, 3, cols}), mask.tensor({2, 1, cols}), -1.5F});
    EXPECT_TRUE(x.holds(expected));
  }
}

TEST_F(SoftmaxTest, AnAdditiveMaskDoesNotOverflow) {
  const double top = std::numeric_limits<float>::max();
  Matrix x = holding(DType::f32, 2, {-top, -top / 2, top, top, 1, 2});
  Matrix mask = holding(DType::f32, 2, {-top, -top, top, top, -top, -top});
  ops::softmax(runtime, {.x = x.tensor(), .y = x.tensor(), .mask = mask.tensor(), .scale = 3});
  EXPECT_EQ(x.read(), (Values{0, 1, 0.5, 0.5, 0.5, 0.5}));
}

TEST_F(SoftmaxTest, DropsTheSameElementsInBothPassesWhateverTheTypeAndAlignment) {
  constexpr std::int64_t rows = 24;
  constexpr std::int64_t cols = 200;
  const ops::Dropout dropout{.chance = 0.25F, .seed = 3, .offset = 4};
  Values factors;
  for (const auto& [dtype, offset, causal] : {std::tuple<DType, std::int64_t, bool>(DType::f32, 0, false),
                                              {DType::bf16, 0, false},
                                              {DType::bf16, 3, true},
                                              {DType::f32, 1, false}}) {
    const SoftmaxReference reference{cols, 1, [&, is_causal = causal](std::size_t row, std::size_t col) {
                                       return is_causal && is_in_future(row, col, rows, cols);
                                     }};
    Matrix y = holding(dtype, cols, draw(rows * cols), {offset});
    Matrix dropped(runtime, dtype, rows, cols, {2 * offset});
    Results expected = reference.forward(y.read());
    ops::softmax(runtime, {.x = y.tensor(),
                           .y = y.tensor(),
                           .causal = causal,
                           .dropout = dropout,
                           .dropped = dropped.tensor()});
    EXPECT_TRUE(y.holds(expected));

    if (factors.empty()) {
      std::ranges::transform(dropped.read(), std::back_inserter(factors),
                             [](double it) { return it != 0 ? 4.0 / 3 : 0; });
      EXPECT_NEAR(static_cast<double>(std::ranges::count(factors, 0)), 1200,
                  150);  // five standard deviations
    }
    Matrix dy = holding(dtype, cols, draw(rows * cols), {offset});
    Values gradients = dy.read();
    for (std::size_t i = 0; i < factors.size(); ++i) {
      expected[i] = expected[i] * rounded(factors[i]);
      gradients[i] = static_cast<float>(gradients[i]) * static_cast<float>(factors[i]);
    }
    EXPECT_TRUE(dropped.holds(expected));

    ops::softmax_backward(runtime, {dy.tensor(), y.tensor(), dy.tensor(), 1, causal, dropout});
    EXPECT_TRUE(dy.holds(reference.backward(gradients, y.read())));
  }
}

TEST_F(SoftmaxTest, AHiddenRowIsZeroAndAVeryNegativeOneIsUniform) {
  Matrix x = holding(DType::bf16, 4, Values(8, -2e5));
  Matrix mask = holding(DType::u8, 4, {1, 1, 1, 1, 0, 1, 0, 1});
  ops::softmax(runtime, {.x = x.tensor(), .y = x.tensor(), .mask = mask.tensor()});
  EXPECT_EQ(x.read(), (Values{0, 0, 0, 0, 0.5, 0, 0.5, 0}));

  Matrix dy = holding(DType::bf16, 4, {1, 2, 3, 4, 1, 2, 3, 4});
  ops::softmax_backward(runtime, {.dy = dy.tensor(), .y = x.tensor(), .dx = dy.tensor()});
  EXPECT_EQ(dy.read(), (Values{0, 0, 0, 0, -0.5, 0, 0.5, 0}));
}

TEST_F(SoftmaxTest, TakesHugeAndMinusInfiniteScoresAndPassesANanOn) {
  Matrix x = holding(DType::f32, 3, {1e30, -HUGE_VAL, 1e30, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, 1, NAN, 1});
  ops::softmax(runtime, {.x = x.tensor(), .y = x.tensor(), .scale = 0.3F});
  const Values y = x.read();
  EXPECT_EQ(Values(y.begin(), y.begin() + 6), (Values{0.5, 0, 0.5, 0, 0, 0}));
  EXPECT_TRUE(std::isnan(y[6]) && std::isnan(y[7]) && std::isnan(y[8]));
}

TEST_F(SoftmaxTest, AScaleNeitherOverflowsNorBlursLargeScores) {
  const double top = std::numeric_limits<float>::max();
  Matrix x = holding(DType::f32, 2, {-top, -top, top, 0, 1e7, 1e7 + 1});
  ops::softmax(runtime, {.x = x.tensor(), .y = x.tensor(), .scale = 1.3F});
  EXPECT_TRUE(x.holds({0.5, 0.5, 1, 0, sigmoid(-1.3F), sigmoid(1.3F)}));
}

TEST_F(SoftmaxTest, KeepsTheScaleInF32) {
  verify({.shape = {1, 1, 3, 24}, .dtype = DType::bf16, .scale = 5.0139F});
}

TEST_F(SoftmaxTest, MatchesFiniteDifferences) {
  const SoftmaxReference reference{
      6, 0.5, [](std::size_t row, std::size_t col) { return is_in_future(row, col, 6, 6); }};
  Matrix x = holding(DType::f32, 6, draw(36));
  Matrix dy = holding(DType::f32, 6, draw(36));
  const Results want =
      finite_differences([&](const Values& it) { return reference.forward(it); }, x.read(), dy.read());

  ops::softmax(runtime, {.x = x.tensor(), .y = x.tensor(), .scale = 0.5F, .causal = true});
  ops::softmax_backward(runtime, {.dy = dy.tensor(), .y = x.tensor(), .dx = x.tensor(), .scale = 0.5F});
  EXPECT_TRUE(x.holds(want));
}

}  // namespace
}  // namespace kiln::test
