#include "ops/channel_norm/channel_test.hpp"
#include "stand_in/machine.hpp"

namespace kiln::test {
namespace {

class ChannelNormTest : public ChannelTest {
 protected:
  /// Both passes of whichever norm it is.
  void verify(const ChannelCase& it) {
    SCOPED_TRACE(it.text());
    const ChannelReference reference = any_layer(it);
    Matrix weight = per_channel(it, reference.weight);
    Matrix bias = per_channel(it, reference.bias);
    Matrix x = filled(it, draw(it.size(), it.mean));
    Matrix residual = filled(it, draw(it.size()));
    const Values xs = x.read();
    const Values residuals = it.has_residual ? residual.read() : Values();
    Matrix y = filled(it, xs);

    const bool is_batch = it.groups == 0;
    Matrix mean(runtime, DType::f32, is_batch ? 1 : it.samples, is_batch ? it.channels : it.groups);
    Matrix rstd(runtime, DType::f32, is_batch ? 1 : it.samples, is_batch ? it.channels : it.groups);
    const ops::BatchNormArgs args{.x = it.view(it.in_place ? y : x),
                                  .weight = it.is_affine ? weight.vector() : Tensor(),
                                  .bias = it.is_affine ? bias.vector() : Tensor(),
                                  .y = it.view(y),
                                  .mean = is_batch ? mean.vector() : mean.tensor(),
                                  .rstd = is_batch ? rstd.vector() : rstd.tensor(),
                                  .residual = it.has_residual ? it.view(residual) : Tensor(),
                                  .channels = it.layout,
                                  .training = it.training,
                                  .relu = it.has_gate};

    ChannelReference::Statistics want = reference.statistics(xs);
    if (is_batch) {
      want = verify_batch_statistics(it, args, reference, want);
    } else {
      run(ops::group_norm, {.x = args.x,
                            .weight = args.weight,
                            .bias = args.bias,
                            .y = args.y,
                            .mean = args.mean,
                            .rstd = args.rstd,
                            .channels = it.layout,
                            .groups = it.groups,
                            .eps = args.eps,
                            .silu = it.has_gate});
    }
    ASSERT_TRUE(mean.holds(want.mean));
    ASSERT_TRUE(rstd.holds(want.rstd));
    EXPECT_TRUE(y.holds(reference.forward(xs, exactly(mean.read()), exactly(rstd.read()), residuals)));

    Matrix dy = filled(it, draw(it.size()));
    const auto gradients =
        reference.backward(dy.read(), xs, exactly(mean.read()), exactly(rstd.read()), residuals, it.training);
    verify_backward(it, args, it.view(x), dy, gradients);
    EXPECT_TRUE(x.unchanged() && residual.unchanged() && weight.unchanged() && bias.unchanged());
  }

 private:
  /// Returns the statistics that should have been used.
  ChannelReference::Statistics verify_batch_statistics(const ChannelCase& it, ops::BatchNormArgs args,
                                                       const ChannelReference& reference,
                                                       const ChannelReference::Statistics& measured) {
    Matrix running_mean = per_channel(it, draw(it.channels));
    Matrix running_variance = per_channel(it, draw(it.channels, 2, 0.2));
    Matrix variance(runtime, DType::f32, 1, it.channels);
    const Results means = exactly(running_mean.read());
    const Results variances = exactly(running_variance.read());
    args.running_mean = running_mean.vector();
    args.running_variance = running_variance.vector();
    args.variance = variance.vector();
    run(ops::batch_norm, args);

    if (!it.training) {
      EXPECT_TRUE(running_mean.unchanged() && running_variance.unchanged());
      return {means, variances,
              tabulate(it.channels, [&](std::size_t i) { return reference.rstd_of(variances[i]); })};
    }
    const auto moved = [&](const Results& from, const Results& to) {
      return tabulate(it.channels,
                      [&](std::size_t i) { return from[i] * (Bounded(1) - 0.1F) + to[i] * 0.1F; });
    };
    EXPECT_TRUE(running_mean.holds(moved(means, measured.mean)));
    EXPECT_TRUE(running_variance.holds(moved(variances, measured.variance)));
    EXPECT_TRUE(variance.holds(measured.variance));
    return measured;
  }

  /// Gradients are left out at random.
  void verify_backward(const ChannelCase& it, const ops::BatchNormArgs& forward, const Tensor& x, Matrix& dy,
                       const ChannelReference::Gradients& want) {
    Matrix own_dx = blank(it);
    Matrix& dx = it.in_place ? dy : own_dx;
    Matrix dresidual = blank(it);
    Matrix dweight = per_channel(it, Values(it.channels));
    Matrix dbias = per_channel(it, Values(it.channels));
    const auto omits = [&](int chances) { return !it.has_every_gradient && one_in(chances); };
    const ops::BatchNormBackwardArgs args{
        .dy = it.view(dy),
        .x = x,
        .weight = forward.weight,
        .bias = forward.bias,
        .mean = forward.mean,
        .rstd = forward.rstd,
        .dx = omits(6) ? Tensor() : it.view(dx),
        .dweight = omits(4) ? Tensor() : dweight.vector(),
        .dbias = omits(4) ? Tensor() : dbias.vector(),
        .residual = forward.residual,
        .dresidual = it.has_residual && !one_in(3) ? it.view(dresidual) : Tensor(),
        .channels = it.layout,
        .training = it.training,
        .relu = it.has_gate};
    if (it.groups == 0) {
      run(ops::batch_norm_backward, args);
    } else {
      run(ops::group_norm_backward, {args.dy, x, args.weight, args.bias, args.mean, args.rstd, args.dx,
                                     args.dweight, args.dbias, it.layout, it.groups, it.has_gate});
    }

    const auto holds_if = [](const Tensor& given, const Matrix& matrix, const Results& results) {
      return given.has_value() ? matrix.holds(results) : testing::AssertionResult(matrix.unchanged());
    };
    EXPECT_TRUE(holds_if(args.dx, dx, want.dx));
    EXPECT_TRUE(holds_if(args.dweight, dweight, want.dweight));
    EXPECT_TRUE(holds_if(args.dbias, dbias, want.dbias));
    EXPECT_TRUE(holds_if(args.dresidual, dresidual, want.dresidual));
  }
};

TEST_F(ChannelNormTest, BatchNormMatchesFloat64OnSeededShapesTypesAndOptions) {
  for (int trial = 0; trial < scaled(100, 30); ++trial) {
    ChannelCase it = any_case();
    it.has_residual = one_in(2);
    it.training = !one_in(4) && it.samples * it.pixels > 1;
    verify(it);
  }
}

TEST_F(ChannelNormTest, SoDoesGroupNormWithAnyGroups) {
  for (int trial = 0; trial < scaled(100, 30); ++trial) {
    ChannelCase it = any_case();
    it.channels *= 1 + below(3);
    it.groups = std::gcd(it.channels, one_in(4) ? it.channels : 1 + below(32));
    verify(it);
  }
}

TEST_F(ChannelNormTest, BothTakeManyPixelsManyChannelsOrOneOfEach) {
  for (const ops::Channels layout : {ops::Channels::first, ops::Channels::last}) {
    for (const std::int64_t groups : {0, 1}) {
      verify(
          {.samples = 2, .channels = 3, .pixels = scaled(300'001, 9001), .layout = layout, .groups = groups});
      verify({.samples = 2, .channels = scaled(5001, 1101), .pixels = 3, .layout = layout, .groups = groups});
      verify({.samples = 1,
              .channels = 1,
              .pixels = 1,
              .layout = layout,
              .training = groups > 0,
              .groups = groups});
    }
  }
}

TEST_F(ChannelNormTest, ABlockOfGroupNormGoesThroughManySlices) {
  for (const ops::Channels layout : {ops::Channels::first, ops::Channels::last}) {
    verify({.samples = scaled(1101, 53),
            .channels = 24,
            .pixels = 40,
            .layout = layout,
            .dtype = DType::bf16,
            .has_gate = true,
            .in_place = true,
            .groups = 3,
            .has_every_gradient = true});
  }
}

TEST_F(ChannelNormTest, SoDoesACluster) {
  verify({.samples = scaled(34, 3),
          .channels = 32,
          .pixels = 6001,
          .has_gate = true,
          .groups = 4,
          .mean = 100,
          .has_every_gradient = true});
}

// The harness refuses to launch a larger cluster than its limit.
TEST_F(ChannelNormTest, GroupNormKeepsToTheClustersThatItsContextAllows) {
  if (!on_harness()) {
    GTEST_SKIP() << "needs a context whose clusters can be limited";
  }
  stand_in::Machine& machine = *driver_function<stand_in::Machine* (*)()>("stand_in_machine")();
  const int usual = std::exchange(machine.largest_cluster, 3);
  for (const std::int64_t pixels : {1000, 4000}) {
    EXPECT_NO_THROW(verify({.samples = 1,
                            .channels = 32,
                            .pixels = pixels,
                            .has_gate = true,
                            .groups = 4,
                            .has_every_gradient = true}));
  }
  machine.largest_cluster = usual;
}

TEST_F(ChannelNormTest, GroupNormTakesSlicesOfEverySizeThatFitsAndLargerOnes) {
  for (std::int64_t pixels = 136; pixels < scaled(12'000, 1000); pixels = 3 * pixels - 32) {
    for (const ops::Channels layout : {ops::Channels::first, ops::Channels::last}) {
      verify({.samples = 1,
              .channels = 160,
              .pixels = pixels,
              .layout = layout,
              .dtype = DType::bf16,
              .has_gate = true,
              .groups = 16,
              .has_every_gradient = true});
    }
  }
  verify({.samples = 1,
          .channels = 8,
          .pixels = scaled(150'001, 9001),
          .groups = 2,
          .has_every_gradient = true});
}

TEST_F(ChannelNormTest, GroupNormTakesPixelsThatRunBackwards) {
  const ChannelCase it{.samples = 1, .channels = 32, .pixels = 200, .is_affine = false, .groups = 4};
  const ChannelReference reference = any_layer(it);
  Matrix x = holding(it.dtype, it.channels, draw(it.size()));
  const Values xs = x.read();
  const Tensor backwards(static_cast<float*>(x.tensor().data()) + it.size() - it.channels,
                         {1, it.pixels, it.channels}, {0, -it.channels, 1});
  run(ops::group_norm, {.x = backwards, .y = backwards, .channels = it.layout, .groups = it.groups});

  const auto want = reference.statistics(xs);
  EXPECT_TRUE(x.holds(reference.forward(xs, want.mean, want.rstd)));
}

TEST_F(ChannelNormTest, TheVarianceSurvivesALargeMean) {
  for (const ops::Channels layout : {ops::Channels::first, ops::Channels::last}) {
    for (const std::int64_t groups : {0, 3}) {
      verify({.channels = 3, .pixels = 999, .layout = layout, .groups = groups, .mean = 1e4});
      verify({.channels = 12, .pixels = 1000, .layout = layout, .groups = groups, .mean = 1e4});
    }
  }
}

TEST_F(ChannelNormTest, AndAnOutlierInTheFirstPixel) {
  const ChannelCase it{.samples = 1, .channels = 64, .pixels = 32768};
  Values values = draw(it.size());
  std::fill_n(values.begin(), it.channels, 3000.3);
  Matrix x = filled(it, values);
  const Results want = any_layer(it).statistics(x.read()).variance;
  Matrix variance(runtime, DType::f32, 1, it.channels);
  run(ops::batch_norm, {.x = x.tensor(), .y = x.tensor(), .variance = variance.vector()});
  EXPECT_TRUE(variance.holds(
      tabulate(it.channels, [&](std::size_t i) { return Bounded(want[i].value, 1e-5 * want[i].value); })));
}

TEST_F(ChannelNormTest, AConstantGroupHasTheRstdOfEps) {
  Matrix x = holding(DType::f32, 3, Values(300, 1234.5));
  Matrix rstd(runtime, DType::f32, 1, 1);
  run(ops::group_norm, {.x = x.tensor({1, 100, 3}),
                        .y = x.tensor({1, 100, 3}),
                        .rstd = rstd.tensor(),
                        .channels = ops::Channels::last,
                        .groups = 1,
                        .eps = 0.25F});
  EXPECT_TRUE(rstd.holds({rounded(2, 0, 4)}));
  EXPECT_EQ(x.read(), Values(300));
}

TEST_F(ChannelNormTest, GroupNormFindsAnOriginNearTheMeanOfEachGroup) {
  // The first group is constant, the second starts with an outlier, and the third needs no other origin.
  constexpr std::int64_t pixels = 3000;
  for (const double constant : {1234.567, 1e20, -3e38}) {
    const ChannelCase it{.samples = 1, .channels = 12, .pixels = pixels, .is_affine = false, .groups = 3};
    Values values = draw(it.size());
    for (std::int64_t i = 0; i < it.size(); ++i) {
      values[i] = i % 12 < 4 ? constant : values[i] + (i % 12 < 8 ? 1e4 : 0);
    }
    values[4] = 9000;
    Matrix x = filled(it, values);
    const auto want = any_layer(it).statistics(x.read());
    Matrix mean(runtime, DType::f32, 1, 3);
    Matrix rstd(runtime, DType::f32, 1, 3);
    run(ops::group_norm, {.x = it.view(x),
                          .y = it.view(x),
                          .mean = mean.tensor(),
                          .rstd = rstd.tensor(),
                          .channels = it.layout,
                          .groups = it.groups});
    EXPECT_TRUE(mean.holds(want.mean));
    EXPECT_TRUE(rstd.holds({rounded(1 / std::sqrt(1e-5F), 0, 4),
                            {want.rstd[1].value, 1e-6 * want.rstd[1].value},
                            want.rstd[2]}));
    EXPECT_EQ(x.read().front(), 0);
  }
}

TEST_F(ChannelNormTest, RunningStatisticsOf16BitsFollowASmallMomentum) {
  Matrix x = holding(DType::f32, 1, {1, 3});
  Matrix y(runtime, DType::f32, 2, 1);
  Matrix mean = holding(DType::bf16, {1.5});
  Matrix variance = holding(DType::f16, {2.25});
  for (int step = 0; step < 150; ++step) {
    ops::batch_norm(runtime, {.x = x.tensor(),
                              .y = y.tensor(),
                              .running_mean = mean.vector(),
                              .running_variance = variance.vector(),
                              .momentum = 0.002F});
  }

  // Both approach 2. Rounding to nearest would undo each step, and leave them where they started.
  EXPECT_EQ(mean.read().front(), 2 - 8 * 0x1p-7);
  EXPECT_EQ(variance.read().front(), 2 + 8 * 0x1p-9);
}

TEST_F(ChannelNormTest, ARunningVarianceThatOverflowedIsLoud) {
  Matrix x = holding(DType::f32, 2, {1, 1});
  Matrix mean = holding(DType::f16, {0, 0});
  Matrix variance = holding(DType::f16, {HUGE_VAL, 4});
  run(ops::batch_norm, {.x = x.tensor(),
                        .y = x.tensor(),
                        .running_mean = mean.vector(),
                        .running_variance = variance.vector(),
                        .training = false,
                        .eps = 0});
  EXPECT_TRUE(std::isnan(x.read()[0]));
  EXPECT_NEAR(x.read()[1], 0.5, 1e-6);
}

TEST_F(ChannelNormTest, AnEmptyBatchLeavesTheRunningStatisticsAndHasZeroGradients) {
  const Tensor x(nullptr, DType::f32, {0, 3, 5});
  const Tensor per_group(nullptr, DType::f32, {0, 3});
  Matrix running = holding(DType::f32, {1, 2, 3});
  Matrix mean(runtime, DType::f32, 1, 3);
  Matrix rstd(runtime, DType::f32, 1, 3);
  run(ops::batch_norm,
      {.x = x, .y = x, .mean = mean.vector(), .rstd = rstd.vector(), .running_mean = running.vector()});
  EXPECT_TRUE(running.unchanged());

  Matrix dweight(runtime, DType::f32, 1, 3);
  run(ops::batch_norm_backward,
      {.dy = x, .x = x, .mean = mean.vector(), .rstd = rstd.vector(), .dx = x, .dweight = dweight.vector()});
  EXPECT_EQ(dweight.read(), Values(3));

  run(ops::group_norm, {.x = x, .y = x, .groups = 3});
  run(ops::group_norm_backward, {.dy = x,
                                 .x = x,
                                 .mean = per_group,
                                 .rstd = per_group,
                                 .dx = x,
                                 .dbias = running.vector(),
                                 .groups = 3});
  EXPECT_EQ(running.read(), Values(3));
}

TEST_F(ChannelNormTest, TheReferencesGradientsMatchFiniteDifferences) {
  for (const std::int64_t groups : {0, 2}) {
    const ChannelCase it{.channels = 4, .pixels = 5, .has_gate = true, .groups = groups};
    const ChannelReference reference = any_layer(it);
    const Values x = draw(it.size());
    const Values dy = draw(it.size());
    const auto forward = [&](const Values& moved) {
      const auto statistics = reference.statistics(moved);
      return reference.forward(moved, statistics.mean, statistics.rstd);
    };
    const auto statistics = reference.statistics(x);
    const Values dx = values_of(reference.backward(dy, x, statistics.mean, statistics.rstd).dx);
    EXPECT_EQ(first_mismatch(dx, finite_differences(forward, x, dy), DType::f32, 4), "");
  }
}

}  // namespace
}  // namespace kiln::test
