#include <kiln/ops/norm.hpp>

#include "ops/common/row_plan.hpp"
#include "ops/norm/reference.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

struct NormCase {
  Norm kind = Norm::layer;
  std::int64_t rows = 9;
  std::int64_t cols = 0;
  DType x = DType::f32;
  DType parameters = x;
  DType y = x;
  bool has_weight = true;
  bool has_bias = true;  ///< if the norm takes one
  Placement x_at = {};
  Placement y_at = {};
  Placement weight_at = {};
  Placement bias_at = {};
  bool in_place = false;
  double offset = 0.5;  ///< of the data, whose spread is 1
};

class NormTest : public OperationTest {
 protected:
  void run_norm(Norm kind, const ops::LayerNormArgs& args) {
    if (kind == Norm::layer) {
      ops::layer_norm(runtime, args);
    } else {
      ops::rms_norm(runtime, {.x = args.x,
                              .weight = args.weight,
                              .y = args.y,
                              .rstd = args.rstd,
                              .residual = args.residual,
                              .sum = args.sum,
                              .eps = args.eps,
                              .axes = args.axes});
    }
  }

  /// Checks y and the statistics against float64, and that nothing else was written.
  void verify(const NormCase& c) {
    SCOPED_TRACE(formatted(
        "{} norm {} x {}, types {} {} {}, weight {} bias {}, offsets {} {} {} {}, padding {} {}{}",
        c.kind == Norm::layer ? "layer" : "RMS", c.rows, c.cols, name_of(c.x), name_of(c.parameters),
        name_of(c.y), c.has_weight, c.has_bias, c.x_at.offset, c.y_at.offset, c.weight_at.offset,
        c.bias_at.offset, c.x_at.padding, c.y_at.padding, c.in_place ? ", in place" : ""));
    constexpr float eps = 1e-5F;
    const bool has_bias = c.has_bias && c.kind == Norm::layer;
    Matrix x(runtime, c.x, c.rows, c.cols, c.x_at);
    Matrix separate_y(runtime, c.y, c.rows, c.cols, c.y_at);
    Matrix weight(runtime, c.parameters, 1, c.cols, c.weight_at);
    Matrix bias(runtime, c.parameters, 1, c.cols, c.bias_at);
    Matrix mean(runtime, DType::f32, 1, c.rows);
    Matrix rstd(runtime, DType::f32, 1, c.rows);
    Matrix& y = c.in_place ? x : separate_y;
    const Values xs = x.write(draw(c.rows * c.cols, c.offset));
    const Values weights = weight.write(c.has_weight ? draw(c.cols, 1) : std::vector(c.cols, 1.0));
    const Values biases = bias.write(has_bias ? draw(c.cols, 0) : std::vector(c.cols, 0.0));

    run_norm(c.kind, {.x = x.tensor(),
                      .weight = c.has_weight ? weight.vector() : Tensor(),
                      .bias = has_bias ? bias.vector() : Tensor(),
                      .y = y.tensor(),
                      .mean = mean.vector(),
                      .rstd = rstd.vector(),
                      .eps = eps});

    const auto want = NormReference{c.kind, weights, biases, eps}.forward(xs);
    EXPECT_TRUE(y.holds(want.y));
    EXPECT_TRUE(rstd.holds(want.rstd));
    EXPECT_TRUE(c.kind == Norm::layer ? mean.holds(want.mean) : mean.guards_intact());
    EXPECT_TRUE((c.in_place || x.unchanged()) && weight.unchanged() && bias.unchanged());
  }
};

TEST_F(NormTest, MatchesFloat64AtNarrowWidths) {
  for (const std::int64_t cols : {1, 2, 3, 7, 8, 11, 15, 16, 23, 24, 31, 32, 33, 64, 100, 129, 255, 256}) {
    verify({.kind = Norm::layer, .rows = scaled(301, 131), .cols = cols, .x = DType::bf16});
    verify({.kind = Norm::rms, .rows = scaled(301, 131), .cols = cols, .x = DType::f32});
  }
}

TEST_F(NormTest, MatchesFloat64WithManyShortRowsInAnyPlaceAndOnTheSlowPath) {
  constexpr std::int64_t rows = ops::least_staged_rows + 5;
  verify({.rows = rows, .cols = 33, .x = DType::bf16, .in_place = true});
  verify({.rows = rows, .cols = 24, .x = DType::f16, .parameters = DType::f32});
  verify({.kind = Norm::rms, .rows = rows, .cols = 14, .x_at = {1, 3}, .y_at = {2, 1}});
  verify({.kind = Norm::rms, .rows = rows, .cols = 3, .offset = 1e30});
}

TEST_F(NormTest, MatchesFloat64AtModelWidths) {
  for (const std::int64_t cols : {768, 1000, 4096, 4099, 5120, 16384}) {
    for (const DType type : {DType::f32, DType::f16, DType::bf16}) {
      verify({.kind = Norm::layer, .cols = cols, .x = type});
      verify({.kind = Norm::rms, .cols = cols, .x = type});
    }
  }
}

TEST_F(NormTest, MatchesFloat64AtWidthsBeyondTheRegisters) {
  for (const std::int64_t cols : {32768, 65536, 100003, scaled(1 << 20, 70000)}) {
    verify({.kind = Norm::layer, .rows = 3, .cols = cols, .x = DType::f32});
    verify({.kind = Norm::rms, .rows = 3, .cols = cols, .x = DType::bf16, .x_at = {.offset = 1}});
    verify({.kind = Norm::layer, .rows = 3, .cols = cols, .x = DType::f16, .in_place = true});
  }
}

TEST_F(NormTest, MatchesFloat64WhereAClusterTakesSeveralRows) {
  verify({.rows = scaled(401, 65), .cols = 32779, .in_place = true});
  verify({.kind = Norm::rms,
          .rows = scaled(150, 64),
          .cols = 32776,
          .y_at = {1, 2},
          .offset = scaled(1e30, 0.5)});
  if (!on_harness()) {
    verify({.rows = 130, .cols = 100003, .x = DType::bf16});
    verify({.rows = 70, .cols = 262144});
  }
}

TEST_F(NormTest, TakesEachPointerAtEveryOffset) {
  for (const DType type : {DType::f32, DType::bf16}) {
    for (const std::int64_t cols : {40, 1024, 1027}) {
      for (Placement NormCase::* const pointer :
           {&NormCase::x_at, &NormCase::y_at, &NormCase::weight_at, &NormCase::bias_at}) {
        for (std::int64_t offset = 1; offset < 8; ++offset) {
          NormCase c{.cols = cols, .x = type};
          (c.*pointer).offset = offset;
          verify(c);
        }
      }
    }
  }
}

TEST_F(NormTest, MatchesFloat64OnSeededShapesTypesAndPlacements) {
  for (int trial = 0; trial < scaled(80, 25); ++trial) {
    const bool aligned = trial % 3 == 0;
    NormCase c{.kind = one_in(2) ? Norm::layer : Norm::rms,
               .rows = 1 + below(20),
               .cols = any_width(12, aligned),
               .x = any_type(),
               .parameters = any_type(),
               .y = any_type(),
               .has_weight = !one_in(4),
               .has_bias = one_in(2),
               .x_at = anywhere(aligned),
               .y_at = anywhere(aligned),
               .weight_at = anywhere(aligned),
               .bias_at = anywhere(aligned)};
    c.in_place = c.x == c.y && one_in(2);
    verify(c);
  }
}

TEST_F(NormTest, StaysAccurateWhenTheMeanDwarfsTheSpread) {
  verify({.cols = 4099, .offset = 1e4});

  Values ramp(16);
  std::ranges::generate(ramp, [i = 0]() mutable { return 100 + 0.001 * i++; });
  Matrix x(runtime, DType::f32, 1, 16);
  x.write(ramp);
  ops::layer_norm(runtime, {.x = x.tensor(), .y = x.tensor()});
  EXPECT_NEAR(x.read().front(), -1.3415, 0.01);
}

TEST_F(NormTest, AConstantRowGivesExactlyTheBias) {
  constexpr std::int64_t cols = 4099;
  Matrix x(runtime, DType::f32, 1, cols);
  Matrix bias(runtime, DType::f32, 1, cols);
  const Values biases = bias.write(draw(cols, 0));
  for (const double constant : {0.0, 0.1, -1234567.8}) {
    x.write(std::vector(cols, constant));
    ops::layer_norm(runtime, {.x = x.tensor(), .bias = bias.vector(), .y = x.tensor()});
    EXPECT_EQ(x.read(), biases) << constant;
  }
}

TEST_F(NormTest, ANanSpoilsItsOwnRowAlone) {
  Values values = draw(15, 0);
  values[7] = NAN;
  for (const Norm kind : {Norm::layer, Norm::rms}) {
    Matrix x(runtime, DType::bf16, 3, 5);
    x.write(values);
    run_norm(kind, {.x = x.tensor(), .y = x.tensor()});
    const Values y = x.read();
    for (int i = 0; i < 15; ++i) {
      EXPECT_EQ(std::isnan(y[i]), i / 5 == 1) << i;
    }
  }
}

TEST_F(NormTest, TakesSeveralAxesColumnSlicesAndBroadcastOrReversedRows) {
  const Values values = draw(6LL * 48, 0);
  Matrix both(runtime, DType::f32, 6, 48);
  Matrix plain(runtime, DType::f32, 6, 24);
  auto* const data = static_cast<float*>(both.tensor().data());
  const auto right_half = [&](std::int64_t row) {
    const Values all = both.read();
    return std::vector(all.begin() + row * 48 + 24, all.begin() + row * 48 + 48);
  };
  both.write(values);
  ops::layer_norm(runtime, {.x = {data, {6, 24}, {48, 1}}, .y = plain.tensor()});
  const Values expected = plain.read();
  const std::vector first(expected.begin(), expected.begin() + 24);
  const std::vector last(expected.end() - 24, expected.end());

  const Dims shape(2, 3, 4, 6);
  const Dims strides(144, 48, 6, 1);
  ops::layer_norm(runtime, {.x = {data, shape, strides}, .y = {data + 24, shape, strides}, .axes = 2});
  EXPECT_EQ(right_half(5), last);

  const Tensor y(data + 24, {6, 24}, {48, 1});
  ops::layer_norm(runtime, {.x = {data, {6, 24}, {0, 1}}, .y = y});
  EXPECT_EQ(right_half(5), first);
  ops::layer_norm(runtime, {.x = {data + 240, {6, 24}, {-48, 1}}, .y = y});
  EXPECT_EQ(right_half(0), last);
}

TEST_F(NormTest, AddsAResidualFirstAndNormalisesTheSumAsItIsStored) {
  for (int trial = 0; trial < scaled(40, 12); ++trial) {
    const bool aligned = trial % 3 == 0;
    const Norm kind = one_in(2) ? Norm::layer : Norm::rms;
    const std::int64_t rows = 1 + below(5);
    const std::int64_t cols = trial < 2 ? 70000 + trial : any_width(11, aligned);
    const DType residual_type = any_type();
    const DType x_type = trial % 4 == 2 ? residual_type : any_type();
    SCOPED_TRACE(formatted("trial {}, {} x {}", trial, rows, cols));

    Matrix x = holding(x_type, cols, draw(rows * cols), anywhere(aligned));
    Matrix residual = holding(residual_type, cols, draw(rows * cols), anywhere(aligned));
    Matrix weight = holding(x_type, draw(cols));
    Matrix y(runtime, x_type, rows, cols, anywhere(aligned));
    Matrix separate_sum(runtime, residual_type, rows, cols, anywhere(aligned));
    Matrix* const sum = std::array<Matrix*, 4>{&separate_sum, &residual, &x, nullptr}.at(trial % 4);

    Values sums = x.read();
    std::ranges::transform(sums, residual.read(), sums.begin(), std::plus());
    sums = rounded_to(residual_type, sums);
    run_norm(kind, {.x = x.tensor(),
                    .weight = weight.vector(),
                    .y = y.tensor(),
                    .residual = residual.tensor(),
                    .sum = sum != nullptr ? sum->tensor() : Tensor()});

    EXPECT_TRUE(y.holds(NormReference{kind, weight.read(), Values(cols)}.forward(sums).y));
    EXPECT_TRUE(sum == nullptr || (sum->read() == sums && sum->guards_intact()));
    EXPECT_TRUE((sum == &x || x.unchanged()) && (sum == &residual || residual.unchanged()));
  }
}

}  // namespace
}  // namespace kiln::test
