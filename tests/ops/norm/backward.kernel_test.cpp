#include <set>

#include <kiln/ops/norm.hpp>

#include "ops/common/row_plan.hpp"
#include "ops/norm/reference.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

/// More than this take the persistent kernel.
constexpr std::int64_t few_rows = 256;

struct GradientCase {
  Norm kind = Norm::layer;
  std::int64_t rows = few_rows + 45;
  std::int64_t cols = 0;
  DType dx = DType::f32;
  DType dy = dx;
  DType saved = dx;
  DType parameters = dx;
  DType gradients = dx;
  bool from_output = false;
  bool has_weight = true;
  bool has_dsum = false;
  bool wants_dweight = true;
  bool wants_dbias = true;           ///< if the norm has one
  bool in_place = false;             ///< dx over dy
  std::array<Placement, 6> at = {};  ///< dy, saved, dx, dsum, the parameters, their gradients
  bool has_huge_row = false;         ///< the first, which then takes a slow path
};

class NormBackwardTest : public OperationTest {
 protected:
  void run_backward(Norm kind, const ops::LayerNormBackwardArgs& a) {
    if (kind == Norm::layer) {
      ops::layer_norm_backward(runtime, a);
    } else {
      ops::rms_norm_backward(
          runtime, {a.dy, a.x, a.weight, a.y, a.rstd, a.dx, a.dweight, a.dsum, a.eps, a.axes, a.workspace});
    }
  }

  /// Checks the gradients against float64, and that nothing else was written.
  void verify(const GradientCase& c) {
    SCOPED_TRACE(formatted("{} norm {} x {} {}, from {}, weight {}, dsum {}, in place {}",
                           c.kind == Norm::layer ? "layer" : "RMS", c.rows, c.cols, name_of(c.dx),
                           c.from_output ? "y" : "x", c.has_weight, c.has_dsum, c.in_place));
    const bool is_layer = c.kind == Norm::layer;
    const std::int64_t size = c.rows * c.cols;
    Matrix weight =
        holding(c.parameters, c.cols, c.has_weight ? draw(c.cols, 1, 0.2) : Values(c.cols, 1), c.at[4]);
    Matrix bias = holding(c.parameters, c.cols, is_layer ? draw(c.cols) : Values(c.cols), c.at[4]);
    const NormReference reference{c.kind, weight.read(), bias.read()};
    Values x = draw(size, 0.5);
    if (c.has_huge_row) {
      std::ranges::transform(std::span(x).first(c.cols), x.begin(), [](double it) { return it * 0x1p125; });
    }
    x = rounded_to(c.saved, x);
    const auto forward = reference.forward(x);

    Matrix saved = holding(c.saved, c.cols, c.from_output ? values_of(forward.y) : x, c.at[1]);
    Matrix mean = holding(DType::f32, values_of(forward.mean));
    Matrix rstd = holding(DType::f32, values_of(forward.rstd));
    Matrix dy = holding(c.dy, c.cols, draw(size), c.at[0]);
    Matrix dsum = holding(c.dx, c.cols, c.has_dsum ? draw(size) : Values(c.cols), c.at[3]);
    Matrix separate_dx(runtime, c.dx, c.rows, c.cols, c.at[2]);
    Matrix dweight(runtime, c.gradients, 1, c.cols, c.at[5]);
    Matrix dbias(runtime, c.gradients, 1, c.cols, c.at[5]);
    Matrix& dx = c.in_place ? dy : separate_dx;

    const Results normal =
        c.from_output ? reference.recover(saved.read()) : reference.normalise(x, mean.read(), rstd.read());
    const auto want = reference.backward(dy.read(), normal, rstd.read(), c.has_dsum ? dsum.read() : Values());

    const auto given = [](bool wanted, const Tensor& tensor) { return wanted ? tensor : Tensor(); };
    run_backward(c.kind, {.dy = dy.tensor(),
                          .x = given(!c.from_output, saved.tensor()),
                          .weight = given(c.has_weight, weight.vector()),
                          .bias = bias.vector(),
                          .y = given(c.from_output, saved.tensor()),
                          .mean = given(!c.from_output, mean.vector()),
                          .rstd = rstd.vector(),
                          .dx = dx.tensor(),
                          .dweight = given(c.wants_dweight, dweight.vector()),
                          .dbias = given(c.wants_dbias, dbias.vector()),
                          .dsum = given(c.has_dsum, dsum.tensor())});

    EXPECT_TRUE(dx.holds(want.dx));
    if (c.wants_dweight) {
      EXPECT_TRUE(dweight.holds(want.dweight));
    }
    if (c.wants_dbias && is_layer) {
      EXPECT_TRUE(dbias.holds(want.dbias));
    }
    EXPECT_TRUE((c.in_place || dy.unchanged()) && saved.unchanged() && dsum.unchanged() &&
                weight.unchanged() && bias.unchanged() && mean.unchanged() && rstd.unchanged());
  }
};

TEST_F(NormBackwardTest, MatchesFloat64AtNarrowWidths) {
  for (const std::int64_t cols : {1, 7, 24, 31, 64, 129, 768}) {
    verify({.kind = Norm::layer, .rows = scaled(20001, 601), .cols = cols, .dx = DType::bf16});
    verify({.kind = Norm::rms, .rows = 37, .cols = cols});
  }
}

TEST_F(NormBackwardTest, MatchesFloat64WithManyShortOddRows) {
  const std::int64_t rows = scaled(std::int64_t{140'000}, ops::least_staged_rows + 5);
  verify({.rows = rows, .cols = 33, .dx = DType::bf16, .in_place = true, .has_huge_row = true});
  verify({.rows = rows, .cols = 3, .dx = DType::f16, .from_output = true, .at = {{{1, 2}, {0, 1}, {3, 0}}}});
  verify(
      {.kind = Norm::rms, .rows = rows, .cols = scaled(95, 7), .dx = DType::bf16, .parameters = DType::f32});
}

TEST_F(NormBackwardTest, MatchesFloat64AtModelWidths) {
  for (const std::int64_t cols : {4096, 4099}) {
    verify({.kind = Norm::layer, .rows = scaled(1100, 260), .cols = cols, .dx = DType::bf16});
    verify({.kind = Norm::rms, .rows = 5, .cols = cols, .dx = DType::f16});
  }
}

TEST_F(NormBackwardTest, MatchesFloat64WhereRowsFillSharedMemory) {
  verify(
      {.kind = Norm::layer, .rows = scaled(530, 257), .cols = scaled(16384, 8200), .has_dsum = on_harness()});
  verify({.kind = Norm::rms, .rows = 3, .cols = 16383, .dx = DType::bf16, .has_dsum = true});
}

TEST_F(NormBackwardTest, MatchesFloat64AtWidthsBeyondOneBlock) {
  verify({.rows = 257, .cols = 16391, .dx = DType::bf16, .has_huge_row = true});
  verify({.rows = 2, .cols = 70000, .in_place = true});
}

TEST_F(NormBackwardTest, MatchesFloat64WithOddRowsInLargeClusters) {
  verify({.rows = scaled(257, 2), .cols = 70001, .dx = DType::bf16});
}

TEST_F(NormBackwardTest, MatchesFloat64AtWidthsBeyondOneCluster) {
  verify({.kind = Norm::rms, .rows = scaled(257, 2), .cols = 32776, .dx = DType::f16});
}

TEST_F(NormBackwardTest, TakesEachPointerAtEveryOffset) {
  for (const std::int64_t rows : {std::int64_t{3}, few_rows + 1}) {
    for (std::size_t pointer = 0; pointer < 6; ++pointer) {
      for (std::int64_t offset = 1; offset < 8; ++offset) {
        GradientCase c{.rows = rows, .cols = 75, .dx = DType::bf16, .has_dsum = true};
        c.at.at(pointer).offset = offset;
        verify(c);
      }
    }
  }
}

TEST_F(NormBackwardTest, MatchesFloat64OnSeededShapesTypesPlacementsAndOptions) {
  for (int trial = 0; trial < scaled(50, 24); ++trial) {
    const bool aligned = trial % 3 == 0;
    GradientCase c{.kind = one_in(2) ? Norm::layer : Norm::rms,
                   .rows = 1 + below(40) + (trial % 2 == 0 ? few_rows : 0),
                   .cols = any_width(aligned ? 7 : 10, aligned),
                   .dx = any_type(),
                   .dy = any_type(),
                   .saved = any_type(),
                   .parameters = any_type(),
                   .gradients = any_type(),
                   .from_output = one_in(2),
                   .has_weight = !one_in(4),
                   .has_dsum = one_in(2),
                   .wants_dweight = !one_in(4),
                   .wants_dbias = one_in(2)};
    c.in_place = c.dx == c.dy && one_in(2);
    std::ranges::generate(c.at, [&] { return anywhere(aligned); });
    verify(c);
  }
}

TEST_F(NormBackwardTest, WorksInPlaceWithFewRowsAndMany) {
  verify({.rows = 9, .cols = 129, .in_place = true});
  verify({.cols = 129, .in_place = true});
}

TEST_F(NormBackwardTest, MatchesFiniteDifferencesAfterItsOwnForwardPass) {
  constexpr std::int64_t rows = 3;
  constexpr std::int64_t cols = 10;
  for (const Norm kind : {Norm::layer, Norm::rms}) {
    Matrix x = holding(DType::f32, cols, draw(rows * cols));
    Matrix dy = holding(DType::f32, cols, draw(rows * cols));
    Matrix weight = holding(DType::f32, draw(cols, 1, 0.2));
    Matrix bias = holding(DType::f32, kind == Norm::layer ? draw(cols) : Values(cols));
    Matrix y(runtime, DType::f32, rows, cols);
    Matrix mean(runtime, DType::f32, 1, rows);
    Matrix rstd(runtime, DType::f32, 1, rows);
    if (kind == Norm::layer) {
      ops::layer_norm(runtime, {.x = x.tensor(),
                                .weight = weight.vector(),
                                .bias = bias.vector(),
                                .y = y.tensor(),
                                .mean = mean.vector(),
                                .rstd = rstd.vector()});
    } else {
      ops::rms_norm(runtime,
                    {.x = x.tensor(), .weight = weight.vector(), .y = y.tensor(), .rstd = rstd.vector()});
    }

    const std::array inputs = {x.read(), weight.read(), bias.read()};
    const auto gradient_of = [&](std::size_t which) {
      const auto forward = [&](const Values& changed) {
        std::array all = inputs;
        all.at(which) = changed;
        return NormReference{kind, all[1], all[2]}.forward(all[0]).y;
      };
      return finite_differences(forward, inputs.at(which), dy.read());
    };

    for (const bool from_output : {false, true}) {
      Matrix dx(runtime, DType::f32, rows, cols);
      Matrix dweight(runtime, DType::f32, 1, cols);
      Matrix dbias(runtime, DType::f32, 1, cols);
      ops::LayerNormBackwardArgs args{.dy = dy.tensor(),
                                      .weight = weight.vector(),
                                      .bias = bias.vector(),
                                      .mean = mean.vector(),
                                      .rstd = rstd.vector(),
                                      .dx = dx.tensor(),
                                      .dweight = dweight.vector(),
                                      .dbias = dbias.vector()};
      (from_output ? args.y : args.x) = (from_output ? y : x).tensor();
      run_backward(kind, args);

      EXPECT_TRUE(dx.holds(gradient_of(0)));
      EXPECT_TRUE(dweight.holds(gradient_of(1)));
      EXPECT_TRUE(kind == Norm::rms || dbias.holds(gradient_of(2)));
    }
  }
}

/// Runs layer norm and then its backward pass, beside the float64 gradients of the same x.
class NormRoundTripTest : public OperationTest {
 protected:
  struct Trip {
    Values dx;
    Values dweight;
    Values true_dx;
    Values true_dweight;
  };

  Trip round_trip(DType dtype, const Values& xs, const Values& weights, const Values& biases, Saved from) {
    const std::int64_t cols = std::ssize(weights);
    const std::int64_t rows = std::ssize(xs) / cols;
    Matrix x = holding(dtype, cols, xs);
    Matrix dy = holding(dtype, cols, draw(rows * cols));
    Matrix weight = holding(DType::f32, weights);
    Matrix bias = holding(DType::f32, biases);
    Matrix y(runtime, dtype, rows, cols);
    Matrix dx(runtime, dtype, rows, cols);
    Matrix mean(runtime, DType::f32, 1, rows);
    Matrix rstd(runtime, DType::f32, 1, rows);
    Matrix dweight(runtime, DType::f32, 1, cols);
    ops::layer_norm(runtime,
                    {x.tensor(), weight.vector(), bias.vector(), y.tensor(), mean.vector(), rstd.vector()});
    ops::layer_norm_backward(
        runtime, {dy.tensor(), from == Saved::input ? x.tensor() : Tensor(), weight.vector(), bias.vector(),
                  from == Saved::output ? y.tensor() : Tensor(), mean.vector(), rstd.vector(), dx.tensor(),
                  dweight.vector()});

    const auto plain = NormReference{Norm::layer, Values(cols, 1), Values(cols)}.forward(x.read());
    const auto want = NormReference{Norm::layer, weight.read(), bias.read()}.backward(dy.read(), plain.y,
                                                                                      values_of(plain.rstd));
    return {dx.read(), dweight.read(), values_of(want.dx), values_of(want.dweight)};
  }

  /// Expects NaN in the `lost` columns, and the true gradients elsewhere. The bound of dweight grows with the
  /// root of the number of rows.
  static void expect_right(const Trip& trip, double bound, const std::set<std::size_t>& lost = {}) {
    const std::size_t cols = trip.dweight.size();
    const auto expect = [&](const Values& got, const Values& want, double most) {
      for (std::size_t i = 0; i < got.size(); ++i) {
        ASSERT_TRUE(lost.contains(i % cols) ? std::isnan(got[i]) : std::fabs(got[i] - want[i]) <= most)
            << "element " << i << " is " << got[i] << ", and truly " << want[i];
      }
    };
    expect(trip.dx, trip.true_dx, bound);
    expect(trip.dweight, trip.true_dweight,
           bound * std::sqrt(static_cast<double>(trip.dx.size()) / static_cast<double>(cols)));
  }

  static constexpr std::array<std::int64_t, 2> row_counts = {3, few_rows + 1};
};

TEST_F(NormRoundTripTest, FromTheOutputAWeightFarUnderEpsGivesTheTrueGradients) {
  for (const std::int64_t rows : row_counts) {
    const Values weights = {1, -1e-9, 2, 1e-30, 1e-6, 1, 1, 1};
    expect_right(round_trip(DType::f32, draw(rows * 8), weights, Values(8), Saved::output), 1e-5);
  }
}

TEST_F(NormRoundTripTest, FromTheOutputAColumnThatLostItsInputIsNanAndTheOthersAreRight) {
  for (const std::int64_t rows : row_counts) {
    const Values zero_and_swamped = {1, 0, 2, 1e-8, 1, 1, 1, 1};
    expect_right(round_trip(DType::f32, draw(rows * 8), zero_and_swamped, Values(8, 1), Saved::output), 1e-5,
                 {1, 3});

    const Values underflowing = {1, 1, 1, 1, 1, 1e-7, 1, 1};
    expect_right(round_trip(DType::f16, draw(rows * 8), underflowing, Values(8), Saved::output), 2e-2, {5});
  }
}

TEST_F(NormRoundTripTest, FromTheOutputALostColumnThatMattersSpoilsItsRows) {
  const Trip trip = round_trip(DType::f32, draw(24), Values(8, 1), {0, 0, 1e8, 0, 0, 0, 0, 0}, Saved::output);
  EXPECT_TRUE(std::ranges::all_of(trip.dx, [](double it) { return std::isnan(it); }));
  EXPECT_TRUE(std::isnan(trip.dweight[2]));
  EXPECT_NEAR(trip.dweight[0], trip.true_dweight[0], 1e-5);
}

TEST_F(NormRoundTripTest, FromTheOutputWeightsThatAreAllZeroPassNoGradientBack) {
  const Trip trip = round_trip(DType::f32, draw(24), Values(8), Values(8), Saved::output);
  EXPECT_EQ(trip.dx, Values(24));
  EXPECT_TRUE(std::ranges::all_of(trip.dweight, [](double it) { return std::isnan(it); }));
}

TEST_F(NormRoundTripTest, FromTheInputAMeanThatDwarfsTheSpreadCostsNoAccuracy) {
  for (const std::int64_t rows : row_counts) {
    expect_right(round_trip(DType::f32, draw(rows * 8, 3e6, 4), draw(8), Values(8), Saved::input), 1e-5);
  }
}

TEST_F(NormBackwardTest, SumsManyRowsInF32AndTheSameWayEveryTime) {
  const std::int64_t rows = scaled(65536, 4096);
  verify({.rows = rows, .cols = 64, .dx = DType::bf16});

  Matrix x = holding(DType::f32, 64, draw(rows * 64));
  Matrix rstd = holding(DType::f32, Values(rows, 1));
  Matrix dx(runtime, DType::f32, rows, 64);
  Matrix dweight(runtime, DType::f32, 1, 64);
  Values first;
  for (int run = 0; run < scaled(100, 2); ++run) {
    ops::rms_norm_backward(runtime, {.dy = x.tensor(),
                                     .x = x.tensor(),
                                     .rstd = rstd.vector(),
                                     .dx = dx.tensor(),
                                     .dweight = dweight.vector()});
    first = run == 0 ? dweight.read() : first;
    ASSERT_EQ(dweight.read(), first);
  }
}

TEST_F(NormBackwardTest, OverNoRowsTheParametersGradientsAreZero) {
  const Tensor none(nullptr, DType::f32, {0, 64});
  Matrix dweight(runtime, DType::f32, 1, 64);
  ops::rms_norm_backward(
      runtime,
      {.dy = none, .x = none, .rstd = {nullptr, DType::f32, {0}}, .dx = none, .dweight = dweight.vector()});
  EXPECT_EQ(dweight.read(), Values(64));
}

// A mean of a million sends the kernel for few rows through its correction of dweight.
TEST_F(NormBackwardTest, AccumulatesTheParametersGradientsOnEveryPath) {
  for (const auto& [rows, offset] : {std::pair(5, 0.0), {5, 1e6}, {300, 0.0}}) {
    Matrix x = holding(DType::f32, 24, draw(std::int64_t{24} * rows, offset));
    Matrix dy = holding(DType::f32, 24, draw(std::int64_t{24} * rows));
    Matrix dx(runtime, DType::f32, rows, 24);
    Matrix mean(runtime, DType::f32, 1, rows);
    Matrix rstd(runtime, DType::f32, 1, rows);
    std::array sums = {Matrix(runtime, DType::f32, 1, 24), Matrix(runtime, DType::f32, 1, 24)};
    run(ops::layer_norm, {.x = x.tensor(), .y = dx.tensor(), .mean = mean.vector(), .rstd = rstd.vector()});

    ops::LayerNormBackwardArgs args{.dy = dy.tensor(),
                                    .x = x.tensor(),
                                    .mean = mean.vector(),
                                    .rstd = rstd.vector(),
                                    .dx = dx.tensor(),
                                    .dweight = sums[0].vector(),
                                    .dbias = sums[1].vector()};
    run(ops::layer_norm_backward, args);
    const std::array once = {sums[0].read(), sums[1].read()};
    args.accumulate = true;
    run(ops::layer_norm_backward, args);
    for (std::size_t i = 0; i < 2; ++i) {
      EXPECT_TRUE(sums.at(i).holds(tabulate(24, [&](auto col) { return Bounded(once.at(i)[col]) * 2; })));
    }
  }
}

}  // namespace
}  // namespace kiln::test
